//! Keeps a trouble that every call meets from flooding the log.

use parking_lot::Mutex;
use tidegate_shared::time::Nanos;

use crate::clock;

const QUIET_FOR: Nanos = Nanos::seconds(10);

/// When one kind of trouble may next be logged.
#[derive(Default)]
pub(crate) struct LogThrottle(Mutex<Nanos>);

impl LogThrottle {
    pub fn may_log(&self) -> bool {
        let (mut next, now) = (self.0.lock(), clock::now());
        let is_due = now >= *next;
        if is_due {
            *next = now + QUIET_FOR;
        }
        is_due
    }
}
