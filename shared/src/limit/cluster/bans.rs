//! `ban_ms` with `scope: cluster`. Bans are pauses, in a pool beside that of the limit's budgets.

use super::membership::PoolName;
use super::pauses::Pauses;
use crate::limit::table::KeyHash;
use crate::limit::{BuildContext, Earlier, MAX_TRACKED_KEYS};
use crate::rule::Rate;
use crate::time::Nanos;

pub(super) struct Bans {
    pub shared: Pauses,
    /// A monitor must cause no refusal, so its bans stay on its machine, and end once it blocks.
    of_monitor: Option<Pauses>,
    length: Nanos,
}

impl Bans {
    /// None for a limit that bans nobody. `budgets` names the pool of its budgets.
    pub fn new(
        limit: &Rate,
        budgets: &PoolName,
        earlier: Earlier<&Self>,
        context: &BuildContext,
    ) -> Option<Self> {
        let pauses = |pool, of: fn(&Self) -> Option<&Pauses>| {
            let pauses =
                Pauses::new(limit.ban_ms, limit.per.is_some(), pool, earlier.and_then(of), context);
            let max_keys = limit.per.as_ref().and_then(|per| per.max_keys);
            pauses.table().inspect(|it| it.set_max_keys(max_keys.unwrap_or(MAX_TRACKED_KEYS)));
            pauses
        };
        (limit.ban_ms > 0).then(|| Self {
            shared: pauses(Some(budgets.of_bans(context.lifted_at)), |it| Some(&it.shared)),
            of_monitor: (!context.blocks).then(|| pauses(None, |it| it.of_monitor.as_ref())),
            length: Nanos::millis(limit.ban_ms),
        })
    }

    pub fn left(&self, key: KeyHash, now: Nanos) -> Option<Nanos> {
        self.all().map(|it| it.left(key, now)).max().filter(|left| *left > Nanos::ZERO)
    }

    /// Returns how long it lasts.
    pub fn start(&self, key: KeyHash, now: Nanos) -> Nanos {
        self.of_monitor.as_ref().unwrap_or(&self.shared).start(key, self.length, now);
        self.length
    }

    pub fn sweep(&self, now: Nanos) {
        self.all().for_each(|pauses| pauses.sweep(now));
    }

    fn all(&self) -> impl Iterator<Item = &Pauses> {
        std::iter::once(&self.shared).chain(&self.of_monitor)
    }
}
