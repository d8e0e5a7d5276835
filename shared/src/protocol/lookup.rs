//! What the console asks of machines and keepers about one value. None of it spends anything.

use serde::{Deserialize, Serialize};

use super::cluster::{KeyDigest, PoolConfig};

/// What a machine is asked.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub rule: String,
    /// As it was typed, for limits on each machine. It must never reach a disk or a log.
    pub value: Option<String>,
    /// The value's budgets in cluster limits.
    pub budgets: Vec<Peek>,
}

/// What a machine knows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Found {
    /// Whether it has counts for the rule.
    pub runs: bool,
    /// The token of its canary of the rule. `counts` are then the canary's.
    pub canary: Option<String>,
    /// One for each limit on this machine that the value fits.
    pub counts: Vec<Count>,
    /// One for each of the question's budgets, in order. None if it is not in that pool.
    pub holdings: Vec<Option<Holding>>,
    /// The name of its keeper, if that is a store at this moment.
    pub store: Option<String>,
}

/// How one value's budget stands in one limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Count {
    /// The limit's position among the rule's limits.
    pub limit: usize,
    pub threshold: u64,
    pub used: u64,
    pub remaining: u64,
    /// How long until none of `used` counts any more.
    pub used_ms: u64,
    /// How much longer it is banned, or 0.
    pub banned_ms: u64,
}

/// How a machine's calls differ from what the keeper has counted of one budget.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    /// The pool's, as the machine knows it.
    pub epoch: u64,
    pub is_on_fallback: bool,
    /// Permits that no call has spent, after the `stamp` of their grant.
    pub unspent: Vec<(u64, u64)>,
    /// The permits of calls whose status is not known yet.
    pub in_flight: u64,
    /// How much longer the key is banned here, which the keeper may have yet to hear, or 0.
    pub banned_ms: u64,
    /// What it has spent without a lease, and for how much longer that counts.
    pub owed: (u64, u64),
    /// The same for what a keeper last said was spent, which it would tell a new one.
    pub told: (u64, u64),
    /// Whether it has yet to tell the keeper of this epoch.
    pub must_recall: bool,
    /// Changes with each answer of the keeper about this budget.
    pub version: u64,
    /// Whether the keeper may have served an ask whose answer is still on its way.
    pub is_asking: bool,
}

/// What a keeper is asked about one budget.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Peek {
    pub pool: String,
    pub terms: PoolConfig,
    pub key: KeyDigest,
    pub threshold: u64,
    pub capacity: u64,
}

/// The keeper's answer to a [`Peek`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Peeked {
    /// It is 0 if no machine has asked this keeper about the pool.
    pub epoch: u64,
    /// The keeper's clock.
    pub now: u64,
    /// What is granted or owed, leases included.
    pub used: u64,
    /// How long until none of that counts any more.
    pub used_ms: u64,
    /// How much longer the key is paused, or 0.
    pub paused_ms: u64,
    /// How long ago that pause began.
    pub pause_age_ms: u64,
}

impl Holding {
    /// Whether it may change the keeper's count without another call.
    pub fn is_busy(&self) -> bool {
        self.is_asking || !self.unspent.is_empty() || self.owed.0 > 0 || self.in_flight > 0
    }

    /// Whether it knows of calls that the keeper of this epoch has yet to hear of.
    pub fn has_news_for(&self, epoch: u64) -> bool {
        (self.epoch != epoch || self.must_recall) && self.told.0 > 0
    }
}
