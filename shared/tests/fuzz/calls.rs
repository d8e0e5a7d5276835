//! Keys, the values that they read from a call, and the check API's description of one.

use std::sync::LazyLock;

use http::header::COOKIE;
use http::{HeaderMap, HeaderValue, Uri};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tidegate_shared::call::{Call, Content, WebCall};
use tidegate_shared::description::Description;
use tidegate_shared::engine::{Decision, Engine};
use tidegate_shared::rule::{Problems, Rule};

use crate::fuzzer::{fuzz, samples};
use crate::support::*;

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "ip", "Host", "path", "method", "caller", "entry", "header.X-Api-Key", "query.plan", "cookie.id",
    "path.id", "form.user", "json.user.email", "json[0].a", "args.-1", "ARGS[0].user.id",
];

#[test]
fn fuzz_keys() {
    fuzz(500, KEYS, |input| {
        let key = String::from_utf8_lossy(input);
        let rule = testing(&key, "present", Value::Null).inspect_err(assert_explained);
        let Ok(rule) = rule else { return false };
        let printed = rule.keys().next().unwrap().to_string();
        assert_eq!(testing(&printed, "present", Value::Null).unwrap(), rule);
        for description in &*SAMPLE_CALLS {
            matches(&rule, &description.call());
        }
        true
    });
}

/// Each input is tried as a value, and then as a whole query, cookie line and body.
#[test]
fn fuzz_values() {
    let samples =
        ["free", "a=1&b=%20+x&a=2", "b=1; a=\"caf%C3%A9\"", r#"{"a": [1.0, {"b": null}]}"#];
    fuzz(100, &samples, |input| {
        for key in ["query.a", "cookie.a", "form.a", "json.a"] {
            let [is_present, is_absent] = ["present", "absent"]
                .map(|op| carries(&testing(key, op, Value::Null).unwrap(), input, input, input));
            // A body that cannot be read could hold anything.
            let is_unknown = key == "json.a" && is_present && is_absent;
            assert!(is_present != is_absent || is_unknown, "{key}");
        }
        let Ok(value) = str::from_utf8(input) else { return false };
        let pair = format!("a={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
        let (form, cookies) = (format!("aa=1&{pair}&b"), format!("aa=1; {pair}; b"));
        let json = json!({"aa": 1, "a": value}).to_string();
        // Past this, the value fits neither a URI nor a rule.
        if pair.len() > 30_000 {
            return false;
        }
        for key in ["query.a", "cookie.a", "form.a", "json.a"] {
            let body = if key == "json.a" { &json } else { &form };
            let verdicts = ["eq", "ne"].map(|op| {
                let rule = testing(key, op, value.into()).unwrap();
                carries(&rule, form.as_bytes(), cookies.as_bytes(), body.as_bytes())
            });
            assert_eq!(verdicts, [true, false], "{key}");
        }
        true
    });
}

#[test]
fn fuzz_call_descriptions() {
    static SAMPLE_RULES: LazyLock<Vec<Rule>> =
        LazyLock::new(|| serde_json::from_str(RULES).unwrap());
    fuzz(500, &samples(CALLS), |input| {
        let Ok(json) = serde_json::from_slice(input) else { return false };
        let read = Description::from_json(&json).inspect_err(assert_explained);
        let Ok(description) = read else { return false };
        let engine = engine_after(&Engine::default(), &SAMPLE_RULES);
        let call = Call { weight: 1, ..description.call() };
        let matched = Vec::from_iter(SAMPLE_RULES.iter().filter(|it| it.why_not(&call).is_none()));
        for _ in 0..3 {
            if let Decision::Refuse(refusal) = engine.decide(&call, START) {
                assert!(matched.contains(&refusal.rule.rule()));
            }
        }
        true
    });
}

/// A web rule with one condition or, if the key does not fit that, a method rule.
fn testing(key: &str, op: &str, value: Value) -> Result<Rule, Problems> {
    let conditions = json!([{"key": key, "op": op, "value": value}]);
    refusing(json!({"path": "/{id}/**", "conditions": conditions})).or_else(|_| {
        refusing(json!({"interface": "com.acme.Orders", "method": "*", "conditions": conditions}))
    })
}

/// Whether the rule matches a request with these parts, less any that HTTP cannot carry.
fn carries(rule: &Rule, query: &[u8], cookies: &[u8], body: &[u8]) -> bool {
    let uri = Uri::try_from([b"/a?", query].concat()).unwrap_or(Uri::from_static("/a"));
    let headers = HeaderMap::from_iter(HeaderValue::from_bytes(cookies).map(|line| (COOKIE, line)));
    let mut request = WebCall::new("POST", &uri, &headers);
    request.body = Content::of(body);
    matches(rule, &Call::web(request))
}
