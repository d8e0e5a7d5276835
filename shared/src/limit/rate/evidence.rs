//! How a rate limit stood when it refused a call.

use super::warmup::WARM;
use super::{RateLimiter, cost_of};
use crate::limit::MatchedCall;
use crate::protocol::Evidence;
use crate::rule::Rate;

impl RateLimiter {
    pub(in crate::limit) fn evidence(&self, matched: &MatchedCall) -> Evidence {
        let terms = terms(&self.limit, matched);
        // A queue measures time, and not calls.
        if self.is_queue() {
            return terms;
        }
        self.with_budget(matched.budget, matched.now, |budget, quota| {
            let meter = budget.meter();
            meter.advance(quota);
            let spent = meter.spent(quota) * quota.capacity.max(1) as f64;
            let warming = (quota.warmth < WARM)
                .then(|| (quota.capacity as f64 * quota.warmth as f64 / WARM as f64).ceil() as u64);
            // A bucket's permit is spent until all of it has come back.
            let measured = Some((spent - 1e-6).max(0.0).ceil());
            Evidence { measured, capacity: warming.or(terms.capacity), ..terms }
        })
    }
}

/// What a limit's own numbers say about a call, on one machine or in a cluster.
pub(in crate::limit) fn terms(limit: &Rate, matched: &MatchedCall) -> Evidence {
    let threshold = matched.budget.threshold.unwrap_or(limit.threshold);
    let calendar = limit.period().calendar();
    Evidence {
        threshold: Some(threshold as f64),
        is_override: matched.budget.is_override(),
        capacity: Some(limit.capacity(threshold)).filter(|capacity| *capacity != threshold),
        period_ms: calendar.is_none().then_some(limit.period_ms),
        calendar: calendar.map(|it| it.unit.as_str().to_owned()),
        time_zone: calendar.map(|it| it.zone.name().to_owned()),
        cost: Some(cost_of(limit, matched)).filter(|cost| *cost != 1),
        ..Evidence::default()
    }
}
