//! Enabling and disabling a rule by machines' labels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::rule::read::Node;

/// The most that one machine has.
pub const MAX_LABELS: usize = 64;
/// Of a key, and of a value.
pub const MAX_LABEL_CHARS: usize = 256;
/// Of one rule.
pub const MAX_LABEL_SETTINGS: usize = 100;
const MAX_SETTINGS_BYTES: usize = 16 << 10;

pub type Labels = BTreeMap<String, String>;

/// Whether a rule runs on the machines that have all these labels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LabelSetting {
    pub labels: Labels,
    pub enabled: bool,
}

/// A rule's label settings. A later one beats an earlier, and no two have the same labels.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LabelSettings(Vec<LabelSetting>);

impl LabelSettings {
    /// The setting that holds for a machine with these labels.
    pub fn for_machine(&self, labels: &Labels) -> Option<&LabelSetting> {
        self.0.iter().rfind(|setting| has_labels(labels, &setting.labels))
    }

    /// What the setting for exactly these labels says.
    pub fn of_labels(&self, labels: &Labels) -> Option<bool> {
        self.0.iter().find(|setting| setting.labels == *labels).map(|setting| setting.enabled)
    }

    /// With `setting` as the latest, in place of any other for its labels.
    pub fn with(&self, setting: LabelSetting) -> Result<Self, &'static str> {
        check_labels(&setting.labels)?;
        let mut settings = self.without(&setting.labels);
        settings.0.push(setting);
        let why = "would take the rule past 100 label settings, or 16 KiB of them; clear some";
        settings.fits().then_some(settings).ok_or(why)
    }

    pub fn without(&self, labels: &Labels) -> Self {
        Self(self.0.iter().filter(|setting| setting.labels != *labels).cloned().collect())
    }

    pub fn any_says(&self, enabled: bool) -> bool {
        self.0.iter().any(|setting| setting.enabled == enabled)
    }

    /// Their size as JSON.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|setting| serde_json::json!(setting).to_string().len()).sum()
    }

    fn fits(&self) -> bool {
        self.0.len() <= MAX_LABEL_SETTINGS && self.bytes() <= MAX_SETTINGS_BYTES
    }

    pub(super) fn read(node: &Node) -> Option<Self> {
        let settings = Self(node.list(0..=MAX_LABEL_SETTINGS, LabelSetting::read)?);
        if !settings.fits() {
            return node.fail("takes more than 16 KiB; use fewer or shorter labels");
        }
        let is_repeated = |(index, it): &(usize, &LabelSetting)| {
            settings[..*index].iter().any(|earlier| earlier.labels == it.labels)
        };
        match settings.iter().enumerate().find(is_repeated) {
            Some((_, it)) => node.fail(format!("has {} twice; keep one", spell_labels(&it.labels))),
            None => Some(settings),
        }
    }
}

impl std::ops::Deref for LabelSettings {
    type Target = [LabelSetting];

    fn deref(&self) -> &[LabelSetting] {
        &self.0
    }
}

impl LabelSetting {
    fn read(node: &Node) -> Option<Self> {
        node.object(|object| {
            let labels = object.required("labels", |node| {
                let pairs = node.map(|key, value| match value.value.as_str() {
                    Some(text) => Some((key.to_owned(), text.trim().to_owned())),
                    None => value.fail(format!("needs the value of {key:?} as text, in quotes")),
                });
                let labels = Labels::from_iter(pairs?);
                check_labels(&labels).map_or_else(|why| node.fail(why), |()| Some(labels))
            });
            let enabled = object.required("enabled", |node| node.flag());
            Some(Self { labels: labels?, enabled: enabled? })
        })
    }
}

/// "disabled where zone=b".
impl std::fmt::Display for LabelSetting {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let state = if self.enabled { "enabled" } else { "disabled" };
        write!(f, "{state} where {}", spell_labels(&self.labels))
    }
}

pub fn has_labels(machine: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| machine.get(key) == Some(value))
}

/// "tier=web and zone=b".
pub fn spell_labels(labels: &Labels) -> String {
    Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(" and ")
}

/// A setting need not match any machine yet, so slips must be caught by their form.
fn check_labels(labels: &Labels) -> Result<(), &'static str> {
    let texts = || labels.iter().flat_map(|(key, value)| [key, value]);
    if labels.is_empty() {
        Err("needs at least one label")
    } else if labels.len() > MAX_LABELS {
        Err("has more than 64 labels, which no machine has")
    } else if labels.contains_key("") {
        Err("has a label with no key")
    } else if texts().any(|text| text.chars().count() > MAX_LABEL_CHARS) {
        Err("has a key or value of more than 256 characters, which no machine has")
    } else if texts().any(|text| text.trim() != text) {
        Err("has a key or value with spaces around it; remove them")
    } else {
        Ok(())
    }
}
