//! The state that an agent's calls and its background thread share.
//!
//! Calls read only the published engine. The locks here are for changes and reports.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tidegate_shared::call::Call;
use tidegate_shared::engine::{self, Decision, Engine, Waiting};
use tidegate_shared::protocol::{BreakerReport, Notice, Report};
use tidegate_shared::time::Nanos;
use tokio::sync::watch;

use crate::book::Book;
use crate::notices::Notices;
use crate::supervisor::Supervisor;
use crate::traffic::Traffic;
use crate::web::WebSettings;
use crate::{Refusal, clock};

pub(crate) struct Core {
    pub engine: ArcSwap<Engine>,
    pub web: WebSettings,
    pub traffic: Traffic,
    pub book: Mutex<Book>,
    pub notices: Notices,
    pub holds_rules: AtomicBool,
    pub is_connected: AtomicBool,
    pub supervisor: Supervisor,
    /// Wakes queued calls when the rules change.
    pub changes: watch::Sender<()>,
    /// Wakes the calls that wait for a keeper, whenever an exchange with one ends.
    pub grants: watch::Sender<()>,
    stops_at: OnceLock<Nanos>,
}

/// A decision that no longer borrows its engine.
pub(crate) enum Entry {
    Decided(Result<engine::Permit, Refusal>),
    Queued(Waiting),
}

impl Core {
    pub fn new(web: WebSettings) -> Self {
        Self {
            engine: ArcSwap::default(),
            web,
            traffic: Traffic::default(),
            book: Mutex::default(),
            notices: Notices::default(),
            holds_rules: false.into(),
            is_connected: false.into(),
            supervisor: Supervisor::default(),
            changes: watch::Sender::new(()),
            grants: watch::Sender::new(()),
            stops_at: OnceLock::new(),
        }
    }

    /// Changes the book. Every call that starts after this returns meets the result.
    pub fn change(&self, change: impl FnOnce(&mut Book)) {
        let mut book = self.book.lock();
        change(&mut book);
        book.review();
        let engine = Arc::new(self.engine.load().with_rules(book.active(), clock::now()));
        let earlier = self.engine.swap(engine.clone());
        let stopped = earlier.rules().iter().filter(|it| engine.by_id(it.id()).is_none());
        book.stopped.extend(stopped.map(|running| running.active().clone()));
        self.holds_rules.store(true, Relaxed);
        self.changes.send_replace(());
    }

    #[inline]
    pub fn decide(&self, call: &mut Call) -> Entry {
        let now = clock::now();
        call.weight = self.traffic.draw(now);
        self.enter(call, self.engine.load().decide(call, now))
    }

    /// Counts a call once it is decided.
    #[inline]
    fn enter(&self, call: &Call, decision: Decision) -> Entry {
        let mut decided = match decision {
            Decision::Admit(permit) => Ok(permit),
            Decision::Refuse(refusal) => {
                Err(Refusal::new(refusal.rule.active(), refusal.retry_after))
            }
            Decision::Wait(waiting) => return Entry::Queued(waiting),
        };
        self.traffic.count(call, &mut decided);
        Entry::Decided(decided)
    }

    /// Waits for a queued call's turn, or for a keeper. Dropping the future frees its place. A call
    /// whose turn would come after `deadline` is refused at once.
    pub async fn wait(
        &self,
        mut waiting: Waiting,
        call: &Call<'_>,
        deadline: Option<Nanos>,
    ) -> Result<engine::Permit, Refusal> {
        let (mut changes, mut grants) = (self.changes.subscribe(), self.grants.subscribe());
        loop {
            // The first pass catches a change that came before the subscription.
            let entry = self.enter(call, self.engine.load().resume(waiting, call, clock::now()));
            waiting = match entry {
                Entry::Decided(result) => return result,
                Entry::Queued(waiting) => waiting,
            };
            let until = [deadline, self.stops_at.get().copied()].into_iter().flatten().min();
            let left = until.map_or(waiting.wait, |until| until - clock::now());
            if left < waiting.wait && (left == Nanos::ZERO || !waiting.awaits_keeper()) {
                return self.hurry(waiting, call);
            }
            call.drop_trees();
            tokio::select! {
                () = tokio::time::sleep(waiting.wait.min(left).into()) => {}
                _ = changes.changed() => {}
                _ = grants.changed(), if waiting.awaits_keeper() => {}
            }
        }
    }

    /// Has the calls refused that would still be waiting when the process stops.
    #[cfg(feature = "sidecar")]
    pub fn stop_waiting_after(&self, time: Nanos) {
        self.stops_at.get_or_init(|| clock::now() + time);
        self.changes.send_replace(());
    }

    /// Decides a call that cannot wait.
    #[cold]
    pub fn hurry(&self, waiting: Waiting, call: &Call) -> Result<engine::Permit, Refusal> {
        let waiting = match waiting.awaits_keeper() {
            false => waiting,
            true => {
                let engine = self.engine.load();
                match self.enter(call, engine.resume(waiting.hurry(), call, clock::now())) {
                    Entry::Decided(result) => return result,
                    Entry::Queued(waiting) => waiting,
                }
            }
        };
        let wait = waiting.wait;
        let mut refused = Err(Refusal::new(waiting.give_up().active(), Some(wait)));
        self.traffic.count(call, &mut refused);
        refused
    }

    pub fn report(&self) -> Report {
        let book = self.book.lock();
        let (mut report, now) = (book.report(), clock::now());
        let engine = self.engine.load();
        for running in engine.rules() {
            let id = || running.id().to_owned();
            let troubles =
                engine.troubles(running, now).map(|trouble| self.notices.explain(&trouble));
            let messages = troubles.chain(self.notices.blind_spots(running.rule()));
            report.notices.extend(messages.map(|message| Notice { id: id(), message }));
            let breakers = running.breakers(now).map(|(limit, state)| BreakerReport {
                id: id(),
                limit,
                state,
            });
            report.breakers.extend(breakers);
            report.fallbacks.extend(running.is_on_fallback().then(id));
            report.unheard.extend(running.is_unheard().then(id));
        }
        report.notices.dedup();
        report
    }
}
