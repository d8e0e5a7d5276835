use super::*;

impl Bench {
    fn hint(&self, uri: &str, status: u16, seconds: u64) {
        self.enter(&get(uri)).unwrap().pause(Nanos::seconds(seconds), Some(status), self.now);
    }
}

#[test]
fn a_hint_pauses_for_as_long_as_it_asks_within_the_most() {
    for (options, status, seconds, pause) in [
        (json!({}), 503, 7, ms(7_000)),
        (json!({}), 503, 9_999, ms(300_000)),
        (json!({}), 503, 0, None),
        (json!({}), 429, 7, None),
        (json!({"on_429": true}), 429, 7, ms(7_000)),
    ] {
        let mut bench = Bench::with(with(json!({"kind": "hint"}), options));
        bench.hint("/", status, seconds);
        if let Some(pause) = pause {
            assert_eq!(bench.refusal(&get("/")).1, Some(pause));
            bench.now = bench.now + pause;
        }
        assert_eq!(bench.admits("/", 1), 1);
    }
}

#[test]
fn a_hint_for_each_key_pauses_only_the_one_that_got_it() {
    let bench = Bench::with(json!({"kind": "hint", "per": {"key": "query.user"}}));
    bench.hint("/?user=a", 503, 7);
    assert_eq!(["/?user=a", "/?user=b"].map(|uri| bench.admits(uri, 1)), [0, 1]);
}

fn db() -> Value {
    rule("db", "/db", json!({"kind": "breaker", "error_count": 0, "min_calls": 1}))
}

/// `db` has a breaker and `mail` a hint. Returns whether `uri` passes with none, one and both broken.
fn passes_as_things_break(options: Value, uri: &str) -> [bool; 3] {
    let limit = with(json!({"kind": "dependencies", "resources": ["db", "mail"]}), options);
    let mut bench = Bench::new(&[
        rule("job", "/job", limit),
        db(),
        rule("mail", "/mail", json!({"kind": "hint"})),
    ]);
    let passes = |bench: &Bench| bench.enter(&get(uri)).is_some();
    let none = passes(&bench);
    bench.answered(&get("/db"), 500);
    let one = passes(&bench);
    bench.hint("/mail", 503, 10);
    let both = passes(&bench);
    bench.pass(10_000);
    assert!(passes(&bench), "a recovering resource is healthy");
    [none, one, both]
}

#[test]
fn each_check_type_refuses_when_it_says() {
    for (options, expected) in [
        (json!({}), [true, false, false]),
        (json!({"check_type": "long_board"}), [true, true, false]),
        (json!({"check_type": "key_resource", "key_resources": ["db"]}), [true, false, false]),
        (json!({"check_type": "key_resource", "key_resources": ["mail"]}), [true, true, false]),
        (json!({"check_type": "key_resource"}), [true; 3]),
        (json!({"check_type": "skip"}), [true; 3]),
        (json!({"check_type": "long_board", "resources": []}), [true; 3]),
        (json!({"check_type": "long_board", "resources": ["db", "missing"]}), [true; 3]),
    ] {
        assert_eq!(passes_as_things_break(options.clone(), "/job"), expected, "{options}");
    }
}

#[test]
fn a_call_chooses_its_check_only_where_that_is_allowed() {
    let passes = |check: &str, options| {
        let check = String::from_iter(form_urlencoded::byte_serialize(check.as_bytes()));
        passes_as_things_break(options, &format!("/job?resource_check={check}"))
    };
    let mail_only = r#"{"check_type": "key_resource", "key_resources": ["mail"]}"#;
    assert_eq!(passes(mail_only, json!({})), [true, false, false]);
    assert_eq!(passes(mail_only, json!({"allow_override": true})), [true, true, false]);
    for malformed in ["{", r#"{"check_type": "none"}"#, "7"] {
        assert_eq!(passes(malformed, json!({"allow_override": true})), [true, false, false]);
    }
}

#[test]
fn a_resource_that_is_missing_or_only_monitors_refuses_nothing_and_is_reported() {
    let job = rule("job", "/job", json!({"kind": "dependencies", "resources": ["db", "typo"]}));
    let bench = Bench::new(&[job, monitor(db())]);
    bench.answered(&get("/db"), 500);
    assert_eq!(bench.admits("/job", 1), 1);
    assert_eq!(bench.troubles(), ["db", "typo"].map(|name| Trouble::NeverBroken(name.to_owned())));
}

#[test]
fn a_canary_that_renames_its_rule_still_protects_those_that_depend_on_it() {
    let job = rule("job", "/job", json!({"kind": "dependencies", "resources": ["db"]}));
    let active =
        |id: &str, json: &Value| Active::new(id.to_owned(), Rule::from_json(json).unwrap());
    let renamed = with(db(), json!({"name": "database"}));
    let canary = Active { canary: Some("token".to_owned()), ..active("db", &renamed) };
    let mut bench = Bench::new(&[]);
    let versions = [active("job", &job), active("db", &db()), canary];
    bench.engine = bench.engine.with_rules(versions, bench.now);
    bench.answered(&get("/db"), 500);
    assert_eq!(bench.admits("/job", 1), 0);
}
