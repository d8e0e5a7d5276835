//! Other spellings of the same call.

mod bodies;
mod methods;

use sha2::{Digest, Sha256};

use super::matching::{holds, matches};
use super::*;
use crate::call::Fault;

fn per(threshold: u64, per: Value) -> Bench {
    Bench::with(rate(threshold, json!({"period_ms": 60_000, "per": per})))
}

fn header(name: &str, lines: impl Into<Value>) -> Value {
    json!({"headers": {name: lines.into()}})
}

fn body(text: &str) -> Value {
    json!({"method": "POST", "body": text})
}

pub(super) fn hidden(value: &str) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(value)))
}

impl Bench {
    /// How many of these calls are admitted, each made once.
    fn admits_each(&self, calls: impl IntoIterator<Item = Value>) -> usize {
        calls.into_iter().map(|call| self.admits_calls(&request(call), 1)).sum()
    }

    fn fault(&self, call: Value) -> Option<Fault> {
        match self.decide(&request(call)) {
            Decision::Refuse(refusal) => refusal.fault,
            _ => panic!("the call was not refused"),
        }
    }
}

/// Whether a call is exempt under an exception with this one condition.
fn exempts(key: &str, op: &str, value: &str, call: Value) -> bool {
    let exception = json!({"path": "/**", "conditions": [{"key": key, "op": op, "value": value}]});
    !matches(json!({"targets": [{"path": "/**"}], "except": [exception]}), &request(call))
}

