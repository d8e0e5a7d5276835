//! The push protocol: JSON text frames on a WebSocket that the agent opens.
//!
//! The agent connects to [`PUSH_PATH`]`/{app}` with `Authorization: Bearer TOKEN`, and sends a
//! [`Hello`] and then a [`Report`]. The console answers a wrong token or app with 401.
//!
//! Rules travel as raw JSON, so that one which an agent cannot read spoils nothing else. Unknown
//! messages and unknown envelope fields are ignored, and every later field must have a default.

pub mod cluster;
pub mod lookup;
mod reference;
mod refusals;
mod stats;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use reference::{REFERENCE_HEADER, Reference};
pub use refusals::{Cause, Evidence, FOLD_SECONDS, KEY_CHECK, MAX_RECORD_DIGESTS, RefusalRecord};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use stats::{Adaptation, Answers, BACKLOG_SECONDS, Busy, ByPriority, Counts, Stats, Tick};

use crate::digest::{AppKey, KeyDigest};

pub const VERSION: u32 = 1;
/// The console's route for agents, before the app's name.
pub const PUSH_PATH: &str = "/push";
/// The machine's name, percent-encoded, so that the console can say whose token it refuses.
pub const MACHINE_HEADER: &str = "x-tidegate-machine";
pub const PING_EVERY: Duration = Duration::from_secs(4);
/// A peer that has been silent this long is dead.
pub const DEAD_AFTER: Duration = Duration::from_secs(10);
/// The largest message: an app's 16 MiB of rules, and their envelopes.
pub const MAX_MESSAGE_BYTES: usize = 24 << 20;
/// Each connection's read buffer. The default would cost 136 KiB for every agent.
pub const READ_BUFFER_BYTES: usize = 4 << 10;

/// From the console.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToAgent {
    /// The part of a snapshot that all machines share, so that it is serialised once. The agent
    /// holds it until the [`Snapshot`] that follows.
    Body(Body),
    /// This machine's part. The agent applies both, and reports.
    Snapshot(Snapshot),
    /// Sent after the snapshot that holds its `base`. The agent always reports.
    Canary(Canary),
    /// The answer to a [`ToConsole::Lease`].
    Grant {
        /// That of the request.
        id: u64,
        reply: cluster::Reply,
    },
    /// The answer to a [`ToConsole::Census`].
    Census(cluster::Census),
    /// For an agent with a store: whether some machine has none, so that the console keeps every
    /// machine's cluster limits.
    Keeper { is_console: bool },
    /// Before the first snapshot, for an agent that numbers its seconds: the first that the console
    /// lacks. The agent sends its statistics from there on.
    Resume { second: u32 },
    /// For an agent that [knows keys](Hello::knows_keys): what one value has spent there.
    Lookup { id: u64, question: lookup::Question },
    /// For one such agent with a store: what the store has counted of these budgets.
    Peek { id: u64, budgets: Vec<lookup::Peek> },
    #[serde(other)]
    Unknown,
}

/// From an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToConsole {
    Hello(Hello),
    /// Sent at connect, and whenever any part of it changes.
    Report(Report),
    /// One for each second, in order.
    Stats(Box<Stats>),
    /// A request to the console as the keeper of a cluster limit.
    Lease {
        /// Pairs it with its answer.
        id: u64,
        request: Box<cluster::Request>,
    },
    /// Asks how many machines there are, for an agent whose keeper is a store.
    Census,
    /// The answer to a [`ToAgent::Lookup`].
    Found {
        id: u64,
        found: lookup::Found,
    },
    /// The answer to a [`ToAgent::Peek`]: one for each budget, or why the store gave none.
    Peeked {
        id: u64,
        peeked: Result<Vec<lookup::Peeked>, String>,
    },
    #[serde(other)]
    Unknown,
}

/// An app's stored state.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Body {
    /// Random, and new after every change to the app. Only ever compared for equality.
    pub id: String,
    /// Every rule, enabled or not.
    pub rules: Vec<Entry>,
    /// Saved actions by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub behaviors: BTreeMap<String, Value>,
    /// The switch over all of the app's rules and canaries.
    #[serde(default)]
    pub switch: Switch,
    /// For the digests of clients' values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<AppKey>,
}

/// One switch for a whole app.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    /// Rules do what they say.
    #[default]
    On,
    /// Every rule only counts.
    Monitor,
    Off,
}

/// One stored rule.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Never changes.
    pub id: String,
    /// Changes when `rule` does.
    pub revision: String,
    /// Changes when the rule's canaries must end on every machine.
    pub base: String,
    /// Whether machines without a setting of their own run it.
    pub enabled: bool,
    /// Null for a rule that is only a canary.
    #[serde(default)]
    pub rule: Value,
    /// See [`Snapshot::disabled_at`]. This is for all machines.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub disabled_at: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resets: Arc<Resets>,
}

/// The values of a rule that have been reset: each one's digest, and a salt that is mixed into the
/// key of its budgets. So its old counts, wherever they are, belong to a key that nobody uses.
pub type Resets = BTreeMap<KeyDigest, u64>;

