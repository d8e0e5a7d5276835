//! The `breaker` limit: closed, then open, then recovering.

mod evidence;
mod saved;

use std::sync::Arc;

use parking_lot::Mutex;

use super::{BuildContext, Denied, Earlier, Intent, Outcome, Verdict};
use crate::protocol::{BreakerState, Cause};
use crate::rule::{Breaker, Percent};
use crate::time::Nanos;

/// The period is kept in this many slices, so a call is forgotten up to one slice early.
const SLICES: usize = 20;

pub(crate) struct BreakerLimiter {
    limit: Breaker,
    circuit: Arc<Mutex<Circuit>>,
}

/// A call that the breaker admitted. Dropped unsettled, it says nothing about the service.
pub(crate) struct ObservedCall {
    limiter: Arc<BreakerLimiter>,
    epoch: u64,
    started: Nanos,
    is_probe: bool,
    /// Once it is settled: whether it counted as an error.
    was_error: Option<bool>,
}

struct Circuit {
    /// Changes with the state, so that only calls admitted in a state can change it.
    epoch: u64,
    state: State,
    /// The calls that last opened it, unless that was before a restart.
    opened_by: Option<CallCounts>,
}

#[derive(Clone)]
enum State {
    /// Each slice holds its number since the clock's start, and its calls.
    Closed(Box<[(u64, CallCounts); SLICES]>),
    Open {
        since: Nanos,
    },
    Recovering(Recovery),
}

#[derive(Default, Clone, Copy)]
struct Recovery {
    phase: u64,
    /// Each call pays `phase` off this, and one is admitted whenever it is paid.
    debt: u64,
    probe_started: Option<Nanos>,
    counts: CallCounts,
}

#[derive(Default, Clone, Copy)]
struct CallCounts {
    calls: u64,
    errors: u64,
    slow: u64,
}

impl BreakerLimiter {
    /// A canary starts from a copy of the stored breaker's state, so what it opens ends with it.
    pub fn new(limit: &Breaker, earlier: Earlier<&Arc<Self>>, context: &BuildContext) -> Arc<Self> {
        // Each is read from `self.limit` as calls come and end.
        let Breaker {
            error_percent: _,
            error_count: _,
            error_statuses: _,
            slow_percent: _,
            slow_ms: _,
            period_ms: _,
            min_calls: _,
            open_ms: _,
            phases: _,
            phase_calls: _,
        } = *limit;
        let own = |state| Arc::new(Mutex::new(Circuit { epoch: 0, state, opened_by: None }));
        let circuit = match (earlier.canary.filter(|_| context.canary_goes_on), earlier.stored) {
            (Some(canary), _) => canary.circuit.clone(),
            (None, Some(stored)) if context.canary.is_none() => stored.circuit.clone(),
            (None, Some(stored)) => own(stored.circuit.lock().state.without_probe()),
            (None, None) => own(State::Closed(Box::default())),
        };
        Arc::new(Self { limit: limit.clone(), circuit })
    }

    pub fn offer(self: &Arc<Self>, now: Nanos, intent: Intent) -> Verdict<ObservedCall> {
        let mut circuit = self.circuit.lock();
        self.catch_up(&mut circuit, now);
        let mut is_probe = false;
        match &mut circuit.state {
            State::Closed(_) => {}
            State::Open { since } => {
                let wait = *since + self.open_for() - now;
                return Err(Denied::after(wait).because(Cause::BreakerOpen));
            }
            State::Recovering(recovery) if self.limit.phases == 1 => {
                // A probe that never ends must not hold the breaker for ever.
                if recovery.probe_started.is_some_and(|started| now < started + self.open_for()) {
                    return Err(Denied::by(Cause::BreakerRecovering));
                }
                is_probe = intent.takes();
                recovery.probe_started = is_probe.then_some(now);
            }
            State::Recovering(recovery) if recovery.debt >= recovery.phase => {
                recovery.debt -= recovery.phase;
                return Err(Denied::by(Cause::BreakerRecovering));
            }
            State::Recovering(recovery) if intent.takes() => {
                recovery.debt += self.limit.phases.saturating_sub(recovery.phase);
            }
            State::Recovering(_) => {}
        }
        let observed = || ObservedCall {
            limiter: self.clone(),
            epoch: circuit.epoch,
            started: now,
            is_probe,
            was_error: None,
        };
        Ok(intent.takes().then(observed))
    }

    pub fn state(&self, now: Nanos) -> BreakerState {
        let mut circuit = self.circuit.lock();
        self.catch_up(&mut circuit, now);
        let phases = self.limit.phases;
        match &circuit.state {
            State::Closed(_) => BreakerState::Closed,
            State::Open { .. } => BreakerState::Open,
            State::Recovering(recovery) => {
                BreakerState::Recovering { phase: recovery.phase.min(phases), phases }
            }
        }
    }

    fn slice_length(&self) -> u64 {
        Nanos::millis(self.limit.period_ms).0 / SLICES as u64
    }

    fn open_for(&self) -> Nanos {
        Nanos::millis(self.limit.open_ms)
    }

