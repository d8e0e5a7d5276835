use sha2::{Digest, Sha256};

use super::*;

pub(super) fn from(ip: &str) -> Description {
    request(json!({"ip": ip}))
}

pub(super) fn user(name: impl std::fmt::Display) -> String {
    format!("/?user={name}")
}

pub(super) fn per_user(threshold: u64, per: Value) -> Value {
    rate(threshold, json!({"period_ms": 60_000, "per": with(json!({"key": "query.user"}), per)}))
}

#[test]
fn each_value_has_a_budget_and_an_override_has_its_own_number() {
    let hidden = format!("sha256:{}", hex::encode_upper(Sha256::digest("secret")));
    let bench = Bench::with(per_user(2, json!({"overrides": {"vip": 5, "banned": 0, hidden: 7}})));
    assert_eq!(
        ["a", "b", "vip", "banned", "secret"].map(|name| bench.admits(&user(name), 9)),
        [2, 2, 5, 0, 7]
    );
}

#[test]
fn calls_without_the_key_share_or_skip_or_are_refused() {
    let admits = |missing| Bench::with(per_user(2, json!({"missing": missing}))).admits("/", 9);
    assert_eq!(["shared", "skip", "refuse"].map(admits), [2, 9, 0]);
}

#[test]
fn repeating_a_name_gains_no_fresh_budget() {
    let bench = Bench::with(per_user(2, json!({})));
    assert_eq!((0..9).map(|n| bench.admits(&user(format!("a&user={n}")), 1)).sum::<usize>(), 2);
    assert_eq!(bench.admits(&user("a"), 9), 0);
    assert_eq!((bench.admits(&user("b&user=b"), 1), bench.admits(&user("b"), 9)), (1, 1));
}

#[test]
fn an_ipv6_network_is_one_client_and_mapped_ipv4_clients_are_not() {
    let bench =
        Bench::with(rate(1, json!({"per": {"key": "ip", "overrides": {"2001:db8:0:9::5": 3}}})));
    let clients = [
        "2001:db8::1",
        "2001:db8::ffff:2",
        "2001:db8:0:1::1",
        "::ffff:10.0.0.1",
        "::ffff:10.0.0.2",
        "10.0.0.1",
    ];
    assert_eq!(clients.map(|ip| bench.admits_calls(&from(ip), 9)), [1, 0, 1, 1, 1, 0]);
    assert_eq!(bench.admits_calls(&from("2001:db8:0:9::77"), 9), 3);
}

#[test]
fn combined_keys_give_each_combination_a_budget() {
    let bench = Bench::with(rate(
        1,
        json!({"per": {"key": ["query.a", "query.b"], "overrides": {"x|y": 3}}}),
    ));
    let uris = ["/?a=1&b=23", "/?a=12&b=3", "/?b=23&a=1", "/?a=x&b=y"];
    assert_eq!(uris.map(|uri| bench.admits(uri, 9)), [1, 1, 0, 3]);
}

#[test]
fn a_lowered_limit_meets_tracked_keys_at_once() {
    let mut bench = Bench::with(per_user(100, json!({})));
    assert_eq!(bench.admits(&user("a"), 3), 3);
    bench.edit_limit(per_user(4, json!({})));
    assert_eq!(bench.admits(&user("a"), 99), 1);
}

#[test]
fn concurrency_is_counted_for_each_key() {
    let bench = Bench::with(with(concurrency(1), json!({"per": {"key": "query.user"}})));
    let held = bench.enter(&get(&user("a")));
    assert_eq!((bench.admits(&user("a"), 1), bench.admits(&user("b"), 1)), (0, 1));
    drop(held);
    assert_eq!(bench.admits(&user("a"), 1), 1);
}

#[test]
fn idle_keys_and_those_of_a_removed_rule_are_given_back() {
    let mut bench = Bench::with(per_user(3, json!({})));
    let fill =
        |bench: &Bench| (0..100).for_each(|n| assert!(bench.enter(&get(&user(n))).is_some()));
    fill(&bench);
    bench.pass(60_000);
    (0..16).for_each(|_| bench.engine.maintain(bench.now));
    assert_eq!(bench.engine.host().tracked_keys(), 0);
    fill(&bench);
    bench.edit(&[]);
    assert_eq!(bench.engine.host().tracked_keys(), 0);
}

