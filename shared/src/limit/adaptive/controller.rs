//! The controller: a pure function from what the service did to the limit.
//!
//! While the service keeps up there is no limit, and it only watches for a reason to search for one.

use super::reading::Reading;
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

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Controller {
    window: Reading,
    /// The calls in flight in the window before.
    in_flight: f64,
    /// The recent latency, and the lowest that it has been since the last search.
    latency: Option<(f64, f64)>,
    /// How many calls at once the last search found the service to take. None before the first.
    cleared: Option<f64>,
    pub search: Option<Search>,
}

impl Controller {
    /// Takes in a slice of time, at whose end `in_flight` calls count.
    #[must_use]
    pub fn step(mut self, slice: &Reading, in_flight: u64, bounds: Bounds) -> Self {
        if let Some(search) = self.search {
            return Self { search: Some(search.step(slice, in_flight, bounds)), ..self };
        }
        self.window += slice;
        let Reading { ends, seconds, .. } = self.window;
        let piles_up = in_flight as f64 > self.in_flight + WINDOW_CALLS / 2.0 + ends;
        if ends < WINDOW_CALLS / if piles_up { 4.0 } else { 1.0 } || seconds < WINDOW_SECONDS {
            return self;
        }
        let window = std::mem::take(&mut self.window);
        let before = std::mem::replace(&mut self.in_flight, window.in_flight());
        self.cleared = self.cleared.map(|it| it * (-seconds / CLEARED_SECONDS).exp());
        let (recent, usual) = self.latency.unwrap_or((window.latency(), window.latency()));
        let full =
            (self.cleared.unwrap_or(0.0) * FULLER).max(FEWEST_IN_FLIGHT).max(bounds.min as f64);
        if self.in_flight.min(in_flight as f64) > full {
            if window.latency() > usual * SLOWER {
                self.search = Some(Search::prompted(window, window.goodput() * usual, bounds));
            } else if self.cleared.is_none() && (self.in_flight / before).ln().abs() < 0.1 {
                // It may have been overloaded from the start, with no calm to compare against.
                self.search = Some(Search::routine(window, bounds));
            }
        }
        let recent = recent + (window.latency() - recent) / 4.0;
        Self { latency: Some((recent, usual.min(recent))), ..self }
    }

    /// Ends the search, and remembers what it found.
    #[must_use]
    pub fn lifted(mut self) -> Self {
        let Some(search) = self.search.take() else { return self };
        match search.finding() {
            Some((calls, latency)) => {
                Self { cleared: Some(calls), latency: Some((latency, latency)), ..self }
            }
            None => Self { cleared: self.cleared.or(Some(0.0)), ..self },
        }
    }
}
