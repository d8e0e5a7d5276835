use super::*;

/// Offers so many calls a second for some seconds, and returns how many each second admitted.
fn steady(bench: &mut Bench, offered: u64, seconds: usize) -> Vec<usize> {
    let call = get("/");
    let mut offer = || {
        let admitted = bench.admits_calls(&call, 1);
        bench.now = bench.now + Nanos(1_000_000_000 / offered);
        admitted
    };
    (0..seconds).map(|_| (0..offered).map(|_| offer()).sum()).collect()
}

#[test]
fn bursts_on_both_sides_of_a_second_get_one_budget() {
    let mut bench = Bench::with(per_second(1_000));
    bench.pass(990);
    let before = bench.admits("/", 2_000);
    bench.pass(20);
    assert_eq!((before, bench.admits("/", 2_000)), (1_000, 0));
    assert_eq!(bench.refusal(&get("/")).1, ms(980));
}

#[test]
fn a_sliding_window_under_steady_overload_admits_97_percent() {
    for offered in [1_020, 1_500, 10_000] {
        let admitted: usize = steady(&mut Bench::with(per_second(1_000)), offered, 20).iter().sum();
        assert!((19_400..=20_000).contains(&admitted), "{admitted} of {offered} a second");
    }
}

#[test]
fn a_token_bucket_starts_full_and_refills_evenly() {
    let mut bench = Bench::with(rate(10, json!({"algorithm": "token_bucket", "burst": 25})));
    assert_eq!(bench.admits("/", 99), 25);
    assert_eq!(bench.refusal(&get("/")).1, ms(100));
    bench.pass(350);
    assert_eq!(bench.admits("/", 99), 3);
    bench.pass(60_000);
    assert_eq!(bench.admits("/", 99), 25);
}

#[test]
fn zero_refuses_every_call_and_the_largest_numbers_overflow_nothing() {
    for algorithm in METERS.into_iter().chain(["queue"]) {
        assert_eq!(Bench::with(rate(0, json!({"algorithm": algorithm}))).admits("/", 3), 0);
        let options = json!({"algorithm": algorithm, "period_ms": 86_400_000, "warmup_ms": 9, "cost": "query.n"});
        let mut bench = Bench::with(rate((1 << 53) - 1, options));
        bench.now = Nanos(u64::MAX / 2);
        assert_eq!(bench.admits("/?n=9007199254740991", 3), 1, "{algorithm}");
    }
    assert_eq!(Bench::with(concurrency(0)).admits("/", 3), 0);
}

#[test]
fn a_refused_call_spends_nothing_in_any_rule() {
    let bench =
        Bench::new(&[rule("broad", "/**", per_second(10)), rule("narrow", "/a", per_second(2))]);
    assert_eq!((bench.admits("/a", 50), bench.admits("/b", 50)), (2, 8));
    assert_eq!((bench.counts("broad"), bench.counts("narrow")), ([10, 42, 0], [2, 48, 0]));
}

#[test]
fn the_first_name_gives_the_action_and_the_longest_wait_the_retry() {
    let bench = Bench::new(&[
        rule("b", "/", rate(1, json!({"period_ms": 9_000}))),
        rule("a", "/**", per_second(1)),
    ]);
    assert_eq!(bench.admits("/", 1), 1);
    assert_eq!(bench.refusal(&get("/")), ("a".to_owned(), ms(9_000)));
}

#[test]
fn racing_threads_get_exactly_the_budget_and_lose_none_of_another() {
    for algorithm in METERS {
        let limit = |threshold| rate(threshold, json!({"algorithm": algorithm}));
        let rules: Vec<Value> =
            (0..200).map(|n| rule(&format!("n{n}"), &format!("/{n}"), limit(5))).collect();
        let bench = Bench::new(&[&[rule("broad", "/**", limit(1_500))], &rules[..]].concat());
        let calls = Vec::from_iter((0..200).map(|n| get(&format!("/{n}"))));
        let race = || calls.iter().map(|call| bench.admits_calls(call, 6)).sum::<usize>();
        let admitted: usize = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(race)).map(|racer| racer.join().unwrap()).iter().sum()
        });
        assert_eq!((admitted, bench.admits("/other", 999)), (1_000, 500), "{algorithm}");
    }
}

