//! Applies the console's messages, and puts together the agent's. All of it can take long, or wait
//! for the lock of the rules, so it is offloaded.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tidegate_shared::protocol::{Body, Counts, Report, Stats, ToAgent, ToConsole};

use crate::background::cluster::KeeperClient;
use crate::clock;
use crate::state::core::Core;

pub(super) struct Replica {
    core: Arc<Core>,
    keeper: Arc<KeeperClient>,
    /// The shared part of the snapshot that comes next.
    body: Option<Body>,
    /// `None` if a report is due even though nothing has changed.
    reported: Option<Report>,
    /// Each rule's totals when they were last sent.
    counted: HashMap<String, Counts>,
    next_census: Instant,
}

pub(super) enum MessageEffect {
    Snapshot { rules: usize },
    Canary,
    Keeper,
    Other,
}

impl Replica {
    pub fn new(core: Arc<Core>, keeper: Arc<KeeperClient>) -> Self {
        let next_census = Instant::now();
        Self { core, keeper, body: None, reported: None, counted: HashMap::new(), next_census }
    }

    /// Begins a connection.
    pub fn reset(&mut self) {
        *self = Self::new(self.core.clone(), self.keeper.clone());
        // What happened while the console was away would look like one second's traffic.
        self.take_stats();
    }

    pub fn apply(&mut self, text: &str) -> Result<MessageEffect, &'static str> {
        // The parser's own message could quote a canary.
        let message = serde_json::from_str(text);
        match message.or(Err("it sent a message that this agent cannot read"))? {
            ToAgent::Body(body) => self.body = Some(body),
            ToAgent::Snapshot(snapshot) => {
                let body = self.body.take().filter(|body| body.id == snapshot.id);
                let body = body.ok_or("it sent a snapshot without its body")?;
                self.core.change(|rule_set| rule_set.apply(&body, &snapshot));
                self.reported = None;
                return Ok(MessageEffect::Snapshot { rules: body.rules.len() });
            }
            ToAgent::Canary(canary) => {
                self.core.change(|rule_set| rule_set.start_canary(canary));
                self.reported = None;
                return Ok(MessageEffect::Canary);
            }
            ToAgent::Grant { id, reply } => self.keeper.on_grant(id, reply),
            ToAgent::Census(census) => {
                let engine = self.core.engine.load();
                engine.members().for_each(|it| it.membership().on_census(&census));
            }
            ToAgent::Keeper { is_console } if self.keeper.has_store() => {
                return Ok(self.on_console_keeps(is_console));
            }
            ToAgent::Keeper { .. } | ToAgent::Unknown => {}
        }
        Ok(MessageEffect::Other)
    }

    fn on_console_keeps(&self, is_console: bool) -> MessageEffect {
        self.keeper.on_console_keeps(is_console);
        if std::mem::replace(&mut self.core.rule_set.lock().console_keeps, is_console) == is_console
        {
            return MessageEffect::Other;
        }
        if is_console {
            let why = "some machine has no --cluster-store";
            tracing::warn!("{why}, so the console keeps this one's cluster limits too");
        }
        self.core.engine.load().members().for_each(|it| it.membership().on_other_keeper());
        MessageEffect::Keeper
    }

    /// The report, if one is due.
    pub fn report(&mut self) -> Option<String> {
        let is_fallback = self.core.rule_set.lock().is_fallback;
        let report = if is_fallback { Report::default() } else { self.core.report() };
        let report = Report { has_cluster_store: self.keeper.has_store(), ..report };
        if self.reported.as_ref() == Some(&report) {
            return None;
        }
        self.reported = Some(report.clone());
        encode(&ToConsole::Report(report))
    }

    /// A request for a census, if one is due. A store knows nothing of a machine that has never
    /// reached it, but the console does.
    pub fn census(&mut self) -> Option<String> {
        let engine = self.core.engine.load();
        if !self.keeper.has_store()
            || Instant::now() < self.next_census
            || engine.members().next().is_none()
        {
            return None;
        }
        // Each census costs the console time for every machine.
        let pause = Duration::from_millis(5) * engine.host().position().machines;
        self.next_census = Instant::now() + pause.max(Duration::from_secs(1));
        encode(&ToConsole::Census)
    }

    /// What has happened since the last time, if anything has.
    pub fn stats(&mut self) -> Option<String> {
        let stats = Some(self.take_stats()).filter(|stats| *stats != Stats::default())?;
        encode(&ToConsole::Stats(stats.into()))
    }

    fn take_stats(&mut self) -> Stats {
        let rule_set = self.core.rule_set.lock();
        self.counted.retain(|id, _| rule_set.rules.contains_key(id));
        let mut stats = Stats::default();
        for (id, state) in &rule_set.rules {
            // First, so that the console has heard of the calls that it counts.
            let unreadable = state.counters.take_unreadable();
            stats.rule_unreadable.extend((unreadable > 0).then(|| (id.clone(), unreadable)));
            let (total, before) =
                (state.counters.read(), self.counted.get(id).copied().unwrap_or_default());
            if total != before {
                self.counted.insert(id.clone(), total);
                stats.rules.insert(id.clone(), total - before);
                let keys = state.counters.take_keys();
                stats.rule_keys.extend((!keys.is_empty()).then(|| (id.clone(), keys)));
            }
            let answers = state.counters.take_answers();
            stats.rule_answers.extend((answers.calls > 0).then(|| (id.clone(), answers)));
        }
        self.core.sampler.report(&mut stats);
        let (engine, now) = (self.core.engine.load(), clock::now());
        for running in engine.rules() {
            let mut usage = engine.usage(running, now);
            usage.retain(|it| it.own > 0 || it.all > 0);
            stats.rule_usage.extend((!usage.is_empty()).then(|| (running.id().to_owned(), usage)));
        }
        (stats.heap_mb, stats.cpu_percent) = engine.host().latest(now);
        stats
    }
}

pub(super) fn encode(message: &ToConsole) -> Option<String> {
    serde_json::to_string(message).ok()
}
