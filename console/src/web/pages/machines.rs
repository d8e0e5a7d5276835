//! An app's machines, and the tokens that their agents connect with.

use askama::Template;
use axum::extract::{Path, Query};
use serde::Deserialize;

use super::Visit;
use super::confirm::Confirm;
use super::layout::flash::Flash;
use super::layout::frame::{Frame, Page, Tab, query_value, render};
use super::layout::paging::Pager;
use super::layout::widgets::{Ago, Badge, count};
use crate::apps::commands;
use crate::apps::queries::{self, MachineView, TokenView};
use crate::model::error::{Error, Result};

#[derive(Template)]
#[template(path = "machines.html")]
struct MachinesPage {
    frame: Frame,
    machines: Vec<MachineView>,
    pager: Pager,
    tokens: Vec<TokenView>,
}

/// In the query, since a machine's name may be anything, `..` too.
#[derive(Deserialize)]
pub struct Named {
    name: String,
}

pub async fn list(visit: Visit, Path(app): Path<String>) -> Page {
    let (machines, tokens) =
        (queries::machines(&visit.hub(&app)?), queries::agent_tokens(&visit.hub(&app)?));
    let frame = visit.frame(&app, Tab::Machines);
    let mut pager = Pager::new(&frame.live_url, "machine");
    let machines = pager.cut(machines, MachineView::words);
    render(&MachinesPage { frame, machines, pager, tokens })
}

pub async fn add_token(visit: Visit, Path(app): Path<String>) -> Page {
    let added = commands::add_agent_token(&visit.hub(&app)?, &visit.user).await.map(|new| Flash {
        command: Some(agent_command(&visit, &app, &new.token)),
        ..Flash::done(format!("Added the agent token {}.", new.id))
    });
    finish(&visit, &app, added)
}

pub async fn ask_to_delete_token(visit: Visit, Path((app, id)): Path<(String, String)>) -> Page {
    let token = queries::agent_tokens(&visit.hub(&app)?).into_iter().find(|token| token.id == id);
    let consequence = match token.ok_or_else(|| Error::not_found("agent token", &id))?.agents {
        0 => "No agent is connected with it now. One that still has it will be refused.".to_owned(),
        agents => format!(
            "This disconnects {} at once. An agent keeps enforcing its rules, but gets no change \
             until it has another token.",
            count(agents, "agent")
        ),
    };
    Confirm {
        frame: visit.frame(&app, Tab::Machines),
        question: format!("Delete the agent token {id}?"),
        consequence,
        button: "Delete the token".to_owned(),
        is_destructive: true,
        back: Tab::Machines.url(&app),
        ..Confirm::default()
    }
    .ask()
}

pub async fn delete_token(visit: Visit, Path((app, id)): Path<(String, String)>) -> Page {
    let deleted = commands::delete_agent_token(&visit.hub(&app)?, &visit.user, &id).await;
    finish(&visit, &app, deleted.map(|()| Flash::done(format!("Deleted the agent token {id}."))))
}

pub async fn ask_to_forget(
    visit: Visit,
    Path(app): Path<String>,
    Query(Named { name }): Query<Named>,
) -> Page {
    let machine =
        queries::machines(&visit.hub(&app)?).into_iter().find(|machine| machine.name == name);
    Confirm {
        machines: states(&[machine.ok_or_else(|| Error::not_found("machine", &name))?]),
        frame: visit.frame(&app, Tab::Machines),
        question: format!("Forget {name}?"),
        consequence: "This drops the machine's own enable and disable settings, and ends its \
                      canaries. If its agent connects again, it returns as a new machine."
            .to_owned(),
        button: "Forget the machine".to_owned(),
        is_destructive: true,
        back: Tab::Machines.url(&app),
        ..Confirm::default()
    }
    .ask()
}

pub async fn forget(
    visit: Visit,
    Path(app): Path<String>,
    Query(Named { name }): Query<Named>,
) -> Page {
    let forgotten = commands::forget_machine(&visit.hub(&app)?, &visit.user, &name).await;
    finish(&visit, &app, forgotten.map(|()| Flash::done(format!("Forgot {name}."))))
}

fn finish(visit: &Visit, app: &str, result: Result<Flash>) -> Page {
    visit.hub(app)?;
    visit.redirect(&Tab::Machines.url(app), result.unwrap_or_else(|error| Flash::failed(&error)))
}

pub fn states(machines: &[MachineView]) -> Vec<(String, Vec<Badge>)> {
    machines.iter().map(|machine| (machine.name.clone(), Badge::of_machine(machine))).collect()
}

pub fn agent_command(visit: &Visit, app: &str, token: &str) -> String {
    format!(
        "TIDEGATE_AGENT_TOKEN={token} \\\n  tidegate-agent --console {} --app {app} \\\n  \
         --listen 127.0.0.1:8080 --upstream http://127.0.0.1:3000 --state-dir state",
        visit.origin
    )
}
