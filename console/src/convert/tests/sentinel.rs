//! Sentinel's degrade, parameter, system and authority rules.

use super::*;

fn degrade(more: Value) -> Value {
    with(json!({"resource": "a.B", "timeWindow": 10}), more)
}

fn parameter(more: Value) -> Value {
    with(json!({"resource": "a.B", "paramIdx": 0, "count": 2}), more)
}

fn call(args: Value) -> Value {
    invoke("a.B", "c", args)
}

/// Whether a breaker is open after calls that each take so long, and fail or not.
fn opens(more: Value, calls: &[(u64, bool)]) -> bool {
    let mut bench = Bench::of(&[json!([degrade(more)])]);
    for (ms, failed) in calls {
        assert!(bench.ends(&call(json!([])), *ms, *failed), "it opened early");
    }
    bench.enter(&call(json!([]))).is_none()
}

const GOOD: (u64, bool) = (1, false);
const FAILED: (u64, bool) = (1, true);

#[test]
fn a_breaker_opens_above_its_ratio_or_count_of_errors_given_enough_calls() {
    let ratio = || json!({"grade": 1, "count": 0.5});
    assert!(!opens(ratio(), &[FAILED; 4]));
    assert!(!opens(ratio(), &[GOOD, GOOD, GOOD, FAILED, FAILED, FAILED]));
    assert!(opens(ratio(), &[GOOD, GOOD, FAILED, FAILED, FAILED]));
    let count = || json!({"grade": 2, "count": 2, "minRequestAmount": 1});
    assert!(!opens(count(), &[FAILED; 2]));
    assert!(opens(count(), &[FAILED; 3]));
    assert!(!opens(count(), &[FAILED, FAILED, (1_500, true)]), "errors count for one second");
    assert!(opens(
        with(count(), json!({"statIntervalMs": 5000})),
        &[FAILED, FAILED, (1_500, true)]
    ));
}

#[test]
fn a_breaker_opens_above_its_ratio_of_slow_calls() {
    let (slow, on_time) = ((51, false), (50, false));
    assert!(opens(json!({"count": 50}), &[slow; 5]));
    assert!(!opens(json!({"count": 50}), &[on_time, slow, slow, slow, slow]));
    assert!(!opens(json!({"count": 50}), &[FAILED; 5]));
    let some = || json!({"count": 50, "slowRatioThreshold": 0.4});
    assert!(!opens(some(), &[on_time, on_time, on_time, slow, slow]));
    assert!(opens(some(), &[on_time, on_time, slow, slow, slow]));
}

#[test]
fn after_its_time_window_one_probe_decides() {
    let rule = degrade(json!({"grade": 2, "count": 0, "minRequestAmount": 1}));
    let (mut bench, call) = (Bench::exact(rule), call(json!([])));
    for _ in 0..2 {
        assert!(bench.ends(&call, 1, true));
        bench.pass(9_990);
        assert_eq!(bench.admits(&call), 0);
        bench.pass(20);
    }
    let mut probes = bench.holds(&call);
    assert_eq!(probes.len(), 1);
    probes[0].answer(Outcome { status: None, failed: false }, bench.now);
    assert_eq!(bench.holds(&call).len(), 100);
}

#[test]
fn the_default_breaker_is_one_for_each_resource_that_has_none() {
    let default =
        json!({"resource": "*", "grade": 2, "count": 0, "minRequestAmount": 1, "timeWindow": 9});
    let own = degrade(json!({"resource": "/own", "grade": 2, "count": 50}));
    let named = ["/a", "/b", "/own", "a.B"].map(|name| json!({"resource": name, "count": 1000}));
    let mut bench = Bench::of(&[json!([default, own]), json!(named)]);
    assert_eq!(noted(&bench.conversion, Effect::Differs), ["resource"]);
    let failing = [get("/a"), call(json!([])), get("/own"), get("/unnamed")];
    failing.iter().for_each(|call| assert!(bench.ends(call, 1, true)));
    assert_eq!(failing.map(|call| bench.admits(&call)), [0, 0, 100, 100]);
    assert_eq!(bench.admits(&get("/b")), 100, "one path's failures close no other");
    let shared = bench.rule(bench.conversion.file.rules.len() - 1);
    assert_eq!(
        (&shared["mode"], &shared["targets"]),
        (&json!("monitor"), &json!([{"path": "/**"}]))
    );
}

#[test]
fn the_default_breaker_of_a_wildcard_lets_no_path_close_another() {
    let default =
        json!({"resource": "*", "grade": 2, "count": 0, "minRequestAmount": 1, "timeWindow": 9});
    let named = ["/**", "GET:/api/*", "/a"].map(|name| json!({"resource": name, "count": 1000}));
    let mut bench = Bench::of(&[json!([default]), json!(named)]);
    assert!(bench.ends(&get("/api/failing"), 1, true));
    assert_eq!(["/api/sound", "/a"].map(|path| bench.admits(&get(path))), [100, 100]);
    assert!(lines(&bench.conversion.notes)[0].contains("one that blocks (1 in all)"));
}

