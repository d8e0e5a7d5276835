//! The pauses that one machine knows, by key.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::limit::table::{KeyHash, KeyedState};
use crate::limit::{Host, Reader, Writer};
use crate::time::Nanos;

pub(super) struct PauseTable {
    pub states: KeyedState<ActivePause>,
    longest_ms: AtomicU64,
}

#[derive(Default, Clone, Copy)]
pub(super) struct ActivePause {
    pub since: Nanos,
    pub length: Nanos,
}

impl PauseTable {
    pub fn new(is_keyed: bool, host: &Arc<Host>) -> Self {
        Self { states: KeyedState::new(is_keyed, host, Default::default()), longest_ms: 0.into() }
    }

    pub fn set_longest(&self, ms: u64) {
        self.longest_ms.store(ms, Relaxed);
    }

    pub fn longest(&self) -> Nanos {
        Nanos::millis(self.longest_ms.load(Relaxed))
    }

    /// A key's pause, if that is not over.
    pub fn get(&self, key: KeyHash, now: Nanos) -> Option<ActivePause> {
        self.states.if_tracked(key, |pause| self.cut(*pause)).filter(|it| it.is_running(now))
    }

    /// What is left of one of `other`'s pauses, if this limit cuts it short too.
    pub fn left_in(&self, other: &Self, key: KeyHash, now: Nanos) -> Nanos {
        other.get(key, now).map_or(Nanos::ZERO, |pause| self.cut(pause).left(now))
    }

    /// Says whether the key is now paused for longer than it was.
    pub fn extend(&self, key: KeyHash, asked: ActivePause, now: Nanos) -> bool {
        let asked = self.cut(asked);
        let is_in_use = |pause: &mut ActivePause| self.cut(*pause).is_running(now);
        let extend = |pause: &mut ActivePause| {
            let is_longer = asked.left(now) > self.cut(*pause).left(now);
            if is_longer {
                *pause = asked;
            }
            is_longer
        };
        self.states.with(key, now, ActivePause::default, is_in_use, extend).0
    }

    /// Each pause that is not over.
    pub fn for_each(&self, now: Nanos, each: impl Fn(KeyHash, ActivePause)) {
        self.states.for_each(|key, pause| {
            if self.cut(*pause).is_running(now) {
                each(key, self.cut(*pause));
            }
        });
    }

    pub fn sweep(&self, now: Nanos) {
        self.states.retain_some(|_, pause| self.cut(*pause).is_running(now));
    }

    pub fn save(&self, out: &mut Writer) {
        self.states.save(out, |pause, out| {
            out.time(pause.since);
            out.number(self.cut(*pause).length.0);
        });
    }

    pub fn restore(&self, from: &mut Reader) -> Option<()> {
        self.states.restore(from, |key, from| {
            let pause = ActivePause { since: from.time()?, length: Nanos(from.number()?) };
            self.extend(key, pause, from.now());
            Some(())
        })
    }

    fn cut(&self, pause: ActivePause) -> ActivePause {
        ActivePause { length: pause.length.min(self.longest()), ..pause }
    }
}

impl ActivePause {
    pub fn left(self, now: Nanos) -> Nanos {
        self.length - (now - self.since)
    }

    fn is_running(self, now: Nanos) -> bool {
        self.left(now) > Nanos::ZERO
    }
}