#[test]
fn a_monitor_counts_what_it_would_refuse_and_never_delays() {
    for (options, passes) in
        [(json!({}), 5), (json!({"algorithm": "queue", "max_wait_ms": 1_000}), 6)]
    {
        let bench = Bench::new(&[monitor(rule("m", "/", rate(5, options)))]);
        assert_eq!(bench.admits("/", 20), 20);
        assert_eq!(bench.counts("m"), [passes, 0, 20 - passes]);
    }
}

#[test]
fn two_concurrency_rules_each_get_one_place_back() {
    let bench = Bench::new(&[rule("a", "/**", concurrency(2)), rule("b", "/b", concurrency(3))]);
    let call = get("/b");
    for _ in 0..3 {
        let held: Vec<Permit> = (0..9).filter_map(|_| bench.enter(&call)).collect();
        assert_eq!(held.len(), 2);
    }
}

#[test]
fn an_edit_or_rename_keeps_the_counts_and_applies_the_new_number() {
    for algorithm in METERS {
        let version = |name, threshold| {
            with(
                rule(name, "/", rate(threshold, json!({"algorithm": algorithm}))),
                json!({"description": "id"}),
            )
        };
        let mut bench = Bench::new(&[version("old", 10)]);
        assert_eq!(bench.admits("/", 6), 6);
        bench.edit(&[version("new", 8)]);
        assert_eq!(bench.admits("/", 99), 2, "{algorithm}");
        bench.edit(&[version("new", 20)]);
        assert_eq!(bench.admits("/", 99), 12, "{algorithm}");
    }
    let mut bench = Bench::with(concurrency(5));
    let held = [bench.enter(&get("/")), bench.enter(&get("/"))];
    bench.edit_limit(concurrency(2));
    assert_eq!(bench.admits("/", 1), 0);
    drop(held);
    assert_eq!(bench.admits("/", 1), 1);
}

#[test]
fn an_added_limit_does_not_take_over_the_counts_of_an_unchanged_one() {
    let mut bench = Bench::with(per_second(5));
    assert_eq!(bench.admits("/", 4), 4);
    bench.edit(&[with(
        rule("all", "/**", json!({})),
        json!({"limits": [per_second(99), per_second(5)]}),
    )]);
    assert_eq!(bench.admits("/", 9), 1);
}

#[test]
fn every_field_of_a_rule_takes_effect_when_it_is_edited() {
    let first = rule("r", "/a", per_second(1));
    let limit = |options| json!({"limits": [rate(1, options)]});
    for (edit, admitted) in [
        (json!({"description": "r"}), 0),
        (json!({"targets": [{"path": "/b"}]}), 5),
        (json!({"targets": [{"path": "/a", "methods": ["POST"]}]}), 5),
        (json!({"targets": [{"path": "/A", "case_sensitive": true}]}), 5),
        (
            json!({"targets": [{"path": "/a", "conditions": [{"key": "query.x", "op": "present"}]}]}),
            5,
        ),
        (json!({"except": [{"path": "/a"}]}), 5),
        (json!({"mode": "monitor"}), 5),
        (json!({"traffic": "stress"}), 5),
        (json!({"limits": [per_second(3)]}), 2),
        (limit(json!({"period_ms": 2_000})), 1),
        (limit(json!({"algorithm": "token_bucket", "burst": 4})), 4),
        (limit(json!({"per": {"key": "ip", "missing": "skip"}})), 5),
    ] {
        let mut bench = Bench::new(std::slice::from_ref(&first));
        assert_eq!(bench.admits("/a", 1), 1);
        bench.edit(&[with(first.clone(), edit.clone())]);
        assert_eq!(bench.admits("/a", 5), admitted, "{edit}");
    }
    let mut bench = Bench::new(std::slice::from_ref(&first));
    bench.edit(&[with(first, json!({"action": {"kind": "empty", "status": 503}}))]);
    assert_eq!(bench.engine.rules()[0].active().action.status(), 503);
}

