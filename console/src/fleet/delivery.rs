//! Waiting for machines to answer a change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tidegate_shared::protocol::EndReason;
use tokio::time::{Instant, timeout_at};

use super::{CanaryPush, Hub, Live, Machine, Process};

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

/// What a report must hold for a change to count as applied.
pub(super) enum Expected<'a> {
    /// This snapshot or a later one, with none of these rules rejected.
    Snapshot {
        sequence: u64,
        rules: BTreeSet<&'a str>,
    },
    Canary(&'a CanaryPush),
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

/// The answers of `machines`, or of all, once each has answered or the time is up.
pub(super) async fn wait(
    hub: &Hub,
    machines: Option<BTreeSet<String>>,
    expected: &Expected<'_>,
) -> Deliveries {
    let (deadline, mut reports) = (Instant::now() + PATIENCE, hub.answers());
    let pending = |name: &String| (name.clone(), Delivery::Pending);
    let mut answers: Vec<_> = match machines {
        Some(machines) => machines.iter().map(pending).collect(),
        None => hub.read(|live| live.machines.keys().map(pending).collect()),
    };
    let (mut answered, mut next_round) = (0, Instant::now() + ROUND);
    loop {
        // Between rounds only the first machine that is pending is asked, so that each report
        // costs one look-up, however large the fleet.
        let now = Instant::now();
        let is_round = now >= next_round;
        answered += hub.read(|live| collect(live, &mut answers[answered..], expected, is_round));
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
    live: &Live,
    answers: &mut [(String, Delivery)],
    expected: &Expected,
    of_all: bool,
) -> usize {
    for (name, answer) in answers.iter_mut().filter(|(_, it)| *it == Delivery::Pending) {
        *answer = live.machines.get(name).map_or(Delivery::Offline, |it| expected.on(it));
        if *answer == Delivery::Pending && !of_all {
            break;
        }
    }
    answers.iter().take_while(|(_, answer)| *answer != Delivery::Pending).count()
}

impl Expected<'_> {
    /// The worst answer among the machine's processes.
    fn on(&self, machine: &Machine) -> Delivery {
        let answers = machine.processes.iter().filter_map(|it| self.of(&machine.record.name, it));
        let gravity = |answer: &Delivery| match answer {
            Delivery::Rejected(_) => 2,
            Delivery::Pending => 1,
            Delivery::Applied | Delivery::Offline => 0,
        };
        answers.max_by_key(gravity).unwrap_or(Delivery::Offline)
    }

    /// None for a process that the change was not sent to.
    fn of(&self, machine: &str, process: &Process) -> Option<Delivery> {
        Some(match self {
            Self::Snapshot { sequence, .. } if !process.has_applied(*sequence) => Delivery::Pending,
            Self::Snapshot { rules, .. } => {
                let mut rejected = process.report.iter().flat_map(|it| it.rejected.values());
                let rejection = rejected.find(|it| rules.contains(it.id.as_str()));
                rejection.map_or(Delivery::Applied, |it| Delivery::Rejected(it.error.clone()))
            }
            Self::Canary(push) if !push.is_for(machine, &process.id) => return None,
            Self::Canary(CanaryPush { id, token, .. }) => {
                let is_running = process.canary(id).is_some_and(|canary| canary.token == *token);
                let ended = process.report.as_ref().and_then(|report| report.ending_of(token));
                match ended.map(|ended| ended.reason) {
                    _ if is_running => Delivery::Applied,
                    Some(EndReason::Expired | EndReason::Guard) => Delivery::Applied,
                    Some(EndReason::Rejected) => {
                        Delivery::Rejected(ended?.error.clone().unwrap_or_default())
                    }
                    Some(_) => Delivery::Rejected("a later change ended it at once".to_owned()),
                    None => Delivery::Pending,
                }
            }
        })
    }
}
