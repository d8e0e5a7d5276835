//! What a lookup finds.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

/// What one value has of a rule's budgets.
#[derive(Serialize, ToSchema)]
pub(crate) struct Lookup {
    /// A row for each cluster limit, and one for each machine of any other. By limit, then machine.
    pub limits: Vec<KeyUsage>,
    /// The machines that have no row, or whose calls a cluster limit's row may lack. By name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub missing: Vec<MissingMachine>,
}

/// One value's budget in one limit.
#[derive(Serialize, ToSchema)]
pub(crate) struct KeyUsage {
    /// The limit's position among the rule's limits, from 0.
    pub limit: usize,
    /// Absent for a cluster limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// The token of the canary whose limit this is, if it is not the stored rule's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<String>,
    /// The value's override, or else the limit's threshold.
    pub threshold: u64,
    /// What its calls have spent, of what still counts. Leases are left out.
    pub used: u64,
    /// What it could spend now. It is 0 during a ban.
    pub remaining: u64,
    /// When its whole budget is back, if it makes no more calls.
    #[schema(value_type = String, format = DateTime)]
    pub resets_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub banned_until: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct MissingMachine {
    pub machine: String,
    pub reason: MissingReason,
    /// The reason in words that follow the machine's name, such as `is offline`.
    pub message: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MissingReason {
    Offline,
    Stopped,
    Stalled,
    TooOld,
    NotRunning,
    Fallback,
    OtherKeeper,
    Canary,
}

impl MissingMachine {
    pub(super) fn new(machine: String, reason: MissingReason) -> Self {
        let message = match reason {
            MissingReason::Offline => "is offline",
            MissingReason::Stopped => "has been shut down",
            MissingReason::Stalled => "did not answer in time",
            MissingReason::TooOld => "needs a newer agent to answer",
            MissingReason::NotRunning => "does not run this rule",
            MissingReason::Fallback => "cannot reach the keeper, and decides by its own share",
            MissingReason::OtherKeeper => "counts with another keeper, or has yet to meet this one",
            MissingReason::Canary => "runs a canary, whose extra calls and bans are not shown here",
        };
        Self { machine, reason, message }
    }
}
