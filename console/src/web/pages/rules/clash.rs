//! What someone else did to a rule while a page about it was open.

use std::collections::BTreeSet;

use tidegate_shared::rule::Rule;

use crate::apps::queries::{self, LiveCanary, RuleView};
use crate::model::error::Error;
use crate::model::{Ending, Settings};
use crate::web::pages::confirm::Clash;
use crate::web::pages::layout::names;
use crate::web::pages::rule_form::Difference;
use crate::web::pages::session::PageRequest;

/// For a confirmation that carried the version `seen`. `view` is None if the rule is gone.
pub async fn in_question(request: &PageRequest, view: Option<&RuleView>, seen: &str) -> Clash {
    let Some(view) = view else { return Clash::in_question("deleted this rule") };
    let (mut clash, drift) =
        (Clash::in_question("changed this rule"), view.stored.drift_since(seen));
    if let (Some(revision), Some(now), Ok(hub)) = (drift.revision, &view.stored.rule, request.hub())
    {
        let database = &request.console.database;
        let then = queries::revision(&hub, database, &view.stored.id, revision).await.ok();
        clash.difference = then.map(|it| Difference::between(&it.rule, now, ["You saw", "Now"]));
        let latest = queries::revision(&hub, database, &view.stored.id, &view.stored.revision);
        let by = latest.await.map(|it| format!(", by {}", it.author)).unwrap_or_default();
        clash = clash.with(format!("Stored now{by}"), now.sentence());
    }
    with_rollout(clash, view, seen)
}

/// For an editor that began from the version `seen`, and whose address is `afresh`.
pub fn in_editor(view: &RuleView, seen: &str, yours: &Rule, afresh: String) -> Clash {
    let drift = view.stored.drift_since(seen);
    let stored = view.stored.rule.as_ref().filter(|_| drift.revision.is_some());
    let canary = view.canaries.iter().find(|it| drift.canaries && it.rule.is_some());
    let afresh = canary.map_or(afresh.clone(), |it| format!("{afresh}?canary={}", it.token));
    let mut clash = Clash::in_form("changed this rule", Some(afresh));
    if let Some(theirs) = stored {
        clash = clash.with("Theirs, stored now", theirs.sentence());
    }
    let theirs = canary.and_then(|it| it.rule.as_ref()).or(stored);
    let difference = theirs.map(|theirs| Difference::between(theirs, yours, ["Theirs", "Yours"]));
    Clash { difference, ..with_rollout(clash, view, seen).with("Yours", yours.sentence()) }
}

/// For an address that names a canary which is gone. The rule's page may show another.
pub fn canary_has_ended(view: &RuleView) -> Error {
    let mut why = "Nothing was done: that canary has already ended.".to_owned();
    if !view.canaries.is_empty() {
        let authors = BTreeSet::from_iter(view.canaries.iter().flat_map(|it| &it.author));
        let by =
            if authors.is_empty() { String::new() } else { format!(", by {}", names(authors)) };
        why += &format!(" What runs now is another{by}.");
    }
    Error::Conflict(why)
}

/// Adds where the rule is enabled, and its canaries, if those have changed.
fn with_rollout(mut clash: Clash, view: &RuleView, seen: &str) -> Clash {
    let drift = view.stored.drift_since(seen);
    if drift.settings {
        clash = clash.with("It is now", settings_in_words(&view.stored.settings));
    }
    let judged = view.ended.first().filter(|it| drift.canaries && it.reason == Ending::Guard);
    if let Some(canary) = judged {
        clash = clash.with("A guard ended its canary on", names(&canary.machines) + ".");
    }
    if drift.canaries && view.canaries.is_empty() {
        clash = clash.with("Its canaries", "None runs now.");
    }
    for LiveCanary { rule, machines, away, author, .. } in
        view.canaries.iter().filter(|_| drift.canaries)
    {
        let by = author.as_ref().map(|name| format!(" by {name}")).unwrap_or_default();
        let said = rule.as_ref().map_or("Only its agents know it.".into(), |it| it.sentence());
        clash = clash.with(format!("The canary{by} on {}", names(machines | away)), said);
    }
    clash
}

pub fn settings_in_words(settings: &Settings) -> String {
    let word = |enabled| if enabled { "enabled" } else { "disabled" };
    let own = [true, false].into_iter().filter_map(|enabled| {
        let machines = settings.machines.iter().filter(|(_, own)| **own == enabled);
        let machines = names(machines.map(|(name, _)| name));
        (!machines.is_empty()).then(|| format!("{} on {machines}", word(enabled)))
    });
    let mut parts = Vec::from_iter(own.chain(settings.by_label.iter().map(ToString::to_string)));
    let rest = if parts.is_empty() { "on all machines" } else { "elsewhere" };
    parts.push(format!("{} {rest}.", word(settings.enabled)));
    parts.join("; ")
}
