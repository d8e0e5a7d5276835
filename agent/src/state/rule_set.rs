//! What this agent has been told to run, and what it could make of that.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use tidegate_shared::digest::AppKey;
use tidegate_shared::engine::{Active, Counters, Standing};
use tidegate_shared::protocol::{
    Body, Canary, Counts, EndReason, EndedCanary, Rejection, Report, Resets, Snapshot, Switch,
};
use tidegate_shared::rule::{Action, Rule};

use super::canary::{RuleVersion, RunningCanary};
use super::rule_log::{Summary, log_change};
use crate::clock;
use crate::logging::log;

const ENDINGS_REMEMBERED: usize = 64;

#[derive(Default)]
pub(crate) struct RuleSet {
    pub snapshot: Option<String>,
    pub switch: Switch,
    pub key: Option<AppKey>,
    /// Whether the rules are those of `--fallback-rules`, which neither the cache nor the console gets.
    pub is_fallback: bool,
    /// Whether the console keeps the cluster limits, although this machine has a store.
    pub console_keeps: bool,
    /// By rule id.
    pub rules: BTreeMap<String, RuleState>,
    /// Rules that have left the engine, until the log has had their last refusals.
    pub stopped: Vec<Arc<Active>>,
    /// By name: the ids that fallback rules have at the console, as far as a cluster store knows.
    #[cfg(feature = "redis")]
    stored_ids: BTreeMap<String, String>,
    behaviors: Behaviors,
    ended: VecDeque<EndedCanary>,
}

#[derive(Default)]
pub(crate) struct RuleState {
    pub enabled: bool,
    /// See [`Snapshot::disabled_at`].
    pub disabled_at: u64,
    /// The same for all machines.
    pub lifted_at: u64,
    pub resets: Arc<Resets>,
    /// The last stored version that this agent could run, and its revision.
    pub stored: Option<(String, RuleVersion)>,
    /// Why the latest stored version is not that one.
    pub error: Option<String>,
    pub counters: Arc<Counters>,
    base: String,
    canary: Option<RunningCanary>,
    has_expired: bool,
}

#[derive(Default)]
struct Behaviors(BTreeMap<String, Result<Action, String>>);

impl RuleSet {
    /// Applies a snapshot and ends the canaries that it outdates, in one step.
    pub fn apply(&mut self, body: &Body, snapshot: &Snapshot) {
        // None of them may stay as the last good version of a stored rule.
        if std::mem::take(&mut self.is_fallback) {
            self.rules.clear();
        }
        // The first snapshot has one line for all of its rules.
        let is_logged = self.snapshot.is_some() || !self.rules.is_empty();
        if std::mem::replace(&mut self.switch, body.switch) != body.switch {
            let switch = format!("{:?}", body.switch).to_lowercase();
            log!(info, switch, "the app's switch changed");
        }
        (self.behaviors, self.key) = (Behaviors::read(&body.behaviors), body.key);
        let mut earlier = std::mem::take(&mut self.rules);
        for entry in &body.rules {
            let mut state = earlier.remove(&entry.id).unwrap_or_default();
            let before = state.summary();
            state.enabled = snapshot.enables(entry);
            state.disabled_at = snapshot.disabled_at(entry);
            (state.lifted_at, state.resets) = (entry.disabled_at, entry.resets.clone());
            state.base = snapshot.base_of(entry).to_owned();
            state.store(&entry.id, &entry.revision, &entry.rule, &self.behaviors);
            if is_logged {
                log_change(&entry.id, before, state.summary());
            }
            if let Some(running) = state.canary.take_if(|running| running.canary.base != state.base)
            {
                self.end(&running.canary, EndReason::BaseChanged);
            }
            if let Some(running) = &mut state.canary
                && let Ok(current) = self.behaviors.complete(running.version.rule.clone())
            {
                running.version = current;
            }
            self.rules.insert(entry.id.clone(), state);
        }
        earlier.iter().for_each(|(id, state)| log_change(id, state.summary(), None));
        for running in earlier.into_values().filter_map(|state| state.canary) {
            self.end(&running.canary, EndReason::Deleted);
        }
        self.snapshot = Some(snapshot.id.clone());
    }

