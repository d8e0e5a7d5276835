//! A rate limit that has closed refuses without its lock, and must decide just as it would with it.

use proptest::prelude::*;

use super::*;
use crate::limit::{Intent, MatchedCall};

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

fn from(caller: u8) -> Description {
    request(json!({"caller": caller.to_string(), "stress": caller == 2}))
}

fn verdict(bench: &Bench, caller: u8) -> Result<(), Option<Nanos>> {
    match bench.decide(&from(caller)) {
        Decision::Refuse(refusal) => Err(refusal.retry_after),
        _ => Ok(()),
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn a_limit_that_can_close_decides_and_counts_as_one_that_cannot(
        algorithm in prop::sample::select(&METERS[..]),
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
        let [mut closing, mut open] = rules(3).map(|rules| Bench::new(&rules));
        for event in events {
            match event {
                Event::Call(caller) => prop_assert_eq!(verdict(&closing, caller), verdict(&open, caller)),
                Event::Pass(nanos) => [closing.now, open.now] = [closing.now + Nanos(nanos); 2],
                Event::Edit(threshold) => {
                    let [own, other] = rules(threshold);
                    closing.edit(&own);
                    open.edit(&other);
                }
            }
            prop_assert_eq!(closing.counts("all"), open.counts("all"));
        }
    }
}

#[test]
fn a_refund_opens_a_limit_that_has_closed_even_after_an_edit() {
    for options in [json!({}), json!({"per": {"key": "caller"}})] {
        for earlier in [1, 2] {
            let (mut bench, call) = (Bench::with(rate(earlier, options.clone())), from(0));
            let (running, now) = (bench.engine.rules()[0].clone(), bench.now);
            let place = &running.rule().targets[0].place;
            let (facts, resolver) = (call.call(), running.limiters[0].resolver());
            let budget = resolver
                .map_or_else(Default::default, |it| it.budgets(&facts, &[place]).unwrap()[0]);
            let matched =
                MatchedCall { call: &facts, places: &[place], now, budget, is_broken: &|_| false };
            assert!(running.limiters[0].offer(&matched, Intent::Take, &Default::default()).is_ok());
            bench.edit_limit(rate(1, options.clone()));
            assert_eq!(bench.admits_calls(&call, 2), 0);
            running.limiters[0].give_back(&matched);
            assert_eq!(bench.admits_calls(&call, 2), 1, "{options}, from {earlier}");
        }
    }
}

#[test]
fn an_edit_keeps_a_limit_s_keys_and_its_removal_frees_them() {
    let keyed = |threshold| rate(threshold, json!({"per": {"key": "caller"}}));
    let mut bench = Bench::with(keyed(1));
    (0..3).for_each(|caller| assert_eq!(bench.admits_calls(&from(caller), 2), 1));
    bench.edit_limit(keyed(2));
    assert_eq!((bench.engine.host().keys.get(), bench.admits_calls(&from(0), 2)), (3, 1));
    bench.edit(&[]);
    assert_eq!(bench.engine.host().keys.get(), 0);
}
