//! Rules, and actions that are saved by themselves.

use serde_json::{Value, json};
use tidegate_shared::call::Call;
use tidegate_shared::engine::{Decision, Engine, Outcome};
use tidegate_shared::protocol::{Body, Entry, ToAgent};
use tidegate_shared::rule::{Action, Rule};
use tidegate_shared::time::Nanos;

use crate::fuzzer::{fuzz, items, samples};
use crate::support::*;

#[test]
fn fuzz_rules() {
    fuzz(600, &samples(RULES), |input| {
        let Ok(json) = serde_json::from_slice(input) else { return false };
        let Ok(rule) = Rule::from_json(&json).inspect_err(assert_explained) else { return false };
        let again = Rule::from_json(&pushed(rule.to_json())).unwrap();
        assert_eq!(again.to_json(), rule.to_json());
        assert!(again == rule && rule.sentence().ends_with('.'));
        run(rule);
        true
    });
}

#[test]
fn fuzz_actions() {
    let actions = items(RULES).into_iter().map(|mut rule| rule["action"].take());
    let saved = actions.filter(|action| action.is_object() && action["kind"] != "behavior");
    fuzz(1_000, &Vec::from_iter(saved.map(|action| action.to_string())), |input| {
        let Ok(json) = serde_json::from_slice(input) else { return false };
        let read = Action::from_json(&json).inspect_err(assert_explained);
        let Ok(action) = read else { return false };
        assert_eq!(Action::from_json(&pushed(json!(action))).unwrap(), action);
        assert!(http::StatusCode::from_u16(action.status()).is_ok());
        if let Action::Redirect { url, .. } = &action {
            assert!(http::HeaderValue::from_str(url).is_ok());
        }
        true
    });
}

/// What an agent makes of JSON that the console sends it.
fn pushed(rule: Value) -> Value {
    let body = Body { rules: vec![Entry { rule, ..Entry::default() }], ..Body::default() };
    match serde_json::from_str(&serde_json::to_string(&ToAgent::Body(body)).unwrap()).unwrap() {
        ToAgent::Body(mut body) => body.rules.remove(0).rule,
        other => panic!("a body became {other:?}"),
    }
}

/// Takes calls through their whole lives, over steps from an instant to a month.
fn run(rule: Rule) {
    let (engine, mut now) = (engine_after(&Engine::default(), &[rule]), START);
    let running = &engine.rules()[0];
    for (ms, status) in [(0, 500), (1, 401), (1_500, 503), (3_000_000_000, 200)] {
        now = now + Nanos::millis(ms);
        engine.host().record_cpu(Some(95.0), now);
        engine.host().record_heap(Some(1 << 30), now);
        engine.maintain(now);
        for description in &*SAMPLE_CALLS {
            let call = Call { weight: 1, ..description.call() };
            let mut decision = engine.decide(&call, now);
            if let Decision::Wait(waiting) = decision {
                now = now + waiting.wait;
                decision = engine.resume(waiting, &call, now);
            }
            let matches = running.rule().why_not(&call).is_none();
            match decision {
                Decision::Admit(mut permit) => {
                    permit.pause(Nanos::seconds(1), Some(status), now);
                    permit.answer(Outcome { status: Some(status), failed: false }, now);
                }
                _ => assert!(matches, "it held up a call that it does not match"),
            }
        }
    }
}
