//! The switch over a whole app. Its page names the machines, so one more click acts.

use askama::Template;
use axum::Form;
use serde::Deserialize;
use tidegate_shared::protocol::Switch;

use super::Visit;
use super::layout::{Badge, Flash, Frame, Page, Tab, count, machine_names, render};
use crate::apps::commands;
use crate::apps::queries::{self, MachineView};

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
}

pub async fn show(visit: Visit) -> Page {
    let machines = queries::machines(&visit.hub()?);
    render(&SwitchPage { frame: visit.frame(Tab::Elsewhere), machines })
}

pub async fn set(visit: Visit, Form(Chosen { state }): Form<Chosen>) -> Page {
    let answers = commands::set_switch(&visit.hub()?, visit.actor(), state).await?;
    let app = &visit.app;
    let message = format!("Set {app} to “{}”.", Badge::of_switch(&state).word);
    visit.redirect(&format!("/apps/{app}/switch"), Flash::delivered(message, answers))
}

impl SwitchPage {
    /// The machines that do not report the switch as it is set.
    fn behind(&self) -> Vec<&String> {
        let behind = self.machines.iter().filter(|it| it.switch != Some(self.frame.switch));
        behind.map(|machine| &machine.name).collect()
    }
}
