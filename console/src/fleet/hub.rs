//! The owner of one app's state. Others read it through [`Hub::read`], and change it through
//! [`Hub::edit`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tidegate_shared::engine::pool_name;
use tidegate_shared::keeper::process_name;
use tidegate_shared::protocol::cluster::{Reply, Request};
use tidegate_shared::protocol::lookup::{Peek, Peeked};
use tidegate_shared::protocol::{self, Hello, Stats};
use tidegate_shared::rule::{Algorithm, Limit, Scope};
use tokio::sync::{Notify, OwnedMutexGuard, watch};
use tokio_util::sync::CancellationToken;

use super::contents::Contents;
use super::keeper::Keeper;
use super::live::{CanaryPush, Live, Work};
use super::machine::{Connection, Process};
use super::proxies::MAX_PEERS;
use super::report::Report;
use super::stores::Stores;
use crate::clock;
use crate::database::Database;
use crate::model::{App, MachineRecord};
use crate::traffic::AppTraffic;
use crate::webhooks::Webhooks;

/// So that a rule's change never queues long behind one write of budgets.
const BUDGETS_AT_ONCE: usize = 1_000;

/// A handle, cheap to clone.
#[derive(Clone)]
pub(crate) struct Hub(Arc<State>);

struct State {
    name: String,
    started_at: Instant,
    /// Never held across I/O, so neither an agent nor a reader waits for a write.
    live: Mutex<Live>,
    /// Held from the start of an edit until it is published. It says whether the app still exists.
    editing: Arc<tokio::sync::Mutex<bool>>,
    traffic: AppTraffic,
    keeper: Keeper,
    stores: Stores,
    contents: Contents,
    /// Signals each report and each lost connection, to writes that wait for answers.
    answers: watch::Sender<()>,
    dirty: Notify,
    closing: CancellationToken,
    database: Database,
    webhooks: Arc<Webhooks>,
}

