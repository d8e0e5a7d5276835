//! What an admitted call holds until it ends.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Counters;
use crate::call::Call;
use crate::limit::{Hold, Outcome, Place};
use crate::time::Nanos;

/// An admitted call. Dropping it gives back the call's places.
#[derive(Default)]
pub struct Permit {
    pub(super) holds: SmallVec<[Hold; 1]>,
    /// Where the answer is counted, for a call that has a weight.
    observers: SmallVec<[Arc<Counters>; 2]>,
    started: Nanos,
    weight: u32,
}

impl Permit {
    #[inline]
    pub(super) fn new(call: &Call, now: Nanos) -> Self {
        Self {
            holds: SmallVec::new(),
            observers: SmallVec::new(),
            started: now,
            weight: call.weight,
        }
    }

    /// Whether nothing cares any more how or when the call ends.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.holds.is_empty() && self.observers.is_empty()
    }

    /// Whether a limit, and not only the statistics, must hear of the call's end.
    pub fn needs_end(&self) -> bool {
        !self.holds.is_empty()
    }

    /// Whether a `concurrency` or `adaptive` limit counts the call.
    pub fn holds_place(&self) -> bool {
        self.holds.iter().any(|hold| matches!(hold, Hold::InFlight(_) | Hold::Place(_)))
    }

    /// Takes over what a second decision gave the same call.
    pub fn join(&mut self, other: Self) {
        self.holds.extend(other.holds);
        self.observers.extend(other.observers);
    }

    /// Has the call's answer and time counted in `counters`.
    pub fn report_to(&mut self, counters: &Arc<Counters>) {
        self.observers.push(counters.clone());
    }

    /// Whether a `hint` limit would act on a request for a pause.
    pub fn wants_hint(&self) -> bool {
        self.holds.iter().any(|hold| matches!(hold, Hold::PauseHook(_)))
    }

    /// Tells breakers and `count_statuses` how the call was answered. Only the first word counts.
    pub fn answer(&mut self, outcome: Outcome, now: Nanos) {
        self.settle(Some(outcome), now);
    }

    /// Says that an answer has begun, whose outcome is not final yet. It needs no place of an
    /// `adaptive` limit any more.
    pub fn begin_answer(&mut self, outcome: Outcome, now: Nanos) {
        self.holds.retain(|hold| {
            let Hold::Place(place) = hold else { return true };
            place.settle(Some(outcome), now - self.started, now);
            false
        });
    }

    /// Says that the service waits for the client's upload, until [`resume`](Self::resume). After a
    /// moment, the call holds no place of an `adaptive` limit meanwhile.
    pub fn await_client(&mut self, now: Nanos) {
        self.places().for_each(|place| place.await_client(now));
    }

    /// Says that the service is at work on the call again.
    pub fn resume(&mut self, now: Nanos) {
        self.places().for_each(|place| place.resume(now));
    }

    /// Says that the caller has left, and that the service goes on with the call all the same.
    pub fn desert(&mut self, now: Nanos) {
        let took = now - self.started;
        self.places().for_each(|place| place.desert(took, now));
    }

    /// Says that the call's end will never be known, so that an `adaptive` limit learns nothing of it.
    pub fn lapse(&mut self, now: Nanos) {
        self.holds.retain(|hold| !matches!(hold, Hold::Place(_)));
        self.abandon(now);
    }

    /// Says that the caller left before any answer. Under `count_statuses` the call spends.
    pub fn abandon(&mut self, now: Nanos) {
        self.settle(None, now);
    }

    /// Says that an answer which had begun has failed.
    pub fn break_off(&mut self, now: Nanos) {
        for hold in &mut self.holds {
            if let Hold::ObservedCall(observed) = hold {
                observed.break_off(now);
            }
        }
    }

    /// Takes time that was the client's doing off the call's duration.
    pub fn excuse(&mut self, time: Nanos) {
        self.started = self.started + time;
    }

    /// Passes on the service's request for a pause, which came with `status`.
    pub fn pause(&self, length: Nanos, status: Option<u16>, now: Nanos) {
        for hold in &self.holds {
            if let Hold::PauseHook(hook) = hold {
                hook.pause(length, status, now);
            }
        }
    }

    fn places(&mut self) -> impl Iterator<Item = &mut Place> {
        self.holds
            .iter_mut()
            .filter_map(|it| if let Hold::Place(it) = it { Some(it) } else { None })
    }

    fn settle(&mut self, outcome: Option<Outcome>, now: Nanos) {
        for counters in self.observers.drain(..) {
            if let Some(outcome) = outcome {
                counters.count_answer(outcome, now - self.started, self.weight.into());
            }
        }
        self.holds.retain(|hold| match hold {
            Hold::ObservedCall(observed) => {
                observed.settle(outcome, now - self.started, now);
                outcome.is_some()
            }
            Hold::DeferredCharge(charge) => {
                charge.settle(outcome, now);
                false
            }
            Hold::Claim(claim) => {
                claim.settle(outcome, now);
                false
            }
            Hold::Place(place) => {
                place.settle(outcome, now - self.started, now);
                false
            }
            Hold::InFlight(_) | Hold::PauseHook(_) => true,
        });
    }
}
