//! What a canary does to the budget of a cluster limit, in words for the form and the command line.

use tidegate_shared::rule::{Limit, Rate, Rule, Scope};

const SHARED: &str = "The canary spends from the stored cluster limit's budget. With the same or a \
    lower threshold, the total does not rise. A higher one adds at most the difference.";
const ADDED: &str = "The canary's cluster limit has another period, algorithm, cost or key than \
    the stored one. So the stored limit goes on holding on the canary's machines too, and the \
    canary can only refuse more.";
const ALONE: &str = "The stored rule has no cluster rate limit, so only the canary's machines \
    share this budget.";

/// None unless the canary has a cluster rate limit.
pub(crate) fn canary_budget_in_words(stored: Option<&Rule>, canary: &Rule) -> Option<&'static str> {
    cluster_rates(canary).next()?;
    let mut held = stored.into_iter().flat_map(cluster_rates).peekable();
    Some(if held.peek().is_none() {
        ALONE
    } else if held.all(|held| cluster_rates(canary).any(|tried| counts_alike(held, tried))) {
        SHARED
    } else {
        ADDED
    })
}

fn cluster_rates(rule: &Rule) -> impl Iterator<Item = &Rate> {
    rule.limits.iter().filter_map(Limit::rate).filter(|rate| rate.scope == Scope::Cluster)
}

fn counts_alike(a: &Rate, b: &Rate) -> bool {
    let [a, b] = [a, b]
        .map(|it| (it.period_ms, it.algorithm, &it.cost, it.per.as_ref().map(|per| &per.key)));
    a == b
}
