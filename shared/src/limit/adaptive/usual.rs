//! What the service is like when it keeps up. It only prompts a search, and never sets the limit, so a
//! wrong idea of it costs a trial and no more.

use super::reading::{Crowd, Reading};
use super::search::{Finding, Search};

/// A search begins when latency is this many times the usual, and more calls are in flight than
/// these, and than this many times what the last search cleared.
const SLOWER: f64 = 2.0;
pub(super) const FEWEST_IN_FLIGHT: f64 = 8.0;
const FULLER: f64 = 1.5;
/// What a search cleared is forgotten over this time, since capacity changes.
const CLEARED_SECONDS: f64 = 900.0;
/// The usual latency is a mean of about this many calls, and at first of at least these.
const USUAL_CALLS: f64 = 500.0;
const STEADY_CALLS: f64 = 128.0;
/// Latencies that vary less than this are those of one queue, not of different work.
const UNIFORM: f64 = 0.1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Usual {
    /// What the last search found, or the first steady time showed. Its latency only ever falls.
    known: Option<Finding>,
    /// Once it is known, the mean of late. Before, the lowest yet.
    latency: f64,
    /// Before it is known: the time since there were `all` calls in flight, or about as many.
    steady: Reading,
    all: f64,
}

impl Default for Usual {
    fn default() -> Self {
        Self { known: None, latency: f64::INFINITY, steady: Reading::default(), all: 0.0 }
    }
}

impl Usual {
    pub fn of(finding: Finding) -> Self {
        Self { known: Some(finding), latency: finding.latency, ..Self::default() }
    }

    pub fn is_known(&self) -> bool {
        self.known.is_some()
    }

    /// How many times as far calls swing by chance as ones that end at random do, within reason.
    pub fn swing(&self) -> f64 {
        self.known.map_or(1.0, |known| known.variability.clamp(0.4, 4.0))
    }

    /// The most calls in flight that are never taken for an overload.
    pub fn most_in_flight(&self) -> f64 {
        self.known
            .map_or(0.0, |known| known.calls * FULLER)
            .max(FEWEST_IN_FLIGHT * self.swing().max(1.0))
    }

    /// Takes in a window, and says what search it calls for, if enough calls are in flight.
    pub fn step(self, window: &Reading, crowd: Crowd) -> (Self, Option<Search>) {
        let Some(known) = self.known else { return self.learn(window, crowd) };
        let is_slow = window.latency() > known.latency * SLOWER;
        let weight = window.ends / (window.ends + USUAL_CALLS * known.variability.max(1.0));
        let latency = self.latency + (window.latency() - self.latency) * weight;
        let quicker = (latency / known.latency).min(1.0);
        // A queue makes latencies alike, and slow calls may be too rare for a window to have any.
        let variability = match window.variability() {
            Some(seen) if seen > known.variability * 2.0 => known.variability.midpoint(seen),
            Some(seen) if !is_slow => known.variability + (seen - known.variability) / 8.0,
            _ => known.variability,
        };
        let calls = known.calls * quicker * (-window.seconds / CLEARED_SECONDS).exp();
        let is_queue = is_slow && !window.succeeds_within(known.latency * 1.3);
        let search = is_queue.then(|| Search::prompted(crowd.counted, known.latency, variability));
        let known = Some(Finding { calls, latency: known.latency * quicker, variability });
        (Self { known, latency, ..self }, search)
    }

    fn learn(mut self, window: &Reading, crowd: Crowd) -> (Self, Option<Search>) {
        // Calls pile up on a healthy service too, until the first of its slow ones end. But then
        // latencies differ, or the time in flight for each success falls.
        let chance = (5.0 / window.ends.sqrt()).exp().clamp(1.3, SLOWER);
        let is_queue = crowd.counted > FEWEST_IN_FLIGHT * 2.0
            && window.variability().is_none_or(|it| it < UNIFORM)
            && window.latency() > self.latency * chance;
        let search = is_queue.then(|| Search::prompted(crowd.counted, self.latency, 1.0));
        self.latency = self.latency.min(window.latency());
        self.steady += window;
        if (crowd.all - self.all).abs() > FEWEST_IN_FLIGHT + self.all / 4.0 {
            (self.steady, self.all) = (Reading::default(), crowd.all);
        }
        let steady = self.steady;
        if steady.ends < (crowd.all * 3.0).max(STEADY_CALLS) {
            return (self, search);
        }
        // Steady is not always well.
        let is_suspect =
            steady.is_pinned() || steady.failing_share() > 0.5 || steady.is_timing_out();
        let variability = steady.variability().unwrap_or(1.0);
        let usual = Self::of(Finding { calls: 0.0, latency: steady.latency(), variability });
        (usual, is_suspect.then(|| Search::routine(steady)))
    }
}
