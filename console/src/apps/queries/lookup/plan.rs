//! Which budgets a lookup is about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tidegate_shared::engine::{KeyedBudget, KeyedLimit, pool_name};
use tidegate_shared::protocol::Resets;
use tidegate_shared::protocol::cluster::ban_pool_name;
use tidegate_shared::protocol::lookup::{Peek, Question};
use tidegate_shared::rule::{Limit, Rate, Rule, Scope};
use tidegate_shared::time::Window;

use crate::apps::queries::rules::rule_with_canaries;
use crate::clock;
use crate::database::Database;
use crate::fleet::Hub;
use crate::model::StoredRule;
use crate::model::error::{Error, Result};

/// Whose budgets to look up. A value can be a secret, so this cannot be printed.
pub(crate) enum Subject {
    /// As an override names it.
    Value(String),
    /// Whoever a cluster limit refused, as the refusal's record has it.
    Refused {
        revision: String,
        /// The limit's position in that revision.
        limit: usize,
        /// The budget's key, before any reset.
        key: u64,
        threshold: Option<u64>,
    },
}

pub(super) struct Plan {
    pub stored: Arc<StoredRule>,
    /// Only if a limit on each machine needs it. A cluster limit is asked by its key.
    pub value: Option<String>,
    pub shared: Vec<SharedBudget>,
    /// The tokens of canaries that spend of a stored budget, but have a threshold or bans of their own.
    pub differing: BTreeSet<String>,
    /// The present window of each limit that has a calendar, by canary and position.
    windows: BTreeMap<(Option<String>, usize), Window>,
}

/// The subject's budget in one cluster limit.
pub(super) struct SharedBudget {
    pub limit: usize,
    /// The token of the canary that has the pool to itself.
    pub canary: Option<String>,
    pub peek: Peek,
    /// Where its ban would be, and the longest that one lasts.
    pub ban: Option<(Peek, u64)>,
}

impl Plan {
    pub async fn new(hub: &Hub, database: &Database, id: &str, subject: &Subject) -> Result<Self> {
        let (stored, canaries) = rule_with_canaries(hub, id)?;
        let canaries = canaries.iter().filter_map(|it| Some((Some(&*it.token), it.rule.as_ref()?)));
        let versions = Vec::from_iter(stored.rule.iter().map(|rule| (None, rule)).chain(canaries));
        let resets = hub.app().resets.of(id);
        let (value, shared, differing) = (None, Vec::new(), BTreeSet::new());
        let windows = windows(&versions);
        let mut plan = Self { stored: stored.clone(), value, shared, differing, windows };
        match subject {
            Subject::Value(text) => {
                let scopes = scopes_that_fit(text, versions.iter().map(|(_, rule)| *rule))?;
                plan.value = scopes.contains(&Scope::Machine).then(|| text.clone());
                plan.add(&versions, &resets, |limit| limit.budget_of_value(text));
            }
            Subject::Refused { revision, limit, key, threshold } => {
                let earlier = database.revision(hub.name(), id, revision).await?;
                let then = earlier.as_ref().and_then(|it| it.rule.limits.get(*limit)?.rate());
                plan.add(&versions, &resets, |limit| as_refused(limit, then?, *key, *threshold));
                if plan.shared.is_empty() {
                    let why = "is of a limit that has been changed since, so only the customer's \
                               value can find its budget; look that up instead";
                    return Err(Error::invalid("ref", why));
                }
            }
        }
        Ok(plan)
    }

    pub fn question(&self) -> Question {
        Question {
            rule: self.stored.id.clone(),
            value: self.value.clone(),
            budgets: self.budgets().collect(),
        }
    }

    pub fn window(&self, canary: Option<&str>, limit: usize) -> Option<Window> {
        self.windows.get(&(canary.map(str::to_owned), limit)).copied()
    }

    /// What the keeper is asked: each budget, and then the ban of each that can have one.
    pub fn peeks(&self) -> Vec<Peek> {
        let bans = self.shared.iter().filter_map(|it| Some(it.ban.as_ref()?.0.clone()));
        self.budgets().chain(bans).collect()
    }

    fn budgets(&self) -> impl Iterator<Item = Peek> {
        self.shared.iter().map(|budget| budget.peek.clone())
    }

    /// The stored version comes first. A canary's limit that counts alike spends of its budget.
    fn add(
        &mut self,
        versions: &[(Option<&str>, &Rule)],
        resets: &Resets,
        budget_in: impl Fn(&KeyedLimit) -> Option<KeyedBudget>,
    ) {
        let StoredRule { id, disables, .. } = &*self.stored.clone();
        for &(canary, rule) in versions {
            for limit in KeyedLimit::all_of(id, rule) {
                let Some(budget) = budget_in(&limit) else { continue };
                let pool = |canary| pool_name(id, canary, &rule.limits, limit.index);
                let (token, ban_ms, alike) =
                    (canary.map(str::to_owned), limit.rate.ban_ms, pool(None));
                if let Some(stored) = self.shared.iter().find(|it| it.peek.pool == alike) {
                    let differs = stored.peek.threshold != budget.threshold || ban_ms > 0;
                    self.differing.extend(token.filter(|_| differs));
                    continue;
                }
                let mut peek = limit.peek(budget, pool(canary), resets);
                let ban = (ban_ms > 0).then(|| {
                    let pool = ban_pool_name(&peek.pool, disables.everywhere);
                    (Peek { pool, ..peek.clone() }, ban_ms)
                });
                peek.terms.window = self.window(canary, limit.index);
                self.shared.push(SharedBudget { limit: limit.index, canary: token, peek, ban });
            }
        }
    }
}

