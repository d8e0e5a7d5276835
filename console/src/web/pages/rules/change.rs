//! The buttons on a rule's page. Each first says which machines it will touch, and then acts.

mod wording;

use std::collections::BTreeSet;

use axum::body::Bytes;
use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use tidegate_shared::file::{Labels, has_labels, spell_labels};

use super::overview::sentence;
use super::selector::Selector;
use crate::apps::commands::{self, Choice};
use crate::apps::queries::{self, LiveCanary, MachineView, RuleOnMachine, RuleView};
use crate::model::error::{Error, Result};
use crate::web::pages::confirm::Confirm;
use crate::web::pages::layout::{
    Badge, Failure, Flash, Page, Tab, names, render, rule_url, with_parameter,
};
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
    revision: String,
}

pub async fn ask(request: PageRequest, query: RawQuery) -> Page {
    let view = queries::rule(&request.hub()?, &request.id)?;
    let back = rule_url(&request.app, &request.id);
    let query = parse(query)?;
    let (selector, mut selected) = (Selector::read(&query), None);
    if query.get("do").ends_with("-selected") && labels_of_setting(&query).is_none() {
        let Ok(names) = selector.resolve(&request.hub()?) else {
            // The rule's page says what is wrong, beside what was typed.
            let typed = with_parameter(&format!("{back}?refused=1"), "labels", &selector.labels);
            let typed = with_parameter(&typed, "percent", &selector.percent);
            return Ok(Redirect::to(&format!("{typed}#selector")).into_response());
        };
        selected = Some(names);
    }
    let shown = selected.as_ref().map(|names| selector.pin(names));
    let change = match RuleChange::read(&query, selected, &view) {
        Ok(change) => change,
        Err(error) => return request.conclude(&back, Err(error)),
    };
    let machines: Vec<_> = (view.machines.iter())
        .filter(|(machine, _)| change.machines.as_ref().is_none_or(|it| it.contains(&machine.name)))
        .filter(|(machine, rule)| change.labels.is_none() || change.reaches(machine, rule))
        .map(|(machine, rule)| (machine.name.clone(), Badge::of_rule_on(machine, rule)))
        .collect();
    let (button, question, consequence) = match &change.labels {
        Some(labels) => change.label_setting_in_words(&view, labels),
        None => change.in_words(&view),
    };
    let canary = change.canary.as_ref().and_then(|canary| canary.rule.as_ref());
    let promoted = canary.filter(|_| change.verb == RuleVerb::Promote);
    let stored = view.stored.rule.as_ref();
    let said = canary.map_or_else(|| sentence(&view.stored, &view.canaries), |it| it.sentence());
    render(&Confirm {
        frame: request.frame(Tab::Rules),
        question,
        consequence,
        sentence: Some(said),
        difference: (stored.zip(promoted))
            .map(|(stored, canary)| Difference::between(stored, canary, ["Stored", "Canary"])),
        machines,
        shown,
        button,
        is_destructive: change.verb == RuleVerb::Delete,
        back,
    })
}

pub async fn act(request: PageRequest, query: RawQuery, body: Bytes) -> Page {
    let view = queries::rule(&request.hub()?, &request.id)?;
    let (query, body) =
        (parse(query)?, FormInput::parse(&body).ok_or_else(Failure::unreadable_form)?);
    let selected = Selector::read(&query).pinned(body.get("shown"));
    let back = rule_url(&request.app, &request.id);
    let outcome = async { RuleChange::read(&query, selected, &view)?.apply(&request).await }.await;
    let is_gone = outcome.is_ok() && query.get("do") == "delete";
    request.conclude(&if is_gone { Tab::Rules.url(&request.app) } else { back }, outcome)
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
            found.cloned().ok_or_else(|| refuse("That canary has already ended."))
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
        Ok(Self { verb, machines, labels, canary, revision: query.get("revision").to_owned() })
    }

    /// Whether a change to a label setting bears on a machine.
    fn reaches(&self, machine: &MachineView, rule: &RuleOnMachine) -> bool {
        !rule.own_setting && self.labels.as_ref().is_some_and(|it| has_labels(&machine.labels, it))
    }

    async fn apply(&self, request: &PageRequest) -> Result<Flash> {
        let (hub, actor, id) = (&request.hub()?, request.actor(), &request.id);
        let choice = self.machines.clone().map(|names| Choice::Names(Vec::from_iter(names)));
        let by_label = self.labels.clone().map(|labels| Choice::Selector { labels, percent: None });
        let choice = choice.as_ref().or(by_label.as_ref());
        let token = self.canary.as_ref().map(|canary| canary.token.as_str());
        let (done, outcome) = match self.verb {
            RuleVerb::Enable => {
                ("Enabled", commands::set_enabled(hub, actor, id, true, choice).await?)
            }
            RuleVerb::Disable => {
                ("Disabled", commands::set_enabled(hub, actor, id, false, choice).await?)
            }
            RuleVerb::Clear => {
                ("Cleared the setting of", commands::clear_settings(hub, actor, id, choice).await?)
            }
            RuleVerb::Withdraw => {
                ("Withdrew the canary of", commands::withdraw(hub, actor, id, choice).await?)
            }
            RuleVerb::Promote => (
                "Promoted the canary of",
                commands::promote(hub, actor, id, &self.revision, token).await?,
            ),
            RuleVerb::Delete => ("Deleted", commands::delete_rule(hub, actor, id).await?),
        };
        let place = match (&self.machines, &self.labels) {
            (Some(machines), _) => format!(" on {}", names(machines)),
            (_, Some(labels)) if outcome.overruled.is_empty() => {
                format!(" where {}", spell_labels(labels))
            }
            (_, Some(labels)) => format!(
                " where {}, but not on {}: a machine's own setting comes first",
                spell_labels(labels),
                names(&outcome.overruled),
            ),
            _ => String::new(),
        };
        Ok(Flash::delivered(format!("{done} “{}”{place}.", outcome.stored.name), outcome.delivery))
    }
}
