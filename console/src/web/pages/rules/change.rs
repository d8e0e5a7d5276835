//! The buttons on a rule's page. Each first says which machines it will touch, and then acts.

mod dependents;
mod wording;

use std::collections::BTreeSet;

use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use tidegate_shared::file::{Labels, has_labels};

use super::clash;
use super::overview::sentence;
use super::selector::Selector;
use crate::apps::commands::{self, Choice, WrittenRule};
use crate::apps::queries::{self, LiveCanary, MachineView, RuleOnMachine, RuleView};
use crate::model::Actor;
use crate::model::error::{Error, Result};
use crate::web::pages::confirm::{Clash, Confirm, Confirmed, unless_gone};
use crate::web::pages::layout::{Badge, Failure, Page, Tab, rule_url, with_parameter};
use crate::web::pages::rule_form::{Difference, FormInput};
use crate::web::pages::session::PageRequest;

#[derive(Clone, Copy, PartialEq)]
enum RuleVerb {
    Enable,
    Disable,
    Clear,
    Withdraw,
    Promote,
    Delete,
}

/// What the query asks for.
struct RuleChange {
    verb: RuleVerb,
    /// None for all machines, or for a label setting.
    machines: Option<BTreeSet<String>>,
    /// Those of the label setting to store or clear.
    labels: Option<Labels>,
    canary: Option<LiveCanary>,
}

pub async fn ask(request: PageRequest, query: RawQuery) -> Page {
    let view = queries::rule(&request.hub()?, &request.id)?;
    question(&request, &parse(query)?, &view, None).await
}

pub async fn act(request: PageRequest, query: RawQuery, confirmed: Confirmed) -> Page {
    let (hub, query, seen) = (request.hub()?, parse(query)?, &confirmed.version);
    let (list, back) = (Tab::Rules.url(&request.app), rule_url(&request.app, &request.id));
    let selected = Selector::read(&query).pinned(&confirmed.shown);
    let outcome = async {
        let view = queries::rule(&hub, &request.id)?;
        let change = RuleChange::read(&query, selected, &view)?;
        if change.verb == RuleVerb::Delete && confirmed.shown != dependents::version(&hub, &view) {
            return Err(Error::Changed("rule"));
        }
        Ok(change.report(change.run(&request, request.having_seen(seen), &view).await?))
    };
    match (outcome.await, queries::rule(&hub, &request.id)) {
        (Err(Error::Changed(_)), Ok(view)) => {
            let clash = if view.stored.version() == *seen {
                Clash::in_question("changed which rules depend on this one")
            } else {
                clash::in_question(&request, Some(&view), seen).await
            };
            question(&request, &query, &view, Some(clash)).await
        }
        (Err(_), Err(gone)) => request.conclude(&list, unless_gone(Err(gone))),
        (outcome, view) => request.conclude(if view.is_ok() { &back } else { &list }, outcome),
    }
}

async fn question(
    request: &PageRequest,
    query: &FormInput,
    view: &RuleView,
    clash: Option<Clash>,
) -> Page {
    let back = rule_url(&request.app, &request.id);
    let (selector, mut selected) = (Selector::read(query), None);
    if query.get("do").ends_with("-selected") && labels_of_setting(query).is_none() {
        let Ok(names) = selector.resolve(&request.hub()?) else {
            // The rule's page says what is wrong, beside what was typed.
            let typed = with_parameter(&format!("{back}?refused=1"), "labels", &selector.labels);
            let typed = with_parameter(&typed, "percent", &selector.percent);
            return Ok(Redirect::to(&format!("{typed}#selector")).into_response());
        };
        selected = Some(names);
    }
    let mut shown = selected.as_ref().map(|names| selector.pin(names));
    let change = match RuleChange::read(query, selected, view) {
        Ok(change) => change,
        Err(error) => return request.conclude(&back, Err(error)),
    };
    let hub = request.hub()?;
    if change.verb == RuleVerb::Delete {
        shown = Some(dependents::version(&hub, view));
    }
    let dry_run = change.run(request, request.dry_run(), view).await;
    let outcome = dry_run.as_ref().ok();
    let machines: Vec<_> = (view.machines.iter())
        .filter(|(machine, rule)| outcome.is_some_and(|it| change.touches(it, machine, rule)))
        .map(|(machine, rule)| (machine.name.clone(), Badge::of_rule_on(machine, rule)))
        .collect();
    let (button, question, consequence) = match &change.labels {
        Some(labels) => change.label_setting_in_words(view, labels),
        None => change.in_words(view, outcome),
    };
    let canary = change.canary.as_ref().and_then(|canary| canary.rule.as_ref());
    let promoted = canary.filter(|_| change.verb == RuleVerb::Promote);
    let stored = view.stored.rule.as_ref();
    let said = canary.map_or_else(|| sentence(&view.stored, &view.canaries), |it| it.sentence());
    let stops = matches!(change.verb, RuleVerb::Disable | RuleVerb::Delete);
    let rules = stops.then(|| dependents::rules(&hub, view));
    let is_about_a_canary = matches!(change.verb, RuleVerb::Withdraw | RuleVerb::Promote);
    let canaries = outcome.filter(|_| !is_about_a_canary).map(|it| dependents::canaries(view, it));
    let page = Confirm {
        carried: None,
        frame: request.frame(Tab::Rules),
        clash,
        question,
        obstacle: outcome.filter(|it| !it.changed).map(|_| change.why_idle(&view.stored.name)),
        consequence,
        warning: outcome.and_then(|it| change.warning(it)),
        sentence: Some(said),
        difference: (stored.zip(promoted))
            .map(|(stored, canary)| Difference::between(stored, canary, ["Stored", "Canary"])),
        dependents: rules.into_iter().chain(canaries).collect(),
        machines,
        shown,
        version: view.stored.version(),
        button,
        is_destructive: change.verb == RuleVerb::Delete,
        back,
    };
    page.show(dry_run)
}

