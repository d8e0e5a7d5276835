//! What a refusal's record says.

use super::succession::{canary, stored};
use super::*;
use crate::digest::{AppKey, KeyDigest};
use crate::protocol::RefusalRecord;

const KEY: AppKey = AppKey([7; 16]);
const ID: u64 = 99;

fn keyed(active: Active) -> Active {
    let revision = active.canary.is_none().then(|| "rev".to_owned());
    Active { key: Some(KEY), revision, ..active }
}

fn with_limits(limits: Value) -> Active {
    let rule = with(rule("all", "/**", json!(null)), json!({"limits": limits}));
    keyed(Active::new("id", Rule::from_json(&rule).unwrap()))
}

fn running(limits: Value) -> Bench {
    let mut bench = Bench::new(&[]);
    bench.run([with_limits(limits)]);
    bench
}

fn per_user(threshold: u64, more: Value) -> Value {
    with(rate(threshold, json!({"period_ms": 60_000, "per": {"key": "query.user"}})), more)
}

/// What a search for this text looks for.
fn typed(limit: &Value, text: &str) -> KeyDigest {
    let rule = stored(limit).rule;
    rule.limits[0].per().unwrap().typed(text, &rule.targets[0].place).unwrap().digest(&KEY)
}

impl Bench {
    /// A call that would have to wait gives up.
    fn record(&self, uri: &str) -> RefusalRecord {
        let description = get(uri);
        let record = |refusal| self.engine.record(ID, &refusal, &description.call(), self.now);
        match self.decide(&description) {
            Decision::Refuse(refusal) => record(refusal),
            Decision::Wait(mut waiting) => {
                if waiting.awaits_keeper() {
                    match self.engine.resume(waiting.hurry(), &description.call(), self.now) {
                        Decision::Refuse(refusal) => return record(refusal),
                        Decision::Wait(still) => waiting = still,
                        Decision::Admit(_) => panic!("{uri} was admitted"),
                    }
                }
                self.engine.record(ID, &waiting.give_up(), &description.call(), self.now)
            }
            Decision::Admit(_) => panic!("{uri} was admitted"),
        }
    }

    #[track_caller]
    fn assert_record(&self, uri: &str, expected: Value) {
        let record = json!(self.record(uri));
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(&record[field], value, "{field} of {record}");
        }
    }
}

#[test]
fn a_spent_budget_gives_its_count_and_the_key_s_own_threshold() {
    for algorithm in METERS {
        let per = json!({"key": "query.user", "overrides": {"lee": 5}});
        let limit = per_user(3, json!({"algorithm": algorithm, "per": per}));
        let bench = running(json!([per_second(100), limit]));
        for (user, threshold, is_override) in [("kim", 3, None), ("lee", 5, Some(true))] {
            let uri = format!("/?user={user}");
            assert_eq!(bench.admits(&uri, 9), threshold);
            let wait = bench.refusal(&get(&uri)).1.unwrap().0.div_ceil(1_000_000);
            let expected = json!({
                "rule_id": "id", "revision": "rev", "limit": 1, "kind": "rate", "cause": "count",
                "measured": threshold as f64, "threshold": threshold as f64, "is_override": is_override,
                "period_ms": 60_000, "wait_ms": wait, "values": [typed(&limit, user)], "sealed_key": null,
            });
            bench.assert_record(&uri, expected);
        }
    }
}

#[test]
fn of_two_spent_limits_the_one_with_the_longer_wait_is_the_reason() {
    let bench = running(json!([per_second(1), per_user(1, json!({}))]));
    assert_eq!(bench.admits("/?user=kim", 2), 1);
    bench.assert_record("/?user=kim", json!({"limit": 1}));
    bench.assert_record("/?user=lee", json!({"limit": 0, "values": null}));
}

#[test]
fn of_a_call_s_several_values_only_the_spent_one_is_named() {
    let limit = per_user(1, json!({}));
    let bench = running(json!([limit]));
    assert_eq!(bench.admits("/?user=kim", 1), 1);
    bench.assert_record("/?user=lee&user=kim", json!({"values": [typed(&limit, "kim")]}));
}

