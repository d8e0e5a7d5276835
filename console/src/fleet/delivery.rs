//! Waiting for machines to answer a change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tidegate_shared::protocol::EndReason;
use tokio::time::{Instant, timeout_at};

use super::{CanaryPush, Hub, Live, Machine, Process};
use crate::model::App;

const PATIENCE: Duration = Duration::from_secs(2);
/// How often every machine is asked, so that an answer is noted before later events replace it.
const ROUND: Duration = Duration::from_millis(100);

/// By machine name.
pub(crate) type Deliveries = BTreeMap<String, Delivery>;

/// One machine's answer to a change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// The machine's next call meets the change.
    Applied,
    /// With the agent's reason, which may quote a canary: show it, but never store or log it.
    Rejected(String),
    /// Connected, but it has not answered yet.
    Pending,
    Offline,
}

/// A change that is stored and on its way to the agents.
pub(crate) struct Committed {
    pub app: Arc<App>,
    pub(super) hub: Hub,
    /// None after a dry run, which sent nothing.
    pub(super) sequence: Option<u64>,
    pub(super) canary: Option<CanaryPush>,
}

impl Delivery {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Rejected(_) => "rejected",
            Self::Pending => "pending",
            Self::Offline => "offline",
        }
    }
}

impl Committed {
    /// The answers of `machines`, or of all, once each has answered or the time is up: to the
    /// canary if there is one, and else to the snapshot. An agent has rejected a snapshot only if
    /// it cannot run one of `rules`. After a dry run, those that are online are pending.
    pub async fn deliveries(
        &self,
        machines: Option<BTreeSet<String>>,
        rules: &[&str],
    ) -> Deliveries {
        let (hub, rules) = (&self.hub, BTreeSet::from_iter(rules.iter().copied()));
        let (deadline, mut reports) = (Instant::now() + PATIENCE, hub.answers());
        let pending = |name: &String| (name.clone(), Delivery::Pending);
        let mut answers: Vec<_> = match machines {
            Some(machines) => machines.iter().map(pending).collect(),
            None => hub.read(|live| live.machines.keys().map(pending).collect()),
        };
        if self.sequence.is_none() {
            hub.read(|live| self.collect(live, &mut answers, &rules, true));
            return answers.into_iter().collect();
        }
        let (mut answered, mut next_round) = (0, Instant::now() + ROUND);
        loop {
            // Between rounds only the first machine that is pending is asked, so that each report
            // costs one look-up, however large the fleet.
            let now = Instant::now();
            let is_round = now >= next_round;
            answered +=
                hub.read(|live| self.collect(live, &mut answers[answered..], &rules, is_round));
            if answered == answers.len() || (is_round && now >= deadline) {
                return answers.into_iter().collect();
            }
            if is_round {
                next_round = deadline.min(now + ROUND);
            }
            let _heard_or_due = timeout_at(next_round, reports.changed()).await;
        }
    }

    /// Fills in answers that have come, and returns how many at the front now have one.
    fn collect(
        &self,
        live: &Live,
        answers: &mut [(String, Delivery)],
        rules: &BTreeSet<&str>,
        of_all: bool,
    ) -> usize {
        for (name, answer) in answers.iter_mut().filter(|(_, it)| *it == Delivery::Pending) {
            *answer =
                live.machines.get(name).map_or(Delivery::Offline, |it| self.answer(it, rules));
            if *answer == Delivery::Pending && !of_all {
                break;
            }
        }
        answers.iter().take_while(|(_, answer)| *answer != Delivery::Pending).count()
    }

    /// The worst answer among the machine's processes.
    fn answer(&self, machine: &Machine, rules: &BTreeSet<&str>) -> Delivery {
        let Some(sequence) = self.sequence else {
            return if machine.is_online() { Delivery::Pending } else { Delivery::Offline };
        };
        let answers = machine.processes.iter().filter_map(|process| match &self.canary {
            Some(push) => answer_to_canary(push, &machine.record.name, process),
            None if !process.has_applied(sequence) => Some(Delivery::Pending),
            None => {
                let mut rejected = process.report.iter().flat_map(|it| it.rejected.values());
                let rejection = rejected.find(|it| rules.contains(it.id.as_str()));
                Some(rejection.map_or(Delivery::Applied, |it| Delivery::Rejected(it.error.clone())))
            }
        });
        let gravity = |answer: &Delivery| match answer {
            Delivery::Rejected(_) => 2,
            Delivery::Pending => 1,
            Delivery::Applied | Delivery::Offline => 0,
        };
        answers.max_by_key(gravity).unwrap_or(Delivery::Offline)
    }
}

/// None for a process that the canary was not sent to.
fn answer_to_canary(push: &CanaryPush, machine: &str, process: &Process) -> Option<Delivery> {
    let is_running = process.canary(&push.id).is_some_and(|canary| canary.token == push.token);
    let ended = process.report.as_ref().and_then(|report| report.ending_of(&push.token));
    Some(match ended.map(|ended| ended.reason) {
        _ if !push.is_for(machine, &process.id) => return None,
        _ if is_running => Delivery::Applied,
        Some(EndReason::Expired | EndReason::Guard) => Delivery::Applied,
        Some(EndReason::Rejected) => Delivery::Rejected(ended?.error.clone().unwrap_or_default()),
        Some(_) => Delivery::Rejected("a later change ended it at once".to_owned()),
        None => Delivery::Pending,
    })
}
