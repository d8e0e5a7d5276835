//! Sentinel's paths and patterns, as ours.

use serde_json::{Value, json};

use crate::convert::fields::Fields;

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
