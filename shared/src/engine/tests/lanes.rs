//! Lanes, and refusals without a lock, must decide exactly as the long way does.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::limit::{Step, Visit};

#[derive(Debug, Clone)]
enum Event {
    Call(u8),
    Pass(u64),
    Edit(u64),
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        12 => (0..3u8).prop_map(Event::Call),
        2 => (0..400_000_000u64).prop_map(Event::Pass),
        2 => (0..9u64).prop_map(|tenths| Event::Pass(tenths * 100_000_000)),
        1 => (0..6u64).prop_map(Event::Edit),
    ];
    prop::collection::vec(event, 0..150)
}

impl Source for Description {
    fn glance(&self) -> Call<'_> {
        self.call()
    }

    fn describe(&self) -> Call<'_> {
        self.call()
    }
}

fn from(caller: u8) -> Description {
    request(json!({"caller": caller.to_string(), "stress": caller == 2}))
}

fn quickly(lane: &mut Lane, call: &Description, now: Nanos) -> Option<Result<(), Option<Nanos>>> {
    match lane.decide(call, now) {
        Quick::Admit => Some(Ok(())),
        Quick::Refuse(_, retry_after) => Some(Err(retry_after)),
        Quick::Unknown => None,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_lane_decides_and_counts_as_the_engine_does(
        algorithm in prop::sample::select(vec!["sliding_window", "fixed_window", "token_bucket"]),
        option in prop::sample::select(vec![
            json!({}), json!({}), json!({"ban_ms": 700}), json!({"warmup_ms": 2_000}),
            json!({"per": {"key": "caller"}}), json!({"per": {"key": "entry", "missing": "skip"}}),
            json!({"per": {"key": "caller", "overrides": {"1": 4}}}),
            json!({"per": {"key": "caller"}, "ban_ms": 700}),
            json!({"per": {"key": "caller"}, "warmup_ms": 2_000}),
        ]),
        field in prop::sample::select(vec![
            json!({}), json!({}), json!({"mode": "monitor"}), json!({"traffic": "normal"}),
            json!({"targets": [{"path": "/", "conditions": [{"key": "caller", "op": "ne", "value": "0"}]}]}),
            json!({"except": [{"path": "/", "conditions": [{"key": "caller", "op": "eq", "value": "1"}]}]}),
        ]),
        events in events(),
    ) {
        // A cost that is read from the call is 1 here too, but keeps the limit from ever closing.
        let rules = |threshold| [json!(1), json!("query.n")].map(|cost| {
            let limit = rate(threshold, with(json!({"algorithm": algorithm, "cost": cost}), option.clone()));
            [with(rule("all", "/", limit), field.clone())]
        });
        let [mut quick, mut long] = rules(3).map(|rules| Bench::new(&rules));
        let mut lane = quick.engine.lane(&get("/").call());
        for event in events {
            match event {
                Event::Call(caller) => {
                    let expected = match long.decide(&from(caller)) {
                        Decision::Refuse(refusal) => Err(refusal.retry_after),
                        _ => Ok(()),
                    };
                    prop_assert_eq!(quickly(&mut lane, &from(caller), quick.now), Some(expected));
                }
                Event::Pass(nanos) => [quick.now, long.now] = [quick.now + Nanos(nanos); 2],
                Event::Edit(threshold) => {
                    let [own, other] = rules(threshold);
                    quick.edit(&own);
                    long.edit(&other);
                    lane = quick.engine.lane(&get("/").call());
                }
            }
            prop_assert_eq!(quick.counts("all"), long.counts("all"));
        }
    }
}

#[test]
fn a_lane_leaves_to_the_engine_whatever_holds_waits_or_combines() {
    let plain = rule("plain", "/", rate(5, json!({})));
    for rules in [
        vec![rule("r", "/", json!({"kind": "concurrency", "threshold": 5}))],
        vec![rule("r", "/", rate(5, json!({"algorithm": "queue"})))],
        vec![rule("r", "/", rate(5, json!({"count_statuses": [401]})))],
        vec![rule("r", "/", rate(5, json!({"scope": "cluster"})))],
        vec![rule("r", "/", rate(5, json!({"watch": {"path": "/other"}})))],
        vec![rule("r", "/other", rate(5, json!({"watch": {"path": "/"}})))],
        vec![plain.clone(), rule("r", "/**", rate(5, json!({})))],
    ] {
        let bench = Bench::new(&rules);
        let mut lane = bench.engine.lane(&get("/").call());
        assert_eq!(quickly(&mut lane, &get("/"), bench.now), None, "{rules:?}");
    }
}

#[test]
fn another_engine_s_lane_is_not_followed() {
    let mut bench = Bench::new(&[]);
    let lane = bench.engine.lane(&get("/").call());
    bench.edit_limit(rate(0, json!({})));
    let decision = bench.engine.decide_in(&lane, &get("/").call(), bench.now);
    assert!(matches!(decision, Decision::Refuse(_)));
}

#[test]
fn a_refund_opens_a_limit_or_a_key_that_has_closed_even_after_an_edit() {
    for options in [json!({}), json!({"per": {"key": "caller"}})] {
        for earlier in [1, 2] {
            let (mut bench, call) = (Bench::with(rate(earlier, options.clone())), from(0));
            let (running, now) = (bench.engine.rules()[0].clone(), bench.now);
            let place = &running.rule().targets[0].place;
            let visit = Visit { call: &call.call(), place, now, is_broken: &|_| false };
            assert!(running.limiters[0].offer(&visit, Step::Take).is_ok());
            bench.edit_limit(rate(1, options.clone()));
            let mut lane = bench.engine.lane(&call.call());
            let mut admits = || quickly(&mut lane, &call, now).unwrap().is_ok();
            assert_eq!((bench.admits(&call, 2), [admits(), admits()]), (0, [false, false]));
            running.limiters[0].give_back(&visit);
            assert_eq!([admits(), admits()], [true, false], "{options}, from {earlier}");
        }
    }
}

#[test]
fn an_idle_lane_keeps_no_keys_of_a_retired_limit_and_an_edit_loses_none() {
    let keyed = |threshold| rate(threshold, json!({"per": {"key": "caller"}}));
    let mut bench = Bench::with(keyed(1));
    let _idle = bench.engine.lane(&get("/").call());
    (0..3).for_each(|caller| assert_eq!(bench.admits(&from(caller), 2), 1));
    bench.edit_limit(keyed(2));
    assert_eq!((bench.engine.host().keys.get(), bench.admits(&from(0), 2)), (3, 1));
    bench.edit(&[]);
    assert_eq!(bench.engine.host().keys.get(), 0);
}
