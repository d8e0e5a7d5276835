//! `count_statuses`, with calls in flight.

use std::task::{Context, Waker};

use super::*;

fn logins(more: Value) -> Bench {
    let options = json!({"period_ms": 60_000, "count_statuses": [401], "ban_ms": 600_000});
    Bench::with(rate(5, with(options, more)))
}

fn is_woken(waiting: &Waiting) -> bool {
    waiting.poll_place(&mut Context::from_waker(Waker::noop())).is_ready()
}

fn waits(decision: Decision) -> Waiting {
    let Decision::Wait(waiting) = decision else { panic!("the call did not wait") };
    waiting
}

/// Starts so many calls at once, and answers each with `status` after 300 ms. A call resumes only
/// when it is woken. Returns how many were admitted.
fn at_once(bench: &mut Bench, calls: usize, status: u16) -> usize {
    let (call, mut running, mut line, mut admitted) = (get("/?user=a"), vec![], vec![], 0);
    for _ in 0..calls {
        match bench.decide(&call) {
            Decision::Admit(permit) => running.push(permit),
            decision => line.push(waits(decision)),
        }
    }
    while !running.is_empty() {
        assert!(running.len() <= 5);
        admitted += running.len();
        bench.pass(300);
        running.drain(..).for_each(|mut permit| permit.answer(answer(status), bench.now));
        while line.first().is_some_and(is_woken) {
            match bench.engine.resume(line.remove(0), &call.call(), bench.now) {
                Decision::Admit(permit) => running.push(permit),
                Decision::Wait(waiting) => line.insert(0, waiting),
                Decision::Refuse(_) => {}
            }
        }
    }
    assert!(line.is_empty());
    admitted
}

#[test]
fn of_a_hundred_guesses_at_once_five_pass_and_as_many_good_logins_all_do() {
    for algorithm in METERS {
        for per in [json!({}), json!({"per": {"key": "query.user"}})] {
            let mut bench = logins(with(per, json!({"algorithm": algorithm})));
            assert_eq!(at_once(&mut bench, 100, 200), 100, "{algorithm}");
            assert_eq!(at_once(&mut bench, 100, 401), 5, "{algorithm}");
            assert_eq!(bench.refusal(&get("/?user=a")).1, ms(600_000));
            assert_eq!(bench.counts("all"), [105, 96, 0]);
            assert_eq!(bench.engine.host().waiting_calls(), 0);
        }
    }
}

#[test]
fn a_call_waits_briefly_for_a_place_and_its_refusal_starts_no_ban() {
    let (mut bench, call) = (logins(json!({})), get("/"));
    let held = [(); 5].map(|()| bench.enter(&call).unwrap());
    let waiting = waits(bench.decide(&call));
    assert_eq!(Some(waiting.wait), ms(2_000));
    bench.pass(2_000);
    let Decision::Refuse(refusal) = bench.engine.resume(waiting, &call.call(), bench.now) else {
        panic!("the call was not refused");
    };
    assert_eq!(refusal.retry_after, ms(1_000));
    held.into_iter().for_each(|mut permit| permit.answer(answer(200), bench.now));
    assert!(bench.answered(&call, 200));
}

#[test]
fn a_call_whose_status_is_never_seen_spends() {
    let (bench, call) = (logins(json!({})), get("/"));
    let ends = |outcome| bench.enter(&call).unwrap().answer(outcome, bench.now);
    (0..9).for_each(|_| ends(Outcome::default()));
    (0..9).for_each(|_| ends(Outcome { status: Some(502), failed: true }));
    (0..2).for_each(|_| ends(Outcome { status: None, failed: true }));
    (0..3).for_each(|_| bench.enter(&call).unwrap().abandon(bench.now));
    assert_eq!(bench.refusal(&call).1, ms(600_000));
}

#[test]
fn a_call_that_another_rule_refuses_gives_its_place_back() {
    let login = rule("a", "/**", rate(1, json!({"count_statuses": [401]})));
    let bench = Bench::new(&[login, rule("b", "/closed", per_second(0))]);
    assert_eq!(bench.admits("/closed", 9), 0);
    assert!(bench.answered(&get("/"), 401));
}

#[test]
fn a_monitor_makes_no_call_wait() {
    let bench =
        Bench::new(&[monitor(rule("all", "/**", rate(1, json!({"count_statuses": [401]}))))]);
    let held = [(); 3].map(|()| bench.enter(&get("/")).unwrap());
    held.into_iter().for_each(|mut permit| permit.answer(answer(401), bench.now));
    assert!(bench.answered(&get("/"), 200));
    assert_eq!(bench.counts("all"), [3, 0, 1]);
}
