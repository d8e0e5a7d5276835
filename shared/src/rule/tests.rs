use serde_json::json;

use super::*;

fn web(changes: Value) -> Value {
    let mut rule = json!({
        "name": "checkout", "type": "web",
        "targets": [{"path": "/checkout"}], "limits": [{"kind": "rate", "threshold": 100}],
    });
    for (field, value) in changes.as_object().unwrap() {
        rule[field] = value.clone();
    }
    rule
}

fn method(mut changes: Value) -> Value {
    let fields = changes.as_object_mut().unwrap();
    fields.insert("type".into(), json!("method"));
    fields.entry("targets").or_insert(json!([{"interface": "com.acme.Orders", "method": "place"}]));
    web(changes)
}

fn limit(limit: Value) -> Value {
    web(json!({"limits": [limit]}))
}

fn rate(mut options: Value) -> Value {
    options["kind"] = json!("rate");
    options["threshold"] = json!(5);
    limit(options)
}

fn overriding(key: &str, value: &str) -> Value {
    rate(json!({"per": {"key": key, "overrides": {value: 1}}}))
}

fn target(target: Value) -> Value {
    web(json!({"targets": [target]}))
}

fn condition(key: &str, op: &str, value: Value) -> Value {
    target(json!({"path": "/a", "conditions": [{"key": key, "op": op, "value": value}]}))
}

fn action(action: Value) -> Value {
    web(json!({"action": action}))
}

/// Each rule's first fault is at its field, `within` a part of the rule, and holds its advice.
fn assert_faults(within: &str, cases: &[(Value, &str, &str)]) {
    for (json, field, advice) in cases {
        let problems = Rule::from_json(json).expect_err(&format!("{within}{field}: {advice}"));
        assert_eq!(problems.first().field, format!("{within}{field}"), "{problems}");
        assert!(problems.first().message.contains(advice), "{problems} lacks {advice:?}");
    }
}

