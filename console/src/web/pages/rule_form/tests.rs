use serde_json::{Value, json};
use tidegate_shared::description::Description;
use tidegate_shared::engine::{Active, Decision, Engine};
use tidegate_shared::rule::CallType;
use tidegate_shared::time::Nanos;

use super::*;

/// A valid form, with `changes` typed over it.
fn form(changes: &[(&str, &str)], command: &str) -> Form {
    let valid = b"name=checkout&type=web&targets[0].path=/checkout\
        &limits[0].kind=rate&limits[0].threshold=10&action.kind=default";
    let mut input = FormInput::parse(valid).unwrap();
    changes.iter().for_each(|(name, text)| input.set(*name, *text));
    Form::for_rule(input, command, Catalog::default())
}

fn faults(changes: &[(&str, &str)]) -> Vec<(String, String)> {
    let mut form = form(changes, "");
    assert_eq!(form.rule(), None);
    form.faults.into_iter().map(|fault| (fault.field, fault.message)).collect()
}

#[test]
fn text_as_people_type_it_reads_as_clean_text_does() {
    let cases: [(InputFormat, &[&str], Value); 13] = [
        (
            InputFormat::Moment,
            &[
                "2030-01-31 18:00",
                "2030-01-31 18:00:00 utc",
                "2030-01-31T18:00Z",
                "2030-01-31 19:00 +01:00",
            ],
            json!("2030-01-31T18:00:00Z"),
        ),
        (InputFormat::Whole, &["1000", " 1,000 ", "1 000", "1_000", "1\u{a0}000"], json!(1000)),
        (InputFormat::Decimal, &["99.5", "99.5%", " 99.5 % "], json!(99.5)),
        (InputFormat::Decimal, &["-1,000", "-1000"], json!(-1000)),
        (InputFormat::Duration, &["90s", "1.5 min", "90,000 ms", "90 Seconds"], json!(90_000)),
        (InputFormat::Duration, &["minute", "1m", "1 minute"], json!(60_000)),
        (InputFormat::Duration, &["1.1 s", "1100ms"], json!(1_100)),
        (InputFormat::List, &["a,b", "a b", " a ,\tb, ", r#""a" b"#], json!(["a", "b"])),
        (InputFormat::List, &[r#""a, b" """#], json!(["a, b", ""])),
        (InputFormat::Numbers, &["401,403", "401 403"], json!([401, 403])),
        (
            InputFormat::Overrides,
            &["a==1000\nb=0", "a= = 1,000\r\n\r\n b = 0"],
            json!({"a=": 1000, "b": 0}),
        ),
        (
            InputFormat::Headers,
            &["A:*\nLink: <https://a>", " A : * \r\n\r\nLink: <https://a>"],
            json!({"A": "*", "Link": "<https://a>"}),
        ),
        (InputFormat::Cost, &[" query.n "], json!("query.n")),
    ];
    for (format, spellings, value) in cases {
        for text in spellings {
            assert_eq!(format.read(text), Ok(value.clone()), "{text:?}");
        }
    }
}

#[test]
fn text_that_could_mean_two_things_is_refused() {
    for (format, text, reason) in [
        (InputFormat::Whole, "1,5", "ambiguous"),
        (InputFormat::Whole, "1.000", "whole number"),
        (InputFormat::Whole, "-1", "whole number"),
        (InputFormat::Whole, "99999999999999999999", "whole number"),
        (InputFormat::Decimal, "0,500", "ambiguous"),
        (InputFormat::Decimal, "NaN", "must be a number"),
        (InputFormat::Duration, "10", "a number and a unit"),
        (InputFormat::Duration, "1,5 s", "ambiguous"),
        (InputFormat::Duration, "0.5 ms", "whole number of milliseconds"),
        (InputFormat::Moment, "01/02/2030", "a date and time"),
        (InputFormat::Moment, "2030-01-31 18:00[Asia/Tokyo]", "a date and time"),
        (InputFormat::List, "\"open", "not closed"),
        (InputFormat::Overrides, "a = 1\nb", "line 2"),
        (InputFormat::Overrides, "a = 1\na = 2", "second number"),
        (InputFormat::Headers, "A: 1\nB", "line 2"),
        (InputFormat::Headers, "A: 1\nA: 2", "repeats a name"),
    ] {
        let why = format.read(text).unwrap_err();
        assert!(why.contains(reason), "{text:?}: {why}");
    }
}

#[test]
fn every_starter_is_a_valid_rule() {
    for starter in STARTERS {
        let rule = starter.rule(&Endpoints::default(), CallType::Web);
        let mut form = Form::for_rule(FormInput::of_rule(&rule), "", Catalog::default());
        assert_eq!(form.rule(), Some(Rule::from_json(&rule).unwrap()));
    }
}

#[test]
fn faults_speak_of_labels_and_units() {
    let period = "“Period” must be from 1 second to 1 day.";
    assert_eq!(
        faults(&[("limits[0].period_ms", "5 ms")]),
        [("limits[0].period_ms".into(), period.into())]
    );
    let long = &faults(&[("limits[0].period_ms", "30 days")])[0].1;
    assert!(long.ends_with("to 1 day; for a week or a month, use a calendar."), "{long}");
    let found = faults(&[("limits[0].kind", "breaker"), ("limits[0].slow_ms", "1 s")]);
    assert_eq!(found[0].1, "“Slow calls above (%)” is required with “Slow means longer than”.");
    let found = faults(&[("limits[0].calendar", "month"), ("limits[0].time_zone", "Berlin")]);
    assert!(found[0].1.ends_with("did you mean Europe/Berlin?"), "{found:?}");
    let found = faults(&[("targets[0].methods", "get p0st")]);
    assert!(found[0].1.starts_with("“HTTP methods”: item 2 looks misspelt"), "{found:?}");
}

#[test]
fn a_blank_row_is_a_fault_in_that_row() {
    let found = faults(&[("targets[1].path", ""), ("targets[2].path", "/b")]);
    assert_eq!(found, [("targets[1].path".into(), "“Path” is required.".into())]);
}

#[test]
fn a_field_that_no_longer_fits_is_kept_but_not_saved() {
    let mut form = form(&[("limits[0].burst", "50"), ("limits[0].algorithm", "queue")], "");
    assert_eq!(form.set_aside(), [("limits[0].burst", "50")]);
    let limit = json!({"kind": "rate", "threshold": 10, "algorithm": "queue"});
    assert_eq!(form.rule().unwrap().to_json()["limits"][0], limit);
}

#[test]
fn a_choice_hides_the_empty_fields_that_it_rules_out_and_faults_the_filled_ones() {
    let cluster = ("limits[0].scope", "cluster");
    let blank = form(&[cluster], "");
    for name in ["warmup_ms", "watch.path"] {
        let path = format!("limits[0].{name}");
        assert!(blank.field(&path).is_none() && form(&[], "").field(&path).is_some(), "{name}");
    }
    let algorithms = &blank.field("limits[0].algorithm").unwrap().choices;
    assert_eq!(
        Vec::from_iter(algorithms.iter().map(|it| it.0)),
        ["", "fixed_window", "token_bucket"]
    );

    for (path, text) in [("limits[0].warmup_ms", "1 min"), ("limits[0].algorithm", "queue")] {
        let found = faults(&[cluster, (path, text)]);
        assert!(found[0].0 == path && found[0].1.contains("scope cluster"), "{found:?}");
    }
}

#[test]
fn choosing_a_calendar_swaps_the_period_for_a_time_zone() {
    let typed = [("limits[0].period_ms", "1 min"), ("limits[0].time_zone", "asia/tokyo")];
    let month = ("limits[0].calendar", "month");
    let limit = |fields: &[_]| form(fields, "").rule().unwrap().to_json()["limits"][0].take();
    assert_eq!(limit(&typed), json!({"kind": "rate", "threshold": 10, "period_ms": 60_000}));
    assert_eq!(
        limit(&[typed[0], typed[1], month]),
        json!({"kind": "rate", "threshold": 10, "calendar": "month", "time_zone": "Asia/Tokyo"})
    );
    let blank = form(&[month], "");
    for name in ["period_ms", "algorithm", "burst", "warmup_ms"] {
        assert!(blank.field(&format!("limits[0].{name}")).is_none(), "{name}");
    }
    assert_eq!(blank.field(month.0).unwrap().choices[0], ("", "A period"));
}

#[test]
fn a_fault_says_which_rows_it_is_in() {
    let condition = ("limits[0].watch.conditions[0].op", "present");
    let mut form = form(&[("limits[0].watch.path", "/b"), condition, ("except[0].path", "")], "");
    assert_eq!(form.rule(), None);
    let rows = Vec::from_iter(form.faults.iter().map(|fault| fault.rows.as_str()));
    assert_eq!(rows, ["Limit 1, watched target, condition 1", "Exception 1"]);
}

#[test]
fn removing_a_row_moves_the_later_ones_up_with_all_that_they_hold() {
    let more = [
        ("targets[1].path", "/b"),
        ("targets[1].conditions[0].key", "ip"),
        ("targets[1].conditions[0].op", "present"),
    ];
    let rule = form(&more, "remove targets[0].").rule().unwrap();
    let left = json!([{"path": "/b", "conditions": [{"key": "ip", "op": "present"}]}]);
    assert_eq!(rule.to_json()["targets"], left);
}

#[test]
fn editing_a_field_drops_the_exact_value_that_it_could_not_show() {
    let rule = json!({"name": "a", "type": "web", "limits": [{"kind": "hint"}],
        "targets": [{"path": "/", "conditions": [{"key": "query.n", "op": "eq", "value": 42}]}]});
    let value_after = |field: &str, text: &str| {
        let mut input = FormInput::of_rule(&rule);
        input.set(format!("targets[0].conditions[0].{field}"), text);
        let rule = Form::for_rule(input, "", Catalog::default()).rule().unwrap();
        rule.targets[0].conditions[0].value()
    };
    assert_eq!(value_after("op", "ne"), json!(42));
    assert_eq!(value_after("op", "in"), json!(["42"]));
    assert_eq!(value_after("value", "43"), json!("43"));
}

#[test]
fn rows_and_fields_are_bounded() {
    assert!(FormInput::parse(b"targets[99].path=/").is_some());
    for body in ["targets[100].path=/", "targets[-1].path=/", "targets[", &"a=&".repeat(20_001)] {
        assert_eq!(FormInput::parse(body.as_bytes()), None);
    }
}

#[test]
fn the_login_starter_stops_guesses_that_one_address_sends_at_once() {
    let login = Starter::named("protect-login").unwrap().rule(&Endpoints::default(), CallType::Web);
    let (rule, now) = (Rule::from_json(&login).unwrap(), Nanos::seconds(1));
    assert!(rule.limits[0].per().unwrap().ignore_case && rule.limits[0].is_shared());
    let active = Active::new("id", rule);
    let engine = Engine::default().with_rules([active], now);
    // A lone machine that cannot reach its keeper has the whole budget.
    engine.members().for_each(|member| member.settle(&member.request(false, now), None, now));
    let guess = |ip: &str| {
        let call = json!({"type": "web", "method": "POST", "uri": "/login", "ip": ip});
        match engine.decide(&Description::from_json(&call).unwrap().call(), now) {
            Decision::Admit(permit) => Some(permit),
            _ => None,
        }
    };
    let unanswered: Vec<_> = (0..100).filter_map(|_| guess("10.0.0.1")).collect();
    assert_eq!(unanswered.len(), 5);
    assert!(guess("10.0.0.2").is_some());
}

#[test]
fn a_starter_brings_all_of_its_limits_and_the_next_takes_them_away() {
    let limits = |input: &FormInput| {
        let (mut rule, _) = super::json::from_input(input, &Offer::for_rule(input).fields);
        rule["limits"].take()
    };
    let of = |slug| {
        Starter::named(slug).unwrap().rule(&Endpoints::default(), CallType::Web)["limits"].take()
    };
    let own = json!({"kind": "concurrency", "threshold": 7});
    let rule = json!({"name": "a", "type": "web", "targets": [{"path": "/"}], "limits": [own]});
    let mut input = FormInput::of_rule(&rule);
    for slug in ["api-plan", "smooth-bursts"] {
        let added = super::starters::apply(slug, &mut input, &Endpoints::default());
        assert_eq!(added, Ok(Some("limits[1].".into())));
        let mut expected = of(slug);
        expected.as_array_mut().unwrap().insert(0, own.clone());
        assert_eq!(limits(&input), expected);
    }
}

#[test]
fn the_plan_starter_refuses_a_caller_without_a_key() {
    let plan = Starter::named("api-plan").unwrap().rule(&Endpoints::default(), CallType::Web);
    let (active, now) = (Active::new("id", Rule::from_json(&plan).unwrap()), Nanos::seconds(1));
    let engine = Engine::default().with_rules([active], now);
    let is_refused = |headers: Value| {
        let call = json!({"type": "web", "uri": "/api/orders", "headers": headers});
        let call = Description::from_json(&call).unwrap();
        matches!(engine.decide(&call.call(), now), Decision::Refuse(_))
    };
    assert!(is_refused(json!({})) && !is_refused(json!({"x-api-key": "k"})));
}

#[test]
fn a_difference_names_the_priority_that_changed_and_no_blank_row() {
    let rule = |priorities: Value| {
        let limits = json!([{"kind": "adaptive", "priorities": priorities}]);
        let json =
            json!({"name": "a", "type": "web", "targets": [{"path": "/**"}], "limits": limits});
        Rule::from_json(&json).unwrap()
    };
    let (old, new) = (rule(json!({})), rule(json!({"low": [{"path": "/search"}]})));
    let html = Difference::between(&old, &new, ["Old", "New"]).to_string();
    assert!(html.contains("Limit 1, low-priority target 1") && html.contains("/search"), "{html}");
    assert!(!html.contains("critical") && !html.contains("(default)"), "{html}");
}

#[test]
fn a_limit_that_is_fair_by_address_gets_the_advice_on_proxies() {
    let fair_by = |key| form(&[("limits[0].kind", "adaptive"), ("limits[0].fair_by", key)], "");
    assert!(fair_by("ip").reads_ip() && !fair_by("caller").reads_ip());
}
