//! What an agent records of the calls that it refuses.

use serde::{Deserialize, Serialize};

use super::cluster::KeyDigest;

/// Repeats fold into a record for this long after its first refusal.
pub const FOLD_SECONDS: u64 = 240;
/// The most values, and the most addresses, that one record names.
pub const MAX_RECORD_DIGESTS: usize = 8;
/// A `key_check` is the digest 0, sealed with this id, which no record has.
pub const KEY_CHECK: u64 = u64::MAX;

/// The refusals of one key, by one limit and for one cause, on one machine.
///
/// It is sent whole whenever it has changed, so the copy with the highest `count` is the latest.
/// The figures are those of its first refusal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RefusalRecord {
    /// Random, and under 2⁴⁸. Each of its [`Reference`](super::Reference)s holds it.
    pub id: u64,
    /// For a rule from `--fallback-rules`, its name.
    pub rule_id: String,
    /// None for a canary, and for a rule from `--fallback-rules`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// If so, it has no `kind`, `evidence`, `wait_ms` or `sealed_key`, which would give away the
    /// canary's content.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_canary: bool,
    /// The limit's position among the rule's limits, from 0.
    pub limit: usize,
    /// The limit's `kind`, as a rule writes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    pub cause: Cause,
    /// What was wrong with the call, as the check API names it. Beside any cause but
    /// [`Cause::Fault`], the call was counted with all others that could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// The wait that the client was told, if any limit could tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<u64>,
    /// Keyed digests of the limit's `per` value, and then of the first calls' values under the
    /// rule's first other `per`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<KeyDigest>,
    /// Keyed digests of the first clients' addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<KeyDigest>,
    /// For a cluster limit with `per`: the budget's key before any reset, sealed with `id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed_key: Option<KeyDigest>,
    /// Tells which of the app's keys made the digests: see [`KEY_CHECK`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_check: Option<KeyDigest>,
    /// Whether it counts the refusals of many keys, which found no room for records of their own.
    /// It then has no digests or wait, and has `evidence` only if the limit has no `per`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_catch_all: bool,
    /// When its first refusal was, on the scale of [`Tick::uptime_ms`](super::Tick::uptime_ms).
    pub first_ms: u64,
    pub last_ms: u64,
    /// How many refusals it holds so far.
    pub count: u64,
}

/// How a limit stood when it refused. What the limit cannot tell is left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// The count, the calls in flight or the reading, in the unit of the threshold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<f64>,
    /// The one in force for this key. For an adaptive limit, the calls that it allowed at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// Whether the threshold is the key's own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_override: bool,
    /// For a breaker: the field whose threshold was passed, such as `error_percent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The most that a rate limit allowed, if a bucket's burst or a warm-up made that differ from
    /// its threshold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<u64>,
    /// What a rate limit counts over, unless that is a `calendar` unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calendar: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// What the call would have spent of a rate limit, unless that is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<u64>,
    /// The names of the broken rules that a `dependencies` limit lists.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub broken: Vec<String>,
}

/// Why a limit refused a call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The budget was spent, or too many calls were in flight.
    #[default]
    Count,
    /// The call cost more than the budget ever holds, as every call does at a threshold of 0.
    OverCapacity,
    /// The key was banned by an earlier refusal.
    Ban,
    /// Calls in flight held what was left of a limit with `count_statuses`.
    PlacesHeld,
    /// Its turn in a queue would have come later than the limit's `max_wait_ms`.
    QueueFull,
    /// It had a turn, but its caller could not wait, too many calls waited, or the agent stopped.
    CouldNotWait,
    /// Memory, CPU or a store was over the threshold, or was being held to it.
    Reading,
    BreakerOpen,
    /// The breaker admitted only some calls.
    BreakerRecovering,
    /// The service had asked for a pause.
    Pause,
    /// A rule that it depends on was broken.
    Dependency,
    /// An adaptive limit shed it.
    Shed,
    /// A strict cluster limit had no answer from its keeper.
    KeeperUnreachable,
    /// With the keeper lost or late, the machine had spent its share of what was left.
    FallbackShare,
    /// The rest of a cluster budget was leased to other machines.
    HeldElsewhere,
    /// A strict cluster limit had no room to track another key.
    TableFull,
    /// It lacked the key of a `per` with `missing: refuse`.
    MissingKey,
    /// The call itself was at fault.
    Fault,
    /// One that a later agent knows.
    #[serde(other)]
    Other,
}
