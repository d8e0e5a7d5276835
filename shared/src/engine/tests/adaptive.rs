//! The `adaptive` limit's places and line, under a `max`. `tests/overload` covers how it finds a limit.

use std::task::{Context, Waker};

use proptest::prelude::*;

use super::*;
use crate::protocol::{Adaptation, ByPriority};

fn adaptive(max: u64, options: Value) -> Value {
    let priorities = json!({
        "critical": [{"path": "/checkout"}], "high": [{"path": "/cart"}], "low": [{"path": "/search"}]
    });
    with(json!({"kind": "adaptive", "max": max, "priorities": priorities}), options)
}

fn is_woken(waiting: &Waiting) -> bool {
    waiting.poll_place(&mut Context::from_waker(Waker::noop())).is_ready()
}

impl Bench {
    fn lined_up(&self, call: &Description) -> Waiting {
        let Decision::Wait(waiting) = self.decide(call) else { panic!("the call did not wait") };
        waiting
    }

    fn resumed(&self, waiting: Waiting, call: &Description) -> Decision<'_> {
        self.engine.resume(waiting, &call.call(), self.now)
    }

    /// Lines the calls up behind one that holds the only place, and says in which order they get it.
    fn order_of(&self, calls: &[Description]) -> Vec<usize> {
        let mut holder = self.enter(&get("/")).unwrap();
        let mut line = Vec::from_iter(calls.iter().map(|call| self.lined_up(call)).enumerate());
        let mut order = Vec::new();
        while !line.is_empty() {
            holder.answer(answer(200), self.now);
            let (index, waiting) = line.remove(line.iter().position(|it| is_woken(&it.1)).unwrap());
            let Decision::Admit(permit) = self.resumed(waiting, &calls[index]) else { panic!() };
            holder = permit;
            order.push(index);
        }
        order
    }

    fn adaptation(&self, id: &str) -> Adaptation {
        self.engine.by_id(id).unwrap().adaptation().unwrap()
    }
}

#[test]
fn higher_priorities_leave_the_line_first_and_equals_in_order() {
    let calls = ["/search", "/a", "/cart", "/b", "/checkout"].map(get);
    assert_eq!(Bench::with(adaptive(1, json!({}))).order_of(&calls), [4, 2, 1, 3, 0]);
}

#[test]
fn a_path_with_several_readings_gets_the_lowest_priority_of_them() {
    let calls = ["/checkout/../search", "/", "/search/../checkout"].map(get);
    assert_eq!(Bench::with(adaptive(1, json!({}))).order_of(&calls), [1, 2, 0]);
}

#[test]
fn a_light_user_passes_a_heavy_one_but_not_a_higher_priority() {
    let from = |ip: &str, uri: &str| request(json!({"ip": ip, "uri": uri}));
    let mut calls = Vec::from_iter((0..20).map(|_| from("10.0.0.1", "/")));
    calls.extend([from("10.0.0.2", "/"), from("10.0.0.1", "/checkout")]);
    let order = Bench::with(adaptive(1, json!({"fair_by": "ip"}))).order_of(&calls);
    // The heavy user's first call was as light as any.
    assert_eq!(order[..3], [21, 0, 20]);
}

#[test]
fn a_flood_of_users_takes_no_keys_and_hides_no_heavy_one() {
    let bench = Bench::with(adaptive(1, json!({"fair_by": "query.user"})));
    let holder = bench.enter(&get("/"));
    for user in 0..20_000 {
        let user = if user % 4 == 0 { 0 } else { user };
        drop(bench.lined_up(&get(&format!("/?user={user}"))));
    }
    drop(holder);
    assert_eq!(bench.order_of(&["/?user=0", "/?user=new"].map(get)), [1, 0]);
    assert_eq!(bench.engine.host().tracked_keys(), 0);
}

