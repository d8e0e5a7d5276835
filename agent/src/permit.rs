//! The two answers that a call can get.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tidegate_shared::call::Fault;
use tidegate_shared::engine::{self, Active, Outcome};
use tidegate_shared::protocol::Reference;
use tidegate_shared::rule::Action;
use tidegate_shared::time::Nanos;

use crate::clock;
use crate::http::{HttpPermit, RequestKind};

/// A failure that has no HTTP status.
pub(crate) const FAILURE: Outcome = Outcome { status: None, failed: true };

/// An admitted call. Dropping it ends the call well, or as a failure during a panic.
#[must_use = "dropping a permit ends the call at once"]
pub struct Permit(pub(crate) engine::Permit);

/// A refused call.
#[derive(Clone)]
pub struct Refusal {
    pub(crate) rule: Arc<Active>,
    pub(crate) retry_after: Option<Nanos>,
    pub(crate) fault: Option<Fault>,
    pub(crate) kind: RequestKind,
    pub(crate) reference: Reference,
}

impl Permit {
    /// Ends the call. Breakers and `count_statuses` go by its outcome.
    pub fn finish(mut self, outcome: Outcome) {
        std::mem::take(&mut self.0).answer(outcome, clock::now());
    }

    /// Ends the call, and passes on the service's request for a pause to `hint` limits.
    pub fn finish_and_pause(self, outcome: Outcome, pause: Duration) {
        self.0.pause(pause.into(), outcome.status, clock::now());
        self.finish(outcome);
    }

    /// Ends the call as a failure, which breakers count.
    pub fn fail(self) {
        self.finish(FAILURE);
    }

    /// Ends the call as a failure that asks `hint` limits for a pause.
    pub fn fail_and_pause(self, pause: Duration) {
        self.finish_and_pause(FAILURE, pause);
    }

    /// Ends a call that was cancelled, so that breakers take it for neither success nor failure.
    /// Its status was never seen, so under `count_statuses` it spends.
    pub fn abandon(mut self) {
        std::mem::take(&mut self.0).abandon(clock::now());
    }

    /// Takes time that was the client's doing, such as a slow upload, off the call's duration.
    pub fn excuse(&mut self, time: Duration) {
        self.0.excuse(time.into());
    }

    /// Says that the answer has begun, as a stream's does long before it ends. An `adaptive` limit
    /// goes by this outcome, and has its place back. Other limits wait for the end.
    pub fn begin_answer(&mut self, outcome: Outcome) {
        self.0.begin_answer(outcome, clock::now());
    }

    /// Says that the call waits for its client's upload until [`resume`](Self::resume). If that
    /// takes long, it holds no place in an `adaptive` limit meanwhile.
    pub fn await_client(&mut self) {
        self.0.await_client(clock::now());
    }

    /// Says that the service is at work on the call again.
    pub fn resume(&mut self) {
        self.0.resume(clock::now());
    }

    /// Ends a call of which no limit is to think anything.
    #[cfg(feature = "sidecar")]
    pub(crate) fn release(mut self) {
        drop(std::mem::take(&mut self.0));
    }

    /// Ends a call whose real end will never be known.
    #[cfg(feature = "sidecar")]
    pub(crate) fn lapse(mut self) {
        std::mem::take(&mut self.0).lapse(clock::now());
    }

    /// Whether a limit counts the call until it ends, or goes by its outcome. If not, only the
    /// console's latencies miss an end that is never reported.
    pub fn needs_end(&self) -> bool {
        self.0.needs_end()
    }

    /// Whether nothing at all waits for the call's end, so that the permit need not be kept.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a call that ends with its HTTP response.
    pub(crate) fn into_http(mut self) -> HttpPermit {
        HttpPermit(std::mem::take(&mut self.0))
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            let failed = std::thread::panicking();
            self.0.answer(Outcome { status: None, failed }, clock::now());
        }
    }
}

impl Refusal {
    /// The name of the rule that refused the call.
    pub fn rule(&self) -> &str {
        &self.rule.rule.name
    }

    /// Names this refusal, so that support can find it in the console. It gives nothing away, so
    /// pass it on to the caller.
    pub fn reference(&self) -> Reference {
        self.reference
    }

    /// What the rule wants the caller to get.
    pub fn action(&self) -> &Action {
        &self.rule.action
    }

    /// What was wrong with the call itself, if that is why it was refused. Its client should get
    /// that in place of the action, as [`Guard::response`](crate::Guard::response) has it.
    pub fn fault(&self) -> Option<Fault> {
        self.fault
    }

    /// When the call could pass, if the limit can tell.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after.map(Duration::from)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.action() {
            Action::Exception { message, .. } => f.write_str(message),
            _ => write!(f, "refused by the rule {:?}", self.rule()),
        }
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("Refusal");
        fields.field("rule", &self.rule()).field("retry_after", &self.retry_after());
        fields.field("reference", &self.reference).finish_non_exhaustive()
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

impl std::error::Error for Refusal {}
