//! Where a rule is enabled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidegate_shared::file::{LabelSettings, Labels};

/// A machine's own setting beats a label's, which beats `enabled`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub enabled: bool,
    /// Machines' own settings.
    pub machines: BTreeMap<String, bool>,
    #[serde(rename = "label_settings", default, skip_serializing_if = "<[_]>::is_empty")]
    pub by_label: LabelSettings,
}

impl Settings {
    /// The same for all machines.
    pub fn all(enabled: bool) -> Self {
        Self { enabled, ..Self::default() }
    }

    pub fn enabled_on(&self, machine: &str, labels: &Labels) -> bool {
        self.machines.get(machine).copied().unwrap_or_else(|| self.enabled_for(labels))
    }

    /// For a machine with no setting of its own.
    pub fn enabled_for(&self, labels: &Labels) -> bool {
        self.by_label.for_machine(labels).map_or(self.enabled, |setting| setting.enabled)
    }

    /// Whether any setting says `enabled`, though it may be for machines that are yet to come.
    pub fn any_says(&self, enabled: bool) -> bool {
        self.enabled == enabled
            || self.by_label.any_says(enabled)
            || self.machines.values().any(|own| *own == enabled)
    }

    pub fn are_uniform(&self) -> bool {
        self.machines.is_empty() && self.by_label.is_empty()
    }
}
