//! The `rate` limit: budgets, costs and bans around one of four meters.

mod budget;
mod fixed_window;
mod queue;
mod sliding_window;
mod token_bucket;
mod warmup;

use std::cell::Cell;
use std::num::IntErrorKind;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};

use budget::{Budget, Quota};
use parking_lot::Mutex;
pub(crate) use queue::QueuePlace;
use warmup::Warmup;

use super::per::{Slot, Sorter};
use super::table::{KeyHash, Slots, Spent};
use super::{Denied, Hold, Outcome, Site, Step, Verdict, Visit};
use crate::call::Field;
use crate::rule::{Algorithm, Cost, Key, Rate};
use crate::time::Nanos;

const FOR_EVER: u64 = u64::MAX;

pub(crate) struct RateLimiter {
    limit: Rate,
    /// For a warm budget with no override.
    usual: Quota,
    /// It has no ban and no warm-up.
    is_steady: bool,
    /// Until then it refuses without its lock, so a flood costs least when it is refused.
    closed_until: AtomicU64,
    /// How many there have been. Each may open a [`ClosedKey`].
    refunds: AtomicU64,
    sorter: Sorter,
    counted: Arc<Counted>,
}

struct Counted {
    budgets: Slots<Budget>,
    warmup: Mutex<Warmup>,
    /// The limiter in force, which a refund through one from before an edit must open too.
    latest: Mutex<Weak<RateLimiter>>,
}

/// The key that a lane last saw refused, and can refuse again without the table's lock.
#[derive(Clone, Copy, Default)]
pub(crate) struct ClosedKey {
    key: KeyHash,
    until: u64,
    /// The limit's `refunds` before that refusal.
    refunds: u64,
}

/// How much of a rate limit a call's budget has left.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Standing {
    /// The budget's threshold.
    pub threshold: u64,
    /// The limit's period.
    pub period: Nanos,
    /// What can be spent now.
    pub remaining: u64,
    /// With nothing left, the time until there is; otherwise the period.
    pub more_after: Nanos,
}

/// A call that spends only if it is answered with one of `count_statuses`.
pub(crate) struct Unspent {
    limiter: Arc<RateLimiter>,
    slot: Slot,
    cost: u64,
}

impl RateLimiter {
    pub fn new(limit: &Rate, earlier: Option<&Arc<Self>>, site: &Site) -> Arc<Self> {
        if let Some(earlier) = earlier {
            earlier.close_books(site.now);
        }
        let counted = earlier.map(|earlier| earlier.counted.clone()).unwrap_or_else(|| {
            let budgets = Slots::new(limit.per.is_some(), site.host, Budget::new(limit.algorithm));
            Arc::new(Counted { budgets, warmup: Mutex::default(), latest: Mutex::default() })
        });
        let sorter = Sorter::new(limit.per.as_ref(), counted.budgets.table(), site.place);
        let limiter = Arc::new(Self {
            limit: limit.clone(),
            usual: Quota::new(limit, site.now),
            is_steady: (limit.ban_ms, limit.warmup_ms) == (0, 0),
            closed_until: 0.into(),
            refunds: 0.into(),
            sorter,
            counted,
        });
        *limiter.counted.latest.lock() = Arc::downgrade(&limiter);
        limiter
    }

    /// Whether a call is over and done with once it is decided.
    pub fn is_plain(&self) -> bool {
        self.spends_on_entry() && !self.is_queue()
    }

    /// What each call costs, unless that is read from the call.
    pub fn flat_cost(&self) -> Option<u64> {
        match self.limit.cost {
            Cost::Fixed(cost) => Some(cost),
            Cost::Read(_) => None,
        }
    }

    pub fn keys(&self) -> &[Key] {
        self.limit.per.as_ref().map_or(&[], |per| &per.key)
    }

    /// Decides a call to a plain limit that has no key.
    #[inline(always)]
    pub fn take_unkeyed(&self, cost: u64, now: Nanos) -> Result<(), Denied> {
        self.unless_closed(now)?;
        self.take_sole(cost, now)
    }

    /// Decides a call to a plain limit whose one key has this value.
    #[inline(always)]
    pub fn take_for(
        &self,
        value: &str,
        cost: u64,
        now: Nanos,
        closed: &Cell<ClosedKey>,
    ) -> Result<(), Denied> {
        let Some(key) = self.is_steady.then(|| self.sorter.usual_key(value)).flatten() else {
            return self.meet_in_full(self.sorter.slot_for(value), cost, true, now);
        };
        let (last, refunds) = (closed.get(), self.refunds.load(Acquire));
        if (last.key, last.refunds) == (key, refunds) {
            refuse_until(last.until, now)?;
        }
        self.take_keyed(key, cost, now).inspect_err(|denied| {
            closed.set(ClosedKey { key, until: opens_at(*denied, now), refunds });
        })
    }

