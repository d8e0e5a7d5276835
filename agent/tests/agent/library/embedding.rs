//! The interface for embedding, as a program with no Tokio uses it. Only the console has a runtime.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use futures_executor::block_on;
use http::request::Parts;
use http::{Request, Response};
use serde_json::{Value, json};
use tidegate_agent::{Argument, ArgumentValue, Builder, Decision, Fault, Guard, Key, Outcome};
use tokio::runtime::Runtime;

use crate::support::*;

struct Embedder {
    guard: Guard,
    console: Console,
    runtime: Runtime,
}

impl Embedder {
    fn start(rules: &[Value], settings: fn(Builder) -> Builder) -> Self {
        let runtime = Runtime::new().unwrap();
        let console = runtime.block_on(Console::start());
        let embedder = Self { guard: settings(console.guard()).start().unwrap(), console, runtime };
        embedder.push(rules);
        embedder
    }

    fn running(rules: &[Value]) -> Self {
        Self::start(rules, |builder| builder)
    }

    fn push(&self, rules: &[Value]) {
        let report = self.runtime.block_on(self.console.push(rules));
        assert_eq!(report["rejected"], json!([]));
    }

    fn refused_by(&self) -> Option<String> {
        Some(self.guard.call("Orders", "place").try_enter().err()?.rule().to_owned())
    }

    fn until_refused_by(&self, rule: Option<&str>) {
        let what = format!("calls are refused by {rule:?}");
        self.runtime.block_on(until(&what, async || self.refused_by().as_deref() == rule));
    }

    fn until_noticed(&self, text: &str) {
        let has_it = |report: &Value| report["notices"].to_string().contains(text);
        self.runtime.block_on(self.console.report_where(has_it));
    }
}

fn queue(threshold: u64) -> Value {
    let limit = json!({"kind": "rate", "algorithm": "queue", "threshold": threshold, "period_ms": 60_000, "max_wait_ms": 100_000});
    method_rule("queue", limit)
}

fn head(target: &str) -> Parts {
    Request::post(target).body(()).unwrap().into_parts().0
}

#[test]
fn a_queued_call_gets_its_turn_on_a_plain_thread_and_on_another_executor() {
    let Embedder { guard, runtime: _console, .. } = Embedder::running(&[queue(300)]);
    let waiting = (0..9).find_map(|_| match guard.call("Orders", "place").decide() {
        Decision::Wait(waiting) => Some(waiting),
        _ => None,
    });
    // The turn borrows nothing, so another thread can describe the call again, and wait.
    let (waiting, other) = (waiting.expect("calls in a row must queue"), guard.clone());
    let waiter = std::thread::spawn(move || block_on(other.call("Orders", "place").wait(waiting)));
    assert!(guard.call("Orders", "place").enter_blocking().is_ok());
    assert!(waiter.join().unwrap().is_ok());
    assert!(block_on(guard.method("Orders", "place").enter()).is_ok());
}

#[test]
fn a_wait_can_be_bounded_given_up_or_ended_by_new_rules() {
    let embedder = Embedder::running(&[queue(1)]);
    let call = || embedder.guard.call("Orders", "place");
    assert!(call().enter_blocking().is_ok());
    let refusal = call().max_wait(Duration::from_secs(9)).enter_blocking().unwrap_err();
    assert!(refusal.retry_after() > Some(Duration::from_secs(9)));

    // The queue has room for one, so each of these finds the last one's turn given up.
    for _ in 0..3 {
        let polled = pin!(call().enter()).poll(&mut Context::from_waker(Waker::noop()));
        assert!(polled.is_pending());
    }
    let Decision::Wait(waiting) = call().decide() else { panic!("the queue is full") };
    assert!(matches!(call().decide(), Decision::Refuse(_)));
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| block_on(call().wait(waiting)));
        embedder.push(&[method_rule("shut", allow(0))]);
        assert_eq!(waiter.join().unwrap().unwrap_err().rule(), "shut");
    });
}

#[test]
fn a_plain_thread_waits_for_a_lease() {
    // So small a budget is never leased ahead, and a strict limit admits nothing without a lease.
    let rule = method_rule("r", with(allow(3), json!({"scope": "cluster", "strict": true})));
    let embedder = Embedder::start(&[rule], |it| it.cluster_timeout(Duration::from_secs(30)));
    let admits = |()| embedder.guard.call("Orders", "place").enter_blocking().is_ok();
    while !admits(()) {
        assert!(embedder.console.received("lease").len() < 30, "the keeper grants nothing");
    }
    assert_eq!([(); 3].map(admits), [true, true, false]);
}