#[test]
fn each_way_in_which_a_limit_refuses_has_its_cause() {
    let queue =
        |ms: u64| per_user(1, json!({"algorithm": "queue", "period_ms": 1_000, "max_wait_ms": ms}));
    let cases = [
        (
            rate(0, json!({"calendar": "month", "time_zone": "Europe/Berlin"})),
            0,
            json!({"calendar": "month", "time_zone": "Europe/Berlin", "period_ms": null}),
        ),
        (per_second(0), 0, json!({"cause": "over_capacity", "threshold": 0.0})),
        (per_user(5, json!({"cost": 2})), 2, json!({"cause": "count", "measured": 4.0, "cost": 2})),
        (per_user(1, json!({"ban_ms": 90_000})), 2, json!({"cause": "ban", "wait_ms": 90_000})),
        (
            per_user(1, json!({"algorithm": "token_bucket", "burst": 3})),
            3,
            json!({"measured": 3.0, "threshold": 1.0, "capacity": 3}),
        ),
        (per_user(1, json!({"count_statuses": [401]})), 1, json!({"cause": "places_held"})),
        (queue(10), 1, json!({"cause": "queue_full", "measured": null})),
        (queue(5_000), 1, json!({"cause": "could_not_wait", "threshold": 1.0, "wait_ms": 1_000})),
        (concurrency(2), 2, json!({"cause": "count", "kind": "concurrency", "measured": 2.0})),
        (json!({"kind": "adaptive", "max": 2}), 2, json!({"cause": "shed", "measured": 2.0})),
        (
            per_user(9, json!({"per": {"key": "query.other", "missing": "refuse"}})),
            0,
            json!({"cause": "missing_key", "threshold": null, "values": null}),
        ),
        (
            per_user(9, json!({"scope": "cluster", "strict": true})),
            0,
            json!({"cause": "keeper_unreachable", "threshold": 9.0}),
        ),
    ];
    for (limit, earlier_calls, expected) in cases {
        let bench = running(json!([limit]));
        let _in_flight =
            Vec::from_iter((0..earlier_calls).map(|_| bench.enter(&get("/?user=kim"))));
        bench.assert_record("/?user=kim", expected);
    }
    let nine = String::from_iter((0..9).map(|user| format!("&user={user}")));
    running(json!([per_user(9, json!({}))]))
        .assert_record(&format!("/?{nine}"), json!({"cause": "fault", "fault": "too_many_values"}));
}

#[test]
fn a_reading_a_pause_a_breaker_and_its_dependant_say_what_they_saw() {
    let breaker = json!({"kind": "breaker", "error_percent": 50, "min_calls": 4});
    let bench = Bench::new(&[
        rule("db", "/db", breaker),
        rule("mail", "/mail", json!({"kind": "hint"})),
        rule("page", "/page", json!({"kind": "dependencies", "resources": ["mail", "db"]})),
        rule("heap", "/heap", json!({"kind": "heap", "threshold_mb": 100})),
    ]);
    [200, 500, 500, 500].into_iter().for_each(|it| assert!(bench.answered(&get("/db"), it)));
    let opened = json!({"cause": "breaker_open", "field": "error_percent", "measured": 75.0, "threshold": 50.0});
    bench.assert_record("/db", opened);
    bench.assert_record("/page", json!({"cause": "dependency", "broken": ["db"]}));

    bench.enter(&get("/mail")).unwrap().pause(Nanos::seconds(7), Some(503), bench.now);
    bench.assert_record("/mail", json!({"cause": "pause", "wait_ms": 7_000}));

    bench.engine.host().record_heap(Some(150 << 20), bench.now);
    bench.engine.maintain(bench.now);
    bench
        .assert_record("/heap", json!({"cause": "reading", "measured": 150.0, "threshold": 100.0}));
}

#[test]
fn a_cluster_limit_s_record_seals_the_key_that_a_reset_is_stored_under() {
    let active = with_limits(json!([per_user(0, json!({"scope": "cluster"}))]));
    let digests = reset_digests("id", &active.rule, &KEY, "kim").unwrap();
    let resets = Arc::new(digests.iter().map(|digest| (*digest, 0x1234_5678)).collect());
    let mut bench = Bench::new(&[]);
    for active in [active.clone(), Active { resets, ..active }] {
        bench.run([active]);
        let sealed = bench.record("/?user=kim").sealed_key.unwrap();
        assert!(!digests.contains(&sealed) && digests.contains(&KEY.seal(sealed, ID)));
    }
}

#[test]
fn a_canary_s_record_holds_nothing_of_its_content() {
    let limit = per_user(2, json!({}));
    let mut bench = Bench::new(&[]);
    bench.run([stored(&per_user(9, json!({}))), canary(&limit)].map(keyed));
    assert_eq!(bench.admits("/?user=kim", 3), 2);
    let record = bench.record("/?user=kim");
    let bare = RefusalRecord {
        id: ID,
        rule_id: "id".to_owned(),
        is_canary: true,
        values: vec![typed(&limit, "kim")],
        key_check: record.key_check,
        ..RefusalRecord::default()
    };
    assert_eq!(record, bare);
}

#[test]
fn a_stored_cluster_limit_that_holds_beside_a_canary_is_recorded_as_the_stored_rule_s() {
    let shut = per_user(0, json!({"scope": "cluster"}));
    let mut bench = Bench::new(&[]);
    bench.run([with_limits(json!([shut])), keyed(canary(&per_second(9)))]);
    let expected = json!({"revision": "rev", "is_canary": null, "limit": 0, "threshold": 0.0});
    bench.assert_record("/?user=kim", expected);
}

#[test]
fn a_limit_that_a_canary_leaves_as_it_is_is_recorded_as_the_stored_rule_s() {
    let quota = per_user(2, json!({"period_ms": 60_000}));
    let tried = with_limits(json!([per_second(77), quota]));
    let mut bench = Bench::new(&[]);
    bench.run([
        with_limits(json!([quota])),
        Active { canary: Some("t".into()), revision: None, ..tried },
    ]);
    assert_eq!(bench.admits("/?user=kim", 3), 2);
    let expected = json!({"revision": "rev", "is_canary": null, "limit": 0, "threshold": 2.0, "wait_ms": 60_000});
    bench.assert_record("/?user=kim", expected);
}
