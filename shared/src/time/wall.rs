//! The time of day. It runs on the monotonic clock, and follows a step of the system's clock only
//! once that has lasted, so a moment's wrong time resets and deletes nothing.

use serde::{Deserialize, Serialize};

/// A smaller step is followed at once.
const TOLERANCE_MS: u64 = 1_000;
const FOLLOW_AFTER_MS: i64 = 60_000;

/// Offsets are the time of day less the monotonic time, in milliseconds.
#[derive(Debug, Default)]
pub struct WallClock {
    offset: Option<i64>,
    /// The system's offset while it differs, and the monotonic time since which it has.
    other: Option<(i64, i64)>,
}

/// One hour, day, week or month of a calendar, in milliseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub start: u64,
    /// The start of the next.
    pub end: u64,
}

impl WallClock {
    /// Takes in what both clocks say at one moment. If it follows a step, it returns its size.
    pub fn observe(&mut self, monotonic_ms: i64, system_ms: i64) -> Option<i64> {
        let offset = system_ms - monotonic_ms;
        let own = *self.offset.get_or_insert(offset);
        let agrees = |other: i64| other.abs_diff(offset) <= TOLERANCE_MS;
        match self.other.filter(|(other, _)| agrees(*other)) {
            _ if agrees(own) => (self.offset, self.other) = (Some(offset), None),
            None => self.other = Some((offset, monotonic_ms)),
            Some((_, since)) if monotonic_ms - since < FOLLOW_AFTER_MS => {}
            Some(_) => {
                (self.offset, self.other) = (Some(offset), None);
                return Some(offset - own);
            }
        }
        None
    }

    pub fn offset_ms(&self) -> i64 {
        self.offset.unwrap_or(0)
    }

    /// Whether the system's clock says something else.
    pub fn differs(&self) -> bool {
        self.other.is_some()
    }
}

impl Window {
    pub fn contains(self, ms: u64) -> bool {
        (self.start..self.end).contains(&ms)
    }

    pub fn length_ms(self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}