fn windows(versions: &[(Option<&str>, &Rule)]) -> BTreeMap<(Option<String>, usize), Window> {
    let (mut windows, now) = (BTreeMap::new(), clock::now().as_millisecond().unsigned_abs());
    for (canary, rule) in versions {
        for (index, limit) in rule.limits.iter().enumerate() {
            if let Some(calendar) = limit.rate().and_then(|rate| rate.period().calendar()) {
                windows.insert((canary.map(str::to_owned), index), calendar.window_at(now));
            }
        }
    }
    windows
}

/// The scope of each `rate` limit with `per` that the value fits. There is at least one.
fn scopes_that_fit<'a>(text: &str, rules: impl Iterator<Item = &'a Rule>) -> Result<Vec<Scope>> {
    let (mut scopes, mut misfit) = (Vec::new(), None);
    for rule in rules {
        for rate in rule.limits.iter().filter_map(Limit::rate) {
            match rate
                .per
                .as_ref()
                .zip(rule.targets.first())
                .map(|(per, it)| per.typed(text, &it.place))
            {
                Some(Ok(_)) => scopes.push(rate.scope),
                Some(Err(why)) => misfit = misfit.or(Some(why)),
                None => {}
            }
        }
    }
    let no_limit = "cannot be looked up in this rule, which has no rate limit with per; choose a \
                    rule that has a budget for each value";
    match scopes.is_empty() {
        true => Err(Error::invalid("value", misfit.unwrap_or_else(|| no_limit.to_owned()))),
        false => Ok(scopes),
    }
}

/// The budget in `limit` of whoever the limit `then` refused. A key stands for the same value in
/// every cluster limit of a rule that reads and spells values alike.
fn as_refused(
    limit: &KeyedLimit,
    then: &Rate,
    key: u64,
    threshold: Option<u64>,
) -> Option<KeyedBudget> {
    let (per, per_then) = (limit.rate.per.as_ref()?, then.per.as_ref()?);
    if !per.reads_alike(per_then) {
        return None;
    }
    let recorded = threshold.filter(|_| per.overrides == per_then.overrides);
    let threshold = match recorded {
        Some(_) if limit.rate.threshold == then.threshold => recorded,
        // It had no override, unless one gives the usual threshold.
        Some(had) if had == then.threshold => {
            per.overrides.values().all(|own| *own != had).then_some(limit.rate.threshold)
        }
        Some(had) => per.overrides.values().any(|own| *own == had).then_some(had),
        None => None,
    };
    threshold.map(|threshold| KeyedBudget { key, threshold }).or_else(|| limit.budget_of_key(key))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rule(threshold: u64, key: &str, overrides: Value) -> Rule {
        let per = json!({"key": key, "overrides": overrides});
        let limit = json!({"kind": "rate", "threshold": threshold, "scope": "cluster", "per": per});
        let targets = json!([{"path": "/a"}]);
        Rule::from_json(&json!({"name": "a", "type": "web", "targets": targets, "limits": [limit]}))
            .unwrap()
    }

    /// Ann's threshold under `now`, if `then` refused her at `had`.
    fn threshold(then: &Rule, had: u64, now: &Rule) -> Option<u64> {
        let [then, now] = [then, now].map(|rule| KeyedLimit::all_of("id", rule).next().unwrap());
        let key = then.budget_of_value("ann").unwrap().key;
        as_refused(&now, then.rate, key, Some(had)).map(|budget| budget.threshold)
    }

    #[test]
    fn a_reference_gets_the_threshold_of_today_or_none_but_never_a_guess() {
        let hashed = |threshold| json!({format!("sha256:{}", "a".repeat(64)): threshold});
        let (plain, hidden) = (rule(5, "caller", json!({})), rule(5, "caller", hashed(50)));
        for (then, had, now, expected) in [
            (&plain, 5, rule(9, "caller", json!({})), Some(9)),
            (&plain, 5, rule(5, "caller", json!({"ann": 70})), Some(70)),
            (&plain, 5, rule(5, "query.user", json!({})), None),
            (&plain, 5, hidden.clone(), None),
            (&hidden, 5, rule(9, "caller", hashed(50)), Some(9)),
            (&hidden, 50, rule(9, "caller", hashed(50)), Some(50)),
            (&hidden, 50, rule(5, "caller", hashed(60)), None),
            (&hidden, 50, plain.clone(), Some(5)),
        ] {
            assert_eq!(threshold(then, had, &now), expected, "{had}: {}", now.to_json());
        }
    }
}
