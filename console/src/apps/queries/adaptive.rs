//! How a rule's adaptive limit stands now, by each machine's latest second.

mod summary;

use serde::Serialize;
use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::{Mode, Rule};
use utoipa::ToSchema;

pub(crate) use self::summary::AdaptiveState;
use self::summary::Machines;
use super::{MachineView, RuleOnMachine, RuleView, Runs};
use crate::fleet::{AdaptiveModes, Hub};
use crate::model::StoredRule;
use crate::traffic::TrafficScope;

/// Some clients leave a healthy service too.
const STRAY_PERCENT: f64 = 1.0;

/// One version of a rule, on the online machines that should run it.
#[derive(Serialize, ToSchema)]
pub(crate) struct AdaptiveStatus {
    /// The canary's token. Null for the stored rule.
    #[schema(required)]
    pub canary: Option<String>,
    pub state: AdaptiveState,
    /// The state in plain words.
    pub summary: String,
    pub machines: usize,
    /// Those of them that have a limit in force.
    pub limited_machines: usize,
    /// Their mean limit, in calls at once. Null if there are none.
    #[schema(required)]
    pub limit: Option<f64>,
}

/// For the stored rule and then each canary, if it has an adaptive limit and a machine should run
/// it. With `only`, for that one machine.
pub(crate) fn adaptive_status(view: &RuleView, only: Option<&str>) -> Vec<AdaptiveStatus> {
    let stored = view.stored.rule.iter().map(|rule| (None, rule));
    let canaries = view.canaries.iter().filter_map(|it| Some((Some(&it.token), it.rule.as_ref()?)));
    let status = |(canary, rule): (Option<&String>, &Rule)| {
        let should_run = |(machine, it): &&(MachineView, RuleOnMachine)| {
            let has_version = match &it.runs {
                Runs::Canary { token } => canary == Some(token),
                _ => canary.is_none() && it.enabled,
            };
            let is_asked = only.is_none_or(|name| name == machine.name);
            is_asked && machine.online && has_version && !it.expired && it.switch != Switch::Off
        };
        let running = Vec::from_iter(view.machines.iter().filter(should_run));
        let mut status = AdaptiveStatus::of(rule, canary, running)?;
        let is_tried = view.canaries.iter().any(|it| !it.machines.is_empty());
        if is_tried && canary.is_none() && only.is_none() {
            status.summary += " This leaves out the machines that run a canary.";
        }
        Some(status)
    };
    stored.chain(canaries).filter_map(status).collect()
}

/// Of the scope's rule or, if it has none, of the rules that run.
pub(crate) fn adaptive_modes(hub: &Hub, scope: TrafficScope) -> AdaptiveModes {
    let runs = |rule: &StoredRule| rule.is_in_force() || rule.open_canaries().next().is_some();
    hub.read(|live| {
        let rules = live.app.rules.values();
        let rules = rules.filter(|it| scope.rule.map_or_else(|| runs(it), |id| id == it.id));
        rules.map(|it| live.adaptive_modes(it, scope.machine)).fold(
            AdaptiveModes::default(),
            |a, b| AdaptiveModes {
                blocks: a.blocks || b.blocks,
                monitors: a.monitors || b.monitors,
            },
        )
    })
}

impl AdaptiveStatus {
    fn of(
        rule: &Rule,
        canary: Option<&String>,
        running: Vec<&(MachineView, RuleOnMachine)>,
    ) -> Option<Self> {
        let adaptive = rule.adaptive().filter(|_| !running.is_empty())?;
        let mut machines = Machines::default();
        for (machine, it) in &running {
            machines.names.push(&machine.name);
            machines.limits.extend(it.adaptive_limit());
            machines.sums += it.adaptation.unwrap_or_default();
            machines.gateways += usize::from(it.serves_gateway);
            machines.silent += usize::from(it.adaptation.is_none());
        }
        let is_switched = running.iter().all(|(_, it)| it.switch == Switch::Monitor);
        let state = if rule.mode == Mode::Monitor || is_switched {
            AdaptiveState::Monitor
        } else if !machines.limits.is_empty() {
            AdaptiveState::Limiting
        } else if machines.sums.lost_percent().any(|(_, percent)| percent >= STRAY_PERCENT) {
            AdaptiveState::LosingCalls
        } else if machines.sums.unlimited.seconds > 0 {
            AdaptiveState::KeepingUp
        } else {
            AdaptiveState::Unknown
        };
        Some(Self {
            canary: canary.cloned(),
            state,
            summary: summary::write(state, &machines, adaptive.max),
            machines: running.len(),
            limited_machines: machines.limits.len(),
            limit: machines.sums.limit(),
        })
    }
}
