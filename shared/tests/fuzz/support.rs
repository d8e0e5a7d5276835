//! Samples, and the checks that several targets make.

use std::sync::LazyLock;

use serde_json::{Value, json};
use tidegate_shared::call::Call;
use tidegate_shared::description::Description;
use tidegate_shared::engine::{Active, Decision, Engine};
use tidegate_shared::rule::{Problems, Rule};
use tidegate_shared::time::Nanos;

use crate::fuzzer::items;

pub const START: Nanos = Nanos::seconds(1_000);
pub const RULES: &str = include_str!("samples/rules.json");
pub const CALLS: &str = include_str!("samples/calls.json");

/// Between them, they match every sample rule.
pub static SAMPLE_CALLS: LazyLock<Vec<Description>> = LazyLock::new(|| {
    Vec::from_iter(items(CALLS).iter().map(|call| Description::from_json(call).unwrap()))
});

pub fn engine_after(earlier: &Engine, rules: &[Rule]) -> Engine {
    let active = rules.iter().map(|rule| Active::new(&rule.name, rule.clone()));
    earlier.with_rules(active, START)
}

/// A rule that refuses every call to `target`.
pub fn refusing(target: Value) -> Result<Rule, Problems> {
    let call_type = if target.get("path").is_some() { "web" } else { "method" };
    let limit = json!({"kind": "rate", "threshold": 0});
    Rule::from_json(
        &json!({"name": "a", "type": call_type, "targets": [target], "limits": [limit]}),
    )
}

/// Whether a rule from [`refusing`] matches. The engine's index and the tester must agree.
pub fn matches(rule: &Rule, call: &Call) -> bool {
    let engine = engine_after(&Engine::default(), std::slice::from_ref(rule));
    let is_refused = matches!(engine.decide(call, START), Decision::Refuse(_));
    assert_eq!(is_refused, rule.why_not(call).is_none(), "the engine and the tester disagree");
    is_refused
}

/// A refusal names its fields and says why, in lines that are safe to print.
pub fn assert_explained(problems: &Problems) {
    for problem in problems.all() {
        assert!(!problem.field.is_empty() && !problem.message.is_empty(), "{problem:?}");
        assert_ne!(problem.message, "is not valid", "a reader gave no reason");
        assert_printable(&problem.to_string());
    }
}

pub fn assert_printable(line: &str) {
    assert!(!line.contains(char::is_control), "a control character is in {line:?}");
    assert!(line.len() < 4_096, "a line is too long to read: {line:.200}");
}
