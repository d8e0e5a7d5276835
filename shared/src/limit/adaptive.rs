//! The `adaptive` limit: it ranks each call, and takes it to the gate.
//!
//! `docs/adaptive.md` explains the method.

mod contention;
mod controller;
mod flights;
mod gate;
mod line;
mod meter;
mod rank;
mod reading;
mod report;
mod search;
mod shedding;
mod uploads;
mod users;

use std::sync::Arc;
use std::task::{Context, Poll};

use gate::{Arrival, Gate, Settings};
use line::Ticket;
use parking_lot::Mutex;
use rank::Rank;
use search::Bounds;

use super::per::KeyResolver;
use super::signal::Signal;
use super::{BuildContext, Denied, Host, Intent, MatchedCall, Outcome, Verdict};
use crate::protocol::Adaptation;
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

#[derive(Clone)]
struct SharedGate(Arc<Mutex<Gate>>);

/// A call's place. Dropped unsettled, it is given back and teaches the limit nothing.
pub(crate) struct Place {
    gate: SharedGate,
    /// None while it is stalled, and once it is settled.
    flight: Option<flights::Flight>,
    /// From its first wait for its client.
    upload: Option<Box<Upload>>,
}

#[derive(Default)]
struct Upload {
    stall: Option<uploads::Stall>,
    waited: Nanos,
}

/// A call's turn in the line. Dropping it leaves the line, or gives back the place that it got.
pub(crate) struct Turn {
    gate: SharedGate,
    ticket: Option<Ticket>,
    signal: Arc<Signal>,
    place: Option<Place>,
    is_hurried: bool,
}

impl AdaptiveLimiter {
    pub fn new(limit: &Adaptive, earlier: Option<&Self>, context: &BuildContext) -> Self {
        let Adaptive { priorities: _, ref fair_by, max_wait_ms, min, max } = *limit;
        let max = max.unwrap_or(u64::MAX);
        let bounds = Bounds { min: min.unwrap_or(DEFAULT_MIN).min(max), max };
        let settings =
            Settings { blocks: context.blocks, bounds, max_wait: max_wait_ms.map(Nanos::millis) };
        let fresh = || SharedGate(Arc::new(Mutex::new(Gate::new(settings, context.now))));
        Self {
            limit: limit.clone(),
            settings,
            users: KeyResolver::of_key(fair_by.as_ref(), context),
            gate: earlier.map_or_else(fresh, |earlier| earlier.gate.clone()),
            host: context.host.clone(),
        }
    }

    /// Only a take is decided, since a call that finds no place may yet get one by waiting. A call
    /// whose end nobody reports cannot be counted.
    #[inline]
    pub fn offer(&self, matched: &MatchedCall, intent: Intent) -> Verdict<Place> {
        if !intent.takes() || !matched.call.has_end {
            return Ok(None);
        }
        let turns = &mut *matched.turns.borrow_mut();
        if let Some(turn) = turns.iter_mut().find(|it| Arc::ptr_eq(&it.gate.0, &self.gate.0)) {
            return self.resume(turn, matched.now);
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
            Arrival::Refused => Err(Denied::after(RETRY_AFTER)),
            Arrival::Waits { ticket, signal, patience } => {
                let (gate, ticket) = (self.gate.clone(), Some(ticket));
                turns.push(Turn { gate, ticket, signal, place: None, is_hurried: false });
                Err(Denied::in_line(patience))
            }
        }
    }

    /// The turn keeps its place until the call goes ahead, which may need another rule's line first.
    fn resume(&self, turn: &mut Turn, now: Nanos) -> Verdict<Place> {
        if let Some(ticket) = turn.ticket {
            let flight =
                self.gate.with(|gate| gate.resume(self.settings, ticket, turn.is_hurried, now));
            let flight = flight.map_err(|left| match left {
                Nanos::ZERO => Denied::after(RETRY_AFTER),
                left => Denied::in_line(left),
            })?;
            (turn.ticket, turn.place) = (None, Some(self.gate.place(flight)));
        }
        Ok(None)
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

impl SharedGate {
    #[inline]
    fn with<T>(&self, work: impl FnOnce(&mut Gate) -> T) -> T {
        let mut gate = self.0.lock();
        let result = work(&mut gate);
        if let Some(called) = gate.take_called() {
            // A waker runs the caller's code.
            drop(gate);
            called.iter().for_each(|signal| signal.raise());
        }
        result
    }

    #[inline]
    fn place(&self, flight: flights::Flight) -> Place {
        Place { gate: self.clone(), flight: Some(flight), upload: None }
    }
}

impl Place {
    /// `None` means that the caller left before any answer.
    #[inline]
    pub(crate) fn settle(&mut self, outcome: Option<Outcome>, took: Nanos, now: Nanos) {
        self.resume(now);
        if let Some(flight) = self.flight.take() {
            let succeeded = outcome.is_some_and(|outcome| !outcome.is_error());
            self.gate.with(|gate| gate.end(flight, succeeded, took, now));
        }
    }

    pub(crate) fn desert(&self, took: Nanos, now: Nanos) {
        self.gate.with(|gate| gate.desert(took, now));
    }

    pub(crate) fn await_client(&mut self, now: Nanos) {
        if let Some(flight) = self.flight.take() {
            let Upload { stall, waited } = &mut **self.upload.get_or_insert_default();
            *stall = Some(self.gate.with(|gate| gate.stall(flight, *waited, now)));
        }
    }

    #[inline]
    pub(crate) fn resume(&mut self, now: Nanos) {
        if let Some(upload) = &mut self.upload
            && let Some(stall) = upload.stall.take()
        {
            upload.waited = upload.waited + (now - stall.since);
            self.flight = Some(self.gate.with(|gate| gate.end_stall(stall, now)));
        }
    }
}

impl Drop for Place {
    #[inline]
    fn drop(&mut self) {
        // A drop is not told the time, and the gate's own never runs backwards.
        self.resume(Nanos::ZERO);
        if let Some(flight) = self.flight.take() {
            self.gate.with(|gate| gate.release(flight));
        }
    }
}

impl Turn {
    /// Ready once the call has a place, or has been sent away.
    pub fn poll(&self, cx: &mut Context) -> Poll<()> {
        self.signal.poll(cx)
    }

    pub fn is_waiting(&self) -> bool {
        self.ticket.is_some()
    }

    /// Has the call decided when it resumes.
    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    pub fn into_place(mut self) -> Option<Place> {
        self.place.take()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.gate.with(|gate| gate.leave(ticket));
        }
    }
}
