//! What several kinds of Sentinel's rules share.

use serde_json::{Value, json};

use crate::convert::fields::Fields;

/// What the dashboard and config servers add to a rule, besides `gmt*`.
pub(super) const BOOKKEEPING: &[&str] = &["id", "app", "ip", "port"];
/// What every kind of rule on a resource may have.
pub(super) const COMMON: &[&str] = &["resource", "limitApp", "regex"];
pub(super) const DAY_SECONDS: u64 = 86_400;
pub(super) const MAX_WAIT_MS: u64 = 300_000;

/// Only flow and authority rules heed `limitApp`, though every kind has the field.
pub(super) fn note_ignored_caller(rule: &Fields) {
    if rule.text("limitApp").is_some_and(|name| name != "default") {
        let why = "has no effect on this kind of rule in Sentinel, so it applies to every caller";
        rule.differs("limitApp", why);
    }
}

/// Sentinel compares whole calls with a decimal, which comes to rounding it down.
pub(super) fn round_down(rule: &Fields, name: &str, count: f64) -> u64 {
    let whole = count as u64;
    if count.fract() != 0.0 {
        let why = format!("is {count}, and becomes {whole}, which is what Sentinel admits");
        rule.differs(name, why);
    }
    whole
}

pub(super) fn note_final_slash(rule: &Fields, field: &str, path: &str) {
    if path.len() > 1 && path.ends_with('/') {
        rule.differs(field, "ends in /, which is dropped from every path before it is matched");
    }
}

/// A target for the paths that no path pattern can describe.
pub(super) fn path_test(op: &str, value: &str) -> Value {
    let condition = json!({"key": "path", "op": op, "value": value});
    json!({"path": "/**", "case_sensitive": true, "conditions": [condition]})
}

/// Sentinel's patterns must match all of a value, and a condition's may match any part.
pub(super) fn whole_match(regex: &str) -> String {
    format!("^(?:{regex})$")
}
