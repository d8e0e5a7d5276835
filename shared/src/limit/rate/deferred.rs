//! `count_statuses`: a call in flight holds a place in its budget, until its status says whether it
//! spends. Calls that find every place held stand in line.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::places::Places;
use super::{RateLimiter, cost_of};
use crate::limit::signal::Signal;
use crate::limit::table::KeyHash;
use crate::limit::{BudgetKey, Denied, MatchedCall, Outcome};
use crate::protocol::Cause;
use crate::time::Nanos;

/// A call that spends only if it is answered with one of `count_statuses`, or its status is never
/// seen. Dropped unsettled, it spends nothing.
pub(crate) struct DeferredCharge {
    limiter: Arc<RateLimiter>,
    slot: BudgetKey,
    stored_override: Option<u64>,
    cost: u64,
    /// A watched call holds no place, since the limit cannot make it wait.
    holds_place: bool,
}

/// A call's turn in the line for a place. Dropping it leaves the line.
pub(crate) struct Turn {
    limiter: Arc<RateLimiter>,
    key: KeyHash,
    number: u64,
    signal: Arc<Signal>,
    /// When a call that held a place last ended.
    pub moved: Nanos,
}

impl RateLimiter {
    /// Only what is spent can start a ban. Held places just make a call wait.
    pub(crate) fn hold_place(
        self: &Arc<Self>,
        matched: &MatchedCall,
    ) -> Result<DeferredCharge, Denied> {
        let (slot, cost) = (matched.budget, cost_of(&self.limit, matched));
        self.with_budget(slot, matched.now, |budget, quota| {
            budget.offer(cost, false, quota)?;
            if quota.blocks && budget.lacks_place(cost, quota) {
                return Err(Denied::after(Nanos::seconds(1)).because(Cause::PlacesHeld));
            }
            budget.places().held += cost;
            Ok(())
        })?;
        Ok(self.defer(matched, cost, true))
    }

    pub(crate) fn count_watched(self: &Arc<Self>, matched: &MatchedCall) -> Option<DeferredCharge> {
        let (slot, cost) = (matched.budget, cost_of(&self.limit, matched));
        if !self.limit.count_statuses.is_empty() {
            return Some(self.defer(matched, cost, false));
        }
        self.charge(slot, cost, matched.now);
        self.pass_on(slot.key, self.stored_override(matched), cost, matched.now);
        None
    }

    fn defer(
        self: &Arc<Self>,
        matched: &MatchedCall,
        cost: u64,
        holds_place: bool,
    ) -> DeferredCharge {
        let (slot, stored_override) = (matched.budget, self.stored_override(matched));
        DeferredCharge { limiter: self.clone(), slot, stored_override, cost, holds_place }
    }

    /// Puts the call in line if it lacks only a place. `earlier` is its turn from an earlier try,
    /// which it keeps if that is in this line.
    pub(crate) fn line_up(
        self: &Arc<Self>,
        matched: &MatchedCall,
        earlier: &mut Option<Turn>,
    ) -> Option<Turn> {
        let (key, cost) = (matched.budget.key, cost_of(&self.limit, matched));
        let is_here = |turn: &Turn| turn.key == key && Arc::ptr_eq(&turn.limiter, self);
        let kept = earlier.as_ref().filter(|turn| is_here(turn));
        let signal = kept.map_or_else(Arc::default, |turn| turn.signal.clone());
        let (number, moved) = self.with_budget(matched.budget, matched.now, |budget, quota| {
            let Places { line, moved, .. } =
                budget.lacks_place(cost, quota).then(|| budget.places())?;
            let next = || line.last_key_value().map_or(0, |(last, _)| last + 1);
            let number = kept.map_or_else(next, |turn| turn.number);
            line.insert(number, signal.clone());
            Some((number, *moved))
        })?;
        let fresh = || Turn { limiter: self.clone(), key, number, signal, moved };
        let mut turn = earlier.take_if(|turn| is_here(turn)).unwrap_or_else(fresh);
        turn.moved = moved;
        Some(turn)
    }

    /// Changes a budget's places, and has the first in line look again.
    fn make_way(&self, key: KeyHash, change: impl FnOnce(&mut Places)) {
        let first = self.state.budgets.if_tracked(key, |budget| {
            budget.with(self.limit.algorithm, |budget| {
                change(budget.places());
                budget.places().first()
            })
        });
        // Outside the lock, since a waker runs the caller's code.
        first.flatten().inspect(|signal| signal.raise());
    }
}

impl DeferredCharge {
    /// `None` means that the caller left before any answer.
    pub(crate) fn settle(&mut self, outcome: Option<Outcome>, now: Nanos) {
        // Before the place is free, so that no call can take both.
        if Outcome::is_counted(outcome, &self.limiter.limit.count_statuses) {
            self.limiter.charge(self.slot, self.cost, now);
            self.limiter.pass_on(self.slot.key, self.stored_override, self.cost, now);
        }
        self.release(now);
    }

    fn release(&mut self, now: Nanos) {
        if std::mem::take(&mut self.holds_place) {
            self.limiter.make_way(self.slot.key, |places| {
                places.held = places.held.saturating_sub(self.cost);
                places.moved = places.moved.max(now);
            });
        }
    }
}

impl Drop for DeferredCharge {
    fn drop(&mut self) {
        self.release(Nanos::ZERO);
    }
}

impl Turn {
    /// Ready each time that a place may have come free.
    pub fn poll(&self, cx: &mut Context) -> Poll<()> {
        self.signal.poll(cx)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.limiter.make_way(self.key, |places| drop(places.line.remove(&self.number)));
    }
}
