//! The record that a refusal opens. Only then is its limit asked for its figures, so repeats do not
//! pay for them.

use super::{Evaluation, Match, Refusal};
use crate::call::Call;
use crate::digest::KeyDigest;
use crate::engine::{Engine, Running, Standing};
use crate::protocol::{KEY_CHECK, RefusalRecord};
use crate::time::Nanos;

impl Engine {
    /// The record that a refusal opens, but for its times, its count and what repeats can add.
    pub fn record(&self, id: u64, refusal: &Refusal, call: &Call, now: Nanos) -> RefusalRecord {
        let (found, limiter) =
            (Match { rule: refusal.rule, place: refusal.place }, refusal.limiter());
        let (owner, limit) = self.owner_of_limit(refusal.rule, refusal.limit.into());
        let (active, app_key) = (owner.active(), refusal.rule.active().key);
        let stated = active.rule.limits.get(limit).filter(|_| active.canary.is_none());
        // Beside a fault, a canary's other limits may have set the wait.
        let is_own_wait = refusal.rule.active().canary.is_none() || refusal.fault.is_none();
        let wait = refusal.retry_after.filter(|_| stated.is_some() && is_own_wait);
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

    /// The version of a rule that states one of its limiters, and the limit's position there. Under a
    /// canary, that is the stored rule if the canary leaves the limit as it is, or lacks a cluster
    /// limit, which goes on holding.
    fn owner_of_limit<'a>(&'a self, rule: &'a Running, limiter: usize) -> (&'a Running, usize) {
        let stored = self.stored_behind(rule).and_then(|stored| {
            let is_alike = stored.active().standing == Standing::InForce
                && stored.rule().targets == rule.rule().targets;
            let own = rule.rule().limits.get(limiter).filter(|_| is_alike);
            let limit = own.or(rule.held_limit(limiter))?;
            Some((stored, stored.rule().limits.iter().position(|it| it == limit)?))
        });
        stored.unwrap_or((rule, limiter))
    }
}