#[test]
fn a_newcomer_cannot_take_the_place_of_a_call_that_is_waking() {
    let bench = Bench::with(adaptive(1, json!({})));
    let (holder, waiting) = (bench.enter(&get("/")), bench.lined_up(&get("/search")));
    drop(holder);
    let newcomer = bench.lined_up(&get("/checkout"));
    assert!(is_woken(&waiting) && !is_woken(&newcomer));
    drop(waiting);
    assert!(is_woken(&newcomer));
}

#[test]
fn a_call_waits_no_longer_than_max_wait_ms_and_is_then_lost() {
    let mut bench = Bench::with(adaptive(1, json!({"max_wait_ms": 300})));
    let (_holder, waiting) = (bench.enter(&get("/")), bench.lined_up(&get("/cart")));
    assert_eq!(waiting.wait, Nanos::millis(300));
    bench.pass(299);
    let Decision::Wait(waiting) = bench.resumed(waiting, &get("/cart")) else { panic!() };
    bench.pass(1);
    assert!(matches!(bench.resumed(waiting, &get("/cart")), Decision::Refuse(_)));
    assert_eq!(bench.adaptation("all").lost, ByPriority { high: 1, ..ByPriority::default() });
    assert_eq!(bench.counts("all"), [1, 1, 0]);

    bench.edit_limit(adaptive(1, json!({"max_wait_ms": 0})));
    assert_eq!(bench.refusal(&get("/")).1, Some(Nanos::seconds(1)));
}

#[test]
fn a_call_whose_caller_times_out_is_lost_then_and_only_once() {
    let mut bench = Bench::with(adaptive(9, json!({})));
    let [mut hasty, mut deserted, mut both, mut abandoned] =
        ["/", "/checkout", "/cart", "/search"].map(|uri| bench.enter(&get(uri)).unwrap());
    bench.pass(499);
    hasty.abandon(bench.now);
    bench.pass(1);
    deserted.desert(bench.now);
    both.desert(bench.now);
    abandoned.abandon(bench.now);
    let lost = ByPriority { critical: 1, high: 1, normal: 0, low: 1 };
    assert_eq!(bench.adaptation("all").lost, lost);

    deserted.answer(answer(200), bench.now);
    both.abandon(bench.now);
    let admitted = ByPriority { normal: 1, ..ByPriority::default() };
    assert_eq!(bench.adaptation("all"), Adaptation { admitted, lost, ..Adaptation::default() });
}

#[test]
fn max_sheds_nothing_before_calls_have_shown_the_capacity() {
    let mut bench = Bench::with(adaptive(1, json!({"max_wait_ms": 60_000})));
    let mut holder = bench.enter(&get("/")).unwrap();
    let mut line = Vec::from_iter((0..4).map(|_| bench.lined_up(&get("/"))));
    bench.pass(5_000);
    line.push(bench.lined_up(&get("/")));
    for waiting in line {
        holder.answer(answer(200), bench.now);
        let Decision::Admit(permit) = bench.resumed(waiting, &get("/")) else { panic!() };
        holder = permit;
        bench.pass(2_000);
    }
}

#[test]
fn an_edit_keeps_the_calls_in_flight_and_the_line() {
    let mut bench = Bench::with(adaptive(1, json!({})));
    let _holder = bench.enter(&get("/"));
    let [first, second] = ["/a", "/b"].map(|uri| bench.lined_up(&get(uri)));
    bench.edit_limit(adaptive(2, json!({"fair_by": "ip"})));
    assert!(matches!(bench.resumed(second, &get("/b")), Decision::Wait(_)));
    assert!(matches!(bench.resumed(first, &get("/a")), Decision::Admit(_)));
}

#[test]
fn a_call_in_line_goes_ahead_when_the_rule_is_gone_or_only_a_monitor() {
    let limited = rule("all", "/**", adaptive(1, json!({})));
    for after in [vec![], vec![monitor(limited.clone())]] {
        let mut bench = Bench::new(std::slice::from_ref(&limited));
        let (_holder, waiting) = (bench.enter(&get("/")), bench.lined_up(&get("/")));
        bench.edit(&after);
        assert!(matches!(bench.resumed(waiting, &get("/")), Decision::Admit(_)));
    }
}

