//! System rules: thresholds on all inbound calls. Each threshold becomes a rule of its own.

use serde_json::{Value, json};

use super::common::{BOOKKEEPING, COMMON, round_down};
use super::degrade::percent;
use super::path;
use crate::convert::UncheckedRule;
use crate::convert::fields::{Fields, MAX_COUNT};

/// `avgLoad` is the old dashboard's word for `highestSystemLoad`.
const FIELDS: &[&str] =
    &["qps", "maxThread", "highestCpuUsage", "highestSystemLoad", "avgLoad", "avgRt"];
const INBOUND: &str =
    "covers every HTTP and gRPC request, but no other call, such as one through an RPC filter";

pub(super) fn convert(rule: &Fields) -> Vec<UncheckedRule> {
    rule.allow_only(&[FIELDS, COMMON, BOOKKEEPING]);
    let is_on = |name| rule.number(name).is_some_and(|number| number >= 0.0);
    let threshold = |name, most| is_on(name).then(|| rule.decimal(name, most)).flatten();
    let mut unchecked = Vec::new();
    if let Some(qps) = threshold("qps", MAX_COUNT) {
        rule.differs("qps", INBOUND);
        let limit = json!({"kind": "rate", "threshold": round_down(rule, "qps", qps)});
        unchecked.push(on_everything(rule, "system rate", limit));
    }
    if let Some(threads) = threshold("maxThread", MAX_COUNT) {
        rule.differs("maxThread", format!("{INBOUND}; Sentinel admits one call more than it says"));
        let limit = json!({"kind": "concurrency", "threshold": threads as u64});
        unchecked.push(on_everything(rule, "system threads", limit));
    }
    if rule.number("highestCpuUsage").is_some_and(|usage| usage > 1.0) {
        let why = "is above 1, so Sentinel ignores it; write 0.8 for 80%";
        rule.leave_out_part("highestCpuUsage", why);
    } else if let Some(usage) = threshold("highestCpuUsage", 1) {
        let why =
            format!("{INBOUND}; it measures the service that the agent watches, not its host");
        rule.differs("highestCpuUsage", why);
        let limit = json!({"kind": "cpu", "threshold_percent": percent(usage), "period_ms": 1_000});
        unchecked.push(on_everything(rule, "system cpu", limit));
    }
    // Above this load, Sentinel caps the calls in flight at its own estimate of the capacity.
    for name in ["highestSystemLoad", "avgLoad"].into_iter().filter(|name| is_on(name)) {
        let why = "becomes an adaptive limit, which tells overload by latency and not by the \
                   host's load, so the number is dropped";
        rule.differs(name, format!("{why}; it {INBOUND}"));
        unchecked.push(on_everything(rule, "system load", json!({"kind": "adaptive"})));
    }
    if is_on("avgRt") {
        let why = "has no equivalent; use an adaptive limit against overload, or a breaker on slow \
                   calls to hold a latency";
        rule.leave_out_part("avgRt", why);
    }
    if !FIELDS.iter().any(|name| is_on(name)) {
        rule.differs("", "sets no threshold, so it makes no rule");
    }
    unchecked
}

fn on_everything(source: &Fields, name: &str, limit: Value) -> UncheckedRule {
    let rule = json!({"type": "web", "targets": [path::everything(source)], "limits": [limit]});
    UncheckedRule { name: name.to_owned(), enabled: true, rule, targets_from: "" }
}
