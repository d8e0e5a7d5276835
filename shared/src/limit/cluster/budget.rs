//! One value's budget in a cluster limit, as the console finds it and adds it up.

use crate::limit::BudgetKey;
use crate::limit::per::KeyResolver;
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

    pub fn peek(&self, budget: KeyedBudget, pool: String, resets: &Resets) -> Peek {
        let KeyedBudget { key, threshold } = budget;
        Peek {
            pool,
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
    let (mut in_flight, mut banned_ms) = (0_u64, kept.paused_ms);
    for holding in holdings {
        // A new keeper takes over the highest count that machines recall.
        if holding.has_news_for(kept.epoch) {
            (granted, used_ms) = (granted.max(holding.told.0), used_ms.max(holding.told.1));
        }
        // Only a fixed window's leases can go back to it.
        if holding.epoch == kept.epoch || peek.terms.meter == PoolAlgorithm::FixedWindow {
            let counted =
                holding.unspent.iter().filter(|(stamp, _)| is_bucket || *stamp > kept.now);
            unspent = counted.fold(unspent, |sum, (_, permits)| sum.saturating_add(*permits));
        }
        if !holding.is_on_fallback {
            unspent = unspent.saturating_add(holding.in_flight);
        }
        (owed, used_ms) = (owed.saturating_add(holding.owed.0), used_ms.max(holding.owed.1));
        in_flight = in_flight.saturating_add(holding.in_flight);
        banned_ms = banned_ms.max(holding.banned_ms);
    }
    let used = granted.saturating_sub(unspent).saturating_add(owed);
    let room = peek.capacity.saturating_sub(used).saturating_sub(in_flight);
    let refill_ms = used as f64 * peek.terms.period_ms as f64 / peek.threshold.max(1) as f64;
    Count {
        limit: 0,
        threshold: peek.threshold,
        used,
        remaining: if banned_ms > 0 { 0 } else { room },
        used_ms: match used {
            0 => 0,
            _ if is_bucket && (used != kept.used || owed > 0) => refill_ms.ceil() as u64,
            _ if is_bucket => kept.used_ms,
            _ => used_ms,
        },
        banned_ms,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is used and left of 100 in a window, of which the keeper has granted 30.
    fn counted(holdings: &[Holding]) -> [u64; 2] {
        let peek = Peek { threshold: 100, capacity: 100, ..Peek::default() };
        let kept = Peeked { epoch: 7, now: 1_000, used: 30, used_ms: 500, ..Peeked::default() };
        let Count { used, remaining, .. } = count_calls(&peek, &kept, holdings.iter());
        [used, remaining]
    }

    fn idle() -> Holding {
        Holding { epoch: 7, ..Holding::default() }
    }

    #[test]
    fn a_lease_is_not_used_unless_its_window_has_ended_and_a_debt_is() {
        let leased = Holding { unspent: vec![(1_500, 4), (900, 9)], ..idle() };
        assert_eq!(counted(&[leased, Holding { owed: (2, 500), ..idle() }]), [28, 72]);
    }

    #[test]
    fn a_call_in_flight_is_not_used_but_its_permit_is_not_left() {
        assert_eq!(counted(&[Holding { in_flight: 3, ..idle() }]), [27, 70]);
    }

    #[test]
    fn what_machines_recall_for_a_new_keeper_counts_once() {
        let recalls = |told| Holding { epoch: 6, told: (told, 500), ..idle() };
        assert_eq!(counted(&[recalls(40), recalls(45), recalls(20)]), [45, 55]);
    }
}
