//! One app's live state: what is published, and who is connected.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tidegate_shared::protocol::cluster::Census;
use tidegate_shared::protocol::{self, Canary, Stats};
use tidegate_shared::rule::Rule;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::contents::Contents;
use super::counts::Tally;
use super::keeper::Keeper;
use super::machine::{Line, Machine, Process};
use super::report::{HeldCanary, Report};
use super::snapshot::Publication;
use crate::model::{App, MachineRecord, Terms};
use crate::traffic::Traffic;

pub(super) const MAX_MACHINES: usize = 10_000;
const MAX_PROCESSES_OF_ONE_NAME: usize = 64;

pub(crate) struct Hub {
    pub traffic: Traffic,
    pub keeper: Arc<Keeper>,
    live: Mutex<Live>,
    /// Signals each report and each lost connection, to writes that wait for answers.
    pub(super) heard: watch::Sender<()>,
    pub(super) closing: CancellationToken,
    contents: Contents,
    has_news: AtomicBool,
    fleet_news: Arc<Notify>,
}

/// What a [`Hub`]'s lock guards. It is never held across I/O.
pub(crate) struct Live {
    /// By name, online or not.
    pub machines: BTreeMap<String, Machine>,
    pub counts: Tally,
    app: Arc<App>,
    publication: Arc<Publication>,
    keeper: Arc<Keeper>,
}

/// A canary for some connected processes.
#[derive(Clone)]
pub(crate) struct CanaryPush {
    pub id: String,
    pub token: String,
    pub rule: Rule,
    pub terms: Terms,
    /// Machine names, with process ids.
    pub recipients: BTreeSet<(String, String)>,
}

impl CanaryPush {
    pub(super) fn is_for(&self, machine: &str, process: &str) -> bool {
        self.recipients.contains(&(machine.to_owned(), process.to_owned()))
    }
}