#[test]
fn only_the_keys_that_a_method_s_rules_read_are_named_and_they_are_enough() {
    let by_user = with(allow(1), json!({"per": {"key": "args.1.user.id"}}));
    let of_carts = json!({"targets": [{"interface": "Carts", "method": "*"}]});
    let by_caller = method_rule("carts", with(allow(1), json!({"per": {"key": "caller"}})));
    let rules = [method_rule("a", by_user.clone()), method_rule("b", by_user)];
    let embedder = Embedder::running(&[&rules[..], &[with(by_caller, of_carts)]].concat());
    let (guard, version) = (&embedder.guard, embedder.guard.rules_version());
    let place = guard.method("Orders", "place");
    assert_eq!(place.call().keys(), [Key::Argument(1, vec!["user".into(), "id".into()])]);
    assert_eq!(guard.call("Carts", "add").keys(), [Key::Caller]);
    assert_eq!(guard.call("Other", "add").keys(), []);
    let admits = |id| place.call().args(&[Value::Null, json!({"user": {"id": id}})]).try_enter();
    assert_eq!([7, 7, 8].map(|id| admits(id).is_ok()), [true, false, true]);

    assert_eq!(guard.rules_version(), version);
    embedder.push(&[]);
    assert!(guard.rules_version() > version && place.call().keys().is_empty());
}

