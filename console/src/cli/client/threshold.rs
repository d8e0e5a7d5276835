//! Changing the one number that a limit is about.

use serde_json::{Number, Value};
use tidegate_shared::rule::LimitKind;

/// Sets a rule's threshold. `limit`, a kind or a position from 1, chooses among several.
pub(super) fn set(rule: &mut Value, limit: Option<&str>, threshold: &Number) -> Result<(), String> {
    let limits = rule["limits"].as_array().map_or(&[][..], Vec::as_slice);
    let kind = |index: usize| limits[index]["kind"].as_str().unwrap_or_default();
    let is_chosen = |index: &usize| {
        limit.is_none_or(|it| it.eq_ignore_ascii_case(kind(*index)) || it.parse() == Ok(index + 1))
    };
    let fields = |index: usize| {
        let all = LimitKind::named(kind(index)).into_iter().flat_map(|kind| &kind.table.fields);
        // A threshold at its default is not spelt out.
        let in_force = all.filter(move |field| {
            let value = limits[index].get(field.name).or(field.default.as_ref());
            field.is_threshold && value.is_some_and(|value| !value.is_null())
        });
        in_force.map(move |field| (index, field.name))
    };
    let found = Vec::from_iter((0..limits.len()).filter(is_chosen).flat_map(fields));
    let listed = (0..limits.len()).map(|index| format!("{} ({})", index + 1, kind(index)));
    let listed = Vec::from_iter(listed).join(", ");
    match found[..] {
        [(index, field)] => {
            rule["limits"][index][field] = threshold.clone().into();
            Ok(())
        }
        [] if (0..limits.len()).filter(is_chosen).any(|index| kind(index) == "adaptive") => Err(
            "an adaptive limit finds its own threshold; to bound it, set its min or max and give \
             the whole rule with --file"
                .to_owned(),
        ),
        [] => Err(format!("there is no such threshold to change; the rule's limits are {listed}")),
        [(first, _), .., (last, _)] if first == last => Err(format!(
            "the {} has several thresholds; give the whole rule with --file",
            kind(first)
        )),
        _ => Err(format!("the rule has several thresholds; choose with --limit among {listed}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changed(limits: Value, limit: Option<&str>) -> Result<Value, String> {
        let mut rule = json!({"limits": limits});
        set(&mut rule, limit, &7.into()).map(|()| rule["limits"].take())
    }

    #[test]
    fn each_kind_has_its_own_field_changed() {
        for (kind, field) in [
            ("rate", "threshold"),
            ("heap", "threshold_mb"),
            ("cpu", "threshold_percent"),
            ("breaker", "error_count"),
        ] {
            let limits = |number| json!([{"kind": "hint"}, {"kind": kind, field: number}]);
            assert_eq!(changed(limits(1), None), Ok(limits(7)));
        }
        let storage = changed(json!([{"kind": "storage"}]), None);
        assert_eq!(storage, Ok(json!([{"kind": "storage", "threshold_percent": 7}])));
    }

    #[test]
    fn an_adaptive_limit_has_no_threshold_and_its_bounds_are_not_taken_for_one() {
        let adaptive = json!({"kind": "adaptive", "max": 100});
        assert!(changed(json!([adaptive]), None).unwrap_err().contains("set its min or max"));
        let both = |threshold| json!([adaptive, {"kind": "rate", "threshold": threshold}]);
        assert_eq!(changed(both(1), None), Ok(both(7)));
        assert!(changed(both(1), Some("adaptive")).unwrap_err().contains("finds its own"));
    }

    #[test]
    fn among_several_thresholds_none_is_guessed() {
        let limits = |a, b| json!([{"kind": "rate", "threshold": a}, {"kind": "concurrency", "threshold": b}]);
        assert_eq!(changed(limits(1, 1), Some("Rate")), Ok(limits(7, 1)));
        assert_eq!(changed(limits(1, 1), Some("2")), Ok(limits(1, 7)));
        for limit in [None, Some("0"), Some("3"), Some("cpu")] {
            assert!(
                changed(limits(1, 1), limit).unwrap_err().ends_with("1 (rate), 2 (concurrency)")
            );
        }
        let breaker = json!([{"kind": "breaker", "error_percent": 5, "slow_percent": 5}]);
        assert!(changed(breaker, None).unwrap_err().contains("--file"));
    }
}
