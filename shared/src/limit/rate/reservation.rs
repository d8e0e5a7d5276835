//! A call's place in a rate limit's queue, from joining to leaving.

use std::ops::Range;
use std::sync::Arc;

use super::RateLimiter;
use super::budget::KeptBudget;
use super::meter::Meter;
use crate::limit::table::KeyHash;
use crate::limit::{Denied, MatchedCall};
use crate::protocol::Cause;
use crate::time::Nanos;

/// A call's place in a queue. Dropping it frees the place.
pub(crate) struct Reservation {
    limiter: Arc<RateLimiter>,
    key: KeyHash,
    stored_override: Option<u64>,
    cost: u64,
    stretch: Range<u128>,
    joined: Nanos,
    departed: bool,
}

impl RateLimiter {
    /// Takes a place.
    pub(crate) fn join(
        self: &Arc<Self>,
        matched: &MatchedCall,
    ) -> Result<Option<Reservation>, Denied> {
        let slot = matched.budget;
        let cost = super::cost_of(&self.limit, matched);
        let joined = self.with_budget(slot, matched.now, |budget, quota| {
            budget.offer(cost, false, quota)?;
            Ok(budget.queue().map(|queue| {
                queue.waiting += 1;
                (queue.reserve(quota.work(cost)), queue.drain.at)
            }))
        });
        let joined = joined?;
        self.warm(cost, matched.now);
        Ok(joined.map(|(stretch, joined)| Reservation {
            limiter: self.clone(),
            key: slot.key,
            stored_override: self.stored_override(matched),
            cost,
            stretch,
            joined,
            departed: false,
        }))
    }

    /// How much longer `place` must wait, by this limiter's numbers.
    pub(crate) fn wait_left(
        &self,
        place: &Reservation,
        matched: &MatchedCall,
    ) -> Result<Nanos, Denied> {
        let slot = matched.budget;
        let quota = self.quota(slot.threshold, matched.now);
        if quota.threshold == 0 {
            return Err(Denied::by(Cause::OverCapacity));
        }
        let left = self.state.budgets.if_tracked(place.key, |kept| {
            let KeptBudget::Whole(budget) = kept else { return None };
            let queue = budget.queue()?;
            queue.advance(&quota);
            let left = quota.time_for(place.stretch.start.saturating_sub(queue.served));
            Some((left, queue.drain.at + left - place.joined))
        });
        match left.flatten() {
            Some((left, whole)) if left > Nanos::ZERO && whole > quota.max_wait => {
                Err(Denied::after(left).because(Cause::QueueFull))
            }
            Some((left, _)) => Ok(left),
            None => Ok(Nanos::ZERO),
        }
    }
}

impl Reservation {
    /// Whether this is a place in `limiter`'s queue, before or after an edit.
    pub fn is_in(&self, limiter: &RateLimiter, matched: &MatchedCall) -> bool {
        self.key == matched.budget.key && Arc::ptr_eq(&self.limiter.state, &limiter.state)
    }

    /// Leaves the queue for the service, so the place stays spent.
    pub fn depart(mut self) {
        self.departed = true;
        self.limiter.pass_on(self.key, self.stored_override, self.cost, self.joined);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.limiter.state.budgets.if_tracked(self.key, |kept| {
            let KeptBudget::Whole(budget) = kept else { return None };
            // A newcomer's queue may have been forgotten, and begun again.
            let queue = budget.queue()?;
            queue.waiting = queue.waiting.checked_sub(1)?;
            (!self.departed).then(|| queue.vacate(self.stretch.clone()))
        });
    }
}