    #[inline]
    pub fn offer(self: &Arc<Self>, visit: &Visit, step: Step) -> Verdict {
        self.unless_closed(visit.now)?;
        let Some(slot) = self.sorter.slot(visit)? else { return Ok(None) };
        let cost = cost_of(&self.limit, visit);
        let spends = step.takes() && self.spends_on_entry();
        self.meet(slot, cost, spends, visit.now)?;
        let spends_later = step.takes() && !spends && self.limit.watch.is_none();
        Ok(spends_later.then(|| Hold::Unspent(Unspent { limiter: self.clone(), slot, cost })))
    }

    pub(super) fn give_back(&self, visit: &Visit) {
        if let (true, Ok(Some(slot))) = (self.spends_on_entry(), self.sorter.slot(visit)) {
            let cost = cost_of(&self.limit, visit);
            self.with_budget(slot, visit.now, |budget, quota| {
                budget.meter().refund(cost, quota);
                let latest = self.counted.latest.lock().upgrade();
                for limiter in [self].into_iter().chain(latest.as_deref()) {
                    limiter.closed_until.store(0, Relaxed);
                    limiter.refunds.fetch_add(1, Release);
                }
            });
        }
    }

    pub(super) fn count_watched(self: &Arc<Self>, visit: &Visit) -> Option<Hold> {
        let (slot, cost) = (self.sorter.slot(visit).ok()??, cost_of(&self.limit, visit));
        if !self.limit.count_statuses.is_empty() {
            return Some(Hold::Unspent(Unspent { limiter: self.clone(), slot, cost }));
        }
        self.charge(slot, cost, visit.now);
        None
    }

    pub(crate) fn standing(&self, visit: &Visit) -> Option<Standing> {
        let slot = self.sorter.slot(visit).ok()??;
        Some(self.with_budget(slot, visit.now, Budget::standing).0)
    }

    pub(super) fn is_queue(&self) -> bool {
        self.limit.algorithm == Algorithm::Queue
    }

    pub(super) fn sweep(&self, now: Nanos) {
        if let Some(table) = self.counted.budgets.table() {
            table.sweep(|budget| self.spent(budget, now));
        }
    }

    pub(super) fn overflowed(&self, now: Nanos) -> bool {
        self.counted.budgets.table().is_some_and(|table| table.overflowed(now))
    }

