//! What is stored about canaries, which is everything but their content.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidegate_shared::rule::Rule;

use super::secret::random_id;
use super::{StoredRule, Terms};

/// How many of a rule's latest pushes keep their records after they end.
const REMEMBERED_PUSHES: usize = 10;

/// One push to one agent process.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CanaryKey {
    pub token: String,
    pub machine: String,
    pub process: String,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct CanaryRecord {
    pub author: String,
    pub started_at: Timestamp,
    pub ended: Option<(Ending, Timestamp)>,
    pub terms: Terms,
    /// Stored, so that the app's limits still count a canary whose agents are all away.
    pub weight: Weight,
    /// Present if its guard ended it.
    pub judged: Option<Judged>,
}

/// What a version of a rule costs to send and to hold, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Weight {
    pub json: usize,
    pub regexes: usize,
}

/// The calls of the 10 s in which a guard fired.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Judged {
    /// Those that the canary matched.
    pub calls: u64,
    pub refused: u64,
}

impl Weight {
    pub fn of(rule: &Rule) -> Self {
        Self { json: rule.to_json().to_string().len(), regexes: rule.regex_bytes() }
    }
}

/// Why a canary ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Withdrawn,
    Submitted,
    Promoted,
    Disabled,
    Restarted,
    Replaced,
    Rejected,
    Forgotten,
    Lost,
    Dropped,
    Expired,
    Guard,
}

impl Ending {
    /// Follows "It ended because".
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Withdrawn => "it was withdrawn",
            Self::Submitted => "the rule was submitted",
            Self::Promoted => "it was promoted",
            Self::Disabled => "the rule was disabled",
            Self::Restarted => "the agent restarted",
            Self::Replaced => "a newer canary replaced it",
            Self::Rejected => "the agent rejected it",
            Self::Forgotten => "the machine was forgotten",
            Self::Lost => "it never reached the agent",
            Self::Dropped => "the agent dropped it",
            Self::Expired => "its time was up",
            Self::Guard => "its guard fired",
        }
    }

    /// Whether the console may only have inferred this, so that a later report can prove it wrong.
    pub fn is_inferred(self) -> bool {
        matches!(self, Self::Restarted | Self::Lost | Self::Expired)
    }
}

impl StoredRule {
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

    /// Ends the rule's canaries on the given machines alone.
    pub fn end_canaries_on(&mut self, machines: &BTreeSet<String>, now: Timestamp, why: Ending) {
        self.bases.extend(machines.iter().map(|machine| (machine.clone(), random_id())));
        for (key, record) in &mut self.canaries {
            if machines.contains(&key.machine) {
                record.ended.get_or_insert((why, now));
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
