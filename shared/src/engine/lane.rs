//! One thread's own way to one place.
//!
//! Finding the engine, finding the rule and counting the decision each take an atomic instruction
//! or two, on memory that all threads share. A lane has done the finding and has its own counts,
//! so a call touches only the limit.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::counters::OwnDecisions;
use super::index::{Candidate, Route};
use super::{Active, Decision, Engine};
use crate::call::Call;
use crate::limit::{ClosedKey, Denied, RateLimiter, Step, Visit};
use crate::rule::Key;
use crate::time::Nanos;

/// Serves every call to one place, for as long as the engine that made it is in force.
pub struct Lane {
    serial: u64,
    route: Route,
    shortcut: Option<Shortcut>,
}

/// A call that is put together only as far as a lane reads it.
pub trait Source {
    /// The call, though perhaps without its place.
    fn glance(&self) -> Call<'_>;
    /// The whole call.
    fn describe(&self) -> Call<'_>;
}

/// What a lane can say of a call without its engine.
pub enum Quick<'l> {
    /// It goes ahead, and needs no permit.
    Admit,
    /// This rule refuses it. It could pass after this long, if the limit can tell.
    Refuse(&'l Arc<Active>, Option<Nanos>),
    /// Nothing: ask [`Engine::decide_in`].
    Unknown,
}

/// To a place's only rule, whose only limit is a plain rate.
struct Shortcut {
    active: Arc<Active>,
    candidate: Candidate,
    blocks: bool,
    limiter: Arc<RateLimiter>,
    reads: Reads,
    closed_key: Cell<ClosedKey>,
    decisions: Arc<OwnDecisions>,
}

/// What a shortcut must know of a call. The number is what each call costs.
#[repr(u8)]
enum Reads {
    Nothing(u64),
    OneKey(Key, u64),
    More,
}

impl Engine {
    /// A lane to the place that `call` goes to.
    pub fn lane(&self, call: &Call) -> Lane {
        let route = self.route(call);
        Lane { serial: self.serial, shortcut: self.shortcut(&route), route }
    }

    /// Decides a call, without a search if `lane` is one of this engine's.
    pub fn decide_in(&self, lane: &Lane, call: &Call, now: Nanos) -> Decision<'_> {
        match lane.serial == self.serial {
            true => self.decide_on(&lane.route, call, now),
            false => self.decide(call, now),
        }
    }

    fn shortcut(&self, route: &Route) -> Option<Shortcut> {
        let [only] = route.0[..] else { return None };
        let running = &self.rules[only.rule as usize];
        let [limiter] = &running.limiters[..] else { return None };
        let limiter = limiter.rate().filter(|rate| rate.is_plain())?;
        let reads = match (limiter.flat_cost().filter(|_| only.takes_all), limiter.keys()) {
            (Some(cost), []) => Reads::Nothing(cost),
            (Some(cost), [key]) => Reads::OneKey(key.clone(), cost),
            _ => Reads::More,
        };
        Some(Shortcut {
            active: running.active().clone(),
            candidate: only,
            blocks: running.blocks,
            limiter: limiter.clone(),
            reads,
            closed_key: Cell::default(),
            decisions: running.active().counters.open_lane(),
        })
    }
}

impl Lane {
    /// That of the engine that made it.
    #[inline]
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// Decides a call that has no weight.
    #[inline(always)]
    pub fn decide(&mut self, source: &impl Source, now: Nanos) -> Quick<'_> {
        let Some(shortcut) = &self.shortcut else {
            return if self.route.0.is_empty() { Quick::Admit } else { Quick::Unknown };
        };
        let verdict = match &shortcut.reads {
            Reads::Nothing(cost) => Some(shortcut.limiter.take_unkeyed(*cost, now)),
            Reads::OneKey(key, cost) => shortcut.take_by_key(key, *cost, source, now),
            Reads::More => shortcut.read_and_take(source, now),
        };
        let Some(verdict) = verdict else { return Quick::Admit };
        let decisions = &shortcut.decisions.0;
        match verdict {
            Ok(()) => raise(&decisions.admitted),
            Err(_) if !shortcut.blocks => raise(&decisions.would_refuse),
            Err(denied) => {
                raise(&decisions.refused);
                return Quick::Refuse(&shortcut.active, denied.retry_after);
            }
        }
        Quick::Admit
    }
}

impl Shortcut {
    #[inline(never)]
    fn take_by_key(
        &self,
        key: &Key,
        cost: u64,
        source: &impl Source,
        now: Nanos,
    ) -> Option<Result<(), Denied>> {
        let value = source.glance().sole_text(key);
        match value {
            Some(value) => Some(self.limiter.take_for(value, cost, now, &self.closed_key)),
            None => self.read_and_take(source, now),
        }
    }

    /// `None` if the rule does not match the call.
    #[inline(never)]
    fn read_and_take(&self, source: &impl Source, now: Nanos) -> Option<Result<(), Denied>> {
        let call = &source.describe();
        let place = self.candidate.matched_place(&self.active.rule, call)?;
        let visit = Visit { call, place, now, is_broken: &|_| false };
        Some(self.limiter.offer(&visit, Step::CheckAndTake).map(drop))
    }
}

/// Only the lane writes its counts, so this needs no locked instruction.
#[inline]
fn raise(count: &AtomicU64) {
    count.store(count.load(Relaxed) + 1, Relaxed);
}