#[test]
fn five_failed_logins_bring_a_ten_minute_ban() {
    let options = json!({"period_ms": 60_000, "per": {"key": "ip"}, "count_statuses": [401], "ban_ms": 600_000});
    let (mut bench, guesser) = (Bench::with(rate(5, options)), from("10.0.0.1"));
    assert!((0..50).all(|_| bench.answered(&guesser, 200)));
    assert!((0..5).all(|_| bench.answered(&guesser, 401)));
    assert_eq!(bench.refusal(&guesser).1, ms(600_000));
    assert!(bench.answered(&from("10.0.0.2"), 401));
    bench.pass(599_000);
    (0..16).for_each(|_| bench.engine.maintain(bench.now));
    assert_eq!(bench.refusal(&guesser).1, ms(1_000));
    bench.pass(1_000);
    assert!(bench.answered(&guesser, 200));
}

#[test]
fn one_caller_has_its_limit_and_each_other_caller_has_another() {
    let for_callers = |name, op, limit| {
        let conditions = json!([{"key": "caller", "op": op, "value": "batch"}]);
        with(rule(name, "/", limit), json!({"targets": [{"path": "/", "conditions": conditions}]}))
    };
    let others = for_callers("others", "ne", rate(3, json!({"per": {"key": "caller"}})));
    let bench = Bench::new(&[for_callers("batch", "eq", per_second(1)), others]);
    assert_eq!(
        ["batch", "cart", "web"]
            .map(|caller| bench.admits_calls(&request(json!({"caller": caller})), 9)),
        [1, 3, 3]
    );
}

#[test]
fn the_busiest_values_are_masked_unless_the_rule_shows_them() {
    let masked = format!("sha256:{}", hex::encode(Sha256::digest("ann")));
    for (per, name) in [
        (json!({}), masked.as_str()),
        (json!({"show_values": true}), "ann"),
        (json!({"key": "ip"}), "2001:db8::/64"),
    ] {
        let bench = Bench::with(per_user(2, per.clone()));
        let call = request(json!({"uri": "/?user=ann", "ip": "2001:db8::7"}));
        (0..5).for_each(|_| {
            drop(bench.engine.decide(&Call { weight: 10, ..call.call() }, bench.now))
        });
        let busy = crate::protocol::Busy { name: name.to_owned(), calls: 50, refused: 30 };
        assert_eq!(bench.counters["all"].take_keys(), [busy]);
        assert_eq!(
            Bench::with(per_user(2, with(per, json!({"overrides": {name: 4}}))))
                .admits_calls(&call, 9),
            4
        );
    }
}

#[test]
fn a_value_from_a_path_is_named_only_once_it_has_been_seen_three_times() {
    let bench = Bench::with(per_user(9, json!({"key": "path"})));
    let named = |times| {
        let call = get("/reset/kq7zxwlp");
        (0..times).for_each(|_| {
            drop(bench.engine.decide(&Call { weight: 50, ..call.call() }, bench.now))
        });
        bench.counters["all"].take_keys().remove(0).name
    };
    assert_eq!([named(2), named(1)], ["(seen once or twice)", "/reset/kq7zxwlp"]);
}

#[test]
fn the_tightest_rate_says_what_is_left_and_spends_nothing() {
    for algorithm in METERS {
        let bench = Bench::new(&[
            rule("loose", "/**", per_second(99)),
            rule("tight", "/", rate(3, json!({"algorithm": algorithm}))),
        ]);
        let left = [(); 4].map(|()| {
            bench.enter(&get("/"));
            let (rule, remaining) =
                bench.engine.tightest_rate(&get("/").call(), bench.now).unwrap();
            assert_eq!((rule.id(), remaining.threshold), ("tight", 3));
            remaining.remaining
        });
        assert_eq!(left, [2, 1, 0, 0], "{algorithm}");
    }
}
