use serde_json::{Value, json};

use crate::rule::Rule;

fn rule(target: Value, mut limit: Value) -> Value {
    limit["kind"] = "adaptive".into();
    let call_type = if target["interface"].is_null() { "web" } else { "method" };
    json!({"name": "a", "type": call_type, "targets": [target], "limits": [limit]})
}

fn on_all(limit: Value) -> Value {
    rule(path("/**"), limit)
}

fn path(path: &str) -> Value {
    json!({"path": path})
}

fn verb(verb: &str) -> Value {
    json!({"path": "/a", "methods": [verb]})
}

fn method(method: &str) -> Value {
    json!({"interface": "a.Orders", "method": method})
}

#[test]
fn the_sentence_says_every_field() {
    let limit = "Allow as many requests to /** at a time as each machine can handle";
    let priorities = json!({"critical": [path("/checkout"), verb("PUT")], "high": [path("/cart")], "low": [path("/search")]});
    for (fields, words) in [
        (json!({}), ""),
        (json!({"min": 4, "max_wait_ms": 0}), ", but at least 4; let none wait"),
        (json!({"max": 2_000}), ", and never more than 2,000"),
        (
            json!({"min": 4, "max": 9, "max_wait_ms": 50, "fair_by": "cookie.id"}),
            ", but at least 4 and never more than 9; let others wait up to 50 ms; refuse the \
             busiest values of cookie.id first",
        ),
        (json!({"priorities": {"low": [path("/a")]}}), "; under overload, serve /a last"),
        (
            json!({"priorities": priorities, "fair_by": "ip"}),
            "; under overload, serve /checkout and PUT /a first, then /cart, and /search last; \
             within a priority, refuse the busiest client IPs first",
        ),
    ] {
        let sentence = Rule::from_input(&on_all(fields)).unwrap().sentence();
        assert_eq!(sentence, format!("{limit}{words}; answer refused calls with 429."));
    }
}

#[test]
fn a_monitor_s_sentence_promises_no_count_of_refusals() {
    let mut json = on_all(json!({}));
    json["mode"] = "monitor".into();
    let sentence = |json: &Value| Rule::from_input(json).unwrap().sentence();
    assert!(sentence(&json).ends_with("; but as a monitor, only measure the calls."));
    json["limits"].as_array_mut().unwrap().push(json!({"kind": "rate", "threshold": 1}));
    assert!(sentence(&json).ends_with("what the limits other than the adaptive one would refuse."));
}

#[test]
fn each_common_mistake_names_its_field_and_its_fix() {
    let mut two = on_all(json!({}));
    two["limits"] = json!([{"kind": "adaptive"}, {"kind": "hint"}, {"kind": "adaptive"}]);
    let critical = |target, list| rule(target, json!({"priorities": {"critical": list}}));
    for (json, field, fix) in [
        (on_all(json!({"priority": "high"})), "[0].priority", "list targets under priorities"),
        (on_all(json!({"low": [path("/a")]})), "[0].low", "list targets under priorities"),
        (on_all(json!({"priorities": {"normal": []}})), "[0].priorities.normal", "is normal"),
        (on_all(json!({"fairBy": "ip"})), "[0].fairBy", "did you mean fair_by?"),
        (on_all(json!({"threshold": 5})), "[0].threshold", "bound that with min and max"),
        (on_all(json!({"per": {"key": "ip"}})), "[0].per", "give fair_by a key"),
        (on_all(json!({"scope": "cluster"})), "[0].scope", "each machine finds"),
        (on_all(json!({"min": 6, "max": 5})), "[0].min", "is over the highest limit, 5"),
        (critical(path("/**"), json!("/a")), "[0].priorities.critical", r#"write [{"path":"/a"}]"#),
        (
            critical(path("/**"), json!(["POST /a"])),
            "[0].priorities.critical[0]",
            r#"write {"path":"/a","methods":["POST"]}"#,
        ),
        (
            critical(method("*"), json!(["a.Orders.pay(a.B)"])),
            "[0].priorities.critical[0]",
            r#"write {"interface":"a.Orders","method":"pay(a.B)"}"#,
        ),
        (two, "[2].kind", "one adaptive limit"),
    ] {
        let problems = Rule::from_json(&json).expect_err(fix);
        let [only] = problems.all() else { panic!("{problems}") };
        assert!(only.field == format!("limits{field}") && only.message.contains(fix), "{only}");
    }
}

/// A slip is a fault in new input alone.
fn is_slip(json: &Value, field: &str) -> bool {
    Rule::from_json(json).unwrap();
    let problems = Rule::from_input(json).err();
    problems.inspect(|it| assert_eq!(it.first().field, field)).is_some()
}

#[test]
fn a_priority_for_calls_that_the_rule_never_gets_is_a_slip() {
    for (own, listed, is_outside) in [
        (path("/api/**"), path("/checkout"), true),
        (path("/api/**"), path("/API"), false),
        (path("/api/**"), path("/**"), false),
        (path("/api/*"), path("/api/a/b"), true),
        (path("/api/a"), path("/{version}/a/**"), false),
        (path("/*.json"), path("/a.xml"), true),
        (path("/*.json"), path("/a*"), false),
        (verb("GET"), verb("POST"), true),
        (verb("HEAD"), verb("GET"), false),
        (verb("GET"), path("/a"), false),
        (method("pay"), method("list"), true),
        (method("pay(int)"), method("pay(long)"), true),
        (method("pay(int)"), method("*"), false),
        (method("*"), json!({"interface": "a.Stock", "method": "*"}), true),
    ] {
        let json = rule(own, json!({"priorities": {"high": [listed]}}));
        assert_eq!(is_slip(&json, "limits[0].priorities.high[0]"), is_outside, "{json}");
    }
}

#[test]
fn a_target_whose_calls_all_have_a_higher_priority_is_a_slip() {
    let paying = json!({"path": "/a", "conditions": [{"key": "cookie.plan", "op": "present"}]});
    for (critical, low, is_hidden) in [
        (path("/a"), path("/A/"), true),
        (path("/a/**"), path("/a/b"), true),
        (path("/a/b"), path("/a/**"), false),
        (path("/a/*"), path("/a/*/**"), false),
        (path("/a/{id}"), path("/a/*.json"), true),
        (path("/a/*.json"), path("/a/{id}"), false),
        (json!({"path": "/a", "case_sensitive": true}), path("/a"), false),
        (verb("GET"), verb("HEAD"), true),
        (verb("POST"), path("/a"), false),
        (paying.clone(), path("/a"), false),
        (paying.clone(), paying, true),
        (method("*"), method("pay"), true),
        (method("pay"), method("pay(int)"), true),
        (method("pay(int)"), method("pay"), false),
    ] {
        let own = if low["path"].is_null() { method("*") } else { path("/**") };
        let json = rule(own, json!({"priorities": {"critical": [critical], "low": [low]}}));
        assert_eq!(is_slip(&json, "limits[0].priorities.low[0]"), is_hidden, "{json}");
    }
}
