//! What a change to a rule bears on, besides the rule.

use std::sync::Arc;

use super::RuleVerb;
use crate::apps::commands::WrittenRule;
use crate::apps::queries::{self, RuleView};
use crate::fleet::Hub;
use crate::model::StoredRule;
use crate::model::secret::digest;
use crate::web::pages::confirm::{Dependent, Dependents};
use crate::web::pages::layout::{names, rule_url};

/// `outcome` is that of the dry run.
pub(super) fn of(
    hub: &Hub,
    view: &RuleView,
    verb: RuleVerb,
    outcome: Option<&WrittenRule>,
) -> Vec<Dependents> {
    let mut lists = Vec::new();
    if matches!(verb, RuleVerb::Disable | RuleVerb::Delete) {
        let rules = followers(hub, view).into_iter().map(|it| {
            let state = if it.is_in_force() { "in force" } else { "not in force" };
            Dependent::new(&it.name, state).at(rule_url(hub.name(), &it.id))
        });
        let note = "Where this rule does not run, they never find it broken.";
        lists.push(Dependents::new("Rules that depend on it", note, rules));
    }
    // Those two are about a canary, and say so themselves.
    if let Some(outcome) =
        outcome.filter(|_| !matches!(verb, RuleVerb::Withdraw | RuleVerb::Promote))
    {
        let canaries = view.canaries.iter().filter_map(|canary| {
            let ended = &(&canary.machines | &canary.away) & &outcome.canary_ended_on;
            let by = canary.author.as_ref().map(|it| format!("pushed by {it}")).unwrap_or_default();
            (!ended.is_empty()).then(|| Dependent::new(&format!("On {}", names(&ended)), by))
        });
        let note = "A canary is stored nowhere, so its content goes with its last machine.";
        lists.push(Dependents::new("Canaries that end", note, canaries));
    }
    lists
}

/// Stands for the rules that depend on this one.
pub(super) fn version(hub: &Hub, view: &RuleView) -> String {
    digest(&String::from_iter(followers(hub, view).iter().map(|stored| stored.id.as_str())))
}

fn followers(hub: &Hub, view: &RuleView) -> Vec<Arc<StoredRule>> {
    let mut rules = queries::stored_rules(hub);
    rules.retain(|it| it.rule.as_ref().is_some_and(|rule| rule.depends_on(&view.stored.name)));
    rules
}
