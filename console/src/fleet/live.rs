//! One app at this moment: what is published, and who is connected.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::repeat;
use std::sync::Arc;
use std::time::Instant;

use tidegate_shared::protocol::cluster::Census;
use tidegate_shared::protocol::{Canary, Stats};
use tidegate_shared::rule::Rule;

use super::adaptive::LatestAdaptation;
use super::contents::Contents;
use super::counts::AppCounts;
use super::machine::{Connection, MAX_MACHINES, Machine, Process};
use super::report::{HeldCanary, Report};
use super::snapshot::Publication;
use crate::clock;
use crate::model::{App, CanaryLimits, MachineRecord};

const MAX_PROCESSES_OF_ONE_NAME: usize = 64;
/// So that no write waits for a whole fleet's records.
const MACHINES_IN_A_COMMIT: usize = 1_000;

/// One lock covers both joining and publishing, so a machine that joins misses no change.
pub(crate) struct Live {
    pub app: Arc<App>,
    /// By name, online or not.
    pub machines: BTreeMap<String, Machine>,
    pub counts: AppCounts,
    publication: Arc<Publication>,
    /// The machines whose records go with the next commits.
    unsaved: BTreeSet<String>,
}

/// For one connection to send: a snapshot, with the machine to resolve it for, and canaries.
pub(super) type Work = (Option<(Arc<Publication>, Arc<MachineRecord>)>, Vec<Canary>);

/// A canary for some connected processes.
pub(crate) struct CanaryPush {
    pub id: String,
    pub token: String,
    pub rule: Rule,
    pub limits: CanaryLimits,
    /// Machine names, with process ids.
    pub recipients: BTreeSet<(String, String)>,
}

impl CanaryPush {
    pub(super) fn is_for(&self, machine: &str, process: &str) -> bool {
        self.recipients.contains(&(machine.to_owned(), process.to_owned()))
    }
}

