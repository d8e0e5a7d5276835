//! Cluster rate limits: each total against its budget, and each machine's part.

use std::collections::BTreeMap;

use tidegate_shared::protocol::cluster::Usage;
use tidegate_shared::rule::{Algorithm, Rate, Rule, Scope};

use super::{RuleOnMachine, RuleView, Runs};

/// From this period on, what was spent before a restart matters.
const LONG_PERIOD_MS: u64 = 10_000;

/// One cluster rate limit of the stored rule, or of a canary.
pub(crate) struct BudgetUsage {
    /// The canary's token.
    pub canary: Option<String>,
    /// Its position among the rule's limits.
    pub limit: usize,
    pub rate: Rate,
    /// What machines have spent in the last period, over all keys.
    pub spent: u64,
    pub basis: Basis,
    /// The machines that run it, or spend of it for a canary, busiest first.
    pub parts: Vec<Part>,
}

/// Whose count a total is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Basis {
    Machines,
    /// The same, in a period so long that some of them may have left or restarted.
    RunningMachines,
    Keeper,
    /// The keeper's count of a bucket, which is what has yet to come back.
    KeepersBucket,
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
        let console_keeps = self.machines.iter().any(|(it, _)| it.online && !it.cluster_store);
        let mut budgets = Vec::new();
        for (canary, machines) in sharing {
            let limits = self.version(canary).into_iter().flat_map(|rule| &rule.limits);
            for (index, limit) in limits.enumerate() {
                if let Some(rate) = limit.rate().filter(|rate| rate.scope == Scope::Cluster) {
                    let kept = self.kept.get(index).filter(|_| console_keeps && canary.is_none());
                    let kept = kept.copied().flatten();
                    budgets.push(BudgetUsage::of(canary, index, rate, kept, &machines));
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
        kept: Option<u64>,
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
        let told = machines.iter().map(|(_, rule)| usage(rule).all).max();
        let (spent, basis) = match kept.or(told.filter(|_| rate.per.is_none())) {
            _ if rate.period().length_ms() < LONG_PERIOD_MS => (sum, Basis::Machines),
            None => (sum, Basis::RunningMachines),
            Some(kept) if rate.algorithm == Algorithm::TokenBucket => (kept, Basis::KeepersBucket),
            Some(kept) => (kept.max(sum), Basis::Keeper),
        };
        Self { canary: canary.map(str::to_owned), limit, rate: rate.clone(), spent, basis, parts }
    }

    pub fn is_of_a_bucket(&self) -> bool {
        self.basis == Basis::KeepersBucket
    }

    /// What the total is out of, for one key.
    pub fn size(&self) -> u64 {
        self.rate.burst.filter(|_| self.is_of_a_bucket()).unwrap_or(self.rate.threshold)
    }

    /// What each machine's part is a share of.
    pub fn whole(&self) -> u64 {
        self.spent.max(self.listed())
    }

    /// Why the total and the parts may mislead, if they may.
    pub fn note(&self) -> Option<&'static str> {
        match self.basis {
            Basis::RunningMachines => Some(
                "This is what the machines below have spent since each started. The keeper also \
                 counts what was spent before that, so the total may be higher.",
            ),
            // Leases alone make the keeper's count a little higher.
            _ if self.listed() < self.spent - self.spent / 10 => Some(
                "The rest is leased, or was spent by machines that have since left or restarted.",
            ),
            _ => None,
        }
    }

    fn listed(&self) -> u64 {
        self.parts.iter().map(|part| part.spent).fold(0, u64::saturating_add)
    }
}
