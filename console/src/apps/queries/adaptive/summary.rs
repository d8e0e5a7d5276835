//! An adaptive limit's state in plain words, which pages, the API and the CLI all show.

use serde::Serialize;
use tidegate_shared::rule::with_commas;
use utoipa::ToSchema;

use crate::model::AdaptationSums;

/// Limits that are further apart than this have no mean worth giving.
const ALIKE: f64 = 1.5;

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AdaptiveState {
    KeepingUp,
    Limiting,
    LosingCalls,
    Monitor,
    Unknown,
}

/// The machines of one version, by what they report.
#[derive(Default)]
pub(super) struct Machines<'a> {
    pub names: Vec<&'a str>,
    /// One for each machine that has a limit.
    pub limits: Vec<u64>,
    pub sums: AdaptationSums,
    /// They decide for a gateway, whatever else they do.
    pub gateways: usize,
    pub silent: usize,
}

pub(super) fn write(state: AdaptiveState, machines: &Machines, max: Option<u64>) -> String {
    let state_in_words = match (state, max) {
        (AdaptiveState::Monitor, _) => "A monitor holds no call back, so it cannot try a limit. \
            It finds none, and cannot tell what one would refuse."
            .to_owned(),
        (AdaptiveState::Limiting, _) => holding(machines),
        (AdaptiveState::LosingCalls, _) => "No limit is in force.".to_owned(),
        (AdaptiveState::KeepingUp, None) => {
            "The service is keeping up, so no limit is in force.".to_owned()
        }
        (AdaptiveState::KeepingUp, Some(max)) => {
            format!(
                "The service is keeping up, so the only limit is the maximum of {}.",
                calls(max)
            )
        }
        (AdaptiveState::Unknown, _) => "Whether the service is keeping up is unknown.".to_owned(),
    };
    let gateways = (machines.gateways > 0).then(|| {
        format!(
            "On {}, calls come through a gateway, which does not report when they end. The limit \
             cannot protect the service from those calls.",
            some(machines.gateways, machines)
        )
    });
    let silent = (machines.silent > 0)
        .then(|| format!("Figures are missing from {}.", some(machines.silent, machines)));
    let losses = losses(machines).map(|calls| match state {
        AdaptiveState::Limiting => format!("Losing {calls}, refused or timed out."),
        _ => format!("Clients are giving up on {calls}."),
    });
    let sentences = [Some(state_in_words), losses, gateways, silent];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}

fn holding(machines: &Machines) -> String {
    let limits = || machines.limits.iter().copied();
    let (least, most) = (limits().min().unwrap_or(0), limits().max().unwrap_or(0));
    let level = if most as f64 > least as f64 * ALIKE {
        format!("between {} and {}", with_commas(least), calls(most))
    } else {
        format!("about {}", calls(machines.sums.limit().unwrap_or_default().round() as u64))
    };
    let each = if machines.limits.len() > 1 { " each" } else { "" };
    format!("Holding {} to {level}{each}.", some(machines.limits.len(), machines))
}

fn losses(machines: &Machines) -> Option<String> {
    let losing = machines.sums.lost_percent().filter(|(_, percent)| *percent > 0.0);
    let mut shares = Vec::from_iter(losing.map(|(priority, percent)| match percent {
        ..1.0 => format!("under 1% of {priority}"),
        99.0..100.0 => format!("99% of {priority}"),
        _ => format!("{percent:.0}% of {priority}"),
    }));
    let last = shares.pop()?;
    let others = if shares.is_empty() { String::new() } else { shares.join(", ") + " and " };
    Some(format!("{others}{last} priority calls"))
}

/// "web-1", "all 5 machines" or "3 of 5 machines".
fn some(part: usize, machines: &Machines) -> String {
    let [some, all] = [part, machines.names.len()].map(|count| with_commas(count as u64));
    match machines.names[..] {
        [only] => only.to_owned(),
        [_, _] if part == 2 => "both machines".to_owned(),
        _ if some == all => format!("all {all} machines"),
        _ => format!("{some} of {all} machines"),
    }
}

fn calls(count: u64) -> String {
    format!("{} call{} at once", with_commas(count), if count == 1 { "" } else { "s" })
}
