//! The switch over a whole app. Its page names the machines, so one more click acts.

use askama::Template;
use axum::Form;
use serde::Deserialize;
use tidegate_shared::protocol::Switch;

use super::layout::{Badge, Flash, Frame, Page, Tab, Tone, count, machine_names, render};
use super::session::PageRequest;
use crate::apps::commands;
use crate::apps::queries::{self, MachineView};
use crate::model::error::Error;
use crate::model::switch_version;

/// Each state, with its value in the form, its button and its effect.
const POSITIONS: [(Switch, &str, &str, &str); 3] = [
    (Switch::On, "on", "Switch on", "Enabled rules and canaries do what they say."),
    (
        Switch::Monitor,
        "monitor",
        "Monitor only",
        "Every call is admitted. Rules and canaries count what they would refuse.",
    ),
    (Switch::Off, "off", "Switch off", "Every call is admitted. No rule or canary runs or counts."),
];

#[derive(Template)]
#[template(path = "switch/page.html")]
struct SwitchPage {
    frame: Frame,
    machines: Vec<MachineView>,
}

#[derive(Deserialize)]
pub struct Chosen {
    state: Switch,
    #[serde(default)]
    version: String,
}

pub async fn show(request: PageRequest) -> Page {
    let machines = queries::machines(&request.hub()?);
    render(&SwitchPage { frame: request.frame(Tab::Elsewhere), machines })
}

pub async fn set(request: PageRequest, Form(Chosen { state, version }): Form<Chosen>) -> Page {
    let (hub, app) = (request.hub()?, &request.app);
    let word = |state| Badge::of_switch(&state).word;
    let warning = |message: String| Flash { tone: Tone::Warn, ..Flash::done(message) };
    let flash = match commands::set_switch(&hub, request.having_seen(&version), state).await {
        Ok(_) if switch_version(state) == version => {
            warning(format!("Nothing changed. {app} is already set to “{}”.", word(state)))
        }
        Ok(answers) => Flash::delivered(format!("Set {app} to “{}”.", word(state)), answers),
        Err(Error::Changed(_)) => warning(format!(
            "Nothing was done: someone set {app} to “{}” after you opened this page.",
            word(hub.app().switch)
        )),
        Err(error) => return Err(error.into()),
    };
    request.redirect(&format!("/apps/{app}/switch"), flash)
}

impl SwitchPage {
    /// The machines that may be running, and do not report the switch as it is set.
    fn behind(&self) -> Vec<&String> {
        let behind =
            self.machines.iter().filter(|it| !it.stopped && it.switch != Some(self.frame.switch));
        behind.map(|machine| &machine.name).collect()
    }
}
