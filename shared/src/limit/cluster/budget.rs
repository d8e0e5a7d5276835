//! One value's budget in a cluster limit, as the console finds it and adds it up.

use crate::limit::per::KeyResolver;
use crate::limit::{BudgetKey, pool_name};
use crate::protocol::Resets;
use crate::protocol::cluster::{KeyDigest, PoolAlgorithm};
use crate::protocol::lookup::{Count, Holding, Peek, Peeked};
use crate::rule::{Rate, Rule, Scope};

/// A cluster `rate` limit with `per`, of a stored rule or of a canary.
pub struct KeyedLimit<'a> {
    rule_id: &'a str,
    rule: &'a Rule,
    /// Its position among the rule's limits.
    pub index: usize,
    pub rate: &'a Rate,
}

/// A value's key before any reset, and its threshold.
#[derive(Clone, Copy, PartialEq)]
pub struct KeyedBudget {
    pub key: u64,
    pub threshold: u64,
}

impl<'a> KeyedLimit<'a> {
    pub fn all_of(rule_id: &'a str, rule: &'a Rule) -> impl Iterator<Item = Self> {
        rule.limits.iter().enumerate().filter_map(move |(index, limit)| {
            let rate = limit.rate().filter(|it| it.scope == Scope::Cluster && it.per.is_some())?;
            Some(Self { rule_id, rule, index, rate })
        })
    }

    /// None if the value does not fit its `per`.
    pub fn budget_of_value(&self, text: &str) -> Option<KeyedBudget> {
        let (per, place) = (self.rate.per.as_ref()?, &self.rule.targets.first()?.place);
        let typed = per.typed(text, place).ok()?;
        let BudgetKey { key, threshold, .. } = self.resolver()?.budget_of_typed(&typed, place)?;
        Some(KeyedBudget { key, threshold: threshold.unwrap_or(self.rate.threshold) })
    }

    /// None if only the value can tell its threshold, since some override is a hash.
    pub fn budget_of_key(&self, key: u64) -> Option<KeyedBudget> {
        let own = self.resolver()?.override_of_key(key, &self.rule.targets.first()?.place)?;
        Some(KeyedBudget { key, threshold: own.unwrap_or(self.rate.threshold) })
    }

    /// The name of its pool, were it the stored rule's or else this canary's.
    pub fn pool(&self, canary: Option<&str>) -> String {
        pool_name(self.rule_id, canary, &self.rule.limits, self.index)
    }

    pub fn peek(&self, budget: KeyedBudget, canary: Option<&str>, resets: &Resets) -> Peek {
        let KeyedBudget { key, threshold } = budget;
        Peek {
            pool: self.pool(canary),
            terms: super::ledger::terms_of(self.rate),
            key: KeyDigest(key ^ resets.get(&KeyDigest(key)).copied().unwrap_or(0)),
            threshold,
            capacity: self.rate.capacity(threshold),
        }
    }

    fn resolver(&self) -> Option<KeyResolver> {
        let place = &self.rule.targets.first()?.place;
        Some(KeyResolver::of_pool(self.rule_id, self.rate.per.as_ref()?, place))
    }
}

/// A budget in calls: the keeper's count, less the permits that machines hold, plus what they owe.
pub fn count_calls<'a>(
    peek: &Peek,
    kept: &Peeked,
    holdings: impl Iterator<Item = &'a Holding>,
) -> Count {
    let is_bucket = peek.terms.meter == PoolAlgorithm::TokenBucket;
    let (mut granted, mut unspent, mut owed, mut used_ms) = (kept.used, 0_u64, 0_u64, kept.used_ms);
    for holding in holdings {
        // A new keeper takes over the highest count that machines recall, and takes no lease back.
        if holding.epoch != kept.epoch || holding.must_recall {
            (granted, used_ms) = (granted.max(holding.told.0), used_ms.max(holding.told.1));
        }
        if holding.epoch == kept.epoch {
            let counted =
                holding.unspent.iter().filter(|(stamp, _)| is_bucket || *stamp > kept.now);
            unspent = counted.fold(unspent, |sum, (_, permits)| sum.saturating_add(*permits));
        }
        (owed, used_ms) = (owed.saturating_add(holding.owed.0), used_ms.max(holding.owed.1));
    }
    let used = granted.saturating_sub(unspent).saturating_add(owed);
    let refill_ms = used as f64 * peek.terms.period_ms as f64 / peek.threshold.max(1) as f64;
    Count {
        limit: 0,
        threshold: peek.threshold,
        used,
        remaining: if kept.paused_ms > 0 { 0 } else { peek.capacity.saturating_sub(used) },
        used_ms: match used {
            0 => 0,
            _ if is_bucket && (used != kept.used || owed > 0) => refill_ms.ceil() as u64,
            _ if is_bucket => kept.used_ms,
            _ => used_ms,
        },
        banned_ms: kept.paused_ms,
    }
}
