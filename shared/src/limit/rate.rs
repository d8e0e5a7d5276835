//! The `rate` limit: budgets, costs and bans around one of four meters.

mod budget;
mod calendar;
mod deferred;
mod evidence;
mod fixed_window;
mod lookup;
mod meter;
mod places;
mod queue;
mod reservation;
mod sliding_window;
mod succession;
mod token_bucket;
mod warmup;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use budget::{Budget, KeptBudget};
use calendar::Windows;
pub(crate) use deferred::{DeferredCharge, Turn};
pub(super) use evidence::terms;
use meter::Quota;
use parking_lot::Mutex;
pub(crate) use reservation::Reservation;
use warmup::Warmup;

use super::per::KeyResolver;
use super::table::KeyedState;
use super::{BudgetKey, Denied, Intent, MatchedCall, Reader, Remaining, Writer};
use crate::protocol::Cause;
use crate::rule::{Algorithm, Cost, Rate};
use crate::time::Nanos;

const FOR_EVER: u64 = u64::MAX;

pub(crate) struct RateLimiter {
    limit: Rate,
    /// For a warm budget with no override.
    usual: Quota,
    /// The cost of a call whose refusal also holds for every call after it, if there is one.
    closing_cost: Option<u64>,
    /// Until then it refuses without its lock, so a flood costs least when it is refused.
    closed_until: AtomicU64,
    pub resolver: KeyResolver,
    state: Arc<RateState>,
    stored: Option<Stored>,
}

/// The stored rule's limiter, as its canary's knows it.
struct Stored {
    limiter: Arc<RateLimiter>,
    /// Whether a call spends the same under both, so that the stored one can count it too.
    is_charged: bool,
}

struct RateState {
    budgets: KeyedState<KeptBudget>,
    warmup: Mutex<Warmup>,
    /// For a calendar. A canary shares the stored limit's.
    windows: Option<Arc<Windows>>,
    /// The limiter in force, which a refund through one from before an edit must open too.
    latest: Mutex<Weak<RateLimiter>>,
}

impl RateLimiter {
    #[inline]
    pub fn offer(&self, matched: &MatchedCall, intent: Intent) -> Result<(), Denied> {
        match self.closed_until.load(Relaxed) {
            FOR_EVER => return Err(Denied::by(Cause::OverCapacity)),
            until if until > matched.now.0 => {
                return Err(Denied::after(Nanos(until) - matched.now));
            }
            _ => {}
        }
        let spends = intent.takes() && self.spends_on_entry();
        let cost = cost_of(&self.limit, matched);
        self.acquire(matched.budget, cost, spends, matched.now)?;
        if spends {
            self.warm(cost, matched.now);
            self.pass_on(matched.budget.key, self.stored_override(matched), cost, matched.now);
        }
        Ok(())
    }

    pub(super) fn give_back(&self, matched: &MatchedCall) {
        if self.spends_on_entry() {
            let cost = cost_of(&self.limit, matched);
            self.refund(matched.budget, cost, matched.now);
            if let Some(stored) = self.charged() {
                let slot = BudgetKey { threshold: self.stored_override(matched), ..matched.budget };
                stored.refund(slot, cost, matched.now);
            }
        }
    }

    pub(crate) fn remaining(&self, matched: &MatchedCall) -> Option<Remaining> {
        Some(self.with_budget(matched.budget, matched.now, Budget::remaining))
    }

    pub(super) fn is_queue(&self) -> bool {
        self.limit.algorithm == Algorithm::Queue
    }

    pub(super) fn holds_places(&self) -> bool {
        !self.limit.count_statuses.is_empty() && self.limit.watch.is_none()
    }

    pub(super) fn sweep(&self, now: Nanos) {
        self.state.budgets.retain_some(|key, kept| {
            kept.shrink();
            self.is_in_use(kept, now) || self.is_in_stored(key)
        });
    }

    pub(super) fn overflowed(&self, now: Nanos) -> bool {
        self.state.budgets.overflowed(now)
    }

    pub(super) fn save(&self, out: &mut Writer) {
        let algorithm = self.limit.algorithm;
        self.state.windows.iter().for_each(|windows| windows.save(out));
        self.state.budgets.save(out, |kept, out| kept.with(algorithm, |budget| budget.save(out)));
    }

    pub(super) fn restore(&self, from: &mut Reader) -> Option<()> {
        self.state.windows.iter().try_for_each(|windows| windows.restore(from))?;
        self.state.budgets.restore(from, |key, from| {
            let saved = Budget::restore(self.limit.algorithm, from)?;
            let slot = BudgetKey { key, ..BudgetKey::default() };
            self.with_budget(slot, from.now(), |budget, _| budget.adopt(saved));
            Some(())
        })
    }

