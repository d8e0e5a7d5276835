//! A rule as it is stored.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tidegate_shared::file::FileRule;
use tidegate_shared::rule::Rule;

use super::canary::{CanaryKey, CanaryRecord, Ending};
use super::disables::Disables;
use super::machine::MachineRecord;
use super::secret::random_id;
use super::settings::Settings;

/// How many of a rule's latest pushes keep their records after they end.
const REMEMBERED_PUSHES: usize = 10;

/// A rule, with where it is switched on.
#[derive(Debug, Clone, Default)]
pub(crate) struct StoredRule {
    pub id: String,
    pub name: String,
    pub revision: String,
    /// None for a rule that is only a canary.
    pub rule: Option<Rule>,
    /// The size of `rule` as JSON.
    pub bytes: usize,
    pub settings: Settings,
    /// The version of `settings` since a machine was forgotten, and the one that it stands for.
    pub settings_alias: Option<[String; 2]>,
    /// Each commit brings this up to date with `settings`.
    pub disables: Disables,
    /// A canary runs only while its machine's base stays the one that it was made against.
    pub base: String,
    /// Machines' own bases. Only a new `base` may clear one: falling back to the old `base` would
    /// revive an ended canary on an agent that was away.
    pub bases: BTreeMap<String, String>,
    pub canaries: BTreeMap<CanaryKey, CanaryRecord>,
}

/// A version of a rule that was once submitted.
pub(crate) struct Revision {
    pub revision: String,
    pub rule: Rule,
    pub author: String,
    pub at: Timestamp,
}

impl StoredRule {
    /// A new rule: disabled, and with no content yet.
    pub fn named(name: &str) -> Self {
        let (id, revision, base) = (random_id(), random_id(), random_id());
        Self { id, name: name.to_owned(), revision, base, ..Self::default() }
    }

    /// The rule as a rules file has it, unless it is only a canary.
    pub fn entry(&self) -> Option<FileRule> {
        let Settings { enabled, by_label, .. } = &self.settings;
        let label_settings = (!by_label.is_empty()).then(|| by_label.clone());
        Some(FileRule { enabled: *enabled, label_settings, rule: self.rule.clone()? })
    }

    /// Makes `rule` the new revision, which ends every canary.
    pub fn revise(&mut self, rule: Rule, now: Timestamp, why: impl Fn(&CanaryKey) -> Ending) {
        self.reword(rule);
        self.end_canaries(now, why);
    }

    /// The same for a change that leaves its meaning, and so its canaries, as they are.
    pub fn reword(&mut self, rule: Rule) {
        self.name = rule.name.clone();
        self.revision = random_id();
        self.bytes = rule.to_json().to_string().len();
        self.rule = Some(rule);
    }

    pub fn enabled_on(&self, machine: &MachineRecord) -> bool {
        self.settings.enabled_on(&machine.name, &machine.labels)
    }

    pub fn enabled_anywhere(&self) -> bool {
        self.settings.any_says(true)
    }

    /// Whether it is enabled anywhere, and not past its time.
    pub fn is_in_force(&self) -> bool {
        let now = std::time::SystemTime::now();
        self.enabled_anywhere() && !self.rule.as_ref().is_some_and(|rule| rule.has_expired(now))
    }

    pub fn base_on(&self, machine: &str) -> &str {
        self.bases.get(machine).unwrap_or(&self.base)
    }

    /// The canaries that have not ended, as far as the console knows.
    pub fn open_canaries(&self) -> impl Iterator<Item = (&CanaryKey, &CanaryRecord)> {
        self.canaries.iter().filter(|(_, record)| record.ended.is_none())
    }

    /// Ends the rule's canaries on every machine, even on those that are away.
    pub fn end_canaries(&mut self, now: Timestamp, why: impl Fn(&CanaryKey) -> Ending) {
        self.base = random_id();
        self.bases.clear();
        for (key, record) in &mut self.canaries {
            record.ended.get_or_insert((why(key), now));
        }
    }

    /// Ends the rule's canaries on `only` these machines or, with None, on all.
    pub fn end_canaries_on(&mut self, only: Option<&BTreeSet<String>>, at: Timestamp, why: Ending) {
        let Some(machines) = only else { return self.end_canaries(at, |_| why) };
        self.bases.extend(machines.iter().map(|machine| (machine.clone(), random_id())));
        for (key, record) in &mut self.canaries {
            if machines.contains(&key.machine) {
                record.ended.get_or_insert((why, at));
            }
        }
    }

    /// Drops the records of old pushes that have ended.
    pub fn prune_canaries(&mut self) {
        let pushes: BTreeSet<_> = self.canaries.values().map(|record| record.started_at).collect();
        if let Some(&oldest) = pushes.iter().rev().nth(REMEMBERED_PUSHES - 1) {
            self.canaries.retain(|_, record| record.ended.is_none() || record.started_at >= oldest);
        }
    }
}