#[test]
fn an_argument_that_may_be_a_collection_is_pointed_out() {
    for (resource, is_in_doubt) in [
        ("batch", true),
        ("a.B", true),
        ("a.B:c(java.lang.Object)", true),
        ("a.B:c(java.lang.Iterable)", true),
        ("a.B:c(a.IdList)", true),
        ("a.B:c(java.util.BitSet)", false),
        ("a.B:c(long,java.lang.Object)", false),
    ] {
        let bench = Bench::exact(parameter(json!({"resource": resource})));
        let checked = noted(&bench.conversion, Effect::Check);
        assert_eq!(checked.contains(&"paramIdx"), is_in_doubt, "{resource}");
    }
}

#[test]
fn a_collection_spends_as_its_first_element() {
    let others = ["int,java.util.Stack", "int,com.google.common.collect.ImmutableList"];
    for types in ["int,java.util.List", "int,[J", "int,long[]"].into_iter().chain(others) {
        let items = json!([{"object": "7", "classType": "long", "count": 4}]);
        let more = json!({"resource": format!("a.B:c({types})"), "paramIdx": -1, "paramFlowItemList": items});
        let bench = Bench::differing(parameter(more), &["paramIdx"]);
        let method = bench.rule(0)["targets"][0]["method"].as_str().unwrap().to_owned();
        let admits = |list| bench.admits(&invoke("a.B", &method, json!([0, list])));
        assert_eq!([json!([7]), json!([1]), json!([1, 2]), json!([])].map(admits), [4, 2, 0, 100]);
    }
}

#[test]
fn a_ratio_becomes_a_clean_percentage() {
    let bench = Bench::exact(degrade(json!({"grade": 1, "count": 0.07})));
    assert_eq!(bench.rule(0)["limits"][0]["error_percent"], 7);
    Bench::differing(degrade(json!({"grade": 1, "count": 1})), &["count"]);
}

#[test]
fn each_value_of_an_argument_has_a_budget_that_comes_back_whole() {
    let mut bench = Bench::exact(parameter(json!({"durationInSec": 10})));
    let admitted = [json!(["x"]), json!(["y"]), json!([]), json!([null])];
    assert_eq!(admitted.map(|args| bench.admits(&call(args))), [2, 2, 100, 100]);
    bench.assert_admits_over_time(&call(json!(["x"])), &[(9_900, 0), (200, 2)]);
}

#[test]
fn listed_values_have_counts_of_their_own() {
    let items = json!([
        {"object": "007", "classType": "int", "count": 7},
        {"object": "1.50", "classType": "java.lang.Double", "count": 3},
        {"object": "TRUE", "classType": "boolean", "count": 4},
        {"object": "banned", "classType": "java.lang.String", "count": 0},
        {"object": "x", "classType": "long", "count": 9},
    ]);
    let rule = parameter(json!({"paramIdx": -1, "paramFlowItemList": items}));
    let bench = Bench::differing(rule, &["paramFlowItemList[4].object"]);
    let values = [json!(7), json!(1.5), json!(true), json!("banned"), json!("x")];
    assert_eq!(values.map(|last| bench.admits(&call(json!([0, last])))), [7, 3, 4, 0, 2]);
}

#[test]
fn a_burst_comes_on_top_of_the_count() {
    let mut bench = Bench::differing(parameter(json!({"burstCount": 3})), &["burstCount"]);
    bench.assert_admits_over_time(&call(json!([1])), &[(0, 5), (1_001, 2)]);
}

#[test]
fn a_value_can_have_a_queue_or_threads() {
    let queue = parameter(json!({"controlBehavior": 2}));
    assert_eq!(Bench::exact(queue.clone()).waits(&call(json!([1]))), [0], "none may wait");
    let bench = Bench::exact(with(queue, json!({"maxQueueingTimeMs": 600})));
    assert_eq!([1, 2].map(|value| bench.waits(&call(json!([value])))), [[0, 500]; 2]);
    let bench = Bench::exact(parameter(json!({"grade": 0})));
    let held = [1, 2].map(|value| bench.holds(&call(json!([value]))));
    assert_eq!(held.each_ref().map(Vec::len), [2, 2]);
}