/// How one machine differs from the [`Body`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The id of the body that this completes.
    pub id: String,
    /// By rule id: this machine's own switch.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub enabled: BTreeMap<String, bool>,
    /// By rule id: this machine's own `base`, once a canary has had to end here alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bases: BTreeMap<String, String>,
    /// By rule id: see [`Self::disabled_at`]. This is for this machine alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub disabled_at: BTreeMap<String, u64>,
}

impl Snapshot {
    /// Whether this machine runs the stored rule.
    pub fn enables(&self, entry: &Entry) -> bool {
        self.enabled.get(&entry.id).copied().unwrap_or(entry.enabled)
    }

    /// The `base` that a canary needs in order to run on this machine.
    pub fn base_of<'a>(&'a self, entry: &'a Entry) -> &'a str {
        self.bases.get(&entry.id).unwrap_or(&entry.base)
    }

    /// Grows whenever the rule is switched off for this machine, and stays when it is switched on
    /// again. So an agent that missed both still lifts the rule's bans.
    pub fn disabled_at(&self, entry: &Entry) -> u64 {
        self.disabled_at.get(&entry.id).map_or(entry.disabled_at, |own| entry.disabled_at.max(*own))
    }
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// A version of a rule that lives only in an agent's memory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub id: String,
    /// Random, and the same on every machine of one push.
    pub token: String,
    /// The canary ends when the machine's `base` for the rule differs from this.
    pub base: String,
    /// The content, which must never reach a disk.
    pub rule: Value,
    /// The agent ends the canary this long after it arrives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    /// The agent ends the canary if it refuses too much.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<CanaryGuard>,
}

/// How much a canary may refuse, of the calls that it matched in the last 10 seconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CanaryGuard {
    /// It ends above this share.
    pub max_refused_percent: f64,
    /// It never ends on fewer calls than this.
    pub min_calls: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub machine: String,
    /// Random for each process, so a new one means a restart.
    pub process: String,
    #[serde(default)]
    pub version: String,
    /// What the machine says of itself.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Whether it must have any [`ToAgent::Keeper`] before its rules, as one with a store must.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_keeper: bool,
    #[serde(default, skip_serializing_if = "HeaderSettings::is_default")]
    pub headers: HeaderSettings,
    /// See [`Tick::uptime_ms`]. An agent that gives it numbers its seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uptime_ms: Option<u64>,
    /// Whether it answers lookups and applies resets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub knows_keys: bool,
}

/// How an agent reads a request's headers, so that the console's tester can do the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct HeaderSettings {
    /// The header that names the caller, if not the usual one.
    pub caller: Option<String>,
    pub entry: Option<String>,
    pub trusted_proxies: Vec<String>,
    /// The names of the headers that mark load tests. Their values are secrets.
    pub stress: Vec<String>,
}

impl HeaderSettings {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The id of the snapshot in force, if there is one.
    pub snapshot: Option<String>,
    pub canaries: Vec<Canary>,
    /// The latest canaries that ended or never started, oldest first.
    pub ended: Vec<EndedCanary>,
    /// Stored rules that the agent cannot run.
    pub rejected: Vec<Rejection>,
    /// The ids of rules that would run, were it not past their `expires_at` by the agent's clock.
    pub expired: Vec<String>,
    /// Rules that run, but cannot do all that they say on this machine.
    pub notices: Vec<Notice>,
    pub breakers: Vec<BreakerReport>,
    /// The ids of rules with a cluster limit that is on its fallback.
    pub fallbacks: Vec<String>,
    /// Of those, the stored rules whose keeper has never answered this machine, or not for long.
    pub unheard: Vec<String>,
    /// Whether a store keeps this machine's cluster limits, in place of the console.
    pub has_cluster_store: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EndedCanary {
    pub id: String,
    pub token: String,
    pub reason: EndReason,
    /// For a rejected canary, what was wrong. It may quote the content, so it must not be stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// For a guard that fired, the counts that it judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
}

/// Why a canary ended, as far as the agent can tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    /// The machine's `base` changed: a submit, withdrawal or disable.
    BaseChanged,
    /// The rule left the snapshot.
    Deleted,
    Replaced,
    /// The agent cannot run it. Any earlier canary of the rule stays.
    Rejected,
    Expired,
    Guard,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub id: String,
    pub error: String,
    /// The revision that the agent keeps in its place, if it has a good one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
}

/// Something that keeps a running rule from doing all that it says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub id: String,
    /// A sentence for the operator. It may quote a canary, so it must not be stored.
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BreakerReport {
    pub id: String,
    /// The breaker's position among the rule's limits.
    pub limit: usize,
    #[serde(flatten)]
    pub state: BreakerState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum BreakerState {
    Closed,
    Open,
    /// It admits some calls, to see whether the service is well again.
    Recovering {
        /// From 1.
        phase: u64,
        phases: u64,
    },
}
