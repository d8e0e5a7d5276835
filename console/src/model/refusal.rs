//! A record of refusals as the console keeps it. Times are milliseconds since 1970.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tidegate_shared::digest::KeyDigest;
use tidegate_shared::protocol::{Cause, Evidence, KEY_CHECK};

use super::App;

pub(crate) const HOUR_MS: i64 = 3_600_000;
pub(crate) const REFUSALS_KEPT_MS: i64 = 7 * 24 * HOUR_MS;
/// The low bits of a record's number, which tell apart machines that send one id.
pub(crate) const SENDER_BITS: u32 = 15;

/// The refusals of one key, by one limit and for one cause, on one machine.
#[derive(Debug, Clone, Default)]
pub(crate) struct Refusal {
    pub number: i64,
    pub machine: String,
    pub rule_id: String,
    pub first_at: i64,
    pub last_at: i64,
    pub count: i64,
    pub grounds: Grounds,
}

/// All that explains a record, so that it outlives its rule and revision.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Grounds {
    /// The rule's name when the record came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_canary: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_catch_all: bool,
    pub limit: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    pub cause: Cause,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    pub evidence: Evidence,
    /// Empty if the record's revision was no longer the rule's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traits: Vec<Trait>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<u64>,
    /// A cluster budget's key, sealed, and the check of the key that sealed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed: Option<[KeyDigest; 2]>,
}

/// What a limit's definition adds to the meaning of its figures.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trait {
    /// It has no `per`.
    Common,
    /// Each machine counts for itself.
    Local,
    Bucket,
    Costs,
    Statuses,
    /// The statuses that it counts are all errors.
    Failures,
    /// The refusal began a ban.
    Bans,
    Watch,
}

/// A record on its way to the history file.
#[derive(Debug, Clone, Default)]
pub(crate) struct NewRefusal {
    pub record: Refusal,
    pub group: RefusalGroup,
    /// How much it looks like part of a flood. It is negative only for a catch-all.
    pub weight: i64,
    pub ignores_case: bool,
    pub values: Vec<KeyDigest>,
    pub addresses: Vec<KeyDigest>,
}

/// One rule's records of one hour.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct RefusalGroup {
    pub app: i64,
    /// Empty for all rules that the console does not have, so that no agent can multiply groups.
    pub rule_id: String,
    pub hour: i64,
    /// The app's [`App::key_check`], or 0 for digests that any other key made.
    pub key_check: i64,
}

/// What a span of time lacks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Lack {
    /// Records that the console had no room for.
    pub dropped: i64,
    /// Refusals that agents counted in catch-alls.
    pub merged: i64,
    pub from: i64,
    pub until: i64,
}

/// What is new of one app's records.
#[derive(Default)]
pub(crate) struct RefusalBatch {
    pub records: Vec<NewRefusal>,
    pub lacks: HashMap<RefusalGroup, Lack>,
}

impl App {
    /// Stands for it in records, which a later app of its name must not inherit.
    pub fn number(&self) -> i64 {
        hash(&format!("{}\n{}", self.name, self.id))
    }

    /// What an agent that has its present key sends as a record's `key_check`.
    pub fn key_check(&self) -> KeyDigest {
        self.key.seal(KeyDigest(0), KEY_CHECK)
    }
}

impl Refusal {
    /// `id` must be under 2⁴⁸.
    pub fn number_of(id: u64, app: i64, machine: &str) -> i64 {
        (id as i64) << SENDER_BITS | hash(&format!("{app}\n{machine}")) & ((1 << SENDER_BITS) - 1)
    }

    /// As its references hold it.
    pub fn id(&self) -> u64 {
        (self.number >> SENDER_BITS) as u64
    }
}

impl RefusalGroup {
    pub fn id(&self) -> i64 {
        let Self { app, rule_id, hour, key_check } = self;
        hash(&format!("{app} {hour} {key_check} {rule_id}"))
    }
}

impl Default for Lack {
    fn default() -> Self {
        Self { dropped: 0, merged: 0, from: i64::MAX, until: 0 }
    }
}

impl Lack {
    pub fn add(&mut self, other: Self) {
        self.dropped = self.dropped.saturating_add(other.dropped);
        self.merged = self.merged.saturating_add(other.merged);
        (self.from, self.until) = (self.from.min(other.from), self.until.max(other.until));
    }
}

/// The size to cut the largest groups down to, so that they give up `excess` in all.
pub(crate) fn fair_level(sizes: impl IntoIterator<Item = i64>, excess: i64) -> i64 {
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    let (mut sum, mut level) = (0, 0);
    for (taken, size) in (1..).zip(sizes) {
        if size <= level {
            break;
        }
        sum += size;
        level = ((sum - excess) / taken).max(0);
    }
    level
}

fn hash(text: &str) -> i64 {
    let digest = Sha256::digest(text);
    i64::from_le_bytes(std::array::from_fn(|at| digest[at]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_largest_groups_give_way() {
        let level = |excess| fair_level([10, 100, 1, 60], excess);
        assert_eq!([0, 30, 60, 150, 1_000].map(level), [100, 70, 50, 6, 0]);
    }
}