#[test]
fn system_thresholds_cover_every_path_together() {
    let bench = Bench::differing(json!({"qps": 3, "avgRt": -1, "maxThread": -1}), &["qps"]);
    assert_eq!(["/a", "/b/c"].map(|uri| bench.admits(&get(uri))), [3, 0]);
    let bench = Bench::differing(json!({"maxThread": 4}), &["maxThread"]);
    let held = ["/a", "/b"].map(|uri| bench.holds(&get(uri)));
    assert_eq!(held.each_ref().map(Vec::len), [4, 0]);
}

#[test]
fn a_system_rule_follows_the_last_second_of_cpu() {
    let mut bench = Bench::differing(json!({"highestCpuUsage": 0.8}), &["highestCpuUsage"]);
    for (share, admitted) in [(0.7, 100), (0.9, 0), (0.5, 100)] {
        for _ in 0..6 {
            bench.pass(250);
            bench.engine.host().record_cpu(Some(share * 100.0), bench.now);
            bench.engine.maintain(bench.now);
        }
        assert_eq!(bench.admits(&get("/a")), admitted, "at {share}");
    }
}

#[test]
fn a_system_threshold_with_no_equivalent_takes_no_other_with_it() {
    let conversion = converted(&[json!([{"qps": 3, "highestSystemLoad": 4.5, "avgRt": 200}])]);
    assert_eq!(noted(&conversion, Effect::LeftOut), ["avgRt"]);
    assert_eq!((conversion.left_out(), conversion.file.rules.len()), (1, 2));
}

#[test]
fn all_thresholds_on_the_system_s_load_become_one_adaptive_limit() {
    let conversion = converted(&[json!([{"highestSystemLoad": 4.5}, {"avgLoad": 8}])]);
    assert_eq!(noted(&conversion, Effect::Differs), ["highestSystemLoad", "avgLoad"]);
    let rules = Vec::from_iter(conversion.file.rules.iter().map(|it| it.rule.to_json()));
    let expected = json!({"name": "system load", "type": "web", "targets": [{"path": "/**"}],
                          "limits": [{"kind": "adaptive"}]});
    assert_eq!((rules, conversion.left_out()), (vec![expected], 0));
}

#[test]
fn lists_match_whole_names_and_let_a_call_with_no_caller_pass() {
    for (strategy, expected) in [(0, [100, 100, 0, 100]), (1, [0, 0, 100, 100])] {
        let rule = json!({"resource": "/a", "limitApp": "cart,pay", "strategy": strategy});
        let bench = Bench::exact(rule);
        let admitted = ["cart", "pay", "car", ""].map(|name| bench.admits(&from(name, get("/a"))));
        assert_eq!((admitted, bench.admits(&get("/a"))), (expected, 100));
    }
    let spaced = json!([{"resource": "/a", "limitApp": "cart, pay", "strategy": 1}]);
    assert_eq!(Bench::differing(spaced, &["limitApp"]).admits(&from("pay", get("/a"))), 0);
}

#[test]
fn only_a_resource_s_first_list_counts() {
    let list = |names| json!({"resource": "/a", "limitApp": names});
    let conversion = converted(&[json!([list("cart"), list("cart"), list("pay")])]);
    let enabled = Vec::from_iter(conversion.file.rules.iter().map(|entry| entry.enabled));
    assert_eq!((enabled, conversion.notes.len()), (vec![true, false], 1));
    assert_eq!((conversion.notes[0].position, conversion.notes[0].effect), (3, Effect::Disabled));
}

#[test]
fn limit_app_has_no_effect_on_breakers_and_parameters() {
    let rule = parameter(json!({"limitApp": "cart"}));
    assert_eq!(Bench::differing(rule, &["limitApp"]).admits(&call(json!([1]))), 2);
    Bench::differing(degrade(json!({"count": 5, "limitApp": "cart"})), &["limitApp"]);
}

#[test]
fn what_has_no_equivalent_is_left_out_and_blames_its_field() {
    for (rule, field) in [
        (degrade(json!({"grade": 1, "count": 50})), "count"),
        (degrade(json!({"count": 0})), "count"),
        (degrade(json!({"count": 5, "timeWindow": 0})), "timeWindow"),
        (degrade(json!({"count": 5, "statIntervalMs": 500})), "statIntervalMs"),
        (degrade(json!({"count": 5, "resource": "/a.*", "regex": true})), "regex"),
        (parameter(json!({"resource": "/a"})), "paramIdx"),
        (parameter(json!({"paramIdx": 0.5})), "paramIdx"),
        (parameter(json!({"durationInSec": 90_000})), "durationInSec"),
        (json!({"highestCpuUsage": 80}), "highestCpuUsage"),
        (json!({"resource": "/a", "limitApp": ","}), "limitApp"),
        (json!({"resource": "/a", "limitApp": "cart", "strategy": 2}), "strategy"),
    ] {
        assert_left_out(rule, field);
    }
}
