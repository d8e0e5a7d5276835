//! The list of apps, and adding and removing one.

use askama::Template;
use axum::Form;
use serde::Deserialize;

use super::confirm::Confirm;
use super::layout::{Badge, Flash, Frame, Page, Pager, Tab, count, render, render_as};
use super::machines::{agent_command, states};
use super::session::PageRequest;
use crate::apps::queries::{self, AppSummary};
use crate::model::error::Error;

#[derive(Template)]
#[template(path = "apps.html")]
struct AppsPage {
    frame: Frame,
    apps: Vec<AppSummary>,
    pager: Pager,
    name: String,
    fault: Option<String>,
}

#[derive(Deserialize)]
pub struct NewApp {
    #[serde(default)]
    name: String,
}

impl AppsPage {
    fn new(request: &PageRequest) -> Self {
        let (frame, hubs) =
            (request.frame(Tab::Rules), request.console.apps.hubs(&request.user.access.apps));
        let apps = Vec::from_iter(hubs.iter().map(queries::app));
        let mut pager = Pager::new(&frame.live_url, "app");
        let apps = pager.cut(apps, |app| app.name.clone());
        Self { frame, apps, pager, name: String::new(), fault: None }
    }
}

pub async fn list(request: PageRequest) -> Page {
    render(&AppsPage::new(&request))
}

pub async fn add(request: PageRequest, Form(NewApp { name }): Form<NewApp>) -> Page {
    let app = name.trim();
    match request.console.apps.add(request.actor(), app).await {
        Ok(new) => {
            let command = Some(agent_command(&request, app, &new.token));
            let flash = Flash::done(format!("Added {app}. Now connect its first agent."));
            request.redirect(&Tab::Rules.url(app), Flash { command, ..flash })
        }
        Err(error) => {
            let fault = Some(match &error {
                Error::Invalid(problems) => format!("The name {}.", problems.first().message),
                other => other.to_string(),
            });
            render_as(error.status(), &AppsPage { name, fault, ..AppsPage::new(&request) })
        }
    }
}

pub async fn ask_to_remove(request: PageRequest) -> Page {
    let (hub, app) = (request.hub()?, &request.app);
    let rules = count(queries::app(&hub).rules, "rule");
    render(&Confirm {
        question: format!("Remove the app {app}?"),
        consequence: format!(
            "This deletes its {rules} with every revision, its behaviours and its agent tokens, \
             and disconnects its agents. It cannot be undone."
        ),
        machines: states(&queries::machines(&hub)),
        button: format!("Remove {app}"),
        ..Confirm::removal(request.frame(Tab::Rules), "/")
    })
}

pub async fn remove(request: PageRequest) -> Page {
    let removed = request.console.apps.remove(request.actor(), &request.app).await;
    request.conclude("/", removed.map(|()| Flash::done(format!("Removed {}.", request.app))))
}
