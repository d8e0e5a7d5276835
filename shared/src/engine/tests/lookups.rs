//! Looking up one value on a machine.

use super::*;
use crate::protocol::lookup::{Count, Question};

fn per_user(threshold: u64, options: Value) -> Value {
    let per = json!({"key": "query.user", "overrides": {"vip": 50}});
    with(rate(threshold, json!({"period_ms": 10_000, "per": per})), options)
}

impl Bench {
    fn look_up(&self, value: &str) -> Vec<Count> {
        let question = Question { rule: "all".into(), value: Some(value.into()), budgets: vec![] };
        self.engine.look_up(&question, self.now).counts
    }

    /// The first limit's threshold, what is used and left, and for how long it is used and banned.
    fn standing(&self, value: &str) -> [u64; 5] {
        let Count { threshold, used, remaining, used_ms, banned_ms, .. } = self.look_up(value)[0];
        [threshold, used, remaining, used_ms, banned_ms]
    }
}

#[test]
fn a_lookup_gives_what_is_used_and_exactly_what_would_pass() {
    for (algorithm, used, used_ms) in
        [(METERS[0], 4, 9_000), (METERS[1], 4, 9_000), (METERS[2], 3, 3_000)]
    {
        let mut bench = Bench::with(per_user(10, json!({"algorithm": algorithm})));
        assert_eq!((bench.admits("/?user=ann", 4), bench.admits("/?user=vip", 20)), (4, 20));
        assert_eq!(bench.standing(" vip ")[..3], [50, 20, 30], "{algorithm}");
        bench.pass(1_000);
        assert_eq!(bench.standing("ann"), [10, used, 10 - used, used_ms, 0], "{algorithm}");
        assert_eq!(bench.admits("/?user=ann", 20) as u64, 10 - used);
        bench.pass(10_000);
        assert_eq!(bench.standing("ann"), [10, 0, 10, 0, 0], "{algorithm}");
    }
}

#[test]
fn a_cold_limit_has_left_what_it_would_admit() {
    for algorithm in METERS {
        let bench = Bench::with(per_user(30, json!({"algorithm": algorithm, "warmup_ms": 60_000})));
        assert_eq!(bench.admits("/?user=ann", 4), 4);
        assert_eq!(bench.standing("ann")[1..3], [4, 6], "{algorithm}");
        assert_eq!(bench.admits("/?user=ann", 30), 6);
    }
}

#[test]
fn a_queue_has_used_the_calls_in_line_and_has_left_the_places_behind_them() {
    let bench = Bench::with(per_user(10, json!({"algorithm": "queue", "max_wait_ms": 4_000})));
    let call = get("/?user=ann");
    assert_eq!(bench.standing("ann"), [10, 0, 5, 0, 0]);
    let mut line = Vec::from_iter((0..3).map(|_| bench.decide(&call)));
    assert_eq!(bench.standing("ann"), [10, 3, 2, 3_000, 0]);
    line.extend((0..3).map(|_| bench.decide(&call)));
    assert!(matches!(line[4..], [Decision::Wait(_), Decision::Refuse(_)]));
    assert_eq!(bench.standing("ann"), [10, 5, 0, 5_000, 0]);
}

#[test]
fn a_lookup_tracks_no_key_begins_no_window_and_starts_no_ban() {
    let mut bench =
        Bench::with(per_user(2, json!({"algorithm": "fixed_window", "ban_ms": 60_000})));
    assert_eq!((bench.standing("ann"), bench.engine.host().tracked_keys()), ([2, 0, 2, 0, 0], 0));
    bench.pass(4_000);
    assert_eq!(bench.admits("/?user=ann", 2), 2);
    for _ in 0..2 {
        assert_eq!(bench.standing("ann"), [2, 2, 0, 10_000, 0]);
    }
    assert_eq!(bench.admits("/?user=ann", 1), 0);
    bench.pass(15_000);
    assert_eq!(bench.standing("ann"), [2, 0, 0, 0, 45_000]);
    assert_eq!(bench.counts("all"), [2, 1, 0]);
}

#[test]
fn a_call_in_flight_is_not_used_but_its_place_is_not_left() {
    let bench = Bench::with(per_user(5, json!({"count_statuses": [401]})));
    let call = get("/?user=ann");
    assert!(bench.answered(&call, 401) && bench.answered(&call, 200));
    let in_flight = bench.enter(&call);
    assert_eq!(bench.standing("ann")[1..3], [1, 3]);
    in_flight.unwrap().answer(answer(200), bench.now);
    assert_eq!(bench.standing("ann")[1..3], [1, 4]);
}

#[test]
fn only_the_rate_limits_that_a_value_fits_answer() {
    let by = |key: Value| rate(5, json!({"per": {"key": key}}));
    let limits = json!([
        per_second(9),
        by(json!("ip")),
        by(json!(["ip", "query.user"])),
        by(json!("query.user"))
    ]);
    let bench = Bench::new(&[with(rule("all", "/**", json!({})), json!({"limits": limits}))]);
    bench.admits_calls(&request(json!({"uri": "/?user=ann", "ip": "2001:db8::1"})), 2);
    let used = |value| Vec::from_iter(bench.look_up(value).iter().map(|it| (it.limit, it.used)));
    assert_eq!(used("ann"), [(3, 2)]);
    assert_eq!(used("2001:db8::ff"), [(1, 2), (3, 0)]);
    assert_eq!(used("2001:db8::1|ann"), [(2, 2), (3, 0)]);
}