#[test]
fn a_monitor_counts_the_calls_in_flight_and_claims_no_limit_or_refusal() {
    let bench = Bench::new(&[monitor(rule("all", "/**", adaptive(1, json!({}))))]);
    let mut permits = ["/", "/", "/checkout"].map(|uri| bench.enter(&get(uri)).unwrap());
    permits[2].answer(answer(200), bench.now);
    let admitted = ByPriority { critical: 1, ..ByPriority::default() };
    assert_eq!(
        bench.adaptation("all"),
        Adaptation { in_flight: 2.0, admitted, ..Adaptation::default() }
    );
    assert_eq!(bench.counts("all"), [3, 0, 0]);
}

#[test]
fn a_call_keeps_its_place_in_one_rule_while_it_waits_in_another() {
    let limit = || adaptive(1, json!({}));
    let bench = Bench::new(&[rule("a", "/a/**", limit()), rule("b", "/*/b", limit())]);
    let (both, [in_a, in_b]) = (get("/a/b"), ["/a/x", "/x/b"].map(|uri| bench.enter(&get(uri))));
    let waiting = bench.lined_up(&both);
    drop(in_a);
    let Decision::Wait(waiting) = bench.resumed(waiting, &both) else { panic!() };
    let behind = bench.lined_up(&get("/a/x"));
    drop(in_b);
    assert!(is_woken(&waiting));
    let Decision::Admit(permit) = bench.resumed(waiting, &both) else { panic!() };
    assert!(!is_woken(&behind));
    drop(permit);
    assert!(is_woken(&behind));
}

#[test]
fn a_call_spends_of_a_rate_only_when_it_goes_ahead() {
    let limits = json!({"limits": [per_second(2), adaptive(1, json!({}))]});
    let bench = Bench::new(&[with(rule("all", "/**", json!({})), limits)]);
    let holder = bench.enter(&get("/"));
    let [first, second] = [(); 2].map(|()| bench.lined_up(&get("/")));
    drop(holder);
    assert!(matches!(bench.resumed(first, &get("/")), Decision::Admit(_)));
    assert!(matches!(bench.resumed(second, &get("/")), Decision::Refuse(_)));
    assert_eq!(bench.adaptation("all").in_flight, 0.0);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn max_is_never_exceeded_and_no_place_is_lost(steps in prop::collection::vec((0..7u8, 0..900usize), 0..400)) {
        let mut bench = Bench::with(adaptive(12, json!({"fair_by": "ip"})));
        let (mut permits, mut line) = (Vec::<Permit>::new(), Vec::<(Waiting, Description)>::new());
        for (step, number) in steps {
            let mut call = get(["/", "/checkout", "/search"][number % 3]);
            let (permit, turn) = (number % permits.len().max(1), number % line.len().max(1));
            let mut decision = None;
            match step {
                0..=2 => decision = Some(bench.decide(&call)),
                3 if !line.is_empty() => {
                    let waiting;
                    (waiting, call) = line.remove(turn);
                    decision = (number % 4 > 0).then(|| bench.resumed(waiting, &call));
                }
                4 if !permits.is_empty() => permits.remove(permit).answer(answer(200), bench.now),
                5 if !permits.is_empty() => drop(permits.remove(permit)),
                _ => {}
            }
            match decision {
                Some(Decision::Admit(permit)) => permits.push(permit),
                Some(Decision::Wait(waiting)) => line.push((waiting, call)),
                _ => {}
            }
            bench.pass(number as u64 % 40);
            prop_assert!(permits.len() <= 12);
        }
        drop((permits, line));
        bench.pass(20_000);
        bench.engine.maintain(bench.now);
        let all = Vec::from_iter((0..12).map(|_| bench.enter(&get("/")).unwrap()));
        prop_assert_eq!(bench.adaptation("all").in_flight, all.len() as f64);
    }
}
