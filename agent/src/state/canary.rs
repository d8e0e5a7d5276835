//! A canary on this machine, and the two ways in which it ends by itself.

use std::collections::VecDeque;

use tidegate_shared::protocol::{Canary, Counts, EndReason};
use tidegate_shared::rule::{Action, Rule};
use tidegate_shared::time::Nanos;

const GUARD_SPAN: Nanos = Nanos::seconds(10);

/// A rule that can run, stored or a canary, with any behaviour looked up.
#[derive(Clone)]
pub(crate) struct RuleVersion {
    pub rule: Rule,
    pub action: Action,
}

pub(crate) struct RunningCanary {
    pub canary: Canary,
    pub version: RuleVersion,
    started: Nanos,
    /// The rule's totals at each review within the guard's span, and at the one before.
    totals: VecDeque<(Nanos, Counts)>,
}

impl RunningCanary {
    pub fn new(canary: Canary, version: RuleVersion, totals: Counts, now: Nanos) -> Self {
        Self { canary, version, started: now, totals: [(now, totals)].into() }
    }

    /// Why the canary must end now, if it must, and for its guard the counts that decided it.
    pub fn review(&mut self, totals: Counts, now: Nanos) -> Option<(EndReason, Option<Counts>)> {
        if self.canary.ttl_ms.is_some_and(|ttl| now - self.started >= Nanos::millis(ttl)) {
            return Some((EndReason::Expired, None));
        }
        let guard = self.canary.guard?;
        self.totals.push_back((now, totals));
        while self.totals.get(1).is_some_and(|(at, _)| *at + GUARD_SPAN <= now) {
            self.totals.pop_front();
        }
        let recent = totals - self.totals.front()?.1;
        let matched = recent.admitted + recent.refused + recent.would_refuse;
        let is_over = recent.refused as f64 * 100.0 > guard.max_refused_percent * matched as f64;
        (matched >= guard.min_calls && is_over).then_some((EndReason::Guard, Some(recent)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The second in which a guard of 50% and 100 calls fires, given each second's calls.
    fn fires_at(seconds: &[(u64, u64)]) -> Option<usize> {
        let rule = json!({"name": "r", "type": "web", "targets": [{"path": "/"}], "limits": [{"kind": "hint"}]});
        let canary = json!({"id": "r", "token": "t", "base": "b", "rule": rule, "guard": {"max_refused_percent": 50, "min_calls": 100}});
        let version =
            RuleVersion { rule: Rule::from_json(&rule).unwrap(), action: Action::default() };
        let mut totals = Counts { admitted: 5, refused: 9_999, would_refuse: 0 };
        let mut running = RunningCanary::new(
            serde_json::from_value(canary).unwrap(),
            version,
            totals,
            Nanos::ZERO,
        );
        seconds.iter().zip(1..).position(|(&(admitted, refused), second)| {
            totals += Counts { admitted, refused, would_refuse: 0 };
            running.review(totals, Nanos::seconds(second)).is_some()
        })
    }

    #[test]
    fn a_guard_judges_only_the_canary_s_last_ten_seconds() {
        assert_eq!(fires_at(&[(50, 50); 30]), None);
        assert_eq!(fires_at(&[(0, 9); 30]), None);
        assert_eq!(fires_at(&[(0, 30); 30]), Some(3));
        assert_eq!(fires_at(&[[(100, 0); 20], [(0, 100); 20]].concat()), Some(25));
    }
}