#[test]
fn a_request_is_decided_by_its_body_and_refused_with_its_action() {
    let limit = with(allow(1), json!({"per": {"key": ["json.user", "header.x-plan"]}}));
    let action = json!({"action": {"kind": "json", "status": 503, "body": "[]"}});
    let embedder = Embedder::running(&[with(web_rule("r", "/pay", limit), action)]);
    let (guard, mut pay) = (&embedder.guard, head("/pay"));
    let keys = Vec::from_iter(guard.request(&pay, None).keys().iter().map(Key::to_string));
    assert_eq!(keys, ["json.user", "header.x-plan"]);
    assert_eq!(guard.request(&head("/other"), None).keys(), []);

    pay.headers.insert("x-plan", 1.into());
    let enter = |body: &str| guard.request(&pay, None).body(Some(body.as_bytes())).try_enter();
    assert!(enter(r#"{"user": 7}"#).is_ok() && enter(r#"{"user": 8}"#).is_ok());
    let response: Response<Vec<u8>> = guard.response(&enter(r#"{"user": 7}"#).unwrap_err());
    assert_eq!((response.status().as_u16(), &response.body()[..]), (503, &b"[]"[..]));
    assert_eq!(response.headers()["x-tidegate-rule"], "r");
}

#[test]
fn an_outcome_s_status_reaches_breakers_and_its_pause_reaches_hints() {
    let rules = [web_rule("b", "/b", breaker()), web_rule("h", "/h", json!({"kind": "hint"}))];
    let embedder = Embedder::running(&rules);
    let enter = |path| embedder.guard.request(&head(path), None).enter_blocking();
    let status = |status| Outcome { status: Some(status), failed: false };
    assert!(!enter("/free").unwrap().needs_end() && enter("/b").unwrap().needs_end());
    enter("/b").unwrap().finish(status(404));
    enter("/b").unwrap().finish(status(500));
    assert_eq!(enter("/b").unwrap_err().rule(), "b");

    enter("/h").unwrap().finish_and_pause(status(503), Duration::from_secs(99));
    assert!(enter("/h").unwrap_err().retry_after() > Some(Duration::from_secs(60)));
}

#[test]
fn supplied_readings_take_the_place_of_the_agent_s_own() {
    let heap = method_rule("heap", json!({"kind": "heap", "threshold_mb": 1, "shed": "all"}));
    let cpu = json!({"kind": "cpu", "threshold_percent": 50, "period_ms": 1_000, "shed": "all"});
    let rules = [heap, method_rule("cpu", cpu)];
    let embedder = Embedder::start(&rules, |it| it.supplies_heap().supplies_cpu());
    let guard = &embedder.guard;
    guard.record_heap(Err("no collection has run yet".into()));
    embedder.until_noticed("no collection has run yet");
    assert_eq!(embedder.refused_by(), None, "this process holds more than 1 MiB");
    guard.record_heap(Ok(2 << 20));
    embedder.until_refused_by(Some("heap"));
    guard.record_heap(Ok(1 << 19));
    embedder.until_refused_by(None);

    guard.record_cpu(Ok(f64::NAN));
    embedder.until_noticed("NaN is not a share of the CPU");
    embedder.runtime.block_on(until("a busy service refuses", async || {
        guard.record_cpu(Ok(100.0));
        embedder.refused_by().as_deref() == Some("cpu")
    }));
}

#[test]
fn every_way_to_decide_a_simple_call_allocates_nothing() {
    let embedder = Embedder::running(&[method_rule("r", allow(50))]);
    let call = || embedder.guard.call("Orders", "place(int)").caller("cart");
    let decide = || drop((call().decide(), call().enter_blocking(), block_on(call().enter())));
    let repeat = |times| (0..times).for_each(|_| decide());
    // The first refusal opens a record, which the others fold into.
    for (warm_up, times) in [(1, 15), (5, 100)] {
        repeat(warm_up);
        assert_eq!(allocation_counter::measure(|| repeat(times)).count_total, 0);
    }
}

#[test]
fn a_new_heap_limit_waits_for_a_reading_that_knew_of_it() {
    let heap = |mb: u64| [method_rule("heap", json!({"kind": "heap", "threshold_mb": mb}))];
    let embedder = Embedder::start(&[], Builder::supplies_heap);
    assert_eq!(embedder.guard.heap_threshold(), None);
    embedder.guard.record_heap(Ok(9 << 20));
    embedder.push(&heap(4));
    assert_eq!((embedder.refused_by(), embedder.guard.heap_threshold()), (None, Some(4 << 20)));

    embedder.guard.record_heap(Ok(9 << 20));
    embedder.until_refused_by(Some("heap"));
    embedder.push(&heap(2));
    assert_eq!(embedder.refused_by().as_deref(), Some("heap"), "that reading was exact");
}

#[test]
fn extracted_arguments_stand_in_for_whole_ones() {
    let per = json!({"key": "args.-1.user.id", "missing": "refuse"});
    let limit = json!({"kind": "rate", "threshold": 1, "period_ms": 3_600_000, "per": per});
    let embedder = Embedder::running(&[method_rule("each", limit)]);
    let fault = |fields, value| {
        let args = [Argument { position: -1, fields, value }];
        let call = embedder.guard.call("Orders", "place").extracted(&args);
        call.try_enter().map(drop).map_err(|refusal| refusal.fault())
    };
    assert_eq!(fault("user", ArgumentValue::Text("100")), Err(None));
    assert_eq!(fault("user.id", ArgumentValue::Number("1.0E2")), Ok(()));
    assert_eq!(fault("user.id", ArgumentValue::Text("100")), Err(None));
    assert_eq!(fault("user.id", ArgumentValue::TooLarge), Err(Some(Fault::TooLarge)));
}

#[test]
fn a_stopped_agent_refuses_what_waits_and_admits_the_rest() {
    let Embedder { guard, runtime: _console, .. } = Embedder::running(&[queue(1)]);
    let call = || guard.call("Orders", "place");
    let turn = || match call().decide() {
        Decision::Wait(waiting) => waiting,
        other => panic!("{other:?}"),
    };
    assert!(call().try_enter().is_ok());
    let interrupted = block_on(call().wait_unless(turn(), async {}));
    assert_eq!(interrupted.unwrap_err().rule(), "queue");
    assert_eq!(guard.rules()["queue"].refused, 1);

    let waiting = turn();
    guard.stop();
    assert_eq!(block_on(call().wait(waiting)).unwrap_err().rule(), "queue");
    assert!(call().try_enter().is_ok() && guard.rules().is_empty());
}

#[test]
fn a_call_needs_describing_if_it_has_a_rule_or_is_in_the_sample() {
    let embedder = Embedder::running(&[]);
    let place = embedder.guard.method("Orders", "place");
    let needed = |calls| {
        (0..calls)
            .filter_map(|_| place.call_if_needed())
            .map(|call| drop(call.try_enter()))
            .fold(0, |calls, ()| calls + 1)
    };
    // Spread out, since the sample of a flood's first moment is a small one.
    let pause = |_| std::thread::sleep(Duration::from_millis(20));
    assert!((0..100).map(pause).map(|()| needed(2_000)).sum::<usize>() < 100_000);
    let counted = || -> u64 {
        let seconds = embedder.console.received("stats");
        seconds.iter().filter_map(|stats| stats["calls"]["admitted"].as_u64()).sum()
    };
    embedder.runtime.block_on(until("the calls are counted", async || counted() > 180_000));
    assert!(counted() < 220_000, "{}", counted());

    embedder.push(&[method_rule("r", allow(1))]);
    assert_eq!(needed(10_000), 10_000);
}
