//! The buttons on a rule's page. Each first says which machines it will touch, and then acts.

use std::collections::BTreeSet;

use axum::body::Bytes;
use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};

use super::overview::sentence;
use super::selector::Selector;
use crate::apps::commands::{self, Choice};
use crate::apps::queries::{self, LiveCanary, RuleView};
use crate::model::error::{Error, Result};
use crate::web::pages::confirm::Confirm;
use crate::web::pages::layout::{
    Badge, Failure, Flash, Page, Tab, count, is_past, names, render, rule_url, with_parameter,
};
use crate::web::pages::rule_form::{Difference, FormInput};
use crate::web::pages::session::PageRequest;

#[derive(Clone, Copy, PartialEq)]
enum RuleVerb {
    Enable,
    Disable,
    Withdraw,
    Promote,
    Delete,
}

/// What the query asks for.
struct RuleChange {
    verb: RuleVerb,
    /// None for all machines.
    machines: Option<BTreeSet<String>>,
    canary: Option<LiveCanary>,
    revision: String,
}

pub async fn ask(request: PageRequest, query: RawQuery) -> Page {
    let view = queries::rule(&request.hub()?, &request.id)?;
    let back = rule_url(&request.app, &request.id);
    let query = parse(query)?;
    let (selector, mut selected) = (Selector::read(&query), None);
    if query.get("do").ends_with("-selected") {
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
        .map(|(machine, rule)| (machine.name.clone(), Badge::of_rule_on(machine, rule)))
        .collect();
    let reach = match &change.machines {
        None => "all machines".to_owned(),
        Some(chosen) => count(chosen.len(), "machine"),
    };
    let (button, question, consequence) = change.in_words(&view, &reach);
    let canary = change.canary.as_ref().and_then(|canary| canary.rule.as_ref());
    let promoted = canary.filter(|_| change.verb == RuleVerb::Promote);
    let stored = view.stored.rule.as_ref();
    let said = canary.map_or_else(|| sentence(&view.stored, &view.canaries), |it| it.sentence());
    render(&Confirm {
        frame: request.frame(Tab::Rules),
        question,
        consequence: consequence.to_owned(),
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
        let (verb, machines, canary) = match query.get("do") {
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
        Ok(Self { verb, machines, canary, revision: query.get("revision").to_owned() })
    }

    /// The button, the question, and what will follow.
    fn in_words(&self, view: &RuleView, reach: &str) -> (String, String, &'static str) {
        let (verb, subject, preposition) = match self.verb {
            RuleVerb::Enable => ("Enable", "", "on"),
            RuleVerb::Disable => ("Disable", "", "on"),
            RuleVerb::Withdraw => ("Withdraw", "the canary of ", "from"),
            RuleVerb::Promote => ("Promote", "the canary of ", "to"),
            RuleVerb::Delete => ("Delete", "", "from"),
        };
        let consequence = match (self.verb, self.machines.is_some()) {
            (RuleVerb::Enable, _) if view.stored.rule.as_ref().is_some_and(is_past) => {
                "This rule has expired, so no machine enforces it, enabled or not, until you edit \
                 its expiry."
            }
            (RuleVerb::Enable, false) => {
                "Every machine enforces it, and so will those that connect later. This clears \
                 machines' own settings. Canaries go on running."
            }
            (RuleVerb::Enable, true) => "These machines enforce it. The others stay as they are.",
            (RuleVerb::Disable, false) => {
                "No machine enforces it any more. This clears machines' own settings, and ends \
                 every canary of the rule."
            }
            (RuleVerb::Disable, true) => {
                "These machines stop enforcing it, and drop its canary if they run one. The \
                 others stay as they are."
            }
            (RuleVerb::Withdraw, _) => {
                "These machines go back to the stored rule, if it is enabled there. A canary is \
                 stored nowhere, so its content goes with the last machine that runs it."
            }
            (RuleVerb::Promote, _) if view.stored.enabled => {
                "It becomes the stored rule, and every canary of the rule ends. The canary's \
                 machines go on running it. Any other where the rule is disabled stays so."
            }
            (RuleVerb::Promote, _) => {
                "It becomes the stored rule, and is enabled on every machine. Every canary of \
                 the rule ends."
            }
            (RuleVerb::Delete, _) => "The rule leaves every machine, and its canaries end.",
        };
        let question = format!("{verb} {subject}“{}” {preposition} {reach}?", view.stored.name);
        (format!("{verb} {preposition} {reach}"), question, consequence)
    }

    async fn apply(&self, request: &PageRequest) -> Result<Flash> {
        let (hub, actor, id) = (&request.hub()?, request.actor(), &request.id);
        let choice = self.machines.clone().map(|names| Choice::Names(Vec::from_iter(names)));
        let choice = choice.as_ref();
        let token = self.canary.as_ref().map(|canary| canary.token.as_str());
        let (done, outcome) = match self.verb {
            RuleVerb::Enable => {
                ("Enabled", commands::set_enabled(hub, actor, id, true, choice).await?)
            }
            RuleVerb::Disable => {
                ("Disabled", commands::set_enabled(hub, actor, id, false, choice).await?)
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
        let place = self.machines.as_ref().map_or(String::new(), |it| format!(" on {}", names(it)));
        Ok(Flash::delivered(format!("{done} “{}”{place}.", outcome.stored.name), outcome.delivery))
    }
}
