//! An adaptive rule, and seconds of it as agents report them.

use serde_json::{Value, json};
use tidegate_shared::protocol::{Adaptation, Answers, ByPriority, Counts, Stats};

use super::text;

/// The rule `stay-up`, for `Orders`, whose `place` is critical and whose `search` is low.
pub fn stay_up(mode: &str) -> Value {
    let target = |method| json!([{"interface": "Orders", "method": method}]);
    let priorities = json!({"critical": target("place"), "low": target("search")});
    json!({
        "name": "stay-up",
        "type": "method",
        "mode": mode,
        "targets": target("*"),
        "limits": [{"kind": "adaptive", "priorities": priorities}],
    })
}

/// A second with 10 critical and 40 low calls. A limit loses 30 of the low ones.
pub fn second_with(stored: &Value, limit: Option<u64>, in_flight: f64) -> Stats {
    let refused = if limit.is_some() { 30 } else { 0 };
    let admitted = ByPriority { critical: 10, low: 40 - refused, ..ByPriority::default() };
    let lost = ByPriority { low: refused, ..ByPriority::default() };
    let calls = Counts { admitted: 50 - refused, refused, would_refuse: 0 };
    let answers = Answers { calls: calls.admitted, errors: 0, micros: calls.admitted * 20_000 };
    let id = || text(&stored["id"]);
    Stats {
        rules: [(id(), calls)].into(),
        rule_answers: [(id(), answers)].into(),
        rule_adaptation: [(id(), Adaptation { limit, in_flight, admitted, lost })].into(),
        calls,
        answers,
        ..Stats::default()
    }
}
