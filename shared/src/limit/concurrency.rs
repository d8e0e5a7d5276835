//! The `concurrency` limit: so many calls in flight.

use std::sync::Arc;

use super::per::KeyResolver;
use super::table::{KeyHash, KeyedState};
use super::{BudgetKey, BuildContext, Denied, Gauge, Intent, MatchedCall, Verdict};
use crate::protocol::Evidence;
use crate::rule::{Concurrency, Scope};
use crate::time::Nanos;

pub(crate) struct ConcurrencyLimiter {
    threshold: u64,
    watches: bool,
    pub resolver: KeyResolver,
    counts: Arc<InFlightCounts>,
}

type InFlightCounts = KeyedState<u64, Gauge>;

/// One call's place. Dropping it gives the place back.
pub(crate) struct InFlight {
    counts: Arc<InFlightCounts>,
    key: KeyHash,
}

impl ConcurrencyLimiter {
    pub fn new(limit: &Concurrency, earlier: Option<&Self>, context: &BuildContext) -> Self {
        let Concurrency { threshold, period_ms: _, ref per, ref watch } = *limit;
        let fresh = || Arc::new(KeyedState::new(per.is_some(), context.host, Gauge::default()));
        let counts = earlier.map_or_else(fresh, |earlier| earlier.counts.clone());
        let resolver = KeyResolver::new(per.as_ref(), counts.table(), Scope::Machine, context);
        Self { threshold, watches: watch.is_some(), resolver, counts }
    }

    pub fn offer(&self, matched: &MatchedCall, intent: Intent) -> Verdict<InFlight> {
        let slot = matched.budget;
        let threshold = slot.threshold.unwrap_or(self.threshold);
        if intent.takes() && !self.watches {
            return self.enter(slot, threshold, matched.now);
        }
        if self.in_flight(slot.key) < threshold { Ok(None) } else { Err(Denied::default()) }
    }

    pub fn evidence(&self, matched: &MatchedCall) -> Evidence {
        let threshold = matched.budget.threshold.unwrap_or(self.threshold);
        Evidence {
            // A call may have ended since the refusal.
            measured: Some(self.in_flight(matched.budget.key).max(threshold) as f64),
            threshold: Some(threshold as f64),
            is_override: matched.budget.is_override(),
            ..Evidence::default()
        }
    }

    pub fn count_watched(&self, matched: &MatchedCall) -> Option<InFlight> {
        self.enter(matched.budget, u64::MAX, matched.now).ok()?
    }

    pub fn sweep(&self) {
        self.counts.retain_some(|_, count| is_in_use(count));
    }

    pub fn overflowed(&self, now: Nanos) -> bool {
        self.counts.overflowed(now)
    }

    fn in_flight(&self, key: KeyHash) -> u64 {
        match &*self.counts {
            KeyedState::One(gauge) => gauge.get(),
            KeyedState::Many(table) => table.if_tracked(key, |count| *count).unwrap_or(0),
        }
    }

    fn enter(&self, slot: BudgetKey, ceiling: u64, now: Nanos) -> Verdict<InFlight> {
        let (entered, tracked) = match &*self.counts {
            KeyedState::One(gauge) => (gauge.raise_below(ceiling), true),
            KeyedState::Many(table) => {
                table.with(slot.key, now, u64::default, is_in_use, |count, _| {
                    let has_room = *count < ceiling;
                    *count += u64::from(has_room);
                    has_room
                })
            }
        };
        if !entered {
            return Err(Denied::default());
        }
        Ok(tracked.then(|| InFlight { counts: self.counts.clone(), key: slot.key }))
    }
}

fn is_in_use(count: &mut u64) -> bool {
    *count > 0
}

impl Drop for InFlight {
    fn drop(&mut self) {
        match &*self.counts {
            KeyedState::One(gauge) => gauge.lower(1),
            KeyedState::Many(table) => {
                // A newcomer may have been forgotten meanwhile.
                table.if_tracked(self.key, |count| *count = count.saturating_sub(1)).unwrap_or(())
            }
        }
    }
}