    fn catch_up(&self, circuit: &mut Circuit, now: Nanos) {
        if matches!(circuit.state, State::Open { since } if since + self.open_for() <= now) {
            circuit.enter(State::Recovering(Recovery { phase: 1, ..Recovery::default() }));
        }
    }

    fn record(&self, epoch: u64, call: CallCounts, now: Nanos) {
        let mut circuit = self.circuit.lock();
        if circuit.epoch != epoch {
            return;
        }
        let (next, judged) = match &mut circuit.state {
            State::Closed(slices) => {
                let recent = self.add_to_period(slices, call, now);
                let opens = recent.calls >= self.limit.min_calls && self.is_over(recent);
                (opens.then_some(State::Open { since: now }), recent)
            }
            State::Recovering(recovery) => {
                recovery.counts = recovery.counts.plus(call);
                (self.judge(recovery, now), recovery.counts)
            }
            State::Open { .. } => return,
        };
        if let Some(state) = next {
            if matches!(state, State::Open { .. }) {
                circuit.opened_by = Some(judged);
            }
            circuit.enter(state);
        }
    }

    fn add_to_period(
        &self,
        slices: &mut [(u64, CallCounts); SLICES],
        call: CallCounts,
        now: Nanos,
    ) -> CallCounts {
        let number = now.0 / self.slice_length();
        let slice = &mut slices[number as usize % SLICES];
        if slice.0 < number {
            *slice = (number, CallCounts::default());
        }
        slice.1 = slice.1.plus(call);
        let recent = slices.iter().filter(|(own, _)| own + SLICES as u64 > number);
        recent.fold(CallCounts::default(), |sum, (_, counts)| sum.plus(*counts))
    }

    fn judge(&self, recovery: &Recovery, now: Nanos) -> Option<State> {
        let Recovery { phase, counts, .. } = *recovery;
        // A phase may be too short to pass `error_count`, however bad it is.
        let all_failed = self.limit.error_count.is_some() && counts.errors == counts.calls;
        if self.limit.phases > 1 && counts.calls < self.limit.phase_calls {
            None
        } else if all_failed || self.is_over(counts) {
            Some(State::Open { since: now })
        } else if phase >= self.limit.phases {
            Some(State::Closed(Box::default()))
        } else {
            Some(State::Recovering(Recovery { phase: phase + 1, ..Recovery::default() }))
        }
    }

    fn is_over(&self, counts: CallCounts) -> bool {
        let over = |bad: u64, Percent(percent)| {
            bad >= counts.calls || bad as f64 * 100.0 > percent * counts.calls as f64
        };
        self.limit.error_count.is_some_and(|count| counts.errors > count)
            || self.limit.error_percent.is_some_and(|percent| over(counts.errors, percent))
            || self.limit.slow_percent.is_some_and(|percent| over(counts.slow, percent))
    }
}

impl Outcome {
    /// Whether a status blames the service. 501 and 505 do not, since any client can get them with
    /// a method or a version of HTTP that the service lacks.
    pub fn is_error_status(status: u16) -> bool {
        status >= 500 && !matches!(status, 501 | 505)
    }
}

impl ObservedCall {
    /// `None` means that the caller left first. That is no error, but it is slow if it had already
    /// waited too long: a hung service may never answer anyone.
    pub(crate) fn settle(&mut self, outcome: Option<Outcome>, took: Nanos, now: Nanos) {
        if self.was_error.is_some() {
            return;
        }
        let limit = &self.limiter.limit;
        let slow = limit.slow_ms.is_some_and(|ms| took > Nanos::millis(ms));
        let is_error = |status: u16| match &limit.error_statuses[..] {
            [] => Outcome::is_error_status(status),
            listed => listed.contains(&status.into()),
        };
        if outcome.is_some() || slow {
            let error = outcome
                .is_some_and(|outcome| outcome.failed || outcome.status.is_some_and(is_error));
            let call = CallCounts { calls: 1, errors: error.into(), slow: slow.into() };
            self.limiter.record(self.epoch, call, now);
            self.was_error = Some(error);
        }
    }

    /// An answer that began well has failed after all.
    pub(crate) fn break_off(&mut self, now: Nanos) {
        if self.was_error.replace(true) == Some(false) {
            self.limiter.record(self.epoch, CallCounts { errors: 1, ..CallCounts::default() }, now);
        }
    }
}

impl Drop for ObservedCall {
    fn drop(&mut self) {
        if self.is_probe
            && let State::Recovering(recovery) = &mut self.limiter.circuit.lock().state
        {
            recovery.probe_started.take_if(|started| *started == self.started);
        }
    }
}

impl State {
    /// For a copy, which will not hear of the end of a probe that is under way.
    fn without_probe(&self) -> Self {
        match self {
            Self::Recovering(it) => Self::Recovering(Recovery { probe_started: None, ..*it }),
            state => state.clone(),
        }
    }
}

impl Circuit {
    fn enter(&mut self, state: State) {
        (self.epoch, self.state) = (self.epoch + 1, state);
    }
}

impl CallCounts {
    fn plus(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            errors: self.errors + other.errors,
            slow: self.slow + other.slow,
        }
    }
}