fn parse(RawQuery(query): RawQuery) -> Result<FormInput, Failure> {
    FormInput::parse(query.unwrap_or_default().as_bytes())
        .ok_or_else(|| Failure::new(StatusCode::BAD_REQUEST, "This address is too long."))
}

/// The labels of the label setting that a query is about: as typed, or as JSON from a link.
fn labels_of_setting(query: &FormInput) -> Option<Labels> {
    match query.get("do") {
        "enable-selected" | "disable-selected" => Selector::read(query).labels_alone(),
        "enable-labels" | "disable-labels" | "clear-labels" => {
            serde_json::from_str(query.get("setting")).ok()
        }
        _ => None,
    }
}

impl RuleChange {
    /// `selected` holds the machines that the query's selector stands for.
    fn read(
        query: &FormInput,
        selected: Option<BTreeSet<String>>,
        view: &RuleView,
    ) -> Result<Self> {
        let refuse = |why: &str| Error::Conflict(why.to_owned());
        let chosen = || {
            let names: BTreeSet<_> = query.get("machine").lines().map(str::to_owned).collect();
            let none = "No machine was chosen, so nothing changed. Tick at least one.";
            (!names.is_empty()).then_some(names).ok_or_else(|| refuse(none))
        };
        let unseen = "That choice of machines was not confirmed, so nothing changed.";
        let selected = || selected.ok_or_else(|| refuse(unseen));
        let canary = || {
            let found = view.canaries.iter().find(|canary| canary.token == query.get("canary"));
            found.cloned().ok_or_else(|| clash::canary_has_ended(view))
        };
        let labels = labels_of_setting(query);
        let (verb, machines, canary) = match query.get("do") {
            "enable-selected" | "enable-labels" if labels.is_some() => {
                (RuleVerb::Enable, None, None)
            }
            "disable-selected" | "disable-labels" if labels.is_some() => {
                (RuleVerb::Disable, None, None)
            }
            "clear-labels" if labels.is_some() => {
                let held =
                    labels.as_ref().and_then(|it| view.stored.settings.by_label.of_labels(it));
                held.ok_or_else(|| refuse("That label setting has already been cleared."))?;
                (RuleVerb::Clear, None, None)
            }
            "clear-chosen" => (RuleVerb::Clear, Some(chosen()?), None),
            "enable-all" => (RuleVerb::Enable, None, None),
            "enable-chosen" => (RuleVerb::Enable, Some(chosen()?), None),
            "disable-all" => (RuleVerb::Disable, None, None),
            "disable-chosen" => (RuleVerb::Disable, Some(chosen()?), None),
            "withdraw-chosen" => (RuleVerb::Withdraw, Some(chosen()?), None),
            "enable-selected" => (RuleVerb::Enable, Some(selected()?), None),
            "disable-selected" => (RuleVerb::Disable, Some(selected()?), None),
            "withdraw-selected" => (RuleVerb::Withdraw, Some(selected()?), None),
            "withdraw" => {
                let canary = canary()?;
                (RuleVerb::Withdraw, Some(&canary.machines | &canary.away), Some(canary))
            }
            "promote" => (RuleVerb::Promote, None, Some(canary()?)),
            "delete" => (RuleVerb::Delete, None, None),
            _ => return Err(refuse("That is not something that a rule can do.")),
        };
        Ok(Self { verb, machines, labels, canary })
    }

    fn touches(&self, outcome: &WrittenRule, machine: &MachineView, rule: &RuleOnMachine) -> bool {
        match &self.labels {
            Some(labels) => !rule.own_setting && has_labels(&machine.labels, labels),
            None if self.verb == RuleVerb::Withdraw => {
                outcome.canary_ended_on.contains(&machine.name)
            }
            None => outcome.delivery.contains_key(&machine.name),
        }
    }

    async fn run(
        &self,
        request: &PageRequest,
        actor: Actor<'_>,
        view: &RuleView,
    ) -> Result<WrittenRule> {
        let (hub, id) = (&request.hub()?, &request.id);
        let choice = self.machines.clone().map(|names| Choice::Names(Vec::from_iter(names)));
        let by_label = self.labels.clone().map(|labels| Choice::Selector { labels, percent: None });
        let choice = choice.as_ref().or(by_label.as_ref());
        let token = self.canary.as_ref().map(|canary| canary.token.as_str());
        match self.verb {
            RuleVerb::Enable => commands::set_enabled(hub, actor, id, true, choice).await,
            RuleVerb::Disable => commands::set_enabled(hub, actor, id, false, choice).await,
            RuleVerb::Clear => commands::clear_settings(hub, actor, id, choice).await,
            RuleVerb::Withdraw => commands::withdraw(hub, actor, id, choice).await,
            RuleVerb::Promote => {
                commands::promote(hub, actor, id, &view.stored.revision, token).await
            }
            RuleVerb::Delete => commands::delete_rule(hub, actor, id).await,
        }
    }
}