impl Hub {
    pub fn new(
        app: App,
        machines: Vec<MachineRecord>,
        database: Database,
        webhooks: Arc<Webhooks>,
    ) -> Self {
        Self(Arc::new(State {
            name: app.name.clone(),
            live: Mutex::new(Live::new(app, machines)),
            editing: Arc::new(true.into()),
            started_at: Instant::now(),
            traffic: AppTraffic::default(),
            keeper: Keeper::default(),
            stores: Stores::default(),
            contents: Contents::default(),
            answers: watch::Sender::new(()),
            dirty: Notify::new(),
            closing: CancellationToken::new(),
            database,
            webhooks,
        }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What is stored, as of the last commit.
    pub fn app(&self) -> Arc<App> {
        self.read(|live| live.app.clone())
    }

    /// Pushes wait meanwhile, so `read` must be brief, and must not call the hub.
    pub fn read<T>(&self, read: impl FnOnce(&Live) -> T) -> T {
        read(&self.0.live.lock())
    }

    pub fn traffic(&self) -> &AppTraffic {
        &self.0.traffic
    }

    /// The machines whose calls a figure that ends at `until` lacks, each with since when.
    pub fn silent_machines(&self, only: Option<&str>, until: i64) -> BTreeMap<String, i64> {
        let mut silent = self.0.traffic.silent();
        silent.retain(|name, since| *since < until && only.is_none_or(|only| only == name));
        self.read(|live| silent.retain(|name, _| live.machines.contains_key(name)));
        silent
    }

    /// Disconnects the agents, and tells the app's jobs to end.
    pub fn close(&self) {
        self.0.closing.cancel();
    }

    /// None if the hub closes first, or is closed already.
    pub async fn until_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.0.closing.run_until_cancelled(work).await
    }

    /// Completes once agents have done something that the database may have to record.
    pub async fn dirty(&self) {
        self.0.dirty.notified().await;
    }

    /// Has the next commits store when each machine was last seen.
    pub fn queue_last_seen(&self) {
        self.0.live.lock().queue_last_seen();
    }

    pub fn sweep_traffic(&self) {
        let exists = |machine: &str| self.read(|live| live.machines.contains_key(machine));
        self.0.traffic.sweep(&self.app(), exists, clock::read());
    }

    /// What this console, as the keeper, has counted of a stored rule's cluster rate limit.
    pub fn spent(&self, id: &str, limits: &[Limit], index: usize) -> Option<u64> {
        let rate = limits.get(index)?.rate().filter(|rate| rate.scope == Scope::Cluster)?;
        let is_bucket = rate.algorithm == Algorithm::TokenBucket;
        self.0.keeper.spent(id, &pool_name(id, None, limits, index), is_bucket)
    }

    /// What this console, as the keeper, has counted of one of a rule's budgets.
    pub fn peek(&self, id: &str, peek: &Peek) -> Peeked {
        self.0.keeper.peek(id, peek)
    }

    /// Whether a store was the keeper when a machine was last online, in this run or an earlier one.
    pub fn was_kept_by_store(&self) -> Option<bool> {
        self.0.stores.store_kept()
    }

    /// How long ago the app was added, or this console loaded it.
    pub fn age(&self) -> Duration {
        self.0.started_at.elapsed()
    }

    pub fn note_refusal(&self, machine: &str) {
        if let Some(machine) = self.0.live.lock().machines.get_mut(machine) {
            machine.refused_at = Some(Instant::now());
        }
    }

    pub async fn sweep_budgets(&self) {
        self.0.keeper.sweep(|| self.app()).await;
    }

    /// It must end before any agent connects, or that one would be granted fresh budgets.
    pub async fn restore_budgets(&self) -> sqlx::Result<()> {
        self.0.stores.note_saved(self.0.database.is_kept_by_store(self.name()).await?);
        let app = self.app();
        let restore = |budget| self.0.keeper.restore(&app, budget);
        self.0.database.for_each_budget(self.name(), Keeper::now(), restore).await?;
        // A sweep also adds up a large pool.
        self.sweep_budgets().await;
        Ok(())
    }

    /// Writes until it has caught up.
    pub async fn save_budgets(&self) -> sqlx::Result<()> {
        if let Some(is_store) = self.0.stores.unsaved() {
            let _job = self.0.database.job_lock().await;
            self.0.database.save_keeper(self.name(), is_store).await?;
            self.0.stores.note_saved(Some(is_store));
        }
        loop {
            let (budgets, has_more) = self.0.keeper.take_unsaved(BUDGETS_AT_ONCE);
            if !budgets.is_empty() {
                let _job = self.0.database.job_lock().await;
                let saved =
                    self.0.database.save_budgets(self.name(), &budgets, Keeper::now()).await;
                saved.inspect_err(|_| self.0.keeper.mark_unsaved(&budgets))?;
            }
            if !has_more {
                return Ok(());
            }
        }
    }
}

/// For an edit.
impl Hub {
    pub(super) async fn lock_for_edit(&self) -> OwnedMutexGuard<bool> {
        self.0.editing.clone().lock_owned().await
    }

    pub(super) fn database(&self) -> &Database {
        &self.0.database
    }

    pub(super) fn webhooks(&self) -> &Webhooks {
        &self.0.webhooks
    }

    /// After a commit that failed.
    pub(super) fn mark_unsaved(&self, machines: &[MachineRecord]) {
        self.0.live.lock().mark_unsaved(machines);
    }

    pub(super) fn take_unsaved_machines(&self) -> Vec<MachineRecord> {
        self.0.live.lock().take_unsaved_machines()
    }

    /// Puts a committed change in force, and returns the sequence of the snapshot that holds it.
    pub(super) fn publish(
        &self,
        app: Arc<App>,
        canary: Option<&CanaryPush>,
        forget: &BTreeSet<String>,
    ) -> u64 {
        let mut live = self.0.live.lock();
        live.publish(app);
        if let Some(push) = canary {
            live.enqueue(push, &self.0.contents);
        }
        forget.iter().filter(|name| live.forget(name)).for_each(|it| self.0.keeper.forget(it));
        // While the change was being stored, a recipient may have left, or a machine come back.
        if canary.is_some() || !forget.is_empty() {
            self.0.dirty.notify_one();
        }
        live.sequence()
    }

    pub(super) fn answers(&self) -> watch::Receiver<()> {
        self.0.answers.subscribe()
    }
}

/// For an agent's connection.
impl Hub {
    /// It gets the latest snapshot at once, and a job stores its machine afterwards.
    pub(super) fn join(
        &self,
        Hello { machine: name, process, version, labels, headers, knows_keys, .. }: Hello,
        token_id: String,
    ) -> Result<Arc<Connection>, &'static str> {
        if self.0.closing.is_cancelled() {
            return Err("the app was removed, or the console is stopping");
        }
        let (former_labels, last_seen) = (Vec::new(), clock::now());
        let record = MachineRecord {
            name,
            labels,
            former_labels,
            version,
            token_id: token_id.clone(),
            last_seen,
        };
        let (machine, closing) = (record.name.clone(), self.0.closing.child_token());
        let connection =
            Connection { machine, process: process.clone(), closing, ..Connection::default() };
        let connection = Arc::new(connection);
        let mut process = Process::new(process, token_id, headers, connection.clone());
        process.knows_keys = knows_keys;
        self.0.live.lock().join(record, process)?;
        self.0.dirty.notify_one();
        Ok(connection)
    }

    pub(super) fn leave(&self, connection: &Arc<Connection>) {
        self.0.live.lock().leave(connection);
        self.0.answers.send_replace(());
        self.0.dirty.notify_one();
    }

    pub(super) fn take_work(&self, connection: &Arc<Connection>) -> Work {
        self.0.live.lock().take_work(connection)
    }

    pub(super) fn on_report(&self, connection: &Arc<Connection>, mut report: protocol::Report) {
        let snapshot = report.snapshot.take();
        let report = Report::new(report, &self.app(), &self.0.contents);
        if self.0.live.lock().on_report(connection, snapshot.as_deref(), report) {
            self.0.dirty.notify_one();
        }
        self.0.answers.send_replace(());
    }

    pub(super) fn on_stats(&self, connection: &Arc<Connection>, mut stats: Stats) {
        if stats.tick.is_some_and(|tick| tick.is_last) {
            self.0.live.lock().on_stopping(connection);
        }
        let app = self.app();
        let busiest = Vec::from_iter(stats.clients.iter().take(MAX_PEERS).cloned());
        let Connection { machine, process, .. } = &**connection;
        let second = self.0.traffic.record(&app, (machine, process), &mut stats, clock::read());
        let Some(second) = second else { return };
        stats.clients = busiest;
        stats.rules.retain(|id, _| app.rules.contains_key(id));
        self.0.live.lock().on_stats(connection, stats, second);
    }

    pub(super) fn on_quiet(&self, connection: &Connection) {
        // Any message for that second has come by now.
        let second = clock::now().as_second() - 2;
        self.0.traffic.record_idle(&connection.machine, second);
        self.0.live.lock().counts.add(&connection.machine, Default::default(), second);
    }

    pub(super) fn on_lease(&self, connection: &Connection, request: Request) -> Option<Reply> {
        let process = process_name(&connection.machine, &connection.process);
        self.0.keeper.answer(&self.app(), &process, request)
    }

    pub(super) fn stores(&self) -> &Stores {
        &self.0.stores
    }

    pub(super) fn mark_seen(&self, connection: &Connection) {
        self.0.live.lock().mark_seen(connection);
    }
}
