//! Numbers, forms, and bodies that cannot be read.

use super::*;

fn id(number: &str) -> Value {
    body(&format!("{{\"id\": {number}}}"))
}

fn multipart(parts: &str) -> Value {
    with(body(parts), header("content-type", "Multipart/Form-Data; Boundary=\"b\""))
}

fn part(disposition: &str, value: &str) -> String {
    format!("--b\r\nContent-Disposition: form-data; {disposition}\r\n\r\n{value}\r\n")
}

fn block_free() -> Bench {
    let target =
        json!({"path": "/", "conditions": [{"key": "form.plan", "op": "eq", "value": "free"}]});
    Bench::new(&[with(rule("r", "/", per_second(0)), json!({"targets": [target]}))])
}

#[test]
fn every_form_of_a_number_is_one_value() {
    for forms in [
        &["100", "1e2", "100.0", "1E+2", "0.1e3", "1000e-1", "100.00000000000000000001"][..],
        &["0", "-0", "-0.0", "0e99999999999999999999", "1e-999"],
        &["-1.5", "-15e-1", "-1.50"],
        &["9007199254740993", "9007199254740993.0", "9.007199254740993e15"],
        &["123456789012345678901234567890", "1.2345678901234567890123456789e29"],
        &["1e400", "10e399"],
    ] {
        let calls = || forms.iter().map(|form| id(form));
        assert_eq!(per(1, json!({"key": "json.id"})).admits_each(calls()), 1, "{forms:?}");
        for form in forms {
            let bench = per(9, json!({"key": "json.id", "overrides": {*form: 0}}));
            assert_eq!(bench.admits_each(calls()), 0, "{form}");
            assert!(calls().all(|call| holds("json.id", "eq", json!(form), call)), "{form}");
        }
    }
    let others =
        ["9007199254740992", "9007199254740993", "1e30", "1000000000000000000000000000001"];
    let texts = ["\"1.1\"", "\"1.10\""];
    assert_eq!(
        per(1, json!({"key": "json.id"})).admits_each(others.into_iter().chain(texts).map(id)),
        6
    );
    let lists = ["[1, {\"a\": \"b\"}]", "[1.0,{\"a\":\"\\u0062\"}]"];
    assert_eq!(per(1, json!({"key": "json.id"})).admits_each(lists.map(id)), 1);
    assert!(!holds("json.id", "eq", json!("1.10"), id("\"1.1\"")));
    assert!(holds("json.id", "gt", json!(9_007_199_254_740_992_u64), id("9007199254740993")));
    let rounded = serde_json::from_str("123456789012345678901234567890").unwrap();
    assert!(holds("json.id", "eq", rounded, id("123456789012345678901234567890")));
}

#[test]
fn arguments_that_are_given_as_values_have_the_same_numbers() {
    use crate::call::{Args, MethodCall};
    let limit = rate(1, json!({"per": {"key": "args.0"}}));
    let fields = json!({"type": "method", "targets": [{"interface": "A", "method": "*"}]});
    let bench = Bench::new(&[with(rule("r", "/", limit), fields)]);
    let admits = |arg: Value| {
        let call = MethodCall { interface: "A", args: Args::Values(&[arg]), ..MethodCall::NOWHERE };
        matches!(bench.engine.decide(&Call::method(call), bench.now), Decision::Admit(_))
    };
    let args = [json!(0), json!(-0.0), json!([100]), json!([1e2])];
    assert_eq!(args.map(admits), [true, false, true, false]);
}

#[test]
fn a_cost_is_read_in_every_form_and_rounded_up() {
    for (cost, admitted) in [("1e2", 3), ("100.0", 3), ("99.5", 3), ("1e30", 0), ("-7", 300)] {
        for (key, call) in
            [("json.id", id(cost)), ("query.n", json!({"uri": format!("/?n={cost}")}))]
        {
            let bench = Bench::with(rate(300, json!({"cost": key})));
            assert_eq!(bench.admits_calls(&request(call), 999), admitted, "{key} {cost}");
        }
    }
}

#[test]
fn a_byte_order_mark_hides_no_field() {
    for (key, text) in [("json.u", "\u{feff}{\"u\": \"evil\"}"), ("form.u", "\u{feff}u=evil")] {
        assert_eq!(per(9, json!({"key": key, "overrides": {"evil": 0}})).fault(body(text)), None);
    }
}

#[test]
fn a_multipart_form_s_fields_are_read() {
    let (bench, file) = (block_free(), part("name=\"f\"; filename=\"; name=plan\"", "&plan=free"));
    let form = |more: &str| multipart(&format!("{file}{more}--b--\r\n"));
    assert_eq!(bench.admits_each([form(""), form(&part("name=\"plan\"", "paid"))]), 2);
    for name in ["name=\"plan\"", "NAME=plan", "name=a; name=plan", "name=\"p\\lan\""] {
        assert_eq!(
            bench.fault(form(&(part(name, "free") + &part("name=plan", "paid")))),
            None,
            "{name}"
        );
    }
}

