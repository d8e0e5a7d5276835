//! Rules, with their revisions and how they are doing.

use std::sync::Arc;

use tidegate_shared::rule::Mode;

use super::canaries::{ended_canaries, live_canaries};
use super::{EndedCanary, LiveCanary, MachineView, RuleOnMachine, RuleStatus};
use crate::database::Database;
use crate::fleet::{Activity, Hub, Live};
use crate::model::error::{Error, Result};
use crate::model::{Revision, StoredRule};

/// A row of an app's rule list.
pub(crate) struct RuleSummary {
    pub stored: Arc<StoredRule>,
    /// Newest first.
    pub canaries: Vec<LiveCanary>,
    pub status: RuleStatus,
    /// Over all machines.
    pub activity: Activity,
}

/// Everything about one rule.
pub(crate) struct RuleView {
    pub stored: Arc<StoredRule>,
    /// Every known machine, in name order.
    pub machines: Vec<(MachineView, RuleOnMachine)>,
    /// Newest first.
    pub canaries: Vec<LiveCanary>,
    /// Latest first.
    pub ended: Vec<EndedCanary>,
    /// For each stored limit, what the console has counted as its keeper.
    pub kept: Vec<Option<u64>>,
    pub status: RuleStatus,
    /// Over all machines.
    pub activity: Activity,
}

/// An app's rules as stored, in name order.
pub(crate) fn stored_rules(hub: &Hub) -> Vec<Arc<StoredRule>> {
    let mut rules = Vec::from_iter(hub.app().rules.values().cloned());
    rules.sort_by(|a, b| a.name.cmp(&b.name));
    rules
}

pub(crate) fn stored_rule(hub: &Hub, id: &str) -> Result<Arc<StoredRule>> {
    hub.app().rule(id).cloned()
}

/// Some of an app's rules, such as one page of them, with their live state.
pub(crate) fn summaries(hub: &Hub, rules: &[Arc<StoredRule>]) -> Vec<RuleSummary> {
    let summary = |listed: &Arc<StoredRule>, live: &Live| {
        let stored = live.app.rules.get(&listed.id)?.clone();
        Some(RuleSummary {
            canaries: live_canaries(live, &stored),
            status: RuleStatus::of(live, &stored),
            activity: live.activity(&stored, None),
            stored,
        })
    };
    // One rule at a time, so that a long list holds up no push.
    rules.iter().filter_map(|it| hub.read(|live| summary(it, live))).collect()
}

pub(crate) fn rule(hub: &Hub, id: &str) -> Result<RuleView> {
    let stored = stored_rule(hub, id)?;
    let limits = stored.rule.as_ref().map_or(&[][..], |rule| &rule.limits);
    let kept = (0..limits.len()).map(|index| hub.spent(id, limits, index)).collect();
    hub.read(|live| {
        let stored = live.app.rule(id)?.clone();
        let machines = live.machines.values().map(|machine| {
            (MachineView::of(live, machine), RuleOnMachine::of(live, machine, &stored))
        });
        Ok(RuleView {
            machines: machines.collect(),
            canaries: live_canaries(live, &stored),
            ended: ended_canaries(live, &stored),
            kept,
            status: RuleStatus::of(live, &stored),
            activity: live.activity(&stored, None),
            stored,
        })
    })
}

/// A rule and its canaries, newest first, without the cost of listing its machines.
pub(crate) fn rule_with_canaries(
    hub: &Hub,
    id: &str,
) -> Result<(Arc<StoredRule>, Vec<LiveCanary>)> {
    hub.read(|live| {
        let stored = live.app.rule(id)?;
        Ok((stored.clone(), live_canaries(live, stored)))
    })
}

/// Any revision, however old.
pub(crate) async fn revision(
    hub: &Hub,
    database: &Database,
    id: &str,
    wanted: &str,
) -> Result<Revision> {
    if let Some(found) = database.revision(hub.name(), id, wanted).await? {
        return Ok(found);
    }
    // An unknown rule is the graver fault, so it is the one to report.
    if database.revision_names(hub.name(), id).await?.is_empty() {
        hub.app().rule(id)?;
    }
    Err(Error::invalid("to", "is not a revision of this rule; its history lists them"))
}

impl StoredRule {
    /// What a search looks through: its name, description, sentence, kinds of limit, targets and state.
    pub fn words(&self) -> String {
        let mut words = vec![self.name.clone(), self.id.clone()];
        let mut state = if self.enabled_anywhere() { "enabled" } else { "disabled" };
        if let Some(rule) = &self.rule {
            words.extend([rule.description.clone(), rule.sentence()]);
            words.extend(rule.limits.iter().map(|limit| limit.kind().to_owned()));
            // A sentence only counts the end of a long list.
            let listed = rule.limits.iter().flat_map(|limit| limit.mentions().targets);
            words.extend(
                rule.targets.iter().chain(&rule.except).chain(listed).map(|it| it.in_words()),
            );
            words.extend((rule.mode == Mode::Monitor).then(|| "monitor".to_owned()));
            if rule.has_expired(std::time::SystemTime::now()) {
                state = "expired";
            }
        }
        words.extend(self.open_canaries().next().map(|_| "canary".to_owned()));
        words.join(" ") + " " + state
    }
}
