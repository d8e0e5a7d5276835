//! What the rules in force have done, for a host program's own metrics.

use std::collections::BTreeMap;

use tidegate_shared::protocol::{Adaptation, BreakerState};
use tidegate_shared::rule::Limit;

use super::Guard;
use crate::clock;

/// One rule on this machine, from [`Guard::rules`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RuleStatus {
    /// The calls that it matched, and that went ahead.
    pub admitted: u64,
    /// The calls that it refused.
    pub refused: u64,
    /// The calls that it would have refused, were it not a monitor. An adaptive limit adds none,
    /// since a monitor cannot try one.
    pub would_refuse: u64,
    /// Whether one of its breakers is open, if it has any.
    pub is_breaker_open: Option<bool>,
    /// Whether one of its cluster limits has lost its keeper, if it has any.
    pub is_on_fallback: Option<bool>,
    /// Its adaptive limit and the calls in flight now, with totals since that limit began.
    pub adaptation: Option<Adaptation>,
}

impl Guard {
    /// The rules in force, canaries included, by name.
    pub fn rules(&self) -> BTreeMap<String, RuleStatus> {
        let (engine, now) = (self.0.core.engine.load_full(), clock::now());
        let mut rules = BTreeMap::<_, RuleStatus>::new();
        for running in engine.rules() {
            // A canary may have taken another rule's name.
            let status = rules.entry(running.rule().name.clone()).or_default();
            let counts = running.counts();
            status.admitted += counts.admitted;
            status.refused += counts.refused;
            status.would_refuse += counts.would_refuse;
            status.adaptation = status.adaptation.or_else(|| running.adaptation());
            for (_, state) in running.breakers(now) {
                *status.is_breaker_open.get_or_insert(false) |= state == BreakerState::Open;
            }
            if running.rule().limits.iter().any(Limit::is_shared) {
                *status.is_on_fallback.get_or_insert(false) |= running.is_on_fallback();
            }
        }
        rules
    }
}