impl Hub {
    pub(super) fn new(
        app: App,
        machines: Vec<MachineRecord>,
        fleet_news: Arc<Notify>,
        closing: CancellationToken,
    ) -> Self {
        let app = Arc::new(app);
        let machines = machines.into_iter().map(|it| (it.name.clone(), Machine::new(it))).collect();
        let publication = Publication::new(app.clone(), 0);
        let keeper = Arc::new(Keeper::default());
        let live = Mutex::new(Live {
            machines,
            counts: Tally::default(),
            app,
            publication,
            keeper: keeper.clone(),
        });
        Self {
            traffic: Traffic::default(),
            keeper,
            live,
            heard: watch::Sender::new(()),
            closing,
            contents: Contents::default(),
            has_news: false.into(),
            fleet_news,
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Live> {
        self.live.lock()
    }

    pub fn app(&self) -> Arc<App> {
        self.lock().app.clone()
    }

    /// Puts a committed change in force, and returns the sequence of the snapshot that holds it.
    pub fn publish(&self, app: Arc<App>, canary: Option<CanaryPush>, forget: Option<&str>) -> u64 {
        let live = &mut *self.lock();
        if !app.pushes_the_same_as(&live.app) {
            live.publication = Publication::new(app.clone(), live.sequence() + 1);
            live.counts.retain_rules(|id| app.rules.contains_key(id));
        }
        live.app = app;
        if let Some(push) = canary {
            live.enqueue(&push, &self.contents);
            // A recipient may have left while the change was being stored.
            self.tell_news();
        }
        if let Some(name) = forget {
            live.forget(name);
        }
        for machine in live.machines.values_mut() {
            machine.disconnect(|process| !live.app.tokens.contains_key(&process.token_id));
            machine.processes.iter().for_each(|process| process.line.has_work.notify_one());
        }
        live.sequence()
    }

    /// Whether anything that bears on canaries' records has happened since the last call.
    pub fn take_news(&self) -> bool {
        self.has_news.swap(false, Ordering::AcqRel)
    }

    fn tell_news(&self) {
        self.has_news.store(true, Ordering::Release);
        self.fleet_news.notify_one();
    }

    /// Adds a connection, in place of any older one of the same process.
    pub(super) fn join(
        &self,
        record: MachineRecord,
        process: String,
        token_id: String,
    ) -> Result<Arc<Line>, &'static str> {
        let mut live = self.lock();
        if !live.app.tokens.contains_key(&token_id) {
            return Err("the token was deleted");
        }
        if live.machines.len() >= MAX_MACHINES && !live.machines.contains_key(&record.name) {
            return Err("the app has 10,000 machines already; forget some");
        }
        let name = record.name.clone();
        let machine = live.machines.entry(name.clone()).or_insert(Machine::new(record.clone()));
        machine.disconnect(|old| old.id == process);
        if machine.processes.len() >= MAX_PROCESSES_OF_ONE_NAME {
            return Err("too many agents use this machine name; give each its own");
        }
        let closing = self.closing.child_token();
        let line = Arc::new(Line { machine: name, has_work: Notify::new(), closing });
        machine.processes.reserve_exact(1);
        machine.processes.push(Process::new(process, token_id, line.clone()));
        (machine.record, machine.unsaved) = (record, true);
        self.tell_news();
        Ok(line)
    }

    pub(super) fn leave(&self, line: &Arc<Line>) {
        if let Some(machine) = self.lock().machines.get_mut(&line.machine) {
            machine.disconnect(|process| Arc::ptr_eq(&process.line, line));
        }
        self.heard.send_replace(());
        self.tell_news();
    }

    /// What a connection has to send, in this order: the latest snapshot, if it lacks that, and
    /// canaries. There is no queue of snapshots, so a stalled agent costs only the one in hand.
    pub(super) fn take_work(&self, line: &Arc<Line>) -> (Option<Arc<Publication>>, Vec<Canary>) {
        let mut live = self.lock();
        let latest = live.publication.clone();
        let Some(process) = live.process(line) else { return (None, Vec::new()) };
        let canaries = std::mem::take(&mut process.unsent).into_values().collect();
        (process.needs(&latest.snapshot).then_some(latest), canaries)
    }

    pub(super) fn hear_report(&self, line: &Arc<Line>, mut report: protocol::Report) {
        let snapshot = report.snapshot.take();
        let report = Report::new(report, &self.app(), &self.contents);
        let mut live = self.lock();
        let Some(machine) = live.machines.get_mut(&line.machine) else { return };
        let Some(process) = machine.process(line) else { return };
        let is_news = process.hear(snapshot.as_deref(), report);
        machine.parting_canaries.clear();
        // Whoever is woken takes the lock first.
        drop(live);
        if is_news {
            self.tell_news();
        }
        self.heard.send_replace(());
    }

    pub(super) fn hear_stats(&self, line: &Arc<Line>, mut stats: Stats) {
        let app = self.app();
        let second = self.traffic.hear(&app, &line.machine, &mut stats, Timestamp::now());
        let known: Vec<_> =
            stats.rules.into_iter().filter(|it| app.rules.contains_key(&it.0)).collect();
        let mut live = self.lock();
        live.counts.add(&line.machine, known, second);
        if let Some(process) = live.process(line) {
            process.hear_usage(stats.rule_usage, &app);
        }
    }

    pub(super) fn census(&self, asker: &str) -> Census {
        let (live, mut census) = (self.lock(), Census::default());
        for (name, machine) in live.machines.iter().filter(|(_, machine)| machine.is_online()) {
            census.position.machines += 1;
            census.position.rank += u32::from(name.as_str() < asker);
            let reports = machine.processes.iter().filter_map(|process| process.report.as_ref());
            for id in reports.flat_map(|report| &report.unheard) {
                *census.unheard.entry(id.clone()).or_default() += 1;
            }
        }
        census
    }

    pub(super) fn mark_seen(&self, line: &Line) {
        if let Some(machine) = self.lock().machines.get_mut(&line.machine) {
            (machine.record.last_seen, machine.unsaved) = (Timestamp::now(), true);
        }
    }
}

impl Live {
    pub fn app(&self) -> &App {
        &self.app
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
        let mut contents = BTreeMap::new();
        for (name, machine) in &self.machines {
            let reports = machine.processes.iter().filter_map(|process| process.report.as_ref());
            let held = (reports.flat_map(|report| &report.canaries))
                .chain(machine.processes.iter().flat_map(|process| &process.awaited))
                .chain(&machine.parting_canaries);
            for (id, canary) in held {
                if self.app.rules.get(id).is_some_and(|it| it.base_on(name) == canary.base) {
                    contents.extend(canary.rule.clone().map(|rule| (&canary.token, rule)));
                }
            }
        }
        contents.into_values().collect()
    }

    /// The next records, in name order, of machines that were heard from since they were last taken.
    pub fn take_seen(&mut self, after: &str, most: usize) -> Vec<MachineRecord> {
        let machines =
            self.machines.range_mut::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        machines
            .filter_map(|(_, it)| std::mem::take(&mut it.unsaved).then(|| it.record.clone()))
            .take(most)
            .collect()
    }

    /// Drops a machine, unless it has come back meanwhile.
    pub fn forget(&mut self, name: &str) {
        if self.machines.get(name).is_some_and(|machine| !machine.is_online()) {
            self.machines.remove(name);
            self.counts.forget_machine(name);
            self.keeper.forget(name);
        }
    }

    fn process(&mut self, line: &Arc<Line>) -> Option<&mut Process> {
        self.machines.get_mut(&line.machine)?.process(line)
    }

    fn enqueue(&mut self, push: &CanaryPush, contents: &Contents) {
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
                    terms: push.terms,
                    _content: content.clone(),
                };
                let canary = Canary {
                    id: push.id.clone(),
                    token,
                    base,
                    rule: push.rule.to_json(),
                    ttl_ms: push.terms.ttl_ms,
                    guard: push.terms.guard.map(Into::into),
                };
                process.awaited.insert(push.id.clone(), held);
                process.unsent.insert(push.id.clone(), canary);
            }
        }
    }
}
