//! The controller: a pure function from what the service did to the limit.
//!
//! While the service keeps up there is no limit, and it only watches for a reason to search for one.

use super::knee::Bounds;
use super::reading::{Crowd, Reading};
use super::search::{Finding, Search};
use super::usual::{FEWEST_IN_FLIGHT, Usual};

/// A window has this many calls, or a quarter of them if the calls in flight pile up meanwhile.
const WINDOW_CALLS: f64 = 64.0;
const WINDOW_SECONDS: f64 = 0.05;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Controller {
    window: Reading,
    /// The calls in flight when the window began.
    in_flight: f64,
    usual: Usual,
    pub search: Option<Search>,
}

impl Controller {
    /// Takes in a slice of time, and the calls that there are at its end.
    #[must_use]
    pub fn step(self, slice: &Reading, crowd: Crowd, bounds: Bounds) -> Self {
        match self.search.map(|search| search.step(slice, crowd, bounds)) {
            None => self.watch(slice, crowd, bounds),
            Some(Ok(search)) => Self { search: Some(search), ..self },
            Some(Err(finding)) => self.having_found(finding),
        }
    }

    /// Ends the search, and remembers what it found.
    #[must_use]
    pub fn lifted(self) -> Self {
        self.having_found(self.search.and_then(|search| search.finding()))
    }

    /// For a monitor, which cannot search. A routine check is put off until the rule blocks.
    #[must_use]
    pub fn without_search(self) -> Self {
        let is_routine = self.search.is_some_and(|search| !search.may_refuse());
        if is_routine { Self::default() } else { Self { search: None, ..self } }
    }

    fn having_found(self, finding: Option<Finding>) -> Self {
        Self { usual: finding.map_or(self.usual, Usual::of), search: None, ..self }
    }

    fn watch(mut self, slice: &Reading, crowd: Crowd, bounds: Bounds) -> Self {
        self.window += slice;
        let is_full = crowd.counted > self.usual.most_in_flight().max(bounds.min as f64);
        let blind = || Search::prompted(crowd.counted / 2.0, 0.0, 1.0);
        // Behind a backlog no call may end for long, but its callers give up.
        if is_full && !self.usual.is_known() && self.window.is_timing_out() {
            return Self { window: Reading::default(), search: Some(blind()), ..self };
        }
        let piles_up = crowd.counted > self.in_flight + FEWEST_IN_FLIGHT + self.window.ends / 4.0;
        let swing = self.usual.swing();
        let calls = WINDOW_CALLS * if piles_up { swing.max(1.0) / 4.0 } else { swing };
        let calls = calls.max(crowd.counted / 16.0);
        if self.window.ends < calls || self.window.seconds < WINDOW_SECONDS {
            return self;
        }
        let (usual, search) = self.usual.step(&self.window, crowd);
        // The baseline may itself have been learned in trouble, and hide a backlog for ever.
        let is_late =
            self.window.is_too_late() && crowd.counted > FEWEST_IN_FLIGHT.max(bounds.min as f64);
        let search = search.filter(|_| is_full).or_else(|| is_late.then(blind));
        Self { window: Reading::default(), in_flight: crowd.counted, usual, search }
    }
}