    /// Runs a file's rules. A rule's name gives its id, so one that keeps its name keeps its counts.
    #[cfg(feature = "sidecar")]
    pub fn replace(&mut self, file: tidegate_shared::file::RulesFile) {
        let mut earlier = std::mem::take(&mut self.rules);
        for entry in file.rules {
            let (rule, id) = (entry.rule.clone(), self.id_for(&entry.rule.name));
            let saved = rule.behavior().and_then(|behavior| file.behaviors.get(behavior));
            let action = saved.unwrap_or(&rule.action).clone();
            let mut state = earlier.remove(&id).unwrap_or_default();
            state.enabled = entry.enabled;
            state.stored = Some((String::new(), RuleVersion { rule, action }));
            self.rules.insert(id, state);
        }
    }

    /// Gives fallback rules these ids, by name. Returns whether that changed what should run.
    #[cfg(feature = "redis")]
    pub fn adopt_ids(&mut self, ids: BTreeMap<String, String>) -> bool {
        let is_news = self.stored_ids != ids;
        self.stored_ids = ids;
        if is_news && self.is_fallback {
            for state in std::mem::take(&mut self.rules).into_values() {
                let id = state.stored.as_ref().map(|(_, it)| self.id_for(&it.rule.name));
                self.rules.extend(id.map(|id| (id, state)));
            }
        }
        is_news && self.is_fallback
    }

    /// After a rule was renamed, two names can lead to its id.
    #[cfg(feature = "redis")]
    fn id_for(&self, name: &str) -> String {
        let stored = self.stored_ids.get(name).filter(|id| !self.rules.contains_key(*id));
        stored.map_or(name, String::as_str).to_owned()
    }

    /// Only its id and name are logged. Its content, and errors that may quote it, stay in memory.
    pub fn start_canary(&mut self, canary: Canary) {
        let Some(state) = self.rules.get_mut(&canary.id) else {
            return self.end(&canary, EndReason::Deleted);
        };
        if state.base != canary.base {
            return self.end(&canary, EndReason::BaseChanged);
        }
        match read_rule(&canary.rule).and_then(|rule| self.behaviors.complete(rule)) {
            Ok(version) => {
                let (rule_id, rule) = (canary.id.clone(), version.rule.name.clone());
                log!(info, ?rule_id, rule, "canary started");
                let token = canary.token.clone();
                let running =
                    RunningCanary::new(canary, version, state.counters.read(), clock::now());
                let replaced = state.canary.replace(running);
                if let Some(replaced) = replaced.filter(|replaced| replaced.canary.token != token) {
                    self.end(&replaced.canary, EndReason::Replaced);
                }
            }
            Err(error) => self.end_with(&canary, EndReason::Rejected, Some(error), None),
        }
    }

    /// Ends the canaries whose time is up or whose guard fires, and notes which rules have expired.
    /// Returns whether that changed what should run.
    pub fn review(&mut self) -> bool {
        let (now, wall_time) = (clock::now(), SystemTime::now());
        let (mut over, mut has_changed) = (Vec::new(), false);
        for state in self.rules.values_mut() {
            let canary = state.canary.as_mut();
            if let Some(verdict) = canary.and_then(|it| it.review(state.counters.read(), now)) {
                over.extend(state.canary.take().map(|running| (running, verdict)));
                has_changed = true;
            }
            let has_expired =
                state.version().is_some_and(|version| version.rule.has_expired(wall_time));
            has_changed |= std::mem::replace(&mut state.has_expired, has_expired) != has_expired;
        }
        for (running, (reason, counts)) in over {
            self.end_with(&running.canary, reason, None, counts);
        }
        has_changed
    }

    /// Every version that the engine is to run, or to keep counts for.
    pub fn active(&self) -> impl Iterator<Item = Active> {
        let (monitors, rests) = (self.switch == Switch::Monitor, self.switch == Switch::Off);
        let standing = if rests { Standing::Resting } else { Standing::InForce };
        let current = self.rules.iter().filter(|(_, it)| !it.has_expired && it.version().is_some());
        current.flat_map(move |(id, state)| {
            let active = |version: &RuleVersion, revision, canary, standing| {
                let (RuleVersion { rule, action }, id) = (version.clone(), id.clone());
                Active {
                    id,
                    rule,
                    revision,
                    canary,
                    action,
                    monitors,
                    counters: state.counters.clone(),
                    standing,
                    disabled_at: state.disabled_at,
                    lifted_at: state.lifted_at,
                    key: self.key,
                    resets: state.resets.clone(),
                }
            };
            let of_stored = if state.enabled { standing } else { Standing::Disabled };
            let stored = state.stored.as_ref().map(|(revision, version)| {
                // A file's rule has none.
                active(version, Some(revision.clone()).filter(|it| !it.is_empty()), None, of_stored)
            });
            let canary = (state.canary.as_ref())
                .map(|it| active(&it.version, None, Some(it.canary.token.clone()), standing));
            stored.into_iter().chain(canary)
        })
    }

