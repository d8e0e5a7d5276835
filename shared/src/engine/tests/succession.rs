//! What a stored rule keeps through canaries and the app's switch.

use super::keys::user;
use super::spellings::hidden;
use super::*;

pub(super) const DAY: u64 = 86_400_000;

pub(super) fn daily(threshold: u64, more: Value) -> Value {
    rate(threshold, with(json!({"period_ms": DAY, "per": {"key": "query.user"}}), more))
}

pub(super) fn breaker(errors: u64) -> Value {
    json!({"kind": "breaker", "error_count": errors, "min_calls": 1, "open_ms": 60_000})
}

pub(super) fn stored(limit: &Value) -> Active {
    Active::new("id", Rule::from_json(&rule("all", "/**", limit.clone())).unwrap())
}

pub(super) fn canary(limit: &Value) -> Active {
    Active { canary: Some(limit.to_string()), ..stored(limit) }
}

impl Bench {
    pub(super) fn run(&mut self, versions: impl IntoIterator<Item = Active>) {
        self.engine = self.engine.with_rules(versions, self.now);
        (0..16).for_each(|_| self.engine.maintain(self.now));
    }

    pub(super) fn running(limit: &Value) -> Self {
        let mut bench = Self::new(&[]);
        bench.run([stored(limit)]);
        bench
    }
}

#[test]
fn a_spent_quota_and_a_ban_outlive_any_canary_and_the_switch() {
    for algorithm in METERS {
        let own = |threshold, more| daily(threshold, with(json!({"algorithm": algorithm}), more));
        let limit = own(5, json!({"ban_ms": 2 * DAY}));
        let mut bench = Bench::running(&limit);
        assert_eq!((bench.admits(&user("spent"), 5), bench.admits(&user("banned"), 6)), (5, 5));
        let others = [
            own(5, json!({"period_ms": 1_000})),
            own(1, json!({})),
            own(10_000_000, json!({})),
            concurrency(9),
        ];
        for other in &others {
            bench.run([stored(&limit), canary(other)]);
            bench.pass(2_000);
            bench.admits(&user("banned"), 1);
            bench.run([stored(&limit)]);
        }
        bench.run([Active { standing: Standing::Resting, ..stored(&limit) }]);
        assert_eq!(bench.admits(&user("banned"), 9), 9);
        bench.run([stored(&limit)]);
        assert_eq!(bench.admits(&user("spent"), 9), 0, "{algorithm}");
        assert_eq!(bench.refusal(&get(&user("banned"))).1, ms(2 * DAY - 8_000), "{algorithm}");
    }
}

#[test]
fn a_canary_starts_from_the_stored_counts_and_its_calls_count_for_both() {
    for algorithm in METERS {
        for per in [json!({"key": "query.user"}), Value::Null] {
            let own = |threshold| daily(threshold, json!({"algorithm": algorithm, "per": per}));
            let mut bench = Bench::running(&own(5));
            assert_eq!(bench.admits(&user("a"), 2), 2);
            bench.run([stored(&own(5)), canary(&own(3))]);
            assert_eq!(bench.admits(&user("a"), 9), 1);
            bench.run([stored(&own(5)), canary(&own(4))]);
            assert_eq!(bench.admits(&user("a"), 9), 1);
            bench.run([stored(&own(5))]);
            assert_eq!(bench.admits(&user("a"), 9), 1, "{algorithm}");
        }
    }
}

#[test]
fn a_canary_s_calls_count_against_the_stored_rule_s_overrides() {
    for algorithm in METERS {
        let own = |threshold, overrides: &Value| {
            let per = json!({"key": "query.user", "overrides": overrides});
            daily(threshold, json!({"algorithm": algorithm, "per": per}))
        };
        let (plain, secret) = (json!({"vip": 20}), json!({hidden("vip"): 20}));
        for (of_stored, of_canary) in [
            (own(0, &plain), own(1, &plain)),
            (own(2, &secret), own(3, &secret)),
            (own(2, &plain), own(2, &json!({"vip": 15, "new": 9}))),
            (own(0, &secret), own(0, &json!({hidden("vip"): 15}))),
        ] {
            let mut bench = Bench::running(&of_stored);
            bench.run([stored(&of_stored), canary(&of_canary)]);
            assert_eq!(bench.admits(&user("vip"), 15), 15);
            bench.run([stored(&of_stored)]);
            assert_eq!(bench.admits(&user("vip"), 99), 5, "{of_canary}");
        }
    }
}

