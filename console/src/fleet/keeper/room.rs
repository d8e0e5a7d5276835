//! How an app's pools divide the console's memory, so that a flood on one leaves room for the others.

use tidegate_shared::engine::pool_name;
use tidegate_shared::keeper::MAX_POOL_KEYS;

use crate::model::App;

/// For all of an app's pools but its quotas.
pub(super) const SHARED_KEYS: u64 = 2 * MAX_POOL_KEYS;
const DAY_MS: u64 = 86_400_000;

/// It follows from the stored rules, since an agent's word would let that agent take any memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Room {
    /// A quota, which is a limit with a calendar or a period of a day, has room of its own.
    Own,
    /// Any other pool of a stored limit takes at most half of what the rest leave.
    Shared,
    /// So does one that no stored limit names. It is kept for a rollback, unless room is short.
    Spare,
}

impl Room {
    pub fn of(app: &App, rule: &str, pool: &str) -> Self {
        let stored = app.rules.get(rule).and_then(|stored| stored.rule.as_ref());
        let limits = stored.map_or(&[][..], |rule| &rule.limits);
        let room = (0..limits.len()).find_map(|index| {
            // The names of a limit's further pools start with that of its first.
            let suffix = pool.strip_prefix(&pool_name(rule, None, limits, index))?;
            let is_quota = limits[index]
                .rate()
                .is_some_and(|rate| rate.calendar.is_some() || rate.period_ms >= DAY_MS);
            Some(if is_quota && suffix.is_empty() { Self::Own } else { Self::Shared })
        });
        room.unwrap_or(Self::Spare)
    }

    /// How many keys a pool may track, while the others have so many of [`SHARED_KEYS`].
    pub fn max_keys(self, elsewhere: u64) -> u64 {
        match self {
            Self::Own => MAX_POOL_KEYS,
            Self::Shared | Self::Spare => (SHARED_KEYS.saturating_sub(elsewhere) / 2).max(1),
        }
    }

    /// Whether a pool that no machine uses must go, when so many of [`SHARED_KEYS`] are taken.
    pub fn gives_way(self, taken: u64) -> bool {
        self == Self::Spare && taken > SHARED_KEYS / 2
    }
}
