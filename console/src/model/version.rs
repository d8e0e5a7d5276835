//! Versions of the things that people change. One covers what people did to its own thing, and so
//! stays the same while other things change and machines come and go.

use std::collections::BTreeSet;

use serde::Serialize;
use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::Action;

use super::secret::digest;
use super::{Account, App, Ending, StoredRule};

/// Which parts of a rule have changed since some version.
pub(crate) struct Drift<'a> {
    /// The revision of that version, if the rule has another now.
    pub revision: Option<&'a str>,
    pub settings: bool,
    pub canaries: bool,
}

pub(crate) fn version_of(content: &impl Serialize) -> String {
    let mut version = digest(&serde_json::to_string(content).unwrap_or_default());
    version.truncate(16);
    version
}

pub(crate) fn behavior_version(action: &Action) -> String {
    version_of(action)
}

pub(crate) fn switch_version(switch: Switch) -> String {
    version_of(&switch)
}

impl StoredRule {
    /// Covers its content, where it is enabled, and what people and guards did to its canaries.
    pub fn version(&self) -> String {
        format!("{}-{}-{}", self.revision, self.settings_version(), self.canaries_version())
    }

    pub fn drift_since<'a>(&self, version: &'a str) -> Drift<'a> {
        let mut parts = version.split('-');
        Drift {
            revision: parts.next().filter(|it| *it != self.revision),
            settings: parts.next() != Some(&self.settings_version()),
            canaries: parts.next() != Some(&self.canaries_version()),
        }
    }

    /// Drops the own settings of machines that are gone, which leaves the version as it is.
    pub fn forget_settings_of(&mut self, machines: &BTreeSet<String>) {
        let version = self.settings_version();
        self.settings.machines.retain(|name, _| !machines.contains(name));
        self.settings_alias = Some([version_of(&self.settings), version]);
    }

    fn settings_version(&self) -> String {
        match (version_of(&self.settings), &self.settings_alias) {
            (own, Some([alias, version])) if own == *alias => version.clone(),
            (own, _) => own,
        }
    }

    fn canaries_version(&self) -> String {
        let records = self.canaries.iter().map(|(key, record)| {
            let by_hand = matches!(record.ended, Some((Ending::Withdrawn | Ending::Disabled, _)));
            (&key.token, by_hand.then_some(&key.machine))
        });
        // Once for each push, so that nobody promotes it unawares, nor is stopped for each machine.
        let judged = self.canaries.iter().filter_map(|(key, record)| {
            matches!(record.ended, Some((Ending::Guard, _))).then_some(&key.token)
        });
        version_of(&(BTreeSet::from_iter(records), BTreeSet::from_iter(judged)))
    }
}

impl App {
    /// Covers what goes when the machine is forgotten: its own settings, and its canaries.
    pub fn machine_version(&self, name: &str) -> String {
        let held = self.rules.values().filter_map(|stored| {
            let canaries = stored.open_canaries().filter(|(key, _)| key.machine == name);
            let canaries = Vec::from_iter(canaries.map(|(key, _)| &key.token));
            let own = stored.settings.machines.get(name);
            (own.is_some() || !canaries.is_empty()).then_some((&stored.id, own, canaries))
        });
        version_of(&(name, Vec::from_iter(held)))
    }
}

impl Account {
    pub fn version(&self) -> String {
        version_of(&(&self.id, &self.access))
    }
}
