//! Webhooks, each with how its last delivery went.

use askama::Template;
use axum::body::Bytes;

use super::form::AccountForm;
use crate::accounts::NewWebhook;
use crate::model::{Intent, Topic};
use crate::web::pages::confirm::{Confirm, unless_gone};
use crate::web::pages::layout::{Ago, Flash, Frame, Page, Pager, count, render_as};
use crate::web::pages::session::PageRequest;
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

pub async fn list(request: PageRequest) -> Page {
    let topics = Topic::ALL.map(Topic::name).join("\n");
    show(&request, AccountForm::blank(&request).with("events", &topics))
}

pub async fn post(request: PageRequest, body: Bytes) -> Page {
    let input = AccountForm::read(&request, &body)?;
    if !input.get("test").is_empty() {
        let hook = request.console.accounts.test_webhook(&request.user, input.get("test"))?;
        let message = format!("Queued a test for “{}”. Its result appears below.", hook.name);
        return request.redirect(URL, Flash::done(message));
    }
    let new = NewWebhook {
        name: Some(input.get("name").trim()).filter(|name| !name.is_empty()),
        url: input.get("url"),
        topics: Topic::ALL.into_iter().filter(|it| input.has("events", it.name())).collect(),
        apps: input.scope(),
    };
    match request.console.accounts.add_webhook(&request.user, new).await {
        Ok(hook) => {
            let secret = Some(("The receiver checks signatures with this key.", hook.secret));
            let flash = Flash::done(format!("Added the webhook “{}”.", hook.name));
            request.redirect(URL, Flash { secret, ..flash })
        }
        Err(error) => show(&request, input.refused(&error)),
    }
}

pub async fn ask_to_remove(request: PageRequest) -> Page {
    let (accounts, admin, id) = (&request.console.accounts, &request.user, &request.id);
    let hook = accounts.webhook(admin, id)?;
    let page = Confirm {
        question: format!("Delete the webhook “{}”?", hook.name),
        consequence: format!("{} gets no more events, not even those that wait.", hook.origin),
        button: "Delete the webhook".to_owned(),
        ..Confirm::removal(request.section(URL), URL)
    };
    page.show(accounts.remove_webhook(admin, id, Intent::DryRun).await)
}

/// A webhook is never edited, so its id is its version.
pub async fn remove(request: PageRequest) -> Page {
    let (accounts, admin) = (&request.console.accounts, &request.user);
    let removed = accounts.remove_webhook(admin, &request.id, Intent::Unconditional).await;
    request.conclude(URL, unless_gone(removed).map(|()| Flash::done("Deleted the webhook.")))
}

fn show(request: &PageRequest, input: AccountForm) -> Page {
    let frame = request.section(URL);
    let mut pager = Pager::new(&frame.live_url, "webhook");
    let hooks = request.console.accounts.webhooks(&request.user);
    let hooks = pager.cut(hooks, |hook| format!("{} {} {}", hook.name, hook.origin, hook.apps));
    render_as(input.status, &WebhooksPage { frame, hooks, pager, input })
}
