//! "For the next hour": the one field of the form that is not a field of the rule.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidegate_shared::rule::Problem;

/// The rule with the form's own field. A stored time is shown as exact, so that it never moves.
pub fn add(rule: &Value) -> Value {
    let mut rule = rule.clone();
    if !rule["expires_at"].is_null() {
        rule["lifetime"] = "until".into();
    }
    rule
}

/// Turns the form's own field into `expires_at`, counted from `now`.
pub fn resolve(rule: &mut Value, now: Timestamp) -> Option<Problem> {
    let lifetime = rule.as_object_mut()?.remove("lifetime")?;
    let problem = |field: &str, why: &str| Problem { field: field.into(), message: why.into() };
    if lifetime == "until" {
        return rule["expires_at"].is_null().then(|| problem("expires_at", "is required"));
    }
    let end = || {
        let ms: u32 = lifetime.as_str()?.parse().ok()?;
        let start = Timestamp::from_second(now.as_second()).ok()?;
        start.checked_add(SignedDuration::from_millis(ms.into())).ok()
    };
    rule["expires_at"] = json!(end());
    rule["expires_at"].is_null().then(|| problem("lifetime", "must be one of the choices"))
}
