use serde_json::{Value, json};

use crate::rule::{Action, Rule};

fn rule(call_type: &str, target: Value) -> Value {
    json!({"name": "a", "type": call_type, "targets": [target],
           "limits": [{"kind": "rate", "threshold": 1}]})
}

fn path(path: &str) -> Value {
    rule("web", json!({"path": path}))
}

fn method(method: &str) -> Value {
    rule("method", json!({"interface": "com.acme.Orders", "method": method}))
}

fn per(key: &str, mut rule: Value) -> Value {
    rule["limits"][0]["per"] = json!({"key": key});
    rule
}

fn condition(op: &str, value: Value) -> Value {
    rule("web", json!({"path": "/", "conditions": [{"key": "query.a", "op": op, "value": value}]}))
}

/// A fault in new input, and none in a rule that is stored.
#[track_caller]
fn assert_slip(json: &Value, field: &str, fix: &str) {
    let problems = Rule::from_input(json).expect_err(fix);
    let first = problems.first();
    assert!(first.field.ends_with(field) && first.message.contains(fix), "{problems}");
    Rule::from_json(json).unwrap();
}

#[test]
fn a_path_that_would_match_nothing_gets_its_right_spelling() {
    for (typed, fix) in [
        ("/login, /signup", "give /login and /signup a target each"),
        ("/login,/signup", "give /login and /signup a target each"),
        ("/login or /signup", "give /login and /signup a target each"),
        ("/a|/b;/c", "give /a, /b and /c a target each"),
        ("/login,", "write /login"),
        ("/login POST", "write /login, and list POST"),
        ("/api/.*", "write /api/**"),
        ("/users/<int:id>", "write {id}"),
        ("/users/[id]/cart", "write {id}"),
        ("/users/[0-9]+", "no regular expression"),
        ("/check\u{200b}out", "zero-width character (U+200B) at character 7"),
        ("/ｃart", "type c in its place"),
    ] {
        assert_slip(&path(typed), "path", fix);
    }
    for meant in ["/a,b", "/my file", "/wiki/A_(b)", "/结账（新）", "/a%2C/b", "/%2E*", "/.env*"]
    {
        Rule::from_input(&path(meant)).unwrap();
    }
}

#[test]
fn a_method_that_would_match_nothing_gets_its_right_spelling() {
    for (typed, fix) in [
        ("place(String sku, int qty)", "write place(java.lang.String,int), or place for"),
        ("place(final a.Map<K, V> all, Long[] ids)", "place(a.Map<K, V>,java.lang.Long[])"),
        ("place(sku: str)", "write place(str)"),
        ("place,cancel", "give place and cancel a target each"),
        ("Orders.place", "write place"),
        ("/com.acme.Orders/place", "write place"),
    ] {
        assert_slip(&method(typed), "method", fix);
    }
    let two = rule("method", json!({"interface": "a.B,a.C", "method": "*"}));
    assert_slip(&two, "interface", "give a.B and a.C a target each");
    for meant in
        ["place()", "place (java.lang.String, int)", "put(Map<K, ? extends V>)", "eth.call"]
    {
        Rule::from_input(&method(meant)).unwrap();
    }
}

#[test]
fn a_key_that_the_calls_never_have_is_flagged() {
    for key in ["ip", "host", "header.x-user"] {
        assert_slip(&per(key, method("place(int)")), "per.key", "never in a call with a signature");
        let of_grpc = Rule::from_input(&per(key, method("place"))).unwrap();
        assert!(of_grpc.sentence().ends_with(&format!(" Only gRPC calls have {key}.")));
    }
    assert_slip(&per("args.1", method("place(int)")), "per.key", "the first is args.0");
    let mut tested = method("place(int)");
    tested["targets"][0]["conditions"] = json!([{"key": "ip", "op": "present"}]);
    assert_slip(&tested, "conditions[0].key", "never in a call with a signature");
    Rule::from_input(&per("args.-1", method("place(int)"))).unwrap();
    assert!(Rule::from_json(&per("query.a", method("place"))).is_err());
    assert!(Rule::from_json(&per("args.0", path("/"))).is_err());
}

#[test]
fn a_number_keeps_its_digits_or_is_a_fault() {
    let number = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert_slip(&condition("eq", number("0.1234567890123456789")), "value", "put it in quotes");
    for lost in ["0.1234567890123456789", "1.00000000000000000001", "-1E-400"] {
        assert!(
            Action::check_fractions(&format!(r#"{{"\\": [true, {lost}]}}"#)).is_err(),
            "{lost}"
        );
        Action::check_fractions(&format!(r#"["\" {lost}", 1.50, 0.10000000000000001]"#)).unwrap();
    }
    for lost in ["12345678901234567890123", "-9223372036854775809"] {
        let mut returning = method("place");
        returning["action"] = json!({"kind": "value", "value": {"ids": [number(lost)]}});
        assert_slip(&returning, "action.value", "put it in quotes");
        assert!(Action::from_input(&returning["action"]).is_err());
        assert_slip(&condition("eq", number(lost)), "value", "put it in quotes");
        assert_slip(&condition("in", json!([number(lost)])), "value[0]", "put it in quotes");
        Rule::from_input(&condition("gt", lost.into())).unwrap();
    }
    for kept in ["18446744073709551615", "-9223372036854775808", "3.141592653589793"] {
        Action::check_fractions(kept).unwrap();
        let action = Action::from_input(&json!({"kind": "value", "value": number(kept)})).unwrap();
        assert_eq!(json!(action)["value"].to_string(), kept);
    }
}

#[test]
fn an_unseen_character_in_a_name_key_or_value_is_named() {
    let mut named = path("/");
    named["name"] = "check\u{200b}out".into();
    assert_slip(&named, "name", "U+200B");
    assert_slip(&per("query.ｕser", path("/")), "per.key", "type u in its place");
    assert_slip(&condition("eq", "free\u{a0}".into()), "value", "no-break space");
    assert_slip(&condition("eq", "“free”".into()), "value", "curly quote");
    for prose in ["Ana’s limit – new", "می\u{200c}خواهم", "结账\u{3000}（新）", "👩\u{200d}💻"]
    {
        named["name"] = prose.into();
        Rule::from_input(&named).unwrap();
    }
}

#[test]
fn a_count_of_one_leaves_the_users_text_as_it_is() {
    let sentence = |json| Rule::from_json(&json).unwrap().sentence();
    assert!(sentence(path("/api/calls")).starts_with("Allow 1 request to /api/calls a second"));
    let said = sentence(rule("method", json!({"interface": "requests", "method": "calls"})));
    assert!(said.starts_with("Allow 1 call to requests.calls a second"), "{said}");
}