    /// Frees its keys, unless one of `heirs` goes on with them. A queue's calls still need theirs.
    pub(super) fn retire<'a>(&self, mut heirs: impl Iterator<Item = &'a Arc<Self>>) {
        if let Some(table) = self.counted.budgets.table()
            && !self.is_queue()
            && !heirs.any(|heir| Arc::ptr_eq(&heir.counted, &self.counted))
        {
            table.clear();
        }
    }

    #[inline(always)]
    fn unless_closed(&self, now: Nanos) -> Result<(), Denied> {
        refuse_until(self.closed_until.load(Relaxed), now)
    }

    #[inline(always)]
    fn meet(&self, slot: Slot, cost: u64, spends: bool, now: Nanos) -> Result<(), Denied> {
        match (spends && slot.threshold.is_none(), &self.limit.per) {
            (true, None) => self.take_sole(cost, now),
            (true, Some(_)) => self.take_keyed(slot.key, cost, now),
            (false, _) => self.meet_in_full(slot, cost, spends, now),
        }
    }

    // This and the next are `meet_in_full` for the common case, in half the instructions.
    fn take_sole(&self, cost: u64, now: Nanos) -> Result<(), Denied> {
        if let (Slots::One(budget), true) = (&self.counted.budgets, self.is_steady) {
            let mut budget = budget.lock();
            if let Some(verdict) = budget.take(cost, now, &self.usual) {
                return verdict.inspect_err(|denied| self.close(*denied, cost, now));
            }
        }
        self.meet_in_full(Slot::default(), cost, true, now)
    }

    fn take_keyed(&self, key: KeyHash, cost: u64, now: Nanos) -> Result<(), Denied> {
        if let (Slots::Many(table), true) = (&self.counted.budgets, self.is_steady)
            && let Some(Some(verdict)) =
                table.if_tracked(key, |budget| budget.take(cost, now, &self.usual))
        {
            return verdict;
        }
        self.meet_in_full(Slot { key, threshold: None }, cost, true, now)
    }

    #[inline(never)]
    fn meet_in_full(&self, slot: Slot, cost: u64, spends: bool, now: Nanos) -> Result<(), Denied> {
        let (verdict, _) = self.with_budget(slot, now, |budget, quota| {
            budget.offer(cost, spends, quota).inspect_err(|denied| self.close(*denied, cost, now))
        });
        if verdict.is_ok() && spends {
            self.warm(cost, now);
        }
        verdict
    }

    /// Call it under the budget's lock, so that it cannot outlive a refund.
    fn close(&self, denied: Denied, cost: u64, now: Nanos) {
        // Only then does one refusal tell when the next call can pass, whatever that call is.
        if self.is_steady
            && self.is_plain()
            && self.flat_cost() == Some(cost)
            && self.limit.per.is_none()
        {
            self.closed_until.store(opens_at(denied, now), Relaxed);
        }
    }

    /// A meter that drains remembers one earlier rate. Bringing each up to date before an edit
    /// keeps it exact when several edits pass between two of its calls.
    fn close_books(&self, now: Nanos) {
        if matches!(self.limit.algorithm, Algorithm::TokenBucket | Algorithm::Queue) {
            self.counted.budgets.for_each(|_, budget| {
                let quota = self.quota(budget.own_threshold(), now);
                budget.meter().advance(&quota);
            });
        }
    }

    fn spends_on_entry(&self) -> bool {
        self.limit.count_statuses.is_empty() && self.limit.watch.is_none()
    }

    /// Spends for a call that has already gone ahead, whether or not there is room.
    fn charge(&self, slot: Slot, cost: u64, now: Nanos) {
        self.with_budget(slot, now, |budget, quota| {
            let meter = budget.meter();
            meter.advance(quota);
            meter.spend(cost.min(quota.capacity), quota);
        });
        self.warm(cost, now);
    }

    #[inline]
    fn with_budget<R>(
        &self,
        slot: Slot,
        now: Nanos,
        work: impl FnOnce(&mut Budget, &Quota) -> R,
    ) -> (R, bool) {
        let quota = self.quota(slot.threshold, now);
        self.counted.budgets.with(
            slot.key,
            now,
            || Budget::new(self.limit.algorithm),
            |budget| self.spent(budget, now),
            |budget| {
                budget.set_own_threshold(slot.threshold);
                work(budget, &quota)
            },
        )
    }

    fn spent(&self, budget: &mut Budget, now: Nanos) -> Spent {
        budget.spent(&self.quota(budget.own_threshold(), now))
    }

    fn quota(&self, own_threshold: Option<u64>, now: Nanos) -> Quota {
        let mut quota = Quota { now, ..self.usual };
        if let Some(threshold) = own_threshold {
            (quota.threshold, quota.capacity) = (threshold, self.limit.capacity(threshold));
        }
        if self.limit.warmup_ms > 0 {
            quota.warmth = self.counted.warmup.lock().warmth(&self.limit, now);
        }
        quota
    }

    #[inline]
    fn warm(&self, cost: u64, now: Nanos) {
        if self.limit.warmup_ms > 0 {
            self.counted.warmup.lock().note_load(&self.limit, cost, now);
        }
    }
}

#[inline(always)]
fn opens_at(denied: Denied, now: Nanos) -> u64 {
    denied.retry_after.map_or(FOR_EVER, |wait| (now + wait).0)
}

#[inline(always)]
fn refuse_until(until: u64, now: Nanos) -> Result<(), Denied> {
    match until {
        until if until <= now.0 => Ok(()),
        FOR_EVER => Err(Denied::default()),
        until => Err(Denied::after(Nanos(until) - now)),
    }
}

/// Of several values the highest counts, since the service may read any of them.
#[inline]
pub(super) fn cost_of(limit: &Rate, visit: &Visit) -> u64 {
    match &limit.cost {
        Cost::Fixed(cost) => cost.saturating_mul(visit.call.hits),
        Cost::Read(key) => {
            let values = visit.call.values(key, visit.place);
            let costs = values.iter().map(|value| match value.text().trim().parse::<u64>() {
                _ if *value == Field::Unknown => u64::MAX,
                Err(error) if *error.kind() == IntErrorKind::PosOverflow => u64::MAX,
                parsed => parsed.unwrap_or(1),
            });
            costs.fold(visit.call.hits, u64::max)
        }
    }
}

impl Unspent {
    pub(crate) fn settle(&self, outcome: Outcome, now: Nanos) {
        if outcome
            .status
            .is_some_and(|status| self.limiter.limit.count_statuses.contains(&status.into()))
        {
            self.limiter.charge(self.slot, self.cost, now);
        }
    }
}
