//! Degrade rules: circuit breakers.

use serde_json::json;

use super::common::{BOOKKEEPING, COMMON, DAY_SECONDS, note_ignored_caller};
use super::group::Groups;
use super::resource::Resource;
use crate::convert::UncheckedRule;
use crate::convert::fields::{Fields, MAX_COUNT};

const FIELDS: &[&str] =
    &["grade", "count", "timeWindow", "slowRatioThreshold", "minRequestAmount", "statIntervalMs"];
/// Versions before 1.8 wrote these, and 1.8 ignores them.
const OUTDATED: &[&str] = &["passCount", "cut", "rtSlowRequestAmount"];

#[derive(Clone, Copy)]
enum Grade {
    Slow,
    ErrorRatio,
    ErrorCount,
}

pub(super) fn convert(rule: &Fields, groups: &Groups) -> Option<UncheckedRule> {
    rule.allow_only(&[COMMON, FIELDS, OUTDATED, BOOKKEEPING]);
    rule.require(&["count", "timeWindow"]);
    note_ignored_caller(rule);
    let mut limit = json!({
        "kind": "breaker",
        "period_ms": rule.whole("statIntervalMs", 1_000..=DAY_SECONDS * 1_000).unwrap_or(1_000),
        "min_calls": rule.whole("minRequestAmount", 1..=MAX_COUNT),
        "open_ms": rule.whole("timeWindow", 1..=DAY_SECONDS).map(|seconds| seconds * 1_000),
    });
    let grade = rule.code("grade", &[Grade::Slow, Grade::ErrorRatio, Grade::ErrorCount]);
    let purpose = match grade.unwrap_or(Grade::Slow) {
        Grade::Slow => {
            let slow_ms = rule.decimal("count", DAY_SECONDS * 1_000).map(f64::round);
            if slow_ms == Some(0.0) {
                rule.leave_out("count", "must be at least 1 ms");
            }
            limit["slow_ms"] = json!(slow_ms);
            limit["slow_percent"] =
                json!(percent(rule.decimal("slowRatioThreshold", 1).unwrap_or(1.0)));
            "slow calls"
        }
        Grade::ErrorRatio => {
            let ratio = rule.decimal("count", 1);
            if ratio == Some(1.0) {
                let why = "is 1, at which Sentinel never opens; this opens when every call fails";
                rule.differs("count", why);
            }
            limit["error_percent"] = json!(ratio.map(percent));
            "error ratio"
        }
        Grade::ErrorCount => {
            // Both open above the count, and above 2.5 errors is above 2.
            limit["error_count"] = json!(rule.decimal("count", MAX_COUNT).map(f64::floor));
            "error count"
        }
    };
    let resource = Resource::of(rule, groups)?;
    if resource.is_pattern {
        rule.leave_out("regex", "is true, which needs a breaker for each path; list the paths");
    }
    Some(resource.limited(purpose, limit))
}

/// Rounded, since 0.07 times 100 is not 7.
pub(super) fn percent(ratio: f64) -> f64 {
    (ratio * 1e12).round() / 1e10
}
