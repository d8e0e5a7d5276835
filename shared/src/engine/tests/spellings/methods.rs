//! Method overrides, `HEAD`, and preflights.

use super::*;

fn restated(method: &str) -> [Value; 10] {
    [
        header("X-HTTP-Method-Override", method),
        header("X-HTTP-Method", method.to_lowercase()),
        header("X-Method-Override", ["POST", method]),
        header("X-Method-Override", format!("POST , {method}")),
        json!({"uri": format!("/?a=1&%5Fmethod={method}")}),
        body(&format!("a=1&_method={}", method.to_lowercase())),
        header("X_HTTP_Method_Override", method),
        json!({"uri": format!("/?.method={method}")}),
        with(header("content-type", "application/json"), json!({"body": {"_method": method}})),
        header("X-HTTP-Method", format!("A,B,C,D,E,F,G,H,I,J,{method}")),
    ]
    .map(|call| with(call, json!({"method": "POST"})))
}

fn preflight(ip: &str, more: Value) -> Value {
    let headers = json!({"origin": "https://a.test", "access-control-request-method": "GET"});
    json!({"method": "OPTIONS", "ip": ip, "headers": with(headers, more)})
}

#[test]
fn a_target_matches_either_method_and_an_exception_only_both() {
    let on = |methods: &[&str]| json!([{"path": "/", "methods": methods}]);
    for call in restated("DELETE") {
        let described = request(call.clone());
        for methods in [["POST"], ["DELETE"]] {
            assert!(matches(json!({"targets": on(&methods)}), &described), "{call}");
            assert!(matches(json!({"except": on(&methods)}), &described), "{call}");
            let condition = json!([{"key": "method", "op": "eq", "value": methods[0]}]);
            let targets = json!([{"path": "/", "conditions": condition}]);
            assert!(matches(json!({"targets": targets}), &described), "{call}");
            assert!(!exempts("method", "eq", methods[0], call.clone()), "{call}");
        }
    }
    for call in restated("DELETE").into_iter().take(9).map(request) {
        assert!(!matches(json!({"targets": on(&["PUT"])}), &call));
        assert!(!matches(json!({"except": on(&["POST", "DELETE"])}), &call));
    }
}

#[test]
fn neither_an_override_nor_head_buys_a_second_budget() {
    let calls = [json!({"method": "DELETE"})].into_iter().chain(restated("DELETE"));
    assert_eq!(per(1, json!({"key": "method"})).admits_each(calls), 1);
    let calls = ["GET", "HEAD", "head"].map(|method| json!({"method": method}));
    assert_eq!(per(1, json!({"key": "method"})).admits_each(calls.clone()), 1);
    assert_eq!(per(1, json!({"key": "method", "overrides": {"HEAD": 2}})).admits_each(calls), 3);
    for (own, given, expected) in
        [("GET", "HEAD", true), ("HEAD", "HEAD", true), ("HEAD", "GET", false)]
    {
        assert_eq!(holds("method", "eq", json!(own), json!({"method": given})), expected);
    }
}

#[test]
fn a_browser_s_preflights_spend_a_budget_of_their_own() {
    let bench = per(10, json!({"key": "ip"}));
    let pair = || [preflight("10.0.0.1", json!({})), json!({"ip": "10.0.0.1"})];
    assert_eq!((0..10).map(|_| bench.admits_each(pair())).sum::<usize>(), 20);
    assert_eq!(bench.admits_each(pair()), 0);
    assert_eq!(Bench::with(per_second(1)).admits_each(pair()), 1);
}

#[test]
fn preflights_without_the_key_go_by_address_at_ten_times_the_threshold() {
    for (missing, admitted) in [("shared", 30), ("refuse", 30), ("skip", 99)] {
        let bench = per(3, json!({"key": "header.x-api-key", "missing": missing}));
        for ip in ["10.0.0.1", "10.0.0.2"] {
            assert_eq!(bench.admits_calls(&request(preflight(ip, json!({}))), 99), admitted);
        }
        assert_eq!(bench.admits_calls(&request(header("x-api-key", "10.0.0.1")), 9), 3);
    }
}

#[test]
fn a_request_that_only_resembles_a_preflight_spends_the_usual_budget() {
    let like = |headers| preflight("10.0.0.1", headers);
    for call in [
        like(json!({"authorization": "Bearer a"})),
        like(json!({"cookie": "a=b"})),
        like(json!({"content-length": "1"})),
        like(json!({"transfer-encoding": "chunked"})),
        like(json!({"x-http-method-override": "GET"})),
        like(json!({"origin": []})),
        like(json!({"access-control-request-method": []})),
        with(like(json!({})), json!({"uri": "/?_method=GET"})),
        with(like(json!({})), json!({"body": "a"})),
        with(like(json!({})), json!({"method": "GET"})),
    ] {
        let calls = [json!({"ip": "10.0.0.1"}), call.clone()];
        assert_eq!(per(1, json!({"key": "ip"})).admits_each(calls), 1, "{call}");
    }
}