#[test]
fn a_fault_names_its_field_and_its_fix() {
    let of_rules = [
        (json!([]), "rule", "must be an object"),
        (web(json!({"name": "  "})), "name", "1 to 128"),
        (web(json!({"name": "a\nb"})), "name", "one line"),
        (web(json!({"name": "字".repeat(129)})), "name", "1 to 128"),
        (web(json!({"type": null})), "type", "is required"),
        (web(json!({"mode": "watch"})), "mode", "block, monitor"),
        (web(json!({"descripton": "x"})), "descripton", "did you mean description?"),
        (web(json!({"description": "x".repeat(70_000)})), "rule", "the most is 64"),
        (web(json!({"targets": []})), "targets", "at least one"),
        (web(json!({"targets": vec![json!({"path": "/a"}); 101]})), "targets", "the most is 100"),
    ];
    assert_faults("", &of_rules);

    let path = |path| target(json!({"path": path}));
    let of_targets = [
        (path("checkout"), "path", "start with /"),
        (path("https://shop.test/a"), "path", "host"),
        (path("shop.test/a"), "path", "host"),
        (path("/a?b=1"), "path", "query"),
        (path("/a/**/b"), "path", "only at its end"),
        (path("/{a}{b}"), "path", "side by side"),
        (path("/a**"), "path", "last segment"),
        (path("/a{b"), "path", "in braces"),
        (path("/a/:id"), "path", "{id}"),
        (target(json!({"path": "/a", "methods": ["GET POST"]})), "methods[0]", "one HTTP method"),
        (target(json!({"path": "/a", "methods": ["PSOT"]})), "methods[0]", "misspelt"),
        (
            method(json!({"targets": [{"interface": "I", "method": "m(int"}]})),
            "method",
            "signature",
        ),
    ];
    assert_faults("targets[0].", &of_targets);

    let of_conditions = [
        (condition("args.0", "eq", json!(1)), "key", "web rule"),
        (condition("path.id", "eq", json!(1)), "key", "needs {id}"),
        (condition("ip", "eq", json!("10.0.0.0/8")), "value", "cidr"),
        (condition("ip", "cidr", json!(["10.0.0/8"])), "value[0]", "network"),
        (condition("query.a", "in", json!("x")), "value", "list"),
        (condition("query.a", "gt", json!("x")), "value", "number"),
        (condition("query.a", "regex", json!("(")), "value", "unclosed group"),
        (condition("query.a", "regex", json!("\\w{900}")), "value", "4 MiB"),
        (condition("host", "eq", json!("shop.test:80")), "value", "bare host"),
        (condition("query.a", "present", json!("x")), "value", "remove it"),
    ];
    assert_faults("targets[0].conditions[0].", &of_conditions);

    let of_limits = [
        (limit(json!({"kind": "speed", "threshold": 1})), "kind", "rate, concurrency"),
        (limit(json!({"kind": "rate", "treshold": 1})), "treshold", "did you mean threshold?"),
        (limit(json!({"kind": "rate", "threshold": -1})), "threshold", "whole number"),
        (limit(json!({"kind": "rate", "threshold": 1.5})), "threshold", "whole number"),
        (limit(json!({"kind": "cpu", "threshold_percent": 101})), "threshold_percent", "0 to 100"),
        (rate(json!({"period_ms": 999})), "period_ms", "1,000 to 86,400,000"),
        (rate(json!({"burst": 9})), "burst", "token_bucket"),
        (rate(json!({"max_wait_ms": 9})), "max_wait_ms", "queue"),
        (rate(json!({"cost": 6})), "cost", "no call could pass"),
        (rate(json!({"algorithm": "queue", "count_statuses": [401]})), "count_statuses", "queue"),
        (rate(json!({"algorithm": "queue", "watch": {"path": "/b"}})), "watch", "queue"),
        (rate(json!({"per": {"key": "path.id"}})), "per.key", "needs {id}"),
        (overriding("ip", "bob"), "per.overrides", "IP address"),
        (overriding("caller", "sha256:ab"), "per.overrides", "64"),
        (limit(json!({"kind": "breaker"})), "error_percent", "error_count"),
        (limit(json!({"kind": "breaker", "slow_percent": 50})), "slow_ms", "required"),
        (
            limit(json!({"kind": "dependencies", "resources": ["checkout"]})),
            "resources[0]",
            "itself",
        ),
        (limit(json!({"kind": "storage", "store": "redis://x"})), "store", "--store"),
    ];
    assert_faults("limits[0].", &of_limits);

    let nested = (0..40).fold(json!(1), |inner, _| json!([inner]));
    let of_actions = [
        (action(json!({"kind": "json", "body": "{"})), "body", "well-formed JSON"),
        (action(json!({"kind": "xml", "body": "<a><b></a>"})), "body", "well-formed XML"),
        (action(json!({"kind": "xml", "body": "<a>".repeat(9_000)})), "body", "elements"),
        (action(json!({"kind": "text", "status": 204})), "status", "no body"),
        (action(json!({"kind": "redirect", "url": "javascript:x"})), "url", "https://"),
        (action(json!({"kind": "redirect", "url": "/a\r\nX: 1"})), "url", "https://"),
        (action(json!({"kind": "exception", "message": "x"})), "kind", "method rules"),
        (method(json!({"action": {"kind": "json"}})), "kind", "web rules"),
        (method(json!({"action": {"kind": "value", "value": nested}})), "value", "nested"),
    ];
    assert_faults("action.", &of_actions);
}

#[test]
fn every_fault_is_reported_at_once() {
    let json = web(
        json!({"name": "", "targets": [{"path": "a"}], "limits": [{"kind": "rate", "period_ms": 5}]}),
    );
    let problems = Rule::from_json(&json).unwrap_err();
    let fields: Vec<&str> = problems.all().iter().map(|problem| problem.field.as_str()).collect();
    assert_eq!(fields, ["name", "targets[0].path", "limits[0].threshold", "limits[0].period_ms"]);
}

#[test]
fn a_redirect_is_refused_only_if_it_would_loop() {
    let loops = |target: Value, except: Value, url: &str| {
        let json = web(
            json!({"targets": [target], "except": except, "action": {"kind": "redirect", "url": url}}),
        );
        Rule::from_json(&json).is_err()
    };
    let all = json!({"path": "/**"});
    let with = |key, value| json!({"path": "/**", "conditions": [{"key": key, "op": "eq", "value": value}]});
    assert!(loops(all.clone(), json!([]), "/busy"));
    assert!(loops(json!({"path": "/a"}), json!([]), "/A/?from=a#top"));
    assert!(loops(with("header.x-plan", "free"), json!([]), "/busy"));
    assert!(loops(with("host", "shop.test"), json!([]), "https://shop.test/busy"));
    assert!(!loops(with("host", "shop.test"), json!([]), "https://status.test/"));
    assert!(!loops(with("query.plan", "free"), json!([]), "/busy"));
    assert!(!loops(all.clone(), json!([{"path": "/busy"}]), "/busy"));
    assert!(!loops(all, json!([]), "https://status.test/"));
    assert!(!loops(json!({"path": "/a", "methods": ["POST"]}), json!([]), "/a"));
}

