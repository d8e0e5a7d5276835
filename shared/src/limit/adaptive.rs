//! The `adaptive` limit: it ranks each call, and takes it to the gate.
//!
//! `docs/adaptive.md` explains the method.

mod contention;
mod controller;
mod flights;
mod gate;
mod knee;
mod line;
mod meter;
mod place;
mod rank;
mod reading;
mod report;
mod search;
mod shedding;
mod uploads;
mod users;
mod usual;

use std::cell::RefCell;
use std::sync::Arc;

use gate::{Arrival, Gate, Settings};
use knee::Bounds;
use place::SharedGate;
pub(crate) use place::{Place, Turn};
use rank::Rank;

use super::per::KeyResolver;
use super::{BuildContext, Denied, Host, Intent, MatchedCall, Verdict};
use crate::protocol::{Adaptation, Cause, Evidence};
use crate::rule::Adaptive;
use crate::time::Nanos;

/// With one place, the service would stand idle between an answer and the next call.
const DEFAULT_MIN: u64 = 2;
const RETRY_AFTER: Nanos = Nanos::seconds(1);

pub(crate) struct AdaptiveLimiter {
    limit: Adaptive,
    settings: Settings,
    users: KeyResolver,
    gate: SharedGate,
    host: Arc<Host>,
}

impl AdaptiveLimiter {
    pub fn new(limit: &Adaptive, earlier: Option<&Self>, context: &BuildContext) -> Self {
        let Adaptive { priorities: _, ref fair_by, max_wait_ms, min, max } = *limit;
        let max = max.unwrap_or(u64::MAX);
        let bounds = Bounds { min: min.unwrap_or(DEFAULT_MIN).min(max), max };
        let settings =
            Settings { blocks: context.blocks, bounds, max_wait: max_wait_ms.map(Nanos::millis) };
        let fresh = || SharedGate::new(Gate::new(settings, context.now));
        Self {
            limit: limit.clone(),
            settings,
            users: KeyResolver::of_key(fair_by.as_ref(), context),
            gate: earlier.map_or_else(fresh, |earlier| earlier.gate.clone()),
            host: context.host.clone(),
        }
    }

    /// Only a take is decided, since a call that finds no place may yet get one by waiting. A call
    /// whose end nobody reports cannot be counted. `turns` are the call's, in this line or others.
    #[inline]
    pub fn offer(
        &self,
        matched: &MatchedCall,
        intent: Intent,
        turns: &RefCell<Vec<Turn>>,
    ) -> Verdict<Place> {
        if !intent.takes() || !matched.call.has_end {
            return Ok(None);
        }
        let turns = &mut *turns.borrow_mut();
        if let Some(turn) = turns.iter_mut().find(|it| it.is_at(&self.gate)) {
            return turn.resume(self.settings, matched.now).map(|()| None).map_err(
                |left| match left {
                    Nanos::ZERO => Denied::after(RETRY_AFTER).because(Cause::Shed),
                    left => Denied::in_line(left),
                },
            );
        }
        let (priority, now) = (self.limit.priority_of(matched.call), matched.now);
        match self.gate.with(|gate| gate.walk_in(self.settings, priority, now)) {
            Some(flight) => Ok(Some(self.gate.place(flight))),
            None => self.contend(matched, Rank::of(priority), turns),
        }
    }

    fn contend(&self, matched: &MatchedCall, rank: Rank, turns: &mut Vec<Turn>) -> Verdict<Place> {
        let now = matched.now;
        // Calls whose key cannot be read count as one user.
        let users = self.users.is_keyed().then(|| {
            let budgets = self.users.budgets(matched.call, matched.places);
            budgets.unwrap_or_else(|_| [Default::default()].into())
        });
        let users = users.iter().flatten().map(|budget| budget.key);
        // The last slots for waiting calls are kept for those near the head of the line.
        let is_crowded = self.host.waiting_calls() >= self.host.max_waiting() / 4 * 3;
        match self.gate.with(|gate| gate.arrive(rank, users, is_crowded, now)) {
            Arrival::Admitted(flight) => Ok(Some(self.gate.place(flight))),
            Arrival::Refused => Err(Denied::after(RETRY_AFTER).because(Cause::Shed)),
            Arrival::Waits { ticket, signal, patience } => {
                turns.push(self.gate.turn(ticket, signal));
                Err(Denied::in_line(patience))
            }
        }
    }

    pub fn evidence(&self) -> Evidence {
        let Adaptation { limit, in_flight, .. } = self.adaptation();
        let threshold = limit.map(|limit| limit as f64);
        Evidence { measured: Some(in_flight), threshold, ..Evidence::default() }
    }

    pub fn maintain(&self, now: Nanos) {
        self.gate.with(|gate| gate.advance(self.settings, now));
    }

    pub fn take_adaptation(&self, now: Nanos) -> Adaptation {
        self.gate.with(|gate| gate.take_adaptation(self.settings, now))
    }

    pub fn adaptation(&self) -> Adaptation {
        self.gate.with(|gate| gate.adaptation())
    }
}
