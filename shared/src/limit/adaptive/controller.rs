//! The controller: a pure function from what the service did to the limit.
//!
//! While the service keeps up there is no limit, and it only watches for a reason to search for one.

use super::reading::{Crowd, Reading};
use super::search::{Bounds, Search};

/// Fewer calls than this at once are never taken for an overload.
const FEWEST_IN_FLIGHT: f64 = 8.0;
/// A search begins when latency is so many times the usual, and the calls in flight so many times
/// what the last search cleared.
const SLOWER: f64 = 2.0;
const FULLER: f64 = 1.5;
/// What a search cleared is forgotten over this time, since capacity changes.
const CLEARED_SECONDS: f64 = 900.0;
/// A window has this many calls, or a quarter of them if the calls in flight pile up meanwhile.
const WINDOW_CALLS: f64 = 64.0;
const WINDOW_SECONDS: f64 = 0.05;
/// The usual latency is a mean of about this many calls.
const USUAL_CALLS: f64 = 500.0;
/// Latencies that vary less than this are those of one queue, not of different work.
const UNIFORM: f64 = 0.1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Controller {
    window: Reading,
    /// The calls in flight when the window began.
    in_flight: f64,
    usual: Usual,
    /// How many calls at once the last search found the service to take.
    cleared: f64,
    pub search: Option<Search>,
}

/// What the service is like when it keeps up. It only prompts a search, and never sets the limit.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Usual {
    /// `steady` covers the time since there were `all` calls in flight, or about as many.
    Unknown { steady: Reading, all: f64, least_latency: f64 },
    /// The latency of late, and the lowest that it has been since the last search.
    Known { latency: f64, least_latency: f64, variability: f64 },
}

impl Default for Controller {
    fn default() -> Self {
        let window = Reading::default();
        let usual = Usual::Unknown { steady: window, all: 0.0, least_latency: f64::INFINITY };
        Self { window, in_flight: 0.0, usual, cleared: 0.0, search: None }
    }
}

impl Controller {
    /// Takes in a slice of time, and the calls that there are at its end.
    #[must_use]
    pub fn step(mut self, slice: &Reading, crowd: Crowd, bounds: Bounds) -> Self {
        if let Some(search) = self.search {
            return match search.step(slice, crowd, bounds) {
                None => self.lifted(),
                search => Self { search, ..self },
            };
        }
        self.window += slice;
        let full = (self.cleared * FULLER).max(FEWEST_IN_FLIGHT).max(bounds.min as f64);
        let mut variability = 1.0;
        match self.usual {
            // Behind a backlog no call may end for long, but its callers give up.
            Usual::Unknown { .. } if self.window.is_timing_out() && crowd.counted > full => {
                let search = Some(Search::prompted(crowd, 0.0, variability));
                return Self { window: Reading::default(), search, ..self };
            }
            Usual::Unknown { .. } => {}
            Usual::Known { variability: known, .. } => variability = known.clamp(1.0, 4.0),
        }
        let piles_up = crowd.counted > self.in_flight + FEWEST_IN_FLIGHT + self.window.ends / 4.0;
        let calls =
            if piles_up { WINDOW_CALLS / 4.0 } else { WINDOW_CALLS }.max(crowd.counted / 16.0);
        if self.window.ends < calls * variability || self.window.seconds < WINDOW_SECONDS {
            return self;
        }
        let window = std::mem::take(&mut self.window);
        self.in_flight = crowd.counted;
        self.cleared *= (-window.seconds / CLEARED_SECONDS).exp();
        let is_full = crowd.counted > full;
        let (usual, search) = self.usual.step(&window, crowd);
        Self { usual, search: search.filter(|_| is_full), ..self }
    }

    /// Ends the search, and remembers what it found.
    #[must_use]
    pub fn lifted(self) -> Self {
        let Some((cleared, reading)) = self.search.and_then(|search| search.finding()) else {
            return Self { search: None, ..self };
        };
        Self { usual: Usual::of(&reading), cleared, search: None, ..self }
    }
}

impl Usual {
    fn of(reading: &Reading) -> Self {
        let (latency, variability) = (reading.latency(), reading.variability().unwrap_or(1.0));
        Self::Known { latency, least_latency: latency, variability }
    }

    /// Takes in a window, and says what search it calls for, if enough calls are in flight.
    fn step(self, window: &Reading, crowd: Crowd) -> (Self, Option<Search>) {
        match self {
            Self::Known { latency, least_latency, variability } => {
                let is_slow = window.latency() > least_latency * SLOWER;
                let search = is_slow.then(|| Search::prompted(crowd, least_latency, variability));
                let weight = window.ends / (window.ends + USUAL_CALLS * variability.max(1.0));
                let latency = latency + (window.latency() - latency) * weight;
                // A queue makes latencies alike.
                let seen = window.variability().filter(|seen| !is_slow || *seen > variability);
                let variability = variability + seen.map_or(0.0, |seen| (seen - variability) / 8.0);
                (
                    Self::Known { latency, least_latency: least_latency.min(latency), variability },
                    search,
                )
            }
            // Calls pile up on a healthy service too, until the first of its slow ones end. But then
            // latencies differ, or the time in flight for each success falls.
            Self::Unknown { mut steady, all, least_latency } => {
                let is_queue = crowd.counted > WINDOW_CALLS / 4.0
                    && window.variability().is_none_or(|it| it < UNIFORM)
                    && window.latency()
                        > least_latency * (5.0 / window.ends.sqrt()).exp().clamp(1.3, SLOWER);
                let search = is_queue.then(|| Search::prompted(crowd, least_latency, 1.0));
                let least_latency = least_latency.min(window.latency());
                steady += window;
                if (crowd.all - all).abs() > FEWEST_IN_FLIGHT + all / 4.0 {
                    (
                        Self::Unknown { steady: Reading::default(), all: crowd.all, least_latency },
                        search,
                    )
                } else if steady.ends < (crowd.all * 3.0).max(WINDOW_CALLS * 2.0) {
                    (Self::Unknown { steady, all, least_latency }, search)
                } else {
                    // Steady is not always well.
                    let fails = steady.failing_share() > 0.5 || steady.is_timing_out();
                    (
                        Self::of(&steady),
                        (steady.is_pinned() || fails).then(|| Search::routine(steady)),
                    )
                }
            }
        }
    }
}
