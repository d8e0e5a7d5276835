//! A machine, and the agent processes that are connected under its name.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use tidegate_shared::protocol::cluster::Usage;
use tidegate_shared::protocol::{Canary, HeaderSettings, Rejection, Switch};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::adaptive::LatestAdaptation;
use super::proxies::Forwarding;
use super::questions::Questions;
use super::refusals::REFUSAL_LASTS;
use super::report::{HeldCanary, MAX_FOR_ONE_RULE, Report};
use super::snapshot::Snapshot;
use crate::model::{App, MachineRecord, StoredRule};

pub(super) const MAX_MACHINES: usize = 10_000;
/// How many snapshots a slow agent can be behind and still have its report understood.
const MAX_UNANSWERED: usize = 16;
/// An agent with nothing to count sends no figures, so the last ones lapse.
const USAGE_LASTS: Duration = Duration::from_millis(2_500);

pub(crate) struct Machine {
    pub record: MachineRecord,
    /// Usually one. Several are a name clash, or a restart whose old connection is not yet dead.
    pub processes: Vec<Process>,
    /// By rule id: the canaries that it had when its connection ended.
    pub parting_canaries: BTreeMap<String, HeldCanary>,
    /// The app's switch as it last reported it, when a connection ended.
    parting_switch: Option<Switch>,
    /// Whether its agent said that it was stopping, so that it is known to run nothing.
    parted_stopping: bool,
    /// Whether `last_seen` has moved since it was last queued to be stored.
    pub(super) was_seen: bool,
    /// When its last connection ended or, if that is later, when this console started.
    left_at: Instant,
    /// When a client that gave its name was last refused.
    pub(super) refused_at: Option<Instant>,
}

/// One connected agent.
#[derive(Default)]
pub(crate) struct Process {
    /// Random for each run of the agent.
    pub id: String,
    /// The agent token that it connected with.
    pub token_id: String,
    /// Its machine as it joined. Processes that share a name each go by their own labels.
    pub record: Arc<MachineRecord>,
    pub headers: HeaderSettings,
    /// Whether it answers lookups and applies resets.
    pub knows_keys: bool,
    pub report: Option<Report>,
    /// The snapshot that it reports, if this console sent it.
    pub applied: Option<Arc<Snapshot>>,
    /// By rule id: the latest canary pushed to it, until it answers.
    pub awaited: BTreeMap<String, HeldCanary>,
    pub adaptation: LatestAdaptation,
    pub(super) is_stopping: bool,
    pub(super) forwarding: Forwarding,
    pub(super) connection: Arc<Connection>,
    /// By rule id, so that a newer canary replaces one that is still unsent.
    pub(super) unsent: BTreeMap<String, Canary>,
    /// Oldest first, from the one that it reports.
    sent: VecDeque<Arc<Snapshot>>,
    /// By rule id: how its cluster limits stood, and when.
    usage: Option<(BTreeMap<String, Vec<Usage>>, Instant)>,
}

/// One connection. Its address is its identity, so the end of an old one removes only itself.
#[derive(Default)]
pub(super) struct Connection {
    pub machine: String,
    /// The id of its process.
    pub process: String,
    pub has_work: Notify,
    pub closing: CancellationToken,
    pub questions: Questions,
}

impl Machine {
    pub(super) fn new(record: MachineRecord) -> Self {
        Self {
            record,
            refused_at: None,
            processes: Vec::new(),
            parting_canaries: BTreeMap::new(),
            parting_switch: None,
            parted_stopping: false,
            was_seen: false,
            left_at: Instant::now(),
        }
    }

    /// Whether it seems to be offline only for want of a good token.
    pub fn is_refused(&self) -> bool {
        let is_recent = |at: Instant| at > self.left_at && at.elapsed() < REFUSAL_LASTS;
        !self.is_online() && self.refused_at.is_some_and(is_recent)
    }

    pub fn is_online(&self) -> bool {
        !self.processes.is_empty()
    }

    /// Whether it is offline because it was shut down, and not because it is cut off or crashed.
    pub fn has_stopped(&self) -> bool {
        !self.is_online() && self.parted_stopping
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.processes.iter().filter_map(|process| process.report.as_ref())
    }

    /// The canaries of one rule that its processes report.
    pub fn canaries(&self, id: &str) -> impl Iterator<Item = &HeldCanary> {
        self.processes.iter().filter_map(move |process| process.canary(id))
    }

    /// The peers that forward most of its calls, and whose word on the client it does not take.
    pub fn untrusted_proxies(&self) -> BTreeSet<IpAddr> {
        let now = Instant::now();
        self.processes.iter().flat_map(|it| it.forwarding.untrusted_proxies(now)).collect()
    }

    /// The client that sends nearly all of its calls.
    pub fn sole_client(&self) -> Option<IpNet> {
        self.processes.iter().find_map(|it| it.forwarding.sole_client(Instant::now()))
    }

    /// For how long this console has seen it offline. Its own downtime says nothing of a machine.
    pub fn absence(&self) -> Option<Duration> {
        (!self.is_online()).then(|| self.left_at.elapsed())
    }

