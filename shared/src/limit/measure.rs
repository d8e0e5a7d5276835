//! What a limit counts, which decides whether an edit keeps its counts and its pool.

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::rule::{Limit, Period, Rate};

/// The name of the pool of one of a rule's limits. `canary` is a canary's token.
pub fn pool_name(rule_id: &str, canary: Option<&str>, limits: &[Limit], index: usize) -> String {
    let limit = &limits[index];
    // The rule's earlier limits that would otherwise have the same name.
    let twins = limits[..index].iter().filter(|other| measure(other) == measure(limit)).count();
    let counts = limit.rate().map(|rate| (rate.meter(), &rate.cost));
    let period = limit.rate().map(Rate::period).or(limit.period_ms().map(Period::Millis));
    let key = limit.per().map(|per| &per.key);
    let identity = serde_json::json!([rule_id, canary, counts, period, key, twins]);
    hex::encode(&Sha256::digest(identity.to_string())[..16])
}

/// What a limit counts. Its counts mean the same under any other limit with the same measure.
#[deny(clippy::wildcard_enum_match_arm)]
pub(crate) fn measure(limit: &Limit) -> impl PartialEq + Serialize {
    let (algorithm, period, cost) = match limit {
        // Two shared limits may differ in nothing but their cost, and their pools must not be mixed.
        Limit::Rate(rate) => {
            (Some(rate.meter()), Some(rate.period()), limit.is_shared().then_some(&rate.cost))
        }
        Limit::Breaker(breaker) => (None, Some(Period::Millis(breaker.period_ms)), None),
        Limit::Concurrency(_) | Limit::Heap(_) | Limit::Cpu(_) | Limit::Storage(_) => {
            (None, None, None)
        }
        Limit::Adaptive(_) | Limit::Hint(_) | Limit::Dependencies(_) => (None, None, None),
    };
    (limit.kind(), limit.is_shared(), algorithm, period, cost, limit.per().map(|per| &per.key))
}
