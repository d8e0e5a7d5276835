//! What a canary does to the budget of a cluster limit, in words for the form and the command line.

use tidegate_shared::rule::{Limit, Mode, Rate, Rule, Scope};

const SHARED: &str = "The canary spends from the stored cluster limit's budget. With the same or a \
    lower threshold, the total does not rise. A higher one adds at most the difference.";
const HELD: &str = "The canary has no cluster limit with the stored one's period, algorithm, cost \
    and key. So the stored limit goes on holding on the canary's machines too.";
const MONITOR: &str = "The canary is a monitor, so its machines refuse nothing, even past the \
    stored cluster limit.";
const ALONE: &str = "No stored cluster rate limit is enforced, so this one holds only on the \
    canary's machines.";

/// `stored` is the stored rule, if it is enabled. None unless either has a cluster rate limit.
pub(crate) fn canary_budget_in_words(stored: Option<&Rule>, canary: &Rule) -> Option<&'static str> {
    let blocks = |rule: &&Rule| rule.mode == Mode::Block;
    let mut held = stored.filter(blocks).into_iter().flat_map(cluster_rates).peekable();
    match (held.peek().is_some(), blocks(&canary)) {
        (false, false) => None,
        (false, true) => cluster_rates(canary).next().map(|_| ALONE),
        (true, false) => Some(MONITOR),
        (true, true) => {
            let has_like = |held| cluster_rates(canary).any(|tried| share_a_budget(held, tried));
            Some(if held.all(has_like) { SHARED } else { HELD })
        }
    }
}

fn cluster_rates(rule: &Rule) -> impl Iterator<Item = &Rate> {
    rule.limits.iter().filter_map(Limit::rate).filter(|rate| rate.scope == Scope::Cluster)
}

/// Whether a canary's limit spends from a stored cluster limit.
fn share_a_budget(a: &Rate, b: &Rate) -> bool {
    let [a, b] = [a, b].map(|it| {
        (it.scope, it.period(), it.meter(), &it.cost, it.per.as_ref().map(|per| &per.key))
    });
    a == b
}