#[test]
fn defaults_and_other_spellings_leave_no_trace() {
    let spelt_out = json!({
        "name": " checkout ", "description": null, "type": "WEB", "mode": "Block", "traffic": "all", "except": [],
        "targets": [{"path": " /checkout ", "methods": [], "relation": "and", "case_sensitive": false}],
        "limits": [{"kind": "rate", "threshold": 100.0, "period_ms": 1000, "algorithm": "sliding_window",
                    "scope": "machine", "cost": 1, "warmup_ms": 0}],
        "action": {"kind": "default", "status": 429},
    });
    assert_eq!(Rule::from_json(&spelt_out).unwrap().to_json(), web(json!({})));
}

#[test]
fn every_field_survives_the_wire() {
    let per = json!({"key": ["ip", "path.id"], "overrides": {"10.0.0.9|7": 9}, "missing": "skip", "max_keys": 5});
    let json = web(json!({
        "description": "Why", "mode": "monitor", "traffic": "stress", "except": [{"path": "/a/0"}],
        "targets": [{"path": "/a/{id}", "methods": ["GET"], "case_sensitive": true, "relation": "or",
                     "conditions": [{"key": "cookie.a", "op": "absent"}, {"key": "query.n", "op": "in", "value": [1, "b"]}]}],
        "limits": [
            {"kind": "rate", "threshold": 5, "period_ms": 2000, "algorithm": "token_bucket", "burst": 7, "per": per,
             "cost": "header.x-cost", "count_statuses": [401], "ban_ms": 9, "watch": {"path": "/b/{id}"}},
            {"kind": "rate", "threshold": 5, "algorithm": "queue", "max_wait_ms": 9, "warmup_ms": 9, "cost": 2},
            {"kind": "concurrency", "threshold": 5, "period_ms": 2000, "per": {"key": "caller"}, "watch": {"path": "/b"}},
            {"kind": "heap", "threshold_mb": 5, "period_ms": 2000, "shed": "gradual"},
            {"kind": "cpu", "threshold_percent": 80.5, "period_ms": 2000, "shed": "gradual"},
            {"kind": "breaker", "error_percent": 50, "error_count": 3, "error_statuses": [500], "slow_percent": 80,
             "slow_ms": 9, "period_ms": 2000, "min_calls": 9, "open_ms": 9, "phases": 3, "phase_calls": 9},
            {"kind": "hint", "max_ms": 9, "on_429": true, "per": {"key": "host"}},
            {"kind": "dependencies", "resources": ["a"], "check_type": "key_resource", "key_resources": ["a"], "allow_override": true},
            {"kind": "storage", "store": "cache", "threshold_percent": 50},
        ],
        "action": {"kind": "xml", "body": "<a/>", "status": 503},
    }));
    assert_eq!(Rule::from_json(&json).unwrap().to_json(), json);
}

