//! Watching one agent's messages for open breakers and refusals.

use std::collections::BTreeSet;
use std::time::Instant;

use tidegate_shared::protocol::{BreakerState, ToConsole};

use super::{Message, Webhooks};
use crate::model::{App, Topic};

/// It lasts as long as the agent's connection.
pub(crate) struct Detector<'a> {
    webhooks: &'a Webhooks,
    machine: &'a str,
    /// The ids of the rules with a breaker that is not closed there.
    tripped: BTreeSet<String>,
}

impl<'a> Detector<'a> {
    pub fn new(webhooks: &'a Webhooks, machine: &'a str) -> Self {
        Self { webhooks, machine, tripped: BTreeSet::new() }
    }

    pub fn on_message(&mut self, app: &App, message: &ToConsole) {
        let known = |id: &&String| app.rules.contains_key(*id);
        let (topic, begun) = match message {
            ToConsole::Report(report) => {
                let tripped = report.breakers.iter().filter(|it| it.state != BreakerState::Closed);
                let tripped = tripped.map(|it| &it.id).filter(known).cloned().collect();
                (Topic::BreakerOpened, self.hold_only(tripped))
            }
            ToConsole::Stats(stats) => {
                let (topic, now) = (Topic::RuleRefusing, Instant::now());
                let refusing = stats.rules.iter().filter(|(_, counts)| counts.refused > 0);
                let begins = |id: &&String| self.webhooks.episodes.lock().sight(topic, id, now);
                (topic, refusing.map(|(id, _)| id).filter(known).filter(begins).cloned().collect())
            }
            _ => return,
        };
        for stored in begun.iter().filter_map(|id| app.rules.get(id)) {
            let write = || Message::episode(topic, &app.name, stored, self.machine);
            self.webhooks.notify(topic, &app.name, write);
        }
    }

    /// Returns the rules whose episode begins with this.
    fn hold_only(&mut self, tripped: BTreeSet<String>) -> Vec<String> {
        let (mut episodes, now) = (self.webhooks.episodes.lock(), Instant::now());
        for id in self.tripped.difference(&tripped) {
            episodes.release(Topic::BreakerOpened, id, now);
        }
        let new = tripped.difference(&self.tripped);
        let begun =
            new.filter(|id| episodes.hold(Topic::BreakerOpened, id, now)).cloned().collect();
        self.tripped = tripped;
        begun
    }
}

impl Drop for Detector<'_> {
    fn drop(&mut self) {
        self.hold_only(BTreeSet::new());
    }
}
