//! How customers' calls ended, as the customers saw it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(super) const WINDOW: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Succeeded,
    Refused,
    /// An error, or no answer in time.
    Failed,
}

/// Those of the last [`WINDOW`].
#[derive(Default)]
pub(super) struct Outcomes(Mutex<VecDeque<(Instant, Outcome)>>);

#[derive(Default)]
pub(super) struct Customers {
    pub checkouts: Outcomes,
    pub searches: Outcomes,
}

impl Outcomes {
    pub fn add(&self, outcome: Outcome) {
        let mut recent = self.0.lock();
        while recent.pop_front_if(|(at, _)| at.elapsed() > WINDOW).is_some() {}
        recent.push_back((Instant::now(), outcome));
    }

    /// How many succeeded, were refused and failed.
    pub fn counts(&self) -> [u64; 3] {
        let mut counts = [0; 3];
        for (_, outcome) in self.0.lock().iter().filter(|(at, _)| at.elapsed() <= WINDOW) {
            counts[*outcome as usize] += 1;
        }
        counts
    }
}