#[test]
fn a_field_has_one_budget_as_a_form_and_as_json() {
    let typed = |kind, text: &str| with(body(text), header("content-type", kind));
    let form = |text: &str| typed("application/x-www-form-urlencoded; charset=utf-8", text);
    for key in ["json.user.email", "form.user[email]"] {
        let bench = per(1, json!({"key": key}));
        let spellings = |name| {
            [
                form(&format!("user%5Bemail%5D={name}&password=1")),
                typed("application/json", &json!({"user": {"email": name}}).to_string()),
                multipart(&(part("name=\"user[email]\"", name) + "--b--\r\n")),
            ]
        };
        for (first, name) in ["ann", "bob", "kim"].into_iter().enumerate() {
            assert_eq!(bench.admits_each([spellings(name)[first].clone()]), 1, "{key}, {name}");
            assert_eq!(bench.admits_each(spellings(name)), 0, "{key}, {name}");
        }
    }
    let bench = per(9, json!({"key": "json.email", "overrides": {"evil": 0}}));
    assert_eq!(bench.admits_each([form("email=fine"), form("other=1")]), 2);
    assert_eq!(bench.admits_each([form(r#"{"email": "fine", "x": "&email=evil&"}"#)]), 0);
    for lenient in ["{'email': 'evil'}", r#"/**/{"email": "evil"}"#] {
        assert_eq!(bench.fault(form(lenient)), Some(Fault::Malformed), "{lenient}");
    }
}

#[test]
fn a_form_that_services_would_read_differently_is_unreadable() {
    let (free, other) = (part("name=plan", "free"), part("name=a", "b"));
    let coded = part("name=plan\r\nContent-Transfer-Encoding: quoted-printable", "fr=65e");
    let typed = |kind: Value| with(body(&format!("{other}--b--")), header("content-type", kind));
    for (call, fault) in [
        (multipart(&other), Fault::Malformed),
        (multipart(&format!("{other}--b--\r\n{free}--b--")), Fault::Malformed),
        (multipart(&format!("{}\n{free}--b--", other.trim_end())), Fault::Malformed),
        (multipart(&(part("name*=utf-8''plan", "free") + "--b--")), Fault::Malformed),
        (multipart(&format!("{coded}--b--")), Fault::Encoding),
        (typed(json!("multipart/form-data; boundary=b; boundary=c")), Fault::Malformed),
        (typed(json!(["multipart/form-data; boundary=b", "text/plain"])), Fault::Malformed),
        (typed(json!("application/x-www-form-urlencoded; charset=ibm037")), Fault::Encoding),
    ] {
        assert_eq!(block_free().fault(call.clone()), Some(fault), "{call}");
    }
}

#[test]
fn an_unreadable_body_gets_the_strictest_budget_and_is_counted() {
    for (options, admitted) in [
        (json!({"missing": "skip"}), 5),
        (json!({"overrides": {"vip": 99}}), 5),
        (json!({"overrides": {"vip": 99, hidden("slow"): 2}}), 2),
        (json!({"overrides": {"evil": 0}}), 0),
        (json!({"missing": "refuse"}), 0),
    ] {
        let bench = per(5, with(json!({"key": "json.u"}), options));
        assert_eq!(bench.admits_each((0..9).map(|n| body(&format!("{{u: {n}}}")))), admitted);
        assert_eq!(bench.fault(body("{")), Some(Fault::Malformed));
        assert_eq!(bench.admits_each([body("{\"u\": 1}")]), 1);
        assert_eq!(bench.counters["all"].take_unreadable(), 10);
    }
}

#[test]
fn a_refusal_blames_the_body_only_if_the_body_is_why() {
    assert_eq!(
        Bench::with(rate(9, json!({"cost": "json.n"}))).fault(body("{")),
        Some(Fault::Malformed)
    );
    let limits = json!({"limits": [rate(9, json!({"per": {"key": "json.u"}})), per_second(0)]});
    assert_eq!(Bench::new(&[with(rule("r", "/", json!({})), limits)]).fault(body("{")), None);
    let conditions =
        json!([{"key": "json.u", "op": "present"}, {"key": "query.u", "op": "present"}]);
    let targets = json!({"targets": [{"path": "/", "relation": "or", "conditions": conditions}]});
    let bench = Bench::new(&[with(rule("r", "/", per_second(0)), targets)]);
    assert_eq!(bench.fault(body("{")), Some(Fault::Malformed));
    assert_eq!(bench.fault(with(body("{"), json!({"uri": "/?u"}))), None);
}

#[test]
fn a_content_type_that_was_sent_twice_and_joined_is_still_read() {
    let twice = header("content-type", ["application/json; charset=utf-8"; 2].join(", "));
    let bench = per(1, json!({"key": "json.user", "overrides": {"evil": 0}}));
    assert_eq!(bench.admits_each([with(twice, body(r#"{"user": "kim"}"#))]), 1);
}
