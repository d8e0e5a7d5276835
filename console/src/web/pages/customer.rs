//! Looking one customer up under a rule, and resetting them.
//!
//! The value can be a secret. So it only ever travels in a form's body, and these pages keep no
//! draft, answer without a redirect, and leave it out of their titles.

mod panel;
mod usage;

use std::sync::Arc;

use askama::Template;
use axum::extract::Form;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};

use self::panel::Asked;
pub use self::panel::Panel;
use super::confirm::{Clash, Confirm};
use super::layout::{Flash, Frame, Page, Tab, render_as, rule_url};
use super::machines::states;
use super::session::PageRequest;
use crate::apps::commands::{self, ResetKey};
use crate::apps::queries;
use crate::model::error::{Error, Result};
use crate::model::{Actor, StoredRule};

#[derive(Template)]
#[template(path = "customer.html")]
struct CustomerPage {
    frame: Frame,
    stored: Arc<StoredRule>,
    panel: Panel,
}

pub async fn open(request: PageRequest) -> Page {
    let panel = Panel::blank(&request.hub()?, &request.id);
    show(&request, panel, None)
}

/// Where a reload or a login leads. The value is gone by then.
pub async fn reopen(request: PageRequest) -> Page {
    let url = format!("{}/keys/lookup", rule_url(&request.app, &request.id));
    Ok(Redirect::to(&url).into_response())
}

pub async fn look_up(request: PageRequest, Form(asked): Form<Asked>) -> Page {
    show(&request, Panel::answering(&request, &request.id, asked).await?, None)
}

/// Asks first. Only the confirmation's form has a version.
pub async fn reset(request: PageRequest, Form(asked): Form<Asked>) -> Page {
    let Some(version) = &asked.version else { return question(&request, asked, None).await };
    let flash = match run(&request, request.having_seen(version), &asked).await {
        Ok(ResetKey { delivery, .. }) => {
            Flash::delivered("This customer has been reset.", delivery)
        }
        Err(Error::Changed(_)) => {
            let clash = Clash::in_question("reset this customer, or edited the rule,");
            return question(&request, asked, Some(clash)).await;
        }
        Err(error) => Flash::failed(error),
    };
    show(&request, Panel::answering(&request, &request.id, asked).await?, Some(flash))
}

async fn run(request: &PageRequest, actor: Actor<'_>, asked: &Asked) -> Result<ResetKey> {
    let subject = asked.subject(request, &request.id).await?;
    commands::reset_key(&request.hub()?, &request.console.database, actor, &request.id, &subject)
        .await
}

async fn question(request: &PageRequest, asked: Asked, clash: Option<Clash>) -> Page {
    let hub = request.hub()?;
    let stored = queries::stored_rule(&hub, &request.id)?;
    let dry_run = run(request, request.dry_run(), &asked).await;
    let (carried, who, limits) = match asked.reference {
        Some(reference) => {
            let who = format!("The customer of the refusal {reference}");
            (("ref", reference), who, "the limit that refused, and this rule's others like it")
        }
        None => {
            let who = format!("The customer “{}”", asked.value.trim());
            (("value", asked.value), who, "this rule")
        }
    };
    let page = Confirm {
        frame: request.frame(Tab::Rules),
        clash,
        question: format!("Reset this customer under “{}”?", stored.name),
        sentence: stored.rule.as_ref().map(|rule| rule.sentence()),
        consequence: format!(
            "{who} gets a whole budget again under {limits}, and any ban there ends. Other customers \
             and other rules stay as they are. An offline machine follows when it returns. This \
             cannot be undone."
        ),
        machines: states(&queries::machines(&hub)),
        carried: Some(carried),
        version: dry_run.as_ref().map(|it| it.version.clone()).unwrap_or_default(),
        button: "Reset on all machines".to_owned(),
        back: rule_url(&request.app, &request.id),
        ..Confirm::default()
    };
    page.show(dry_run)
}

fn show(request: &PageRequest, panel: Panel, flash: Option<Flash>) -> Page {
    let stored = queries::stored_rule(&request.hub()?, &request.id)?;
    let frame = Frame { flash, live_url: String::new(), ..request.frame(Tab::Rules) };
    let status = if panel.is_faulty() { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
    render_as(status, &CustomerPage { frame, stored, panel })
}
