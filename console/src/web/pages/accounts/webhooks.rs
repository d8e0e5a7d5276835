//! Webhooks, each with how its last delivery went.

use askama::Template;
use axum::body::Bytes;

use super::form::AccountForm;
use crate::accounts::NewWebhook;
use crate::model::Topic;
use crate::web::pages::Visit;
use crate::web::pages::confirm::Confirm;
use crate::web::pages::layout::{Ago, Flash, Frame, Page, Pager, count, render, render_as};
use crate::webhooks::WebhookView;

const URL: &str = "/webhooks";

#[derive(Template)]
#[template(path = "accounts/webhooks.html")]
struct WebhooksPage {
    frame: Frame,
    hooks: Vec<WebhookView>,
    pager: Pager,
    input: AccountForm,
}

pub async fn list(visit: Visit) -> Page {
    let topics = Topic::ALL.map(Topic::name).join("\n");
    show(&visit, AccountForm::blank(&visit).with("events", &topics))
}

pub async fn post(visit: Visit, body: Bytes) -> Page {
    let input = AccountForm::read(&visit, &body)?;
    if !input.get("test").is_empty() {
        let hook = visit.console.accounts.test_webhook(&visit.user, input.get("test"))?;
        let message = format!("Queued a test for “{}”. Its result appears below.", hook.name);
        return visit.redirect(URL, Flash::done(message));
    }
    let new = NewWebhook {
        name: Some(input.get("name").trim()).filter(|name| !name.is_empty()),
        url: input.get("url"),
        topics: Topic::ALL.into_iter().filter(|it| input.has("events", it.name())).collect(),
        apps: input.scope(),
    };
    match visit.console.accounts.add_webhook(&visit.user, new).await {
        Ok(hook) => {
            let secret = Some(("The receiver checks signatures with this key.", hook.secret));
            let flash = Flash::done(format!("Added the webhook “{}”.", hook.name));
            visit.redirect(URL, Flash { secret, ..flash })
        }
        Err(error) => show(&visit, input.refused(&error)),
    }
}

pub async fn ask_to_remove(visit: Visit) -> Page {
    let hook = visit.console.accounts.webhook(&visit.user, &visit.id)?;
    render(&Confirm {
        question: format!("Delete the webhook “{}”?", hook.name),
        consequence: format!("{} gets no more events, not even those that wait.", hook.origin),
        button: "Delete the webhook".to_owned(),
        ..Confirm::removal(visit.section(URL), URL)
    })
}

pub async fn remove(visit: Visit) -> Page {
    visit.console.accounts.remove_webhook(&visit.user, &visit.id).await?;
    visit.redirect(URL, Flash::done("Deleted the webhook."))
}

fn show(visit: &Visit, input: AccountForm) -> Page {
    let frame = visit.section(URL);
    let mut pager = Pager::new(&frame.live_url, "webhook");
    let hooks = visit.console.accounts.webhooks(&visit.user);
    let hooks = pager.cut(hooks, |hook| format!("{} {} {}", hook.name, hook.origin, hook.apps));
    render_as(input.status, &WebhooksPage { frame, hooks, pager, input })
}