/// A cluster budget is stored under a hash of some of these bytes, and an old agent rejects a
/// default that it does not know.
#[test]
fn a_limit_is_written_in_one_order_and_without_its_defaults() {
    let per = r#"{"key":["ip","host"],"overrides":{"10.0.0.9|a":9},"missing":"skip","max_keys":5,"show_values":true}"#;
    let full = [
        r#"{"kind":"rate","threshold":5,"period_ms":2000,"algorithm":"token_bucket","burst":7,"per":PER,"cost":"query.n","count_statuses":[401],"ban_ms":9,"watch":{"path":"/b"}}"#,
        r#"{"kind":"rate","threshold":5,"algorithm":"queue","max_wait_ms":9,"warmup_ms":9,"per":{"key":"ip"},"cost":2}"#,
        r#"{"kind":"rate","threshold":0,"cost":2,"scope":"cluster","strict":true}"#,
        r#"{"kind":"concurrency","threshold":5,"period_ms":2000,"per":PER,"watch":{"path":"/b"}}"#,
        r#"{"kind":"heap","threshold_mb":5,"period_ms":2000,"shed":"gradual"}"#,
        r#"{"kind":"cpu","threshold_percent":80.5,"period_ms":2000,"shed":"gradual"}"#,
        r#"{"kind":"breaker","error_percent":50,"error_count":0,"error_statuses":[500],"slow_percent":80,"slow_ms":9,"period_ms":2000,"min_calls":9,"open_ms":9,"phases":3,"phase_calls":9}"#,
        r#"{"kind":"hint","max_ms":9,"on_429":true,"per":{"key":"host"},"scope":"cluster"}"#,
        r#"{"kind":"dependencies","resources":["a"],"check_type":"skip","key_resources":["a"],"allow_override":true}"#,
        r#"{"kind":"storage","store":"cache","threshold_percent":50}"#,
    ];
    let written = |json: Value| {
        serde_json::to_string(&Rule::from_json(&limit(json)).unwrap().limits[0]).unwrap()
    };
    for text in full.map(|text| text.replace("PER", per)) {
        let mut sorted: Value = serde_json::from_str(&text).unwrap();
        sorted.sort_all_objects();
        assert_eq!(written(sorted), text);
    }
    let per = json!({"key": ["ip"], "overrides": {}, "missing": "shared", "show_values": false});
    for (defaults, text) in [
        (
            json!({"period_ms": 1_000, "max_wait_ms": 500, "warmup_ms": 0, "per": per, "cost": 1, "ban_ms": 0, "scope": "machine", "strict": false}),
            r#"{"kind":"rate","threshold":0,"algorithm":"queue","per":{"key":"ip"}}"#,
        ),
        (json!({"period_ms": 1_000}), r#"{"kind":"concurrency","threshold":0}"#),
        (json!({"period_ms": 1_000, "shed": "all"}), r#"{"kind":"heap","threshold_mb":0}"#),
        (json!({"period_ms": 60_000, "shed": "all"}), r#"{"kind":"cpu","threshold_percent":0}"#),
        (
            json!({"period_ms": 10_000, "min_calls": 5, "open_ms": 10_000, "phases": 1, "phase_calls": 5}),
            r#"{"kind":"breaker","error_count":0}"#,
        ),
        (json!({"max_ms": 300_000, "on_429": false, "scope": "machine"}), r#"{"kind":"hint"}"#),
        (
            json!({"check_type": "short_board", "key_resources": [], "allow_override": false}),
            r#"{"kind":"dependencies","resources":[]}"#,
        ),
        (json!({"threshold_percent": 90.0}), r#"{"kind":"storage","store":"cache"}"#),
    ] {
        let mut json: Value = serde_json::from_str(text).unwrap();
        json.as_object_mut().unwrap().extend(defaults.as_object().unwrap().clone());
        assert_eq!(written(json), text);
    }
}

#[test]
fn what_would_not_read_back_is_refused() {
    let redirect =
        |letters| json!({"kind": "redirect", "url": format!("/{}", "é".repeat(letters))});
    let mut nearly_full = condition("query.a", "eq", json!("x".repeat(64_500)));
    nearly_full["action"] = redirect(300);
    let reserved = "$serde_json::private::RawValue";
    let value = json!({"kind": "value", "value": [{reserved: 1}]});
    for (json, expected) in [
        (condition("json[a ]", "eq", json!(1)), "targets[0].conditions[0].key: is not a key"),
        (action(redirect(342)), "action.url: is too long once"),
        (nearly_full, "rule: takes 65 KiB"),
        (overriding("host", "SHA256:a"), "limits[0].per.overrides: needs sha256: in lower"),
        (overriding("caller", reserved), "rule: has a field called"),
        (method(json!({"action": value})), "rule: has a field called"),
    ] {
        let said = Rule::from_json(&json).unwrap_err().to_string();
        assert!(said.starts_with(expected), "{said}");
    }
    assert!(Action::from_json(&value).is_err());
    assert!(Action::from_json(&redirect(341)).is_ok());
    assert!(Rule::from_json(&web(json!({"description": reserved}))).is_ok());
}

#[test]
fn an_action_s_headers_are_kept_as_text_and_cannot_break_an_answer() {
    let setting = |headers: Value| action(json!({"kind": "empty", "headers": headers}));
    let rule = Rule::from_json(&setting(json!({" X-A": " b ", "X-N": 60, "X-T": true}))).unwrap();
    assert_eq!(
        Vec::from_iter(rule.action.headers()),
        [("X-A", "b"), ("X-N", "60"), ("X-T", "true")]
    );
    let redirect = json!({"kind": "redirect", "url": "/b", "headers": {"location": "/"}});
    for (json, expected) in [
        (setting(json!({"Content-Length": 1})), "cannot set Content-Length"),
        (setting(json!({"connection": "close"})), "cannot set connection"),
        (setting(json!({"X-Tidegate-Refusal": "1"})), "cannot set X-Tidegate-Refusal"),
        (setting(json!({"X A": "1"})), "has \"X A\", which is no header name"),
        (setting(json!({"X-A": "1\r\nX-B: 2"})), "needs one line of ASCII for X-A"),
        (setting(json!({"X-A": ["1"]})), "needs text as the value of X-A"),
        (setting(json!({"X-A": "1", "x-a": "2"})), "has x-a twice"),
        (setting(json!({"X-A": "x".repeat(2_048)})), "is over 2 KiB"),
        (action(redirect), "cannot set Location"),
        (method(json!({"action": {"kind": "empty", "headers": {"X-A": "1"}}})), "is for web rules"),
    ] {
        let said = Rule::from_json(&json).unwrap_err().to_string();
        assert!(said.starts_with(&format!("action.headers: {expected}")), "{said}");
    }
}

#[test]
fn a_fraction_keeps_its_last_digit() {
    for percent in (1..1_000).map(|it| f64::from(it) / 11.0).filter(|it| it.fract() > 0.0) {
        let json = limit(json!({"kind": "cpu", "threshold_percent": percent}));
        assert_eq!(serde_json::from_str::<Rule>(&json.to_string()).unwrap().to_json(), json);
    }
}

#[test]
fn a_fault_that_quotes_its_input_is_short_and_safe_to_print() {
    let said = |body: &str| {
        let problems = Action::from_json(&json!({"kind": "xml", "body": body})).unwrap_err();
        problems.first().message.clone()
    };
    assert!(said("<a\u{1b}/>").contains("not '\u{fffd}'"));
    assert_eq!(said(&format!("<a></{}>", "b".repeat(9_000))).len(), 500);
}

#[test]
fn a_rule_reads_as_a_sentence() {
    let login = json!({
        "targets": [{"path": "/login", "methods": ["post"]}],
        "limits": [{"kind": "rate", "threshold": 5, "period_ms": 60_000, "per": {"key": "ip"},
                    "count_statuses": [401, 403], "ban_ms": 600_000}],
    });
    let cases = [
        (
            target(json!({"path": "/checkout", "methods": ["POST"]})),
            "Allow 100 POST /checkout a second on each machine; answer the rest with 429.",
        ),
        (
            web(login),
            "Allow 5 POST /login answered 401 or 403 a minute for each client IP on each machine, \
             then ban for 10 minutes; answer the rest with 429.",
        ),
        (
            method(json!({"mode": "monitor", "limits": [{"kind": "concurrency", "threshold": 1}]})),
            "Allow 1 call to com.acme.Orders.place at a time on each machine; only count what this would refuse.",
        ),
        (
            limit(json!({"kind": "breaker", "error_percent": 50, "phases": 3})),
            "Stop requests to /checkout for 10 seconds when over 50% fail within 10 seconds, \
             then recover in 3 phases; answer refused calls with 429.",
        ),
    ];
    for (json, sentence) in cases {
        assert_eq!(Rule::from_json(&json).unwrap().sentence(), sentence);
    }
}

#[test]
fn a_rule_that_was_only_kept_is_the_same_and_matches_the_same_calls() {
    let conditions = json!([
        {"key": "caller", "op": "in", "value": ["a\"é", 7, 1.5, true]},
        {"key": "path.id", "op": "regex", "value": "^x[0-9]+$"},
        {"key": "ip", "op": "not_cidr", "value": ["10.0.0.0/8"]},
        {"key": "query.n", "op": "absent"},
    ]);
    let json = target(json!({"path": "/a/{id}/*.json", "conditions": conditions}));
    let run = Rule::from_json(&json).unwrap();
    for kept in [Rule::from_kept(&json).unwrap(), Rule::from_input(&json).unwrap()] {
        assert_eq!(serde_json::to_string(&kept).unwrap(), json.to_string());
        assert_eq!((&kept, kept.regex_bytes()), (&run, run.regex_bytes()));
        for (path, caller, matches) in [
            ("/a/X1/b.json", "7", true),
            ("/a/x1/b.json", "a\"é", true),
            ("/a/x1/b.json", "8", false),
            ("/a/y1/b.json", "7", false),
            ("/a/x1/b.xml", "7", false),
        ] {
            let call = json!({"type": "web", "uri": path, "caller": caller});
            let call = crate::description::Description::from_json(&call).unwrap();
            assert_eq!(kept.why_not(&call.call()).is_none(), matches, "{path}");
        }
    }
}
