//! The `rate` limit.

use serde::Serialize;

use super::{DAY, MINUTE, Per, SECOND, Scope, Setting, period, threshold};
use crate::protocol::cluster::PoolConfig;
use crate::rule::read::{MAX_WHOLE, Node, Object, is, is_default, words};
use crate::rule::{Key, Target};

const DEFAULT_WAIT: u64 = 500;

/// `threshold` calls in `period_ms`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Rate {
    /// How many calls. Zero refuses every call.
    pub threshold: u64,
    /// In how long.
    #[serde(skip_serializing_if = "is::<SECOND>")]
    pub period_ms: u64,
    /// How calls are counted.
    #[serde(skip_serializing_if = "is_default")]
    pub algorithm: Algorithm,
    /// What a token bucket holds, if not `threshold`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst: Option<u64>,
    /// The longest wait in a queue.
    #[serde(skip_serializing_if = "is::<DEFAULT_WAIT>")]
    pub max_wait_ms: u64,
    /// How long a cold limit takes to reach its full numbers. Zero means no warm-up.
    #[serde(skip_serializing_if = "is_default")]
    pub warmup_ms: u64,
    /// A budget for each value of a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per: Option<Per>,
    /// How much a call spends.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Cost,
    /// If any, only calls answered with one of these spend.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub count_statuses: Vec<u64>,
    /// How long a refused key stays refused. Zero means no ban.
    #[serde(skip_serializing_if = "is_default")]
    pub ban_ms: u64,
    /// Another target, whose calls are counted in place of the rule's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<Target>,
    /// Whether each machine has a budget, or all share one.
    #[serde(skip_serializing_if = "is_default")]
    pub scope: Scope,
    /// Whether a machine that cannot hear the keeper of a cluster budget refuses every call.
    #[serde(skip_serializing_if = "is_default")]
    pub strict: bool,
}

words! {
    /// How a rate limit counts.
    pub enum Algorithm {
        /// No span of one period holds more than the threshold.
        SlidingWindow = "sliding_window",
        /// The threshold in each period.
        FixedWindow = "fixed_window",
        /// Refills evenly, and allows a burst.
        TokenBucket = "token_bucket",
        /// Calls wait, and leave evenly spaced.
        Queue = "queue",
    }
}

/// How much a call spends.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cost {
    /// The same for every call.
    Fixed(u64),
    /// The number that a key holds.
    Read(Key),
}

impl Default for Cost {
    fn default() -> Self {
        Self::Fixed(1)
    }
}

impl Rate {
    pub(super) fn read(object: &Object, setting: &Setting) -> Option<Self> {
        let threshold = threshold(object);
        let algorithm = object.optional("algorithm", |node| node.word());
        let per = Per::read(object, setting, true);
        let scope = object.optional("scope", |node| node.word());
        let rate = Self {
            threshold: threshold.unwrap_or_default(),
            period_ms: period(object, SECOND),
            algorithm: algorithm.unwrap_or_default(),
            burst: object.optional("burst", |node| node.whole(1..=MAX_WHOLE)),
            max_wait_ms: (object.optional("max_wait_ms", |node| node.whole(0..=5 * MINUTE)))
                .unwrap_or(DEFAULT_WAIT),
            warmup_ms: object.or_default("warmup_ms", |node| node.whole(0..=DAY)),
            cost: object.or_default("cost", |node| Cost::read(node, setting)),
            count_statuses: setting.statuses(object, "count_statuses"),
            ban_ms: object.or_default("ban_ms", |node| node.whole(0..=30 * DAY)),
            watch: setting.watch(object, per.as_ref()),
            scope: scope.unwrap_or_default(),
            strict: object.or_default("strict", |node| node.flag()),
            per,
        };
        if rate.scope == Scope::Cluster {
            rate.refuse_what_needs_one_machine(object);
        } else if rate.strict && (scope.is_some() || !object.has("scope")) {
            object.refuse("strict", "needs scope cluster, as a machine always keeps to its own budget; choose that, or remove it");
        }
        if algorithm.is_some() || !object.has("algorithm") {
            rate.refuse_what_cannot_work(object);
        }
        threshold.map(|_| rate)
    }

    fn refuse_what_cannot_work(&self, object: &Object) {
        if self.algorithm != Algorithm::TokenBucket {
            object.forbid("burst", "needs the token_bucket algorithm; choose that, or remove it");
        }
        if self.algorithm == Algorithm::Queue {
            object.forbid(
                "count_statuses",
                "cannot work with a queue, which spaces calls before they are answered",
            );
            object.forbid(
                "watch",
                "cannot work with a queue, which spaces only the rule's own calls",
            );
        } else {
            object.forbid("max_wait_ms", "needs the queue algorithm; choose that, or remove it");
        }
        if self.warmup_ms > 0 && !self.count_statuses.is_empty() {
            object.refuse(
                "warmup_ms",
                "cannot work with count_statuses, since most calls would not warm it",
            );
        }
        let overrides = self.per.iter().flat_map(|per| per.overrides.values().copied());
        let most =
            overrides.fold(self.capacity(self.threshold), |most, own| most.max(self.capacity(own)));
        if matches!(self.cost, Cost::Fixed(cost) if cost > most && most > 0) {
            object.refuse(
                "cost",
                "is more than the limit ever holds, so no call could pass; lower it",
            );
        }
    }

    fn refuse_what_needs_one_machine(&self, object: &Object) {
        for (is_used, field, why) in [
            (
                self.algorithm == Algorithm::Queue,
                "algorithm",
                "a queue spaces the calls of one machine; choose another",
            ),
            (
                self.warmup_ms > 0,
                "warmup_ms",
                "each machine warms up by itself; use a second limit for that",
            ),
            (
                !self.count_statuses.is_empty(),
                "count_statuses",
                "permits are leased before calls are answered; remove it",
            ),
            (self.ban_ms > 0, "ban_ms", "a ban would hold on one machine only; remove it"),
            (self.watch.is_some(), "watch", "watched calls lease no permits; remove it"),
        ] {
            if is_used {
                object.refuse(field, format!("cannot work with scope cluster, since {why}"));
            }
        }
        let terms = PoolConfig { period_ms: self.period_ms, ..PoolConfig::default() };
        let least = 2 * terms.refill_in_a_lease(self.threshold);
        if self.strict && self.burst.is_some_and(|burst| burst < least) {
            object.refuse("burst", format!("is too small to lease from without ever passing it; raise it to {least}, or remove strict"));
        }
    }

    /// The most that a key with this threshold can spend at once. A burst scales with an override.
    pub(crate) fn capacity(&self, threshold: u64) -> u64 {
        match self.burst {
            _ if threshold == 0 => 0,
            Some(burst) if threshold == self.threshold || self.threshold == 0 => burst,
            Some(burst) => {
                let scaled = u128::from(burst) * u128::from(threshold) / u128::from(self.threshold);
                scaled.clamp(1, MAX_WHOLE.into()) as u64
            }
            None => threshold,
        }
    }
}

impl Cost {
    pub(crate) fn key(&self) -> Option<&Key> {
        match self {
            Self::Read(key) => Some(key),
            Self::Fixed(_) => None,
        }
    }

    fn read(node: &Node, setting: &Setting) -> Option<Self> {
        if node.value.is_string() {
            setting.key(node).map(Self::Read)
        } else {
            node.whole(1..=MAX_WHOLE).map(Self::Fixed)
        }
    }
}