#[test]
fn what_a_canary_banned_ends_with_it_unless_it_is_promoted() {
    let limit = daily(5, json!({"ban_ms": 600_000}));
    for period_ms in [DAY, 60_000] {
        let strict = daily(1, json!({"ban_ms": 2 * DAY, "period_ms": period_ms}));
        let milder = with(strict.clone(), json!({"threshold": 2}));
        let after = |versions: Vec<Active>| {
            let mut bench = Bench::running(&limit);
            bench.run([stored(&limit), canary(&strict)]);
            assert_eq!(bench.admits(&user("a"), 2), 1);
            bench.run(versions);
            bench
        };
        assert!(after(vec![stored(&limit)]).admits(&user("a"), 4) == 4);
        assert_eq!(after(vec![stored(&limit), canary(&milder)]).admits(&user("a"), 9), 1);
        assert_eq!(after(vec![stored(&milder)]).admits(&user("a"), 9), 1);
        assert_eq!(after(vec![stored(&strict)]).refusal(&get(&user("a"))).1, ms(2 * DAY));
    }
}

#[test]
fn a_canary_s_breaker_is_a_copy() {
    let (limit, keen, call) = (breaker(2), breaker(1), get("/"));
    let mut bench = Bench::running(&limit);
    let opened_by_canary = |bench: &mut Bench| {
        bench.run([stored(&limit), canary(&keen)]);
        assert_eq!([500; 3].map(|status| bench.answered(&call, status)), [true, true, false]);
    };
    opened_by_canary(&mut bench);
    bench.run([stored(&limit)]);
    assert!(bench.answered(&call, 200));
    opened_by_canary(&mut bench);
    bench.run([stored(&keen)]);
    assert!(!bench.answered(&call, 200));
    for other in [breaker(9), concurrency(9)] {
        bench.run([stored(&keen), canary(&other)]);
        assert_eq!(bench.answered(&call, 200), other["kind"] == "concurrency");
        bench.run([stored(&keen)]);
        assert!(!bench.answered(&call, 200));
    }
}

#[test]
fn a_canary_obeys_the_stored_rule_s_pauses_and_its_own_end_with_it() {
    let limit = json!({"kind": "hint", "per": {"key": "query.user"}});
    let keen = with(limit.clone(), json!({"on_429": true, "max_ms": 20_000}));
    for (last, left) in [(&limit, [0, 1]), (&keen, [0, 0])] {
        let mut bench = Bench::running(&limit);
        let pause = |bench: &Bench, name, status| {
            bench.enter(&get(&user(name))).unwrap().pause(
                Nanos::seconds(30),
                Some(status),
                bench.now,
            );
        };
        pause(&bench, "a", 503);
        bench.run([stored(&limit), canary(&keen)]);
        pause(&bench, "b", 429);
        assert_eq!(["a", "b"].map(|name| bench.refusal(&get(&user(name))).1), [ms(20_000); 2]);
        bench.run([stored(last)]);
        assert_eq!(["a", "b"].map(|name| bench.admits(&user(name), 1)), left);
    }
}

#[test]
fn a_generous_canary_leaves_no_backlog_in_the_stored_queue() {
    let queue = |threshold| rate(threshold, json!({"algorithm": "queue"}));
    let mut bench = Bench::running(&queue(10));
    bench.run([stored(&queue(10)), canary(&queue(1_000))]);
    for _ in 0..1_000 {
        assert_eq!(bench.admits("/", 1), 1);
        bench.pass(1);
    }
    bench.run([stored(&queue(10))]);
    bench.pass(600);
    assert_eq!(bench.admits("/", 1), 1);
}

#[test]
fn only_a_ban_from_before_the_monitoring_holds_after_it() {
    let limit = rate(1, json!({"per": {"key": "query.user"}, "ban_ms": DAY}));
    let mut bench = Bench::running(&limit);
    assert_eq!(bench.admits(&user("before"), 2), 1);
    bench.run([Active { monitors: true, ..stored(&limit) }]);
    assert_eq!(["before", "during"].map(|name| bench.admits(&user(name), 3)), [3, 3]);
    bench.pass(1_000);
    bench.run([stored(&limit)]);
    assert_eq!(["before", "during"].map(|name| bench.admits(&user(name), 1)), [0, 1]);
}

#[test]
fn a_short_ban_does_not_promise_an_early_retry() {
    let mut bench = Bench::running(&daily(1, json!({"ban_ms": 3_000})));
    assert_eq!(bench.admits(&user("a"), 2), 1);
    bench.pass(1_000);
    assert_eq!(bench.refusal(&get(&user("a"))).1, ms(DAY - 1_000));
}

#[test]
fn a_disable_that_the_machine_missed_still_lifts_bans() {
    let limit = daily(1, json!({"ban_ms": DAY}));
    let mut bench = Bench::running(&limit);
    for (disabled_at, admitted) in [(0, 1), (0, 0), (7, 1), (7, 0), (3, 0)] {
        bench.run([Active { disabled_at, ..stored(&limit) }]);
        assert_eq!(bench.admits(&user("a"), 2), admitted, "at {disabled_at}");
    }
}