    /// Whether it is online, and all its processes hold this snapshot and reject none of it.
    pub fn is_in_sync(&self, sequence: u64) -> bool {
        let in_sync = |process: &Process| {
            process.has_applied(sequence)
                && process.report.as_ref().is_some_and(|report| report.rejected.is_empty())
        };
        self.is_online() && self.processes.iter().all(in_sync)
    }

    /// The app's switch as its processes report it, if they all report the same.
    pub fn switch(&self) -> Option<Switch> {
        let mut reported = self.processes.iter().map(|it| Some(it.applied.as_ref()?.app.switch));
        let first = reported.next()??;
        reported.all(|other| other == Some(first)).then_some(first)
    }

    /// The same or, while it is offline, the last that this console heard.
    pub fn last_switch(&self) -> Option<Switch> {
        if self.is_online() { self.switch() } else { self.parting_switch }
    }

    /// Whether it is online, and all its processes hold the rule as it is stored.
    pub fn holds(&self, stored: &StoredRule) -> bool {
        self.is_online() && self.processes.iter().all(|it| it.holds(stored))
    }

    pub(super) fn process(&mut self, connection: &Arc<Connection>) -> Option<&mut Process> {
        self.processes.iter_mut().find(|process| Arc::ptr_eq(&process.connection, connection))
    }

    /// Closes and removes the processes that `leaves` picks.
    pub(super) fn disconnect(&mut self, leaves: impl Fn(&Process) -> bool) {
        for process in self.processes.extract_if(.., |process| leaves(process)) {
            process.connection.closing.cancel();
            self.left_at = Instant::now();
            self.parted_stopping = process.is_stopping;
            self.parting_switch = process.applied.map(|it| it.app.switch).or(self.parting_switch);
            self.parting_canaries.extend(process.report.unwrap_or_default().canaries);
            self.parting_canaries.extend(process.awaited);
        }
    }
}

impl Process {
    pub(super) fn new(
        id: String,
        token_id: String,
        headers: HeaderSettings,
        connection: Arc<Connection>,
    ) -> Self {
        Self { id, token_id, headers, connection, ..Self::default() }
    }

    pub fn has_applied(&self, sequence: u64) -> bool {
        self.applied.as_ref().is_some_and(|applied| applied.sequence >= sequence)
    }

    pub fn canary(&self, id: &str) -> Option<&HeldCanary> {
        self.report.as_ref()?.canaries.get(id)
    }

    /// Whether the version that it would run is past its `expires_at`, by the agent's clock.
    pub fn has_expired(&self, id: &str) -> bool {
        self.report.as_ref().is_some_and(|report| report.expired.contains(id))
    }

    pub fn usage(&self, id: &str) -> &[Usage] {
        let recent = self.usage.as_ref().filter(|(_, at)| at.elapsed() < USAGE_LASTS);
        recent.and_then(|(usage, _)| usage.get(id)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn on_usage(&mut self, mut usage: BTreeMap<String, Vec<Usage>>, app: &App) {
        usage.retain(|id, limits| {
            app.rules.contains_key(id) && limits.len() <= 2 * MAX_FOR_ONE_RULE
        });
        self.usage = Some((usage, Instant::now()));
    }

    pub fn rejection(&self, id: &str) -> Option<&Rejection> {
        self.report.as_ref()?.rejected.get(id)
    }

    /// Whether it reports the rule as it is stored for its machine.
    pub fn holds(&self, stored: &StoredRule) -> bool {
        let held = self.applied.as_ref().and_then(|applied| applied.app.rules.get(&stored.id));
        self.rejection(&stored.id).is_none()
            && held.is_some_and(|held| {
                held.revision == stored.revision
                    && held.enabled_on(&self.record) == stored.enabled_on(&self.record)
                    && held.base_on(&self.record.name) == stored.base_on(&self.record.name)
            })
    }

    /// Notes that `snapshot` is being sent, unless it already was.
    pub(super) fn needs(&mut self, snapshot: &Arc<Snapshot>) -> bool {
        if self.sent.back().is_some_and(|last| last.id == snapshot.id) {
            return false;
        }
        if self.sent.len() == MAX_UNANSWERED {
            self.sent.pop_front();
        }
        self.sent.push_back(snapshot.clone());
        true
    }

    /// Takes in a report, and says whether it tells anything new about canaries.
    pub(super) fn on_report(&mut self, snapshot: Option<&str>, report: Report) -> bool {
        let position = self.sent.iter().position(|sent| Some(&*sent.id) == snapshot);
        self.applied = position.map(|position| self.sent[position].clone());
        self.sent.drain(..position.unwrap_or(0));
        self.awaited.retain(|id, awaited| {
            report.ending_of(&awaited.token).is_none()
                && report.canaries.get(id).is_none_or(|canary| canary.token != awaited.token)
        });
        let canaries_changed =
            self.report.as_ref().is_none_or(|last| !last.has_the_canaries_of(&report));
        self.report = Some(report);
        canaries_changed
    }
}
