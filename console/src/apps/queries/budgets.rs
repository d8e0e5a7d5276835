//! Cluster rate limits: each total against its budget, and each machine's part.

use std::collections::BTreeMap;

use tidegate_shared::protocol::cluster::Usage;
use tidegate_shared::rule::{Algorithm, Rate, Rule, Scope};

use super::{RuleOnMachine, RuleView, Runs};

/// One cluster rate limit of the stored rule, or of a canary.
pub(crate) struct BudgetUsage {
    /// The canary's token.
    pub canary: Option<String>,
    /// Its position among the rule's limits.
    pub limit: usize,
    pub rate: Rate,
    /// What machines have spent in the last period, over all keys.
    pub spent: u64,
    /// The machines that run it, or spend of it for a canary, busiest first.
    pub parts: Vec<Part>,
}

pub(crate) struct Part {
    pub machine: String,
    pub spent: u64,
    pub is_on_fallback: bool,
}

impl RuleView {
    /// The budgets that some machine runs.
    pub fn budgets(&self) -> Vec<BudgetUsage> {
        let mut sharing: BTreeMap<Option<&str>, Vec<(&str, &RuleOnMachine)>> = BTreeMap::new();
        for (machine, rule) in self.machines.iter().filter(|(_, rule)| rule.is_enforced()) {
            let canary = match &rule.runs {
                Runs::Stored => None,
                Runs::Canary { token } => Some(token.as_str()),
                _ => continue,
            };
            sharing.entry(canary).or_default().push((&machine.name, rule));
            if rule.usage.iter().any(|usage| usage.is_behind_canary && usage.own > 0)
                && canary.is_some()
            {
                sharing.entry(None).or_default().push((&machine.name, rule));
            }
        }
        let mut budgets = Vec::new();
        for (canary, machines) in sharing {
            let limits = self.version(canary).into_iter().flat_map(|rule| &rule.limits);
            for (index, limit) in limits.enumerate() {
                if let Some(rate) = limit.rate().filter(|rate| rate.scope == Scope::Cluster) {
                    budgets.push(BudgetUsage::of(canary, index, rate, &machines));
                }
            }
        }
        budgets
    }

    /// Whether some of its machines have a store and some have none, so that the console keeps it.
    pub fn lacks_a_store(&self) -> bool {
        let any_has =
            |store| self.machines.iter().any(|(it, _)| it.online && it.cluster_store == store);
        any_has(true) && any_has(false)
    }

    fn version(&self, canary: Option<&str>) -> Option<&Rule> {
        let Some(token) = canary else { return self.stored.rule.as_ref() };
        self.canaries.iter().find(|it| it.token == token)?.rule.as_ref()
    }
}

impl BudgetUsage {
    fn of(
        canary: Option<&str>,
        limit: usize,
        rate: &Rate,
        machines: &[(&str, &RuleOnMachine)],
    ) -> Self {
        let usage = |rule: &RuleOnMachine| {
            let is_behind = canary.is_none() && matches!(rule.runs, Runs::Canary { .. });
            let is_its =
                |usage: &Usage| usage.limit == limit && usage.is_behind_canary == is_behind;
            rule.usage.iter().copied().find(is_its).unwrap_or_default()
        };
        let part = |(name, rule): &(&str, &RuleOnMachine)| Part {
            machine: (*name).to_owned(),
            spent: usage(rule).own,
            is_on_fallback: rule.is_on_fallback,
        };
        let mut parts = Vec::from_iter(machines.iter().map(part));
        parts.sort_by_key(|part| std::cmp::Reverse(part.spent));
        let sum = parts.iter().map(|part| part.spent).fold(0, u64::saturating_add);
        // Only the keeper knows what machines spent that have since left or restarted. Machines
        // report at different instants, so in a short period its highest word would overstate.
        let is_told = rate.period_ms >= 10_000 && rate.algorithm != Algorithm::TokenBucket;
        let told = machines.iter().map(|(_, rule)| usage(rule).all).max().filter(|_| is_told);
        let spent = sum.max(told.unwrap_or(0));
        Self { canary: canary.map(str::to_owned), limit, rate: rate.clone(), spent, parts }
    }
}
