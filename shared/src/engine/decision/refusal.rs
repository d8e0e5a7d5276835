//! A refused call: which rule, limit and budget refused it, and why.

use std::hash::Hash;
use std::sync::Arc;

use crate::call::{Call, Fault};
use crate::digest::KeyDigest;
use crate::engine::Running;
use crate::limit::{Denied, KeyResolver, Limiter};
use crate::protocol::Cause;
use crate::rule::Place;
use crate::time::Nanos;

pub struct Refusal<'e> {
    /// The first rule in name order that refused it.
    pub rule: &'e Arc<Running>,
    /// When it could pass, if any limit can tell.
    pub retry_after: Option<Nanos>,
    /// What was wrong with the call itself, if that is why.
    pub fault: Option<Fault>,
    pub cause: Cause,
    pub(super) limit: u8,
    pub(super) budget: u64,
    pub(super) place: &'e Place,
}

impl<'e> Refusal<'e> {
    #[inline]
    pub(super) fn new(rule: &'e Arc<Running>, place: &'e Place, denied: Denied) -> Self {
        let Denied { retry_after, fault, cause, limit, budget, .. } = denied;
        Self { rule, retry_after, fault, cause, limit, budget, place }
    }

    /// The first rule's refusal, with the wait until both would let the call pass.
    pub(super) fn and(self, other: Self) -> Self {
        Self { retry_after: self.retry_after.max(other.retry_after), ..self }
    }

    /// Its rule, limit and cause.
    #[inline]
    pub fn source(&self) -> impl Hash {
        (self.rule.id(), self.limit, self.cause)
    }

    /// What else two refusals must share, for one record to be true of both.
    #[inline]
    pub fn version(&self) -> impl Hash {
        let active = self.rule.active();
        (&active.revision, &active.canary, active.key.map(|key| key.0), self.fault)
    }

    /// The key of the budget that refused it, if that is a value's own.
    #[inline]
    pub fn budget(&self) -> Option<u64> {
        Some(self.budget).filter(|budget| KeyResolver::is_own_budget(*budget))
    }

    /// The call's value under the first other `per` of its rule, by which it can be found too.
    #[inline]
    pub fn other_value(&self, call: &Call) -> Option<KeyDigest> {
        let (key, own) = (self.rule.active().key.as_ref()?, self.limiter());
        let others = self.rule.limiters.iter().filter(|it| !std::ptr::eq(*it, own));
        let other = (others.filter_map(Limiter::resolver))
            .find(|other| own.resolver().is_none_or(|own| !own.reads_the_same(other)))?;
        other.first_value(call, self.place, key)
    }

    #[inline]
    pub fn address(&self, call: &Call) -> Option<KeyDigest> {
        Some(self.rule.active().key.as_ref()?.address(call.request()?.ip?))
    }

    pub(super) fn limiter(&self) -> &'e Limiter {
        &self.rule.limiters[usize::from(self.limit)]
    }
}
