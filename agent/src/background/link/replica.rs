//! Applies the console's messages, and puts together the agent's. All of it can take long, or wait
//! for the lock of the rules, so it is offloaded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tidegate_shared::protocol::{Body, Report, ToAgent, ToConsole};

use crate::background::cluster::KeeperClient;
use crate::state::core::Core;

pub(super) struct Replica {
    core: Arc<Core>,
    keeper: Arc<KeeperClient>,
    /// The shared part of the snapshot that comes next.
    body: Option<Body>,
    /// `None` if a report is due even though nothing has changed.
    reported: Option<Report>,
    next_census: Instant,
}

pub(super) enum MessageEffect {
    Snapshot { rules: usize },
    Canary,
    Keeper,
    Resume { second: u32 },
    Other,
}

impl Replica {
    pub fn new(core: Arc<Core>, keeper: Arc<KeeperClient>) -> Self {
        let next_census = Instant::now();
        Self { core, keeper, body: None, reported: None, next_census }
    }

    /// Begins a connection.
    pub fn reset(&mut self) {
        *self = Self::new(self.core.clone(), self.keeper.clone());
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
            ToAgent::Resume { second } => return Ok(MessageEffect::Resume { second }),
            // Questions are small, so they are answered before they get here.
            ToAgent::Lookup { .. } | ToAgent::Peek { .. } => {}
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
}

pub(super) fn encode(message: &ToConsole) -> Option<String> {
    serde_json::to_string(message).ok()
}
