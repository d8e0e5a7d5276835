//! Going back to a revision of a rule, which restores it if it was deleted.

use axum::extract::Query;
use serde::Deserialize;

use crate::apps::{commands, queries};
use crate::fleet::Hub;
use crate::web::pages::confirm::Confirm;
use crate::web::pages::layout::{Flash, Page, Tab, render, rule_url};
use crate::web::pages::machines::states;
use crate::web::pages::rule_form::Difference;
use crate::web::pages::session::PageRequest;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RollbackQuery {
    to: String,
    /// The current revision, as the user saw it.
    revision: String,
}

/// `current` is empty for a deleted rule.
pub fn url(app: &str, id: &str, to: &str, current: &str) -> String {
    format!("{}/rollback?to={to}&revision={current}", rule_url(app, id))
}

pub async fn ask(request: PageRequest, Query(query): Query<RollbackQuery>) -> Page {
    let hub = request.hub()?;
    let old = queries::revision(&hub, &request.console.database, &request.id, &query.to).await?;
    let stored = queries::stored_rule(&hub, &request.id).ok();
    let when = format!("{} submitted at {}", old.author, old.at.strftime("%F %T UTC"));
    let (verb, effect) = match &stored {
        None => ("Restore", "The rule returns disabled, with its history."),
        Some(it) if it.enabled_anywhere() => {
            ("Roll back", "The rule stays enabled where it is, and its canaries end.")
        }
        Some(_) => ("Roll back", "The rule stays disabled, and its canaries end."),
    };
    let current = stored.as_ref().and_then(|stored| stored.rule.as_ref());
    render(&Confirm {
        frame: request.frame(Tab::Rules),
        question: format!("{verb} “{}”?", current.unwrap_or(&old.rule).name),
        consequence: format!("What {when} becomes a new revision. {effect}"),
        sentence: Some(old.rule.sentence()),
        difference: current.map(|now| Difference::between(now, &old.rule, ["Now", "Afterwards"])),
        machines: states(&queries::machines(&hub)),
        button: format!("{verb} on all machines"),
        back: back(&hub, &request.id),
        ..Confirm::default()
    })
}

pub async fn act(
    request: PageRequest,
    Query(RollbackQuery { to, revision }): Query<RollbackQuery>,
) -> Page {
    let (hub, database, id) = (request.hub()?, &request.console.database, &request.id);
    let outcome =
        commands::roll_back(&hub, database, request.actor(), id, &to, Some(&revision)).await;
    let flash = outcome.map(|outcome| {
        let done = if revision.is_empty() { "Restored" } else { "Rolled back" };
        let idle = " It does nothing until you enable it.";
        let idle = if outcome.stored.enabled_anywhere() { "" } else { idle };
        Flash::delivered(format!("{done} “{}”.{idle}", outcome.stored.name), outcome.delivery)
    });
    request.conclude(&back(&hub, id), flash)
}

fn back(hub: &Hub, id: &str) -> String {
    let exists = queries::stored_rule(hub, id).is_ok();
    if exists { rule_url(hub.name(), id) } else { Tab::History.url(hub.name()) }
}