impl Live {
    pub fn has_unsaved_machines(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// That of the latest snapshot.
    pub fn sequence(&self) -> u64 {
        self.publication.snapshot.sequence
    }

    /// The machine name and id of each process that is connected under one of these names.
    pub fn processes_of(&self, names: &BTreeSet<String>) -> BTreeSet<(String, String)> {
        let machines = names.iter().filter_map(|name| self.machines.get_key_value(name));
        machines
            .flat_map(|(name, it)| it.processes.iter().map(|it| (name.clone(), it.id.clone())))
            .collect()
    }

    /// The content of every canary that may be running, as far as the console has seen it.
    pub fn canary_contents(&self) -> Vec<Rule> {
        self.canary_contents_where(|_| true)
    }

    /// The same for one rule.
    pub fn canary_contents_of(&self, id: &str) -> Vec<Rule> {
        self.canary_contents_where(|other| other == id)
    }

    fn canary_contents_where(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Rule> {
        let mut contents = BTreeMap::new();
        for (name, machine) in &self.machines {
            let held = (machine.reports().flat_map(|report| &report.canaries))
                .chain(machine.processes.iter().flat_map(|process| &process.awaited))
                .chain(&machine.parting_canaries);
            for (id, canary) in held.filter(|(id, _)| is_wanted(id)) {
                if self.app.rules.get(id).is_some_and(|it| it.base_on(name) == canary.base) {
                    contents.extend(canary.rule.clone().map(|rule| (&canary.token, rule)));
                }
            }
        }
        contents.into_values().collect()
    }

    pub(super) fn census(&self, asker: &Connection) -> Census {
        let mut census = Census::default();
        let machines = self.machines.iter();
        for (name, process) in machines.flat_map(|(name, it)| repeat(name).zip(&it.processes)) {
            census.position.machines += 1;
            census.position.rank +=
                u32::from((name, &process.id) < (&asker.machine, &asker.process));
            for id in process.report.iter().flat_map(|report| &report.unheard) {
                *census.unheard.entry(id.clone()).or_default() += 1;
            }
        }
        census
    }
}

/// Changes, which only the hub can make.
impl Live {
    pub(super) fn new(app: App, machines: Vec<MachineRecord>) -> Self {
        let app = Arc::new(app);
        let machines = machines.into_iter().map(|it| (it.name.clone(), Machine::new(it))).collect();
        let publication = Publication::new(app.clone(), 0);
        Self { app, publication, machines, unsaved: BTreeSet::new(), counts: AppCounts::default() }
    }

    pub(super) fn publish(&mut self, app: Arc<App>) {
        let is_new = !app.pushes_the_same_as(&self.app);
        if is_new {
            self.publication = Publication::new(app.clone(), self.sequence() + 1);
            self.counts.retain_rules(|id| app.rules.contains_key(id));
        }
        for machine in self.machines.values_mut() {
            machine.disconnect(|process| !app.tokens.contains_key(&process.token_id));
            if is_new {
                machine.processes.iter().for_each(|it| it.connection.has_work.notify_one());
            }
        }
        self.app = app;
    }

    pub(super) fn enqueue(&mut self, push: &CanaryPush, contents: &Contents) {
        let Some(stored) = self.app.rules.get(&push.id) else { return };
        let content = contents.add(&push.id, &push.token, &push.rule);
        for (name, machine) in &mut self.machines {
            for process in machine.processes.iter_mut().filter(|it| push.is_for(name, &it.id)) {
                let (token, base) = (push.token.clone(), stored.base_on(name).to_owned());
                let rule = Some(push.rule.clone());
                let held = HeldCanary {
                    token: token.clone(),
                    base: base.clone(),
                    rule,
                    limits: push.limits,
                    _content: content.clone(),
                };
                let canary = Canary {
                    id: push.id.clone(),
                    token,
                    base,
                    rule: push.rule.to_json(),
                    ttl_ms: push.limits.ttl_ms,
                    guard: push.limits.guard.map(Into::into),
                };
                process.awaited.insert(push.id.clone(), held);
                process.unsent.insert(push.id.clone(), canary);
                process.connection.has_work.notify_one();
            }
        }
    }

    /// Drops a machine whose row was deleted, and says so, unless it has come back meanwhile.
    pub(super) fn forget(&mut self, name: &str) -> bool {
        if self.machines.get(name).is_some_and(Machine::is_online) {
            self.unsaved.insert(name.to_owned());
            return false;
        }
        self.machines.remove(name);
        self.counts.forget_machine(name);
        true
    }

    /// Adds a connection, in place of any older one of the same process.
    pub(super) fn join(
        &mut self,
        mut record: MachineRecord,
        mut process: Process,
    ) -> Result<(), &'static str> {
        if !self.app.tokens.contains_key(&process.token_id) {
            return Err("the token was deleted");
        }
        let known = self.machines.get(&record.name).map(|machine| &machine.record);
        if known.is_none() && self.machines.len() >= MAX_MACHINES {
            return Err("the app has 10,000 machines already; forget some");
        }
        known.inspect(|earlier| record.succeed(earlier));
        process.record = Arc::new(record.clone());
        // A known one costs no write, so a fleet that reconnects all at once spares the disk.
        let stored = (&record.labels, &record.version, &record.token_id);
        if known.is_none_or(|it| (&it.labels, &it.version, &it.token_id) != stored) {
            self.unsaved.insert(record.name.clone());
        }
        let machine =
            self.machines.entry(record.name.clone()).or_insert(Machine::new(record.clone()));
        machine.disconnect(|old| old.id == process.id);
        if machine.processes.len() >= MAX_PROCESSES_OF_ONE_NAME {
            return Err("too many agents use this machine name; give each its own");
        }
        machine.processes.reserve_exact(1);
        machine.processes.push(process);
        (machine.record, machine.was_seen) = (record, true);
        Ok(())
    }

    pub(super) fn leave(&mut self, connection: &Arc<Connection>) {
        if let Some(machine) = self.machines.get_mut(&connection.machine) {
            machine.disconnect(|process| Arc::ptr_eq(&process.connection, connection));
        }
    }

    /// What a connection has to send, in this order: the latest snapshot, if it lacks that, and
    /// canaries. There is no queue of snapshots, so a stalled agent costs only the one in hand.
    pub(super) fn take_work(&mut self, connection: &Arc<Connection>) -> Work {
        let latest = self.publication.clone();
        let machine = self.machines.get_mut(&connection.machine);
        let process = machine.and_then(|machine| machine.process(connection));
        let Some(process) = process else { return (None, Vec::new()) };
        let canaries = std::mem::take(&mut process.unsent).into_values().collect();
        (process.needs(&latest.snapshot).then(|| (latest, process.record.clone())), canaries)
    }

    /// Says whether the report tells anything new about canaries.
    pub(super) fn on_report(
        &mut self,
        connection: &Arc<Connection>,
        snapshot: Option<&str>,
        report: Report,
    ) -> bool {
        let Some(machine) = self.machines.get_mut(&connection.machine) else { return false };
        let Some(process) = machine.process(connection) else { return false };
        let canaries_changed = process.on_report(snapshot, report);
        machine.parting_canaries.clear();
        canaries_changed
    }

    pub(super) fn on_stats(&mut self, connection: &Arc<Connection>, stats: Stats, second: i64) {
        let machine = self.machines.get_mut(&connection.machine);
        if let Some(process) = machine.and_then(|machine| machine.process(connection)) {
            process.forwarding.add(&stats, Instant::now());
            process.adaptation = LatestAdaptation::new(&stats, &self.app, second);
            process.on_usage(stats.rule_usage, &self.app);
        }
        self.counts.add(&connection.machine, stats.rules, second);
        self.counts.add_unreadable(&stats.rule_unreadable);
    }

    pub(super) fn on_stopping(&mut self, connection: &Arc<Connection>) {
        let machine = self.machines.get_mut(&connection.machine);
        if let Some(process) = machine.and_then(|machine| machine.process(connection)) {
            process.is_stopping = true;
        }
    }

    pub(super) fn mark_seen(&mut self, connection: &Connection) {
        if let Some(machine) = self.machines.get_mut(&connection.machine) {
            (machine.record.last_seen, machine.was_seen) = (clock::now(), true);
        }
    }

    pub(super) fn queue_last_seen(&mut self) {
        for (name, machine) in &mut self.machines {
            self.unsaved.extend(std::mem::take(&mut machine.was_seen).then(|| name.clone()));
        }
    }

    pub(super) fn mark_unsaved(&mut self, machines: &[MachineRecord]) {
        self.unsaved.extend(machines.iter().map(|it| it.name.clone()));
    }

    pub(super) fn take_unsaved_machines(&mut self) -> Vec<MachineRecord> {
        let names = std::iter::from_fn(|| self.unsaved.pop_first()).take(MACHINES_IN_A_COMMIT);
        names.filter_map(|name| Some(self.machines.get(&name)?.record.clone())).collect()
    }
}
