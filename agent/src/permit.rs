//! The two answers that a method call can get.

use std::cell::Cell;
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use tidegate_shared::engine::{self, Active, Outcome};
use tidegate_shared::rule::CallType;
use tidegate_shared::time::Nanos;

use crate::{Action, clock};

/// An admitted call. Dropping it ends the call well, or as a failure during a panic.
#[must_use = "dropping a permit ends the call at once"]
pub struct Permit(
    /// `drop` empties it, so the usual empty one costs only a comparison.
    ManuallyDrop<Option<engine::Permit>>,
);

/// A refused call.
#[derive(Clone)]
pub struct Refusal {
    /// Taken only by `drop`, which leaves nothing more to drop.
    rule: ManuallyDrop<Option<Arc<Active>>>,
    retry_after: Option<Nanos>,
}

thread_local! {
    /// The last refusal's reference to its rule. In a flood the next one needs the same, and
    /// handing it on spares all threads a fight over the rule's reference count.
    static SPARE: Cell<Option<Arc<Active>>> = const { Cell::new(None) };
}

impl Permit {
    /// For a call whose end nothing cares about.
    pub(crate) const EMPTY: Self = Self(ManuallyDrop::new(None));

    /// Ends the call as a failure, which breakers count.
    pub fn fail(mut self) {
        self.end(true);
    }

    /// Ends the call as a failure that asks `hint` limits for a pause.
    pub fn fail_and_pause(self, pause: Duration) {
        if let Some(permit) = &*self.0 {
            permit.pause(pause.into(), None, clock::now());
        }
        self.fail();
    }

    /// Ends a call that was cancelled, so that breakers take it for neither success nor failure.
    pub fn abandon(mut self) {
        if let Some(mut permit) = self.0.take() {
            permit.abandon(clock::now());
        }
    }

    pub(crate) fn new(permit: engine::Permit) -> Self {
        Self(ManuallyDrop::new((!permit.is_empty()).then_some(permit)))
    }

    fn end(&mut self, failed: bool) {
        if let Some(mut permit) = self.0.take() {
            permit.answer(Outcome { status: None, failed }, clock::now());
        }
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.end(std::thread::panicking());
        }
    }
}

impl Refusal {
    /// The name of the rule that refused the call.
    pub fn rule(&self) -> &str {
        &self.active().rule.name
    }

    /// What the rule wants the caller to get.
    pub fn action(&self) -> &Action {
        &self.active().action
    }

    /// When the call could pass, if the limit can tell.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after.map(Duration::from)
    }

    pub(crate) fn call_type(&self) -> CallType {
        self.active().rule.call_type
    }

    #[cfg(feature = "sidecar")]
    pub(crate) fn rule_id(&self) -> &str {
        &self.active().id
    }

    #[inline(always)]
    pub(crate) fn new(rule: &Arc<Active>, retry_after: Option<Nanos>) -> Self {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let rule = spare.filter(|spare| Arc::ptr_eq(spare, rule)).unwrap_or_else(|| rule.clone());
        Self { rule: ManuallyDrop::new(Some(rule)), retry_after }
    }

    fn active(&self) -> &Active {
        self.rule.as_ref().expect("a refusal has its rule until it is dropped")
    }
}

impl Drop for Refusal {
    #[inline(always)]
    fn drop(&mut self) {
        let rule = self.rule.take();
        let _thread_is_ending = SPARE.try_with(|spare| spare.set(rule));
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
