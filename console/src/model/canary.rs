//! What is stored about canaries, which is everything but their content.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::CanaryLimits;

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
    pub limits: CanaryLimits,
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
