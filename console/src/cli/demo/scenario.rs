//! The shop's machines, and what the demo's user can do to them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Each with its zone.
pub(super) const MACHINES: [(&str, &str); 3] =
    [("web-1", "east"), ("web-2", "east"), ("web-3", "west")];
/// On each machine.
pub(super) const WORKERS: usize = 4;

pub(super) struct Scenario {
    /// When the flood begins, or began. None once it is stopped.
    flood_from: Mutex<Option<Instant>>,
    is_halved: AtomicBool,
}

impl Scenario {
    pub fn new(flood_after: Duration) -> Self {
        let flood_from = Mutex::new(Some(Instant::now() + flood_after));
        Self { flood_from, is_halved: AtomicBool::new(false) }
    }

    pub fn is_flooded(&self) -> bool {
        self.flood_from.lock().is_some_and(|from| from <= Instant::now())
    }

    /// How long until a flood that is yet to begin.
    pub fn flood_in(&self) -> Option<Duration> {
        self.flood_from.lock().and_then(|from| from.checked_duration_since(Instant::now()))
    }

    pub fn set_flooded(&self, is_flooded: bool) {
        *self.flood_from.lock() = is_flooded.then(Instant::now);
    }

    /// Those at work on each machine.
    pub fn workers(&self) -> usize {
        if self.is_halved.load(Relaxed) { WORKERS / 2 } else { WORKERS }
    }

    pub fn set_halved(&self, is_halved: bool) {
        self.is_halved.store(is_halved, Relaxed);
    }
}