#[test]
fn a_second_value_does_not_hide_one_that_is_shut_out() {
    for (key, call) in [
        ("header.x-user", header("x-user", ["a", "evil"])),
        ("header.x-user", header("x-user", "evil ,\ta")),
        ("header.x-user", header("x-user", ",evil,")),
        ("header.x-user", header("x-user", "\"a, evil")),
        ("query.user", json!({"uri": "/a?user=evil&user=a"})),
        ("query.user", json!({"uri": "/a?user=a&%75ser=+%65vil"})),
        ("cookie.user", header("cookie", ["user=evil", "user=a"])),
        ("form.user", body("user=a&user=evil")),
        ("json.user", body(r#"{"user": "evil", "user": "a"}"#)),
        ("json.user", body(r#"{"user": "a", "\u0075ser": "\u0065vil", "user": null}"#)),
        ("json.a.0.user", body(r#"{"a": [{"user": "evil"}], "a": [{"user": "a"}]}"#)),
        ("json.a.-1", body(r#"{"a": ["\ud800", 1e999, "evil"], "\udc00": 1}"#)),
    ] {
        let bench = per(9, json!({"key": key, "overrides": {"evil": 0}}));
        assert_eq!(bench.fault(call.clone()), None, "{call}");
        assert!(holds(key, "eq", json!("evil"), call.clone()), "{call}");
    }
}

#[test]
fn each_value_and_each_combination_must_have_room_and_a_refusal_spends_in_none() {
    let bench = per(2, json!({"key": "query.u"}));
    let uris = ["/?u=a&u=b", "/?u=a", "/?u=c&u=a", "/?u=b", "/?u=c"];
    assert_eq!(
        uris.map(|uri| bench.admits(uri, if uri == uris[0] { 1 } else { 9 })),
        [1, 1, 0, 1, 2]
    );
    let bench = per(1, json!({"key": ["query.a", "query.b"]}));
    let uris = ["/?a=1&a=2&b=3&b=4", "/?a=1&b=4", "/?a=2&b=3", "/?a=2&b=5"];
    assert_eq!(uris.map(|uri| bench.admits(uri, 9)), [1, 0, 0, 1]);
}

#[test]
fn over_eight_different_values_are_the_client_s_fault() {
    let query = |names: &str, count: usize| {
        let pairs = names.chars().flat_map(|name| (0..count).map(move |n| format!("{name}={n}&")));
        json!({"uri": format!("/?{}", String::from_iter(pairs))})
    };
    let bench = per(9, json!({"key": "query.a"}));
    assert_eq!(bench.admits_each([query("a", 8), query("aaaaaaaaaa", 1)]), 2);
    assert_eq!(bench.fault(query("a", 9)), Some(Fault::TooManyValues));
    let bench = per(9, json!({"key": ["query.a", "query.b", "query.c"]}));
    assert_eq!(bench.admits_each([query("abc", 4)]), 1);
    assert_eq!(bench.fault(query("abc", 5)), Some(Fault::TooManyValues));
    let repeats = Vec::from_iter((0..5_000).map(|n| format!("\"a\": {n}"))).join(",");
    let fault = per(9, json!({"key": "json.a"})).fault(body(&format!("{{{repeats}}}")));
    assert_eq!(fault, Some(Fault::TooManyValues));
}

#[test]
fn an_exception_must_hold_for_every_value() {
    let users = |query: &str| exempts("query.u", "eq", "vip", json!({"uri": format!("/?{query}")}));
    assert_eq!(
        ["u=vip", "u=vip&u=vip", "u=vip&u=a", "u=vip+"].map(users),
        [true, true, false, false]
    );
    assert!(!exempts("header.x-u", "prefix", "vip", header("x-u", "vip, a")));
    assert!(!exempts("path", "prefix", "/open", json!({"uri": "/admin/..%2Fopen"})));
    assert!(exempts("header.accept", "contains", "text/html", header("accept", "text/html,*/*")));
}

#[test]
fn headers_that_http_defines_as_equal_share_a_budget_and_meet_the_same_rules() {
    for (name, spellings) in [
        ("authorization", json!(["Bearer aB", "bearer aB", "BEARER   aB"])),
        ("authorization", json!(["token aB", "Token aB", "TOKEN aB"])),
        ("content-type", json!(["text/x;charset=utf-8", "Text/X ; Charset=\"UTF-8\";"])),
        ("content-encoding", json!(["gzip", "GZip", "x-gzip"])),
        ("origin", json!(["https://a.test", "HTTPS://A.test:443"])),
        ("host", json!(["a.test", "A.test.:80", "%61.test:"])),
        ("x-list", json!(["a, b", "a,b", ["a", "b"], ["a,", " b"]])),
        ("x-forwarded-for", json!(["1.1.1.1, 2.2.2.2", ["1.1.1.1", "2.2.2.2"]])),
    ] {
        let (key, spellings) = (format!("header.{name}"), spellings.as_array().unwrap());
        let calls = || spellings.iter().map(|lines| header(name, lines.clone()));
        assert_eq!(per(1, json!({"key": key})).admits_each(calls()), 1, "{name}");
        let first = spellings[0].as_str().unwrap();
        let shut_out = per(9, json!({"key": key, "overrides": {first: 0}}));
        assert_eq!(shut_out.admits_each(calls()), 0, "{name}");
        for call in calls() {
            assert!(holds(&key, "eq", json!(first), call.clone()), "{call}");
            assert!(!holds(&key, "ne", json!(first), call.clone()), "{call}");
        }
    }
    for secret in ["Bearer aB", "bearer aB"] {
        let bench =
            per(9, json!({"key": "header.authorization", "overrides": {hidden(secret): 0}}));
        let calls = ["Bearer aB", "beArer  aB", "Bearer ab"].map(|it| header("authorization", it));
        assert_eq!(bench.admits_each(calls), 1);
    }
}

#[test]
fn a_comma_that_separates_no_values_joins_no_clients() {
    for (name, lines) in [
        ("user-agent", ["A (KHTML, like Gecko)", "B (KHTML, like Gecko)"]),
        ("authorization", ["Digest username=a, realm=r", "Digest username=b, realm=r"]),
        ("x-forwarded-for", ["1.1.1.1, 10.0.0.1", "2.2.2.2, 10.0.0.1"]),
        ("x-name", [r#""Ann \", Lee""#, r#""Bo \", Lee""#]),
        ("x-original-forwarded-for", ["1.1.1.1, 10.0.0.1", "2.2.2.2, 10.0.0.1"]),
        ("accept-language", ["de, en;q=0.5", "a, b, c, d, e, f, g, h, en;q=0.5"]),
        ("x-dn", ["CN=ann,O=Acme", "CN=bo,OU=a,OU=b,OU=c,OU=d,L=e,ST=f,C=DE,O=Acme"]),
        ("x-dn", [r"CN=Lee\, Ann,O=Acme\, Inc.", r"CN=Lee\, Bo,O=Acme\, Inc."]),
        ("x-dn", ["/O=Acme, Inc./CN=ann", "/O=Acme, Inc./CN=bo"]),
        ("x-user", [r#"{"id": 1, "plan": "free"}"#, r#"{"id": 2, "plan": "free"}"#]),
        ("x-user", [r#"["ann", "free"]"#, r#"["bo", "free"]"#]),
        ("x-since", ["Fri, 01 Jan 2027 08:00:00 GMT", "Fri, 08 Jan 2027 08:00:00 +0100"]),
    ] {
        let (key, calls) = (format!("header.{name}"), lines.map(|line| header(name, line)));
        let bench = per(1, json!({"key": key}));
        assert_eq!([(); 2].map(|()| bench.admits_each(calls.clone())), [2, 0], "{lines:?}");
        for named in [lines[0].to_owned(), hidden(lines[0])] {
            let bench = per(1, json!({"key": key, "overrides": {named: 3}}));
            let admitted = calls.clone().map(|call| bench.admits_calls(&request(call), 9));
            assert_eq!(admitted, [3, 1], "{lines:?}");
        }
    }
    let bench = per(1, json!({"key": "header.x-name", "overrides": {hidden("Lee,Ann"): 3}}));
    assert_eq!(bench.admits_calls(&request(header("x-name", "Lee,Ann")), 9), 3);
    assert!(exempts("header.x-dn", "prefix", "CN=ops", header("x-dn", "CN=ops,O=Acme")));
    assert!(!exempts("header.x-dn", "prefix", "CN=ops", header("x-dn", ["CN=ops,O=A", "CN=b"])));
}

#[test]
fn a_value_with_commas_of_its_own_buys_no_second_budget_and_hides_no_other() {
    for spellings in [
        json!([
            "CN=a,O=b",
            "CN=a , O=b",
            ["CN=a", "O=b"],
            ["CN=a,O=b", "CN=x,O=y"],
            ["x", "CN=a,O=b"]
        ]),
        json!(["a", "a, x=y", "x=y, a", "[, a, ]", "Mon, a", "/x=y, a"]),
        json!(["YQ==", "YQ==, x=y"]),
    ] {
        let calls = spellings.as_array().unwrap().iter().map(|lines| header("x-id", lines.clone()));
        let bench = per(1, json!({"key": "header.x-id"}));
        assert_eq!(bench.admits_each(calls), 1, "{spellings}");
    }
    assert!(holds("header.prefer", "eq", json!("wait=9"), header("prefer", "a=b, wait=9")));
}

#[test]
fn too_many_values_do_not_hide_a_watched_call() {
    let limit = rate(1, json!({"per": {"key": "query.u"}, "watch": {"path": "/watched"}}));
    let call = json!({"uri": "/watched?u=kim&u=1&u=2&u=3&u=4&u=5&u=6&u=7&u=8"});
    let rule = rule("r", "/own", limit);
    assert_eq!(Bench::new(&[monitor(rule.clone())]).admits_each([call.clone()]), 1);
    assert_eq!(Bench::new(&[rule]).fault(call), Some(Fault::TooManyValues));
}

#[test]
fn a_host_has_one_spelling() {
    for (own, hosts) in [
        ("Shop.test.", ["shop.test", "SHOP.test.:8080", "%73hop.test:"]),
        ("[0::1]", ["[::1]", "[0:0:0:0:0:0:0:1]:80", "[::0001]"]),
    ] {
        let calls = hosts.map(|host| header("host", host));
        assert!(calls.iter().all(|call| holds("host", "eq", json!(own), call.clone())), "{own}");
        assert_eq!(per(9, json!({"key": "host", "overrides": {own: 1}})).admits_each(calls), 1);
    }
}

#[test]
fn values_are_trimmed_and_on_request_lose_their_case() {
    let tries = |options: Value, emails: &[&str]| {
        let calls = emails.iter().flat_map(|email| vec![json!({"body": {"email": email}}); 5]);
        per(3, with(json!({"key": "json.email"}), options)).admits_each(calls)
    };
    let emails = ["kim@", "Kim@", " kim@ ", "\u{a0}kim@\n\0"];
    assert_eq!((tries(json!({}), &emails), tries(json!({"ignore_case": true}), &emails)), (6, 3));
    assert_eq!(tries(json!({"ignore_case": true}), &["Straße", "STRASSE", "ſtraẞe"]), 3);
    for name in ["KIM@ ".to_owned(), hidden("kim@")] {
        assert_eq!(tries(json!({"ignore_case": true, "overrides": {name: 1}}), &emails), 1);
    }
}

#[test]
fn a_segment_ignores_case_where_its_target_does() {
    let targets = json!([{"path": "/ids/{id}", "case_sensitive": true}, {"path": "/users/{id}"}]);
    let limit = rate(1, json!({"per": {"key": "path.id", "overrides": {"Bo": 2}}}));
    let admits = |uris: [&str; 2]| {
        let bench = Bench::new(&[with(rule("r", "/", limit.clone()), json!({"targets": targets}))]);
        uris.map(|uri| bench.admits(uri, 9))
    };
    assert_eq!(admits(["/users/al", "/users/AL"]), [1, 0]);
    assert_eq!(admits(["/users/bO", "/users/Bo"]), [2, 0]);
    assert_eq!(admits(["/ids/bo", "/ids/Bo"]), [1, 2]);
    assert!(holds("path.id", "eq", json!("al"), json!({"uri": "/AL"})));
}

#[test]
fn the_busiest_values_are_named_as_they_are_counted() {
    let bench = per(9, json!({"key": "query.u", "ignore_case": true, "show_values": true}));
    for uri in ["/?u=Kim", "/?u=+kim"] {
        drop(bench.engine.decide(&Call { weight: 1, ..get(uri).call() }, bench.now));
    }
    let busiest = bench.counters["all"].take_keys();
    assert_eq!(Vec::from_iter(busiest.iter().map(|it| (&*it.name, it.calls))), [("kim", 2)]);
    let bench = per(9, json!({"key": "header.x-dn", "show_values": true}));
    let call = request(header("x-dn", "O=Acme,CN=ann"));
    drop(bench.engine.decide(&Call { weight: 1, ..call.call() }, bench.now));
    assert_eq!(bench.counters["all"].take_keys()[0].name, "O=Acme, CN=ann");
}
