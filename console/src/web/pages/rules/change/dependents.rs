//! What a change to a rule bears on, besides the rule.

use std::sync::Arc;

use crate::apps::commands::WrittenRule;
use crate::apps::queries::{self, RuleView};
use crate::fleet::Hub;
use crate::model::StoredRule;
use crate::model::secret::digest;
use crate::web::pages::confirm::{Dependent, Dependents};
use crate::web::pages::layout::{names, rule_url};

pub(super) fn rules(hub: &Hub, view: &RuleView) -> Dependents {
    let rules = followers(hub, view).into_iter().map(|it| {
        let state = if it.is_in_force() { "in force" } else { "not in force" };
        Dependent::new(&it.name, state).at(rule_url(hub.name(), &it.id))
    });
    let note = "Where this rule does not run, they never find it broken.";
    Dependents::new("Rules that depend on it", note, rules)
}

/// `outcome` is that of the dry run.
pub(super) fn canaries(view: &RuleView, outcome: &WrittenRule) -> Dependents {
    let canaries = view.canaries.iter().filter_map(|canary| {
        let ended = &(&canary.machines | &canary.away) & &outcome.canary_ended_on;
        let by = canary.author.as_ref().map(|it| format!("pushed by {it}")).unwrap_or_default();
        (!ended.is_empty()).then(|| Dependent::new(&format!("On {}", names(&ended)), by))
    });
    let note = "A canary is stored nowhere, so its content goes with its last machine.";
    Dependents::new("Canaries that end", note, canaries)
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
