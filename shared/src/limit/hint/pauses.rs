//! The pauses of one `hint` limit, by key.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::limit::table::{KeyHash, KeyedState};
use crate::limit::{Reader, Writer};
use crate::time::Nanos;

pub(super) struct Pauses {
    pub states: KeyedState<ActivePause>,
    /// The limit's latest `max_ms`, which also cuts short the pauses that have begun.
    pub longest_ms: AtomicU64,
}

#[derive(Default, Clone, Copy)]
pub(super) struct ActivePause {
    since: Nanos,
    length: Nanos,
}

impl Pauses {
    pub fn left(&self, key: KeyHash, now: Nanos) -> Nanos {
        self.left_in(self, key, now)
    }

    /// What is left of one of `other`'s pauses, if this limit's `max_ms` cuts it short too.
    pub fn left_in(&self, other: &Self, key: KeyHash, now: Nanos) -> Nanos {
        let left =
            |pause: &mut ActivePause| self.left_of(*pause, now).min(other.left_of(*pause, now));
        other.states.if_tracked(key, left).unwrap_or_default()
    }

    /// A later hint can lengthen a pause, but never shortens it. Returns the length as it counts.
    pub fn extend(&self, key: KeyHash, length: Nanos, now: Nanos) -> Nanos {
        let asked = ActivePause { since: now, length: length.min(self.longest()) };
        let is_in_use = |pause: &mut ActivePause| self.is_running(*pause, now);
        self.states.with(key, now, ActivePause::default, is_in_use, |pause| {
            if asked.length > self.left_of(*pause, now) {
                *pause = asked;
            }
        });
        asked.length
    }

    /// Each key, and what is left of its pause.
    pub fn for_each(&self, now: Nanos, each: impl Fn(KeyHash, Nanos)) {
        self.states.for_each(|key, pause| each(key, self.left_of(*pause, now)));
    }

    pub fn save(&self, out: &mut Writer) {
        self.states
            .save(out, |pause, out| out.time(pause.since + pause.length.min(self.longest())));
    }

    pub fn restore(&self, from: &mut Reader) -> Option<()> {
        self.states.restore(from, |key, from| {
            self.extend(key, from.time()? - from.now(), from.now());
            Some(())
        })
    }

    fn longest(&self) -> Nanos {
        Nanos::millis(self.longest_ms.load(Relaxed))
    }

    fn left_of(&self, pause: ActivePause, now: Nanos) -> Nanos {
        pause.length.min(self.longest()) - (now - pause.since)
    }

    pub fn is_running(&self, pause: ActivePause, now: Nanos) -> bool {
        self.left_of(pause, now) > Nanos::ZERO
    }
}
