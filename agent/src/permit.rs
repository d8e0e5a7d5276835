//! The two answers that a method call can get.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tidegate_shared::engine::{self, Active, Outcome};
use tidegate_shared::rule::CallType;
use tidegate_shared::time::Nanos;

use crate::{Action, clock};

/// An admitted call. Dropping it ends the call well, or as a failure during a panic.
#[must_use = "dropping a permit ends the call at once"]
pub struct Permit(engine::Permit);

/// A refused call.
#[derive(Clone)]
pub struct Refusal {
    rule: Arc<Active>,
    retry_after: Option<Nanos>,
}

impl Permit {
    /// Ends the call as a failure, which breakers count.
    pub fn fail(mut self) {
        self.end(true);
    }

    /// Ends the call as a failure that asks `hint` limits for a pause.
    pub fn fail_and_pause(self, pause: Duration) {
        self.0.pause(pause.into(), None, clock::now());
        self.fail();
    }

    /// Ends a call that was cancelled, so that breakers take it for neither success nor failure.
    pub fn abandon(mut self) {
        std::mem::take(&mut self.0).abandon(clock::now());
    }

    pub(crate) fn new(permit: engine::Permit) -> Self {
        Self(permit)
    }

    fn end(&mut self, failed: bool) {
        std::mem::take(&mut self.0).answer(Outcome { status: None, failed }, clock::now());
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            self.end(std::thread::panicking());
        }
    }
}

impl Refusal {
    /// The name of the rule that refused the call.
    pub fn rule(&self) -> &str {
        &self.rule.rule.name
    }

    /// What the rule wants the caller to get.
    pub fn action(&self) -> &Action {
        &self.rule.action
    }

    /// When the call could pass, if the limit can tell.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after.map(Duration::from)
    }

    pub(crate) fn call_type(&self) -> CallType {
        self.rule.rule.call_type
    }

    #[cfg(feature = "sidecar")]
    pub(crate) fn rule_id(&self) -> &str {
        &self.rule.id
    }

    pub(crate) fn new(rule: &Arc<Active>, retry_after: Option<Nanos>) -> Self {
        Self { rule: rule.clone(), retry_after }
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
        fields
            .field("rule", &self.rule())
            .field("retry_after", &self.retry_after())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

impl std::error::Error for Refusal {}
