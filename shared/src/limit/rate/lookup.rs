//! Reading one value's budget, without spending of it or making room for it.

use super::RateLimiter;
use super::budget::{Budget, KeptBudget};
use super::meter::{Meter, Quota};
use super::warmup::WARM;
use crate::limit::BudgetKey;
use crate::protocol::lookup::Count;
use crate::rule::Algorithm;
use crate::time::Nanos;

/// Absorbs rounding, so that three thirds make a call.
const EPSILON: f64 = 1e-6;

impl RateLimiter {
    /// What the value's next call would find. It works on a copy of the budget.
    pub(crate) fn look_up(&self, slot: BudgetKey, now: Nanos) -> Count {
        let (algorithm, quota) = (self.limit.algorithm, self.quota(slot.threshold, now));
        let copy = |kept: &mut KeptBudget| kept.with(algorithm, |budget| budget.copy());
        let tracked = self.state.budgets.if_tracked(slot.key, copy);
        let (mut budget, in_flight): (Budget, u64) =
            tracked.unwrap_or_else(|| copy(&mut self.fresh(slot.key, &quota)));
        let (ban, meter) = (budget.ban_left(&quota), budget.meter());
        meter.advance(&quota);
        let (used, room, lasts) = match algorithm {
            Algorithm::SlidingWindow | Algorithm::FixedWindow => of_window(meter, &quota),
            Algorithm::TokenBucket => of_bucket(meter, &quota),
            Algorithm::Queue => of_queue(meter, &quota),
        };
        let is_closed = ban.is_some() || quota.capacity == 0;
        let whole_ms = |time: Nanos| time.0.div_ceil(Nanos::millis(1).0);
        Count {
            limit: 0,
            threshold: quota.threshold,
            used,
            remaining: if is_closed { 0 } else { room.saturating_sub(in_flight) },
            used_ms: whole_ms(lasts),
            banned_ms: ban.map_or(0, whole_ms),
        }
    }
}

/// Each of these gives what is used, what would still fit, and how long the former counts.
fn of_window(meter: &dyn Meter, quota: &Quota) -> (u64, u64, Nanos) {
    let used = spent(meter, quota).round() as u64;
    (used, quota.allowance(1).saturating_sub(used), until_whole(meter, quota))
}

/// A cold limit charges a call more than one token.
fn of_bucket(meter: &dyn Meter, quota: &Quota) -> (u64, u64, Nanos) {
    let (missing, warmth) = (spent(meter, quota), quota.warmth as f64 / WARM as f64);
    let room = ((quota.capacity as f64 - missing) * warmth + EPSILON) as u64;
    let least = meter.shortfall(1, quota).is_none().into();
    ((missing * warmth - EPSILON).ceil() as u64, room.max(least), until_whole(meter, quota))
}

/// What is used of a queue is the calls that a new one would wait for.
fn of_queue(meter: &dyn Meter, quota: &Quota) -> (u64, u64, Nanos) {
    let wait = meter.shortfall(1, &Quota { max_wait: Nanos::ZERO, ..*quota }).unwrap_or_default();
    let calls_in = |time: Nanos| time.0 as f64 * quota.threshold as f64 / quota.work(1) as f64;
    let room = (calls_in(quota.max_wait) - calls_in(wait) + 1.0 + EPSILON) as u64;
    ((calls_in(wait) - EPSILON).ceil() as u64, room, wait)
}

fn spent(meter: &dyn Meter, quota: &Quota) -> f64 {
    meter.spent(quota) * quota.capacity.max(1) as f64
}

fn until_whole(meter: &dyn Meter, quota: &Quota) -> Nanos {
    meter.shortfall(quota.capacity, &Quota { warmth: WARM, ..*quota }).unwrap_or_default()
}
