//! An app's machines, and the tokens that their agents connect with.

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;

use super::confirm::Confirm;
use super::layout::{
    Ago, Badge, Flash, Frame, Offline, Page, Pager, Tab, count, query_value, render,
};
use super::refused::Refused;
use super::session::PageRequest;
use crate::apps::commands;
use crate::apps::queries::{self, MachineView, TokenView};
use crate::model::error::{Error, Result};

#[derive(Template)]
#[template(path = "machines.html")]
struct MachinesPage {
    frame: Frame,
    machines: Vec<MachineView>,
    offline: Offline,
    pager: Pager,
    refused: Refused,
    tokens: Vec<TokenView>,
}

/// In the query, since a machine's name may be anything, `..` too.
#[derive(Deserialize)]
pub struct MachineQuery {
    name: String,
}

pub async fn list(request: PageRequest) -> Page {
    let (hub, frame) = (request.hub()?, request.frame(Tab::Machines));
    let mut pager = Pager::new(&frame.live_url, "machine");
    let mut machines = queries::machines(&hub);
    let offline = Offline::take(&mut machines, &pager, |machine| Some(machine));
    let machines = pager.cut(machines, MachineView::words);
    render(&MachinesPage {
        frame,
        refused: Refused::of(&request),
        machines,
        offline,
        pager,
        tokens: queries::agent_tokens(&hub),
    })
}

pub async fn add_token(request: PageRequest) -> Page {
    let added = commands::add_agent_token(&request.hub()?, request.actor()).await;
    let flash = added.map(|new| Flash {
        command: Some(agent_command(&request, &request.app, &new.token)),
        ..Flash::done(format!("Added the agent token {}.", new.id))
    });
    finish(&request, flash)
}

pub async fn ask_to_delete_token(request: PageRequest) -> Page {
    let id = &request.id;
    let token = queries::agent_tokens(&request.hub()?).into_iter().find(|token| token.id == *id);
    let consequence = match token.ok_or_else(|| Error::not_found("agent token", id))?.agents {
        0 => "No agent is connected with it now. One that still has it will be refused.".to_owned(),
        agents => format!(
            "This disconnects {} at once. An agent keeps enforcing its rules, but gets no change \
             until it has another token.",
            count(agents, "agent")
        ),
    };
    render(&Confirm {
        question: format!("Delete the agent token {id}?"),
        consequence,
        button: "Delete the token".to_owned(),
        ..Confirm::removal(request.frame(Tab::Machines), Tab::Machines.url(&request.app))
    })
}

pub async fn delete_token(request: PageRequest) -> Page {
    let id = &request.id;
    let deleted = commands::delete_agent_token(&request.hub()?, request.actor(), id).await;
    finish(&request, deleted.map(|()| Flash::done(format!("Deleted the agent token {id}."))))
}

pub async fn ask_to_forget(
    request: PageRequest,
    Query(MachineQuery { name }): Query<MachineQuery>,
) -> Page {
    let machine = queries::machines(&request.hub()?).into_iter().find(|it| it.name == name);
    render(&Confirm {
        machines: states(&[machine.ok_or_else(|| Error::not_found("machine", &name))?]),
        question: format!("Forget {name}?"),
        consequence: "This drops the machine's own enable and disable settings, and ends its \
                      canaries. If its agent connects again, it returns as a new machine."
            .to_owned(),
        button: "Forget the machine".to_owned(),
        ..Confirm::removal(request.frame(Tab::Machines), Tab::Machines.url(&request.app))
    })
}

pub async fn forget(
    request: PageRequest,
    Query(MachineQuery { name }): Query<MachineQuery>,
) -> Page {
    let forgotten = commands::forget_machine(&request.hub()?, request.actor(), &name).await;
    finish(&request, forgotten.map(|()| Flash::done(format!("Forgot {name}."))))
}

fn finish(request: &PageRequest, outcome: Result<Flash>) -> Page {
    request.conclude(&Tab::Machines.url(request.hub()?.name()), outcome)
}

pub fn states(machines: &[MachineView]) -> Vec<(String, Vec<Badge>)> {
    machines.iter().map(|machine| (machine.name.clone(), Badge::of_machine(machine))).collect()
}

pub fn agent_command(request: &PageRequest, app: &str, token: &str) -> String {
    format!(
        "TIDEGATE_AGENT_TOKEN={token} \\\n  tidegate-agent --console {} --app {app} \\\n  \
         --listen 127.0.0.1:8080 --upstream http://127.0.0.1:3000 --state-dir state",
        request.origin
    )
}
