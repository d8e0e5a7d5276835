//! The state that an agent's calls and its background thread share.
//!
//! Calls read only the published engine. The locks here are for changes and reports.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Release};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tidegate_shared::engine::Engine;
use tidegate_shared::protocol::{BreakerReport, Notice, Report};
use tidegate_shared::time::Nanos;
use tokio::sync::watch;

use super::counts::CountsFile;
use super::first_rules::FirstRules;
use super::journal::Journal;
use super::notices::Notices;
use super::rule_set::RuleSet;
use super::sampling::Sampler;
use super::supervisor::Supervisor;
use crate::clock;

#[derive(Default)]
pub(crate) struct Core {
    pub engine: ArcSwap<Engine>,
    pub supplied: Supplied,
    pub sampler: Sampler,
    pub journal: Journal,
    pub rule_set: Mutex<RuleSet>,
    /// Set at the start, if there is a state directory.
    pub counts: OnceLock<CountsFile>,
    pub first_rules: FirstRules,
    pub notices: Notices,
    /// How many times the rules have changed.
    pub version: AtomicU64,
    pub is_connected: AtomicBool,
    pub supervisor: Supervisor,
    /// Wakes queued calls when the rules change.
    pub changes: watch::Sender<()>,
    /// Wakes the calls that wait for a keeper, whenever an exchange with one ends.
    pub grants: watch::Sender<()>,
    /// When the process will stop, once that is known. No call waits longer.
    pub stops_at: OnceLock<Nanos>,
}

/// The readings that the host program takes, and the agent does not.
#[derive(Default, Clone, Copy)]
pub(crate) struct Supplied {
    pub heap: bool,
    pub cpu: bool,
}

impl Core {
    /// Changes the rules. Every call that starts after this returns meets the result.
    pub fn change(&self, change: impl FnOnce(&mut RuleSet)) {
        let mut rule_set = self.rule_set.lock();
        change(&mut rule_set);
        rule_set.review();
        self.read_time_of_day();
        let engine = Arc::new(self.engine.load().with_rules(rule_set.active(), clock::now()));
        if self.supplied.heap {
            self.forget_rough_heap(&engine);
        }
        let restoring = self.counts.get().map(|counts| counts.restore_once(&engine));
        let earlier = self.engine.swap(engine.clone());
        drop(restoring);
        let stopped = earlier.rules().iter().filter(|it| engine.by_id(it.id()).is_none());
        rule_set.stopped.extend(stopped.map(|running| running.active().clone()));
        self.version.fetch_add(1, Release);
        self.changes.send_replace(());
    }

    pub fn read_time_of_day(&self) {
        // The first look at the monotonic clock takes a while, to calibrate it.
        let now = clock::now();
        self.engine.load().host().record_wall(clock::wall(), now);
    }

    /// A supplied reading may be rough below the threshold that its supplier knew of. So a lower
    /// threshold waits for the next reading, and refuses nothing because of garbage.
    fn forget_rough_heap(&self, next: &Engine) {
        let threshold = |engine: &Engine| engine.heap_threshold_mb().unwrap_or(u64::MAX) as f64;
        let (known, now) = (threshold(&self.engine.load()), clock::now());
        if next.host().latest(now).0.is_some_and(|mb| threshold(next) < mb && mb <= known) {
            next.host().record_heap(None, now);
            next.maintain(now);
        }
    }

    pub fn report(&self) -> Report {
        let rule_set = self.rule_set.lock();
        let (mut report, now) = (rule_set.report(), clock::now());
        let engine = self.engine.load();
        for running in engine.rules() {
            let id = || running.id().to_owned();
            let troubles =
                engine.troubles(running, now).map(|trouble| self.notices.explain(&trouble));
            let messages = troubles.chain(self.notices.blind_spots(running.active()));
            report.notices.extend(messages.map(|message| Notice { id: id(), message }));
            for (limit, state) in running.breakers(now) {
                report.breakers.push(BreakerReport { id: id(), limit, state });
            }
            report.fallbacks.extend(running.is_on_fallback().then(id));
            report.unheard.extend(running.is_unheard().then(id));
        }
        report.notices.dedup();
        report
    }
}
