//! A refused call, and the record of it.
//!
//! A refusal says only which limit and which budget. The figures are asked for when a record is
//! opened, so repeats do not pay for them.

use std::hash::Hash;
use std::sync::Arc;

use super::{Evaluation, Match};
use crate::call::{Call, Fault};
use crate::digest::KeyDigest;
use crate::engine::{Engine, Running};
use crate::limit::{Denied, KeyResolver, Limiter};
use crate::protocol::{Cause, KEY_CHECK, RefusalRecord};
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
    limit: u8,
    budget: u64,
    place: &'e Place,
}

impl<'e> Refusal<'e> {
    #[inline]
    pub(super) fn new(Match { rule, place }: Match<'e>, denied: Denied) -> Self {
        let Denied { retry_after, fault, cause, limit, budget, .. } = denied;
        Self { rule, retry_after, fault, cause, limit, budget, place }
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

    fn limiter(&self) -> &'e Limiter {
        &self.rule.limiters[usize::from(self.limit)]
    }
}

impl Engine {
    /// The record that a refusal opens, but for its times, its count and what repeats can add.
    pub fn record(&self, id: u64, refusal: &Refusal, call: &Call, now: Nanos) -> RefusalRecord {
        let (found, limiter) =
            (Match { rule: refusal.rule, place: refusal.place }, refusal.limiter());
        let (owner, limit) = self.owner_of_limit(refusal.rule, refusal.limit.into());
        let (active, app_key) = (owner.active(), refusal.rule.active().key);
        let stated = active.rule.limits.get(limit).filter(|_| active.canary.is_none());
        // A canary's other limits may have set the wait.
        let wait = refusal.retry_after.filter(|_| refusal.rule.active().canary.is_none());
        let mut record = RefusalRecord {
            id,
            rule_id: active.id.clone(),
            revision: active.revision.clone(),
            is_canary: active.canary.is_some(),
            limit,
            kind: stated.map(|limit| limit.kind().to_owned()),
            cause: refusal.cause,
            fault: refusal.fault.map(|fault| fault.code().to_owned()),
            wait_ms: wait.map(|wait| wait.0.div_ceil(1_000_000)),
            key_check: app_key.map(|key| key.seal(KeyDigest(0), KEY_CHECK)),
            ..RefusalRecord::default()
        };
        Evaluation::new(self, call, now).visit_budgets(&found, limiter, |matched| {
            if matched.budget.key != refusal.budget {
                return;
            }
            if stated.is_some() {
                record.evidence = limiter.evidence(matched, &self.host);
            }
            if let (Some(key), Some(resolver)) = (app_key, limiter.resolver())
                && let Some(value) = resolver.identify(call, matched.places, refusal.budget, &key)
            {
                record.values.push(value.digest);
                record.sealed_key = (stated.and(limiter.cluster()))
                    .map(|_| key.seal(KeyDigest(value.first_key), id));
            }
        });
        record
    }

    /// The same for the refusals of many keys, with only what is true of them all.
    pub fn catch_all(&self, id: u64, refusal: &Refusal, call: &Call, now: Nanos) -> RefusalRecord {
        let record = self.record(id, refusal, call, now);
        let is_keyed = refusal.limiter().resolver().is_some();
        RefusalRecord {
            is_catch_all: true,
            evidence: if is_keyed { Default::default() } else { record.evidence },
            wait_ms: None,
            values: Vec::new(),
            sealed_key: None,
            ..record
        }
    }

    /// The version of a rule that states one of its limiters, and the limit's position there. A
    /// stored cluster limit goes on holding beside a canary that lacks it.
    fn owner_of_limit<'a>(&'a self, rule: &'a Running, limiter: usize) -> (&'a Running, usize) {
        let stored = rule.held_limit(limiter).and_then(|held| {
            let stored = self.stored_behind(rule)?;
            Some((stored, stored.rule().limits.iter().position(|limit| limit == held)?))
        });
        stored.unwrap_or((rule, limiter))
    }
}