#[test]
fn twenty_thousand_paths_share_a_wildcard_rule() {
    let bench = Bench::new(&[rule("r", "/items/*", per_second(10))]);
    assert_eq!((0..20_000).map(|n| bench.admits(&format!("/items/{n}"), 1)).sum::<usize>(), 10);
    assert_eq!(bench.engine.host().tracked_keys(), 0);
}

#[test]
fn a_cost_is_a_number_or_a_key_and_at_least_one() {
    for algorithm in METERS {
        let admits = |cost: Value, uri| {
            Bench::with(rate(10, json!({"algorithm": algorithm, "cost": cost}))).admits(uri, 99)
        };
        assert_eq!(admits(json!(3), "/"), 3);
        let uris =
            ["/?n=4", "/?n=1&n=5", "/", "/?n=0", "/?n=-5", "/?n=x", "/?n=99999999999999999999999"];
        assert_eq!(uris.map(|uri| admits(json!("query.n"), uri)), [2, 2, 10, 10, 10, 10, 0]);
    }
}

#[test]
fn a_warm_up_follows_its_curve_and_cools_when_idle() {
    let curve = [35, 35, 38, 40, 43, 47, 52, 57, 68, 86, 100, 100];
    for options in [
        json!({}),
        json!({"algorithm": "fixed_window"}),
        json!({"algorithm": "token_bucket", "burst": 2}),
    ] {
        let mut bench = Bench::with(rate(100, with(options.clone(), json!({"warmup_ms": 10_000}))));
        let seconds = steady(&mut bench, 1_000, curve.len());
        assert!(
            seconds.iter().zip(curve).all(|(got, want)| got.abs_diff(want) <= 3),
            "{options}: {seconds:?}"
        );
        bench.pass(12_000);
        assert!(steady(&mut bench, 1_000, 1)[0] <= 36, "{options}");
    }
}

#[test]
fn a_warm_up_finishes_just_above_the_cold_rate_and_zero_means_none() {
    for algorithm in METERS {
        let warming = |threshold, ms: u64| {
            Bench::with(rate(threshold, json!({"algorithm": algorithm, "warmup_ms": ms})))
        };
        let mut bench = warming(100, 10_000);
        steady(&mut bench, 36, 11);
        assert!(steady(&mut bench, 1_000, 2)[1] >= 97, "{algorithm}");
        assert_eq!(warming(100, 0).admits("/", 999), 100);
        assert_eq!(warming(1, 9).admits("/", 9), 1);
    }
}

fn giving_way(limit: Value) -> Value {
    rule("reads", "/read", with(limit, json!({"watch": {"path": "/write"}})))
}

#[test]
fn reads_give_way_to_watched_writes() {
    let mut bench = Bench::new(&[giving_way(per_second(3))]);
    assert_eq!(bench.admits("/read", 50), 50);
    assert_eq!(bench.admits("/write", 9), 9);
    assert_eq!(bench.admits("/read", 50), 0);
    bench.pass(1_000);
    assert_eq!(bench.admits("/read", 50), 50);

    let bench = Bench::new(&[giving_way(concurrency(1))]);
    let writes = [bench.enter(&get("/write")).unwrap(), bench.enter(&get("/write")).unwrap()];
    assert_eq!(bench.admits("/read", 1), 0);
    drop(writes);
    assert_eq!(bench.admits("/read", 1), 1);
}

#[test]
fn a_watch_counts_only_calls_that_were_admitted() {
    let reads = giving_way(per_second(3));
    let bench = Bench::new(&[reads, rule("writes", "/write", per_second(2))]);
    assert_eq!((bench.admits("/write", 9), bench.admits("/read", 1)), (2, 1));
}