    /// The report, but for what only the engine knows.
    pub fn report(&self) -> Report {
        let ended = self.ended.iter().cloned().collect();
        let mut report = Report { snapshot: self.snapshot.clone(), ended, ..Report::default() };
        for (id, state) in &self.rules {
            report.canaries.extend(state.canary.as_ref().map(|running| running.canary.clone()));
            report.expired.extend(state.has_expired.then(|| id.clone()));
            if let Some(error) = state.error.clone() {
                let kept = state.stored.as_ref().map(|(revision, _)| revision.clone());
                report.rejected.push(Rejection { id: id.clone(), error, kept });
            }
        }
        report
    }

    fn end(&mut self, canary: &Canary, reason: EndReason) {
        self.end_with(canary, reason, None, None);
    }

    fn end_with(
        &mut self,
        canary: &Canary,
        reason: EndReason,
        error: Option<String>,
        counts: Option<Counts>,
    ) {
        let (rule_id, rule) = (canary.id.clone(), canary.rule["name"].as_str().map(str::to_owned));
        log!(info, ?rule_id, rule, reason = in_words(reason), "canary ended");
        if self.ended.len() == ENDINGS_REMEMBERED {
            self.ended.pop_front();
        }
        let (id, token) = (canary.id.clone(), canary.token.clone());
        self.ended.push_back(EndedCanary { id, token, reason, error, counts });
    }
}

impl RuleState {
    fn summary(&self) -> Option<Summary> {
        let (revision, version) = self.stored.clone()?;
        Some(Summary { revision, version, enabled: self.enabled })
    }

    /// The version that this machine should run, if any.
    fn version(&self) -> Option<&RuleVersion> {
        let stored = self.stored.as_ref().filter(|_| self.enabled).map(|(_, version)| version);
        self.canary.as_ref().map(|running| &running.version).or(stored)
    }

    fn store(&mut self, id: &str, revision: &str, json: &Value, behaviors: &Behaviors) {
        if json.is_null() {
            (self.stored, self.error) = (None, None);
            return;
        }
        let rule = match &self.stored {
            Some((known, version)) if known == revision => Ok(version.rule.clone()),
            _ => read_rule(json),
        };
        match rule.and_then(|rule| behaviors.complete(rule)) {
            Ok(version) => (self.stored, self.error) = (Some((revision.to_owned(), version)), None),
            Err(error) if self.error.as_ref() == Some(&error) => {}
            Err(error) => {
                self.error = Some(error.clone());
                let rule_id = id.to_owned();
                let why = "cannot run this rule; its last good version, if any, stays";
                log!(warn, ?rule_id, ?error, "{why}");
            }
        }
    }
}

impl Behaviors {
    fn read(saved: &BTreeMap<String, Value>) -> Self {
        let read = |json| Action::from_json(json).map_err(|problems| problems.to_string());
        Self(saved.iter().map(|(name, json)| (name.clone(), read(json))).collect())
    }

    fn complete(&self, rule: Rule) -> Result<RuleVersion, String> {
        let action = match rule.behavior().map(|name| self.0.get(name)) {
            None => rule.action.clone(),
            Some(Some(saved)) => saved.clone()?,
            Some(None) => return Err("action.name: is not one of the app's behaviours".to_owned()),
        };
        rule.accepts(&action).map_err(|problems| problems.to_string())?;
        Ok(RuleVersion { rule, action })
    }
}

fn read_rule(json: &Value) -> Result<Rule, String> {
    Rule::from_json(json).map_err(|problems| problems.to_string())
}

fn in_words(reason: EndReason) -> &'static str {
    match reason {
        EndReason::BaseChanged => "a submit, promotion, withdrawal or disable",
        EndReason::Deleted => "the rule was deleted",
        EndReason::Replaced => "a newer canary arrived",
        EndReason::Rejected => "this agent cannot run it",
        EndReason::Expired => "its time was up",
        EndReason::Guard => "its guard fired",
        EndReason::Other => "unknown",
    }
}