    #[inline]
    fn acquire(&self, slot: BudgetKey, cost: u64, spends: bool, now: Nanos) -> Result<(), Denied> {
        self.with_budget(slot, now, |budget, quota| {
            // Under the budget's lock, so that a closing cannot outlive a refund.
            budget.offer(cost, spends, quota).inspect_err(|denied| {
                if self.closing_cost == Some(cost) {
                    let opens = denied.retry_after.map_or(FOR_EVER, |wait| (now + wait).0);
                    self.closed_until.store(opens, Relaxed);
                }
            })
        })
    }

    fn spends_on_entry(&self) -> bool {
        self.limit.count_statuses.is_empty() && self.limit.watch.is_none()
    }

    /// Spends for a call that has already gone ahead, whether or not there is room.
    fn charge(&self, slot: BudgetKey, cost: u64, now: Nanos) {
        self.with_budget(slot, now, |budget, quota| {
            let meter = budget.meter();
            meter.advance(quota);
            meter.spend(cost.min(quota.capacity), quota);
        });
        self.warm(cost, now);
    }

    fn refund(&self, slot: BudgetKey, cost: u64, now: Nanos) {
        self.with_budget(slot, now, |budget, quota| {
            budget.meter().refund(cost, quota);
            let latest = self.state.latest.lock().upgrade();
            for limiter in [self].into_iter().chain(latest.as_deref()) {
                limiter.closed_until.store(0, Relaxed);
            }
        });
    }

    #[inline]
    fn with_budget<R>(
        &self,
        slot: BudgetKey,
        now: Nanos,
        work: impl FnOnce(&mut Budget, &Quota) -> R,
    ) -> R {
        let quota = self.quota(slot.threshold, now);
        let work = |kept: &mut KeptBudget, starts_bans| {
            kept.with(self.limit.algorithm, |budget| {
                budget.own_threshold = slot.threshold;
                work(budget, &Quota { starts_bans, ..quota })
            })
        };
        match &self.state.budgets {
            KeyedState::One(kept) => work(&mut kept.lock(), true),
            KeyedState::Many(table) => {
                let is_in_use = |kept: &mut KeptBudget| self.is_in_use(kept, now);
                table.with(slot.key, now, || self.fresh(slot.key, &quota), is_in_use, work).0
            }
        }
    }

    fn is_in_use(&self, kept: &mut KeptBudget, now: Nanos) -> bool {
        kept.with(self.limit.algorithm, |it| it.is_in_use(&self.quota(it.own_threshold, now)))
    }

    #[inline]
    fn quota(&self, own_threshold: Option<u64>, now: Nanos) -> Quota {
        let mut quota = Quota { now, ..self.usual };
        if let Some(threshold) = own_threshold {
            (quota.threshold, quota.capacity) = (threshold, self.limit.capacity(threshold));
        }
        if self.limit.warmup_ms > 0 {
            quota.warmth = self.state.warmup.lock().warmth(&self.limit, now);
        }
        if let Some(windows) = &self.state.windows {
            windows.apply(&mut quota);
        }
        quota
    }

    fn warm(&self, cost: u64, now: Nanos) {
        if self.limit.warmup_ms > 0 {
            self.state.warmup.lock().note_load(&self.limit, cost, now);
        }
    }
}

/// One refusal tells when the next call can pass only if all calls share one budget, cost the same
/// and spend on entry, and if no ban, warm-up or time of day changes the numbers meanwhile.
fn closing_cost(limit: &Rate) -> Option<u64> {
    let Rate {
        threshold: _,
        period_ms: _,
        algorithm,
        burst: _,
        max_wait_ms: _,
        warmup_ms,
        per,
        cost,
        count_statuses,
        ban_ms,
        watch,
        scope: _,
        strict: _,
        calendar,
        time_zone: _,
    } = limit;
    let spends_on_entry = watch.is_none() && count_statuses.is_empty();
    let closes = *algorithm != Algorithm::Queue && per.is_none() && spends_on_entry;
    match cost {
        Cost::Fixed(cost) if closes && (*ban_ms, *warmup_ms, *calendar) == (0, 0, None) => {
            Some(*cost)
        }
        Cost::Fixed(_) | Cost::Read(_) => None,
    }
}

#[inline]
pub(super) fn cost_of(limit: &Rate, matched: &MatchedCall) -> u64 {
    match &limit.cost {
        Cost::Fixed(cost) => cost.saturating_mul(matched.call.hits),
        Cost::Read(key) => {
            matched.places.iter().map(|place| matched.call.cost(key, place)).fold(0, u64::max)
        }
    }
}
