//! Going back to a revision of a rule, which restores it if it was deleted.

use axum::extract::Query;
use serde::Deserialize;

use super::clash;
use crate::apps::commands::{self, WrittenRule};
use crate::apps::queries;
use crate::fleet::Hub;
use crate::model::Actor;
use crate::model::error::{Error, Result};
use crate::web::pages::confirm::{Confirm, Confirmed};
use crate::web::pages::layout::{Flash, Page, Tab, is_past, rule_url};
use crate::web::pages::machines::states;
use crate::web::pages::rule_form::Difference;
use crate::web::pages::session::PageRequest;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RollbackQuery {
    to: String,
}

/// `current` is empty for a deleted rule.
pub fn url(app: &str, id: &str, to: &str, current: &str) -> String {
    format!("{}/rollback?to={to}&revision={current}", rule_url(app, id))
}

pub async fn ask(request: PageRequest, Query(RollbackQuery { to }): Query<RollbackQuery>) -> Page {
    question(&request, &to, None).await
}

pub async fn act(
    request: PageRequest,
    Query(RollbackQuery { to }): Query<RollbackQuery>,
    Confirmed { version, .. }: Confirmed,
) -> Page {
    let outcome = run(&request, request.having_seen(&version), &to).await;
    if let Err(Error::Changed(_)) = outcome {
        return question(&request, &to, Some(&version)).await;
    }
    let flash = outcome.map(|WrittenRule { stored, delivery, .. }| {
        let done = if version.is_empty() { "Restored" } else { "Rolled back" };
        let idle = match stored.enabled_anywhere() {
            _ if stored.rule.as_ref().is_some_and(is_past) => {
                " It has expired, so it does nothing until you edit its expiry."
            }
            true => "",
            false => " It does nothing until you enable it.",
        };
        Flash::delivered(format!("{done} “{}”.{idle}", stored.name), delivery)
    });
    request.conclude(&back(&request.hub()?, &request.id), flash)
}

async fn run(request: &PageRequest, actor: Actor<'_>, to: &str) -> Result<WrittenRule> {
    let (hub, id) = (request.hub()?, &request.id);
    let stored = queries::stored_rule(&hub, id).ok();
    let revision = stored.as_ref().map_or("", |stored| &stored.revision);
    commands::roll_back(&hub, &request.console.database, actor, id, to, Some(revision)).await
}

/// `stale` is the version with which the button has just done nothing.
async fn question(request: &PageRequest, to: &str, stale: Option<&str>) -> Page {
    let hub = request.hub()?;
    let mut old = queries::revision(&hub, &request.console.database, &request.id, to).await?;
    let view = queries::rule(&hub, &request.id).ok();
    let stored = view.as_ref().map(|view| &view.stored);
    let dry_run = run(request, request.dry_run(), to).await;
    // It lists other rules as they are called now.
    old.rule = dry_run.as_ref().ok().and_then(|it| it.stored.rule.clone()).unwrap_or(old.rule);
    let when = format!("{} submitted at {}", old.author, old.at.strftime("%F %T UTC"));
    let expired = old.rule.expires_at.filter(|_| is_past(&old.rule));
    let (verb, effect) = match stored {
        None => ("Restore", "The rule returns disabled, with its history."),
        Some(_) if expired.is_some() => {
            ("Roll back", "No machine enforces it, and its canaries end.")
        }
        Some(it) if it.enabled_anywhere() => {
            ("Roll back", "The rule stays enabled where it is, and its canaries end.")
        }
        Some(_) => ("Roll back", "The rule stays disabled, and its canaries end."),
    };
    let warning = expired.map(|at| {
        let stops = if stored.is_some_and(|it| it.is_in_force()) {
            "The rule stops being enforced at once"
        } else {
            "The rule will not be enforced"
        };
        let at = at.strftime("%F %T UTC");
        format!("That revision expired at {at}. {stops}, until you edit its expiry.")
    });
    let clash = match stale {
        Some(seen) => Some(clash::in_question(request, view.as_ref(), seen).await),
        None => None,
    };
    let current = stored.and_then(|stored| stored.rule.as_ref());
    let page = Confirm {
        frame: request.frame(Tab::Rules),
        clash,
        question: format!("{verb} “{}”?", current.unwrap_or(&old.rule).name),
        warning,
        consequence: format!("What {when} becomes a new revision. {effect}"),
        sentence: Some(old.rule.sentence()),
        difference: current.map(|now| Difference::between(now, &old.rule, ["Now", "Afterwards"])),
        machines: states(&queries::machines(&hub)),
        version: stored.map(|stored| stored.version()).unwrap_or_default(),
        button: format!("{verb} on all machines"),
        back: back(&hub, &request.id),
        ..Confirm::default()
    };
    page.show(dry_run)
}

fn back(hub: &Hub, id: &str) -> String {
    let exists = queries::stored_rule(hub, id).is_ok();
    if exists { rule_url(hub.name(), id) } else { Tab::History.url(hub.name()) }
}
