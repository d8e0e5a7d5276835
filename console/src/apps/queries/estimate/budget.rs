//! A rate limit replayed on whole seconds, which is as fine as agents report.

use std::collections::VecDeque;

use tidegate_shared::rule::{Algorithm, Cost, Rate};

/// What one budget for all sources met: a machine's, or the cluster's.
pub(super) struct Budget {
    pub calls: u64,
    pub refused: u64,
}

/// How many calls, given for each second from `from` on, a single budget would have refused.
pub(super) fn refusals(rate: &Rate, from: i64, calls: &[u64]) -> u64 {
    let cost = if let Cost::Fixed(cost) = rate.cost { cost.max(1) } else { 1 };
    let (threshold, period) = (rate.threshold as f64 / cost as f64, rate.period_ms as f64 / 1e3);
    if let Some(calendar) = rate.period().calendar() {
        // The seconds at hand are too few to hold two boundaries.
        let left =
            calendar.window_at(from.unsigned_abs() * 1_000).end / 1_000 - from.unsigned_abs();
        let (before, after) = calls.split_at(calls.len().min(left as usize));
        let over = |calls: &[u64]| {
            calls.iter().copied().fold(0, u64::saturating_add).saturating_sub(threshold as u64)
        };
        return over(before).saturating_add(over(after));
    }
    let calls = calls.iter().map(|calls| *calls as f64);
    let refused = match rate.algorithm {
        _ if rate.threshold == 0 => calls.sum(),
        Algorithm::SlidingWindow => window(calls, threshold.floor(), period, true),
        Algorithm::FixedWindow => window(calls, threshold.floor(), period, false),
        Algorithm::TokenBucket => {
            let burst = rate.burst.map_or(threshold, |burst| burst as f64 / cost as f64);
            bucket(calls, threshold / period, burst)
        }
        Algorithm::Queue => {
            let waiting = threshold / period * rate.max_wait_ms as f64 / 1e3;
            bucket(calls, threshold / period, waiting + 1.0)
        }
    };
    refused.round() as u64
}

fn window(calls: impl Iterator<Item = f64>, threshold: f64, period: f64, slides: bool) -> f64 {
    let length = period.round().max(1.0);
    let threshold = threshold * length / period;
    let (mut admitted, mut spent, mut refused) = (VecDeque::new(), 0.0, 0.0);
    for calls in calls {
        if admitted.len() == length as usize {
            let leaving = if slides { 1 } else { admitted.len() };
            spent -= admitted.drain(..leaving).sum::<f64>();
        }
        let passed = calls.min(threshold - spent).max(0.0);
        admitted.push_back(passed);
        spent += passed;
        refused += calls - passed;
    }
    refused
}

fn bucket(calls: impl Iterator<Item = f64>, refill: f64, capacity: f64) -> f64 {
    let (mut tokens, mut refused) = (capacity, 0.0);
    for calls in calls {
        let passed = calls.min((tokens + refill).floor());
        tokens = (tokens + refill - passed).min(capacity);
        refused += calls - passed;
    }
    refused
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tidegate_shared::rule::Rule;

    use super::*;

    #[test]
    fn each_algorithm_meets_the_same_burst_in_its_own_way() {
        for (mut limit, expected) in [
            (json!({"threshold": 10}), 40),
            (json!({"threshold": 0}), 65),
            (json!({"threshold": 20, "cost": 2}), 40),
            (json!({"threshold": 20, "period_ms": 2_000}), 40),
            (json!({"threshold": 20, "period_ms": 2_000, "algorithm": "fixed_window"}), 25),
            (json!({"threshold": 10, "algorithm": "token_bucket", "burst": 30}), 10),
            (json!({"threshold": 10, "algorithm": "queue", "max_wait_ms": 1_000}), 29),
            (json!({"threshold": 20, "calendar": "hour"}), 25),
            (json!({"threshold": 20, "calendar": "month"}), 45),
        ] {
            limit["kind"] = "rate".into();
            let rule =
                json!({"name": "r", "type": "web", "targets": [{"path": "/"}], "limits": [limit]});
            let rule = Rule::from_json(&rule).unwrap();
            let rate = rule.limits[0].rate().unwrap();
            assert_eq!(refusals(rate, 3_598, &[0, 30, 30, 5]), expected, "{rate:?}");
        }
    }
}
