use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use serde_json::json;
use tidegate_agent::{Action, Guard};

use crate::support::*;

async fn guarded(rules: &[serde_json::Value]) -> (Console, Guard) {
    let console = Console::start().await;
    let guard = console.guard().start().unwrap();
    console.push(rules).await;
    (console, guard)
}

#[tokio::test]
async fn a_handle_follows_rule_changes() {
    let (console, guard) = guarded(&[]).await;
    let place = guard.method("Orders", "place(java.lang.String, int)");
    assert!(place.try_enter().is_ok());
    let changes = json!({
        "targets": [{"interface": "Orders", "method": "place(java.lang.String,int)"}],
        "action": {"kind": "value", "value": []},
    });
    console.push(&[with(method_rule("r", allow(1)), changes)]).await;
    assert!(place.enter().await.is_ok());
    let refusal = place.enter().await.unwrap_err();
    assert_eq!(refusal.rule(), "r");
    assert!(
        matches!(refusal.action(), Action::Value { value, class: None, .. } if *value == json!([]))
    );
    assert!(guard.method("Orders", "place").try_enter().is_ok());
}

#[tokio::test]
async fn a_flood_on_several_threads_gets_exactly_each_new_threshold() {
    let (console, guard) = guarded(&[method_rule("r", allow(0))]).await;
    let place = guard.method("Orders", "place");
    let counts = Arc::<(AtomicU64, AtomicU64, AtomicBool)>::default();
    let threads = [false, true].map(|by_name| {
        let (guard, place, counts) = (guard.clone(), place.clone(), counts.clone());
        std::thread::spawn(move || {
            let (admitted, calls, is_over) = &*counts;
            while !is_over.load(SeqCst) {
                let call = if by_name { guard.call("Orders", "place") } else { place.call() };
                admitted.fetch_add(call.try_enter().is_ok().into(), SeqCst);
                calls.fetch_add(1, SeqCst);
            }
        })
    });
    let (admitted, calls, is_over) = &*counts;
    for threshold in [1_000, 1_001, 30_000] {
        console.push(&[method_rule("r", allow(threshold))]).await;
        let (enough, started) = (calls.load(SeqCst) + 100_000, Instant::now());
        while calls.load(SeqCst) < enough || started.elapsed() < Duration::from_millis(300) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(admitted.load(SeqCst), threshold);
    }
    is_over.store(true, SeqCst);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

#[tokio::test]
async fn a_thread_that_calls_thousands_of_methods_mixes_none_up() {
    let (_console, guard) = guarded(&[method_rule("r", allow(7_000))]).await;
    let admits = |interface: &str| guard.call(interface, "place").try_enter().is_ok();
    for number in 0..12_000 {
        assert!(admits(&format!("Other{}", number % 5_000)));
        assert_eq!(admits("Orders"), number < 7_000, "call {number}");
    }
}

#[tokio::test]
async fn two_guards_on_one_thread_keep_their_own_rules_for_one_name() {
    let (_first, open) = guarded(&[method_rule("r", allow(99))]).await;
    let (_second, shut) = guarded(&[method_rule("r", allow(0))]).await;
    for _ in 0..3 {
        let admits = |guard: &Guard| guard.call("Orders", " place ").try_enter().is_ok();
        assert_eq!([&open, &shut].map(admits), [true, false]);
    }
}

#[tokio::test]
async fn a_failure_a_panic_or_a_pause_is_counted_and_a_plain_end_is_not() {
    let limits = json!({"limits": [{"kind": "breaker", "error_count": 1, "min_calls": 1, "open_ms": 99_000}, {"kind": "hint"}]});
    let (console, guard) = guarded(&[with(method_rule("r", json!({})), limits)]).await;
    let place = guard.method("Orders", "place");
    drop(place.try_enter().unwrap());
    place.try_enter().unwrap().abandon();
    place.try_enter().unwrap().fail();
    let permit = place.try_enter().unwrap();
    let panics = move || {
        let _held = permit;
        std::panic::resume_unwind(Box::new(()))
    };
    std::thread::spawn(panics).join().unwrap_err();
    assert!(place.try_enter().is_err());

    console.push(&[method_rule("hint", json!({"kind": "hint"}))]).await;
    place.try_enter().unwrap().fail_and_pause(Duration::from_secs(99));
    assert!(place.try_enter().unwrap_err().retry_after() > Some(Duration::from_secs(60)));
}

#[tokio::test]
async fn enter_waits_its_turn_and_try_enter_does_not() {
    let queue = |threshold| {
        method_rule(
            "r",
            json!({"kind": "rate", "algorithm": "queue", "threshold": threshold, "period_ms": 100_000, "max_wait_ms": 100_000}),
        )
    };
    let (console, guard) = guarded(&[queue(1)]).await;
    let place = guard.method("Orders", "place");
    assert!(place.try_enter().is_ok() && place.try_enter().is_err());
    let mut waiting = Box::pin(place.enter());
    assert!((&mut waiting).now_or_never().is_none());
    console.push(&[queue(2_000)]).await;
    assert!(waiting.await.is_ok());
}

#[tokio::test]
async fn the_layer_refuses_holds_places_and_queues() {
    let per_client = web_rule(
        "client",
        "/each",
        with(allow(1), json!({"per": {"key": "ip", "missing": "refuse"}})),
    );
    let one = web_rule("one", "/stream", json!({"kind": "concurrency", "threshold": 1}));
    let line =
        web_rule("line", "/line", json!({"kind": "rate", "algorithm": "queue", "threshold": 20}));
    let (_console, guard) = guarded(&[per_client, one, line]).await;
    let service = Service::behind(&guard).await;
    let get = async |path| http().get(format!("{}{path}", service.url)).send().await.unwrap();
    assert_eq!(get("/each").await.status(), 200);
    assert_eq!(get("/each").await.headers()["x-tidegate-rule"], "client");

    let held = get("/stream").await;
    assert_eq!(get("/stream").await.status(), 429);
    service.release();
    held.text().await.unwrap();
    assert_eq!(get("/stream").await.status(), 200);

    let burst = futures_util::future::join_all([(); 4].map(|()| get("/line"))).await;
    assert!(burst.iter().all(|response| response.status() == 200));
}

#[tokio::test]
async fn a_simple_rule_allocates_nothing() {
    let limits = ["sliding_window", "fixed_window", "token_bucket"]
        .map(|algorithm| with(allow(50), json!({"algorithm": algorithm})));
    for limit in limits.into_iter().chain([json!({"kind": "concurrency", "threshold": 5})]) {
        let (_console, guard) = guarded(&[method_rule("r", limit)]).await;
        let place = guard.method("Orders", "place");
        let enter = |calls| (0..calls).for_each(|_| drop(place.try_enter()));
        // The first refusal opens a record, which the others fold into.
        for (warm_up, calls) in [(1, 45), (20, 100)] {
            enter(warm_up);
            assert_eq!(allocation_counter::measure(|| enter(calls)).count_total, 0);
        }
    }
}

#[tokio::test]
async fn a_million_keys_stay_within_64_mib_and_free_no_refused_client() {
    let (_console, guard) =
        guarded(&[method_rule("r", with(allow(2), json!({"per": {"key": "caller"}})))]).await;
    let place = guard.method("Orders", "place");
    let admits = |caller: &str| place.call().caller(caller).try_enter().is_ok();
    assert_eq!([(); 3].map(|()| admits("greedy")), [true, true, false]);
    let used = allocation_counter::measure(|| {
        assert!((0..1_000_000).all(|n| admits(&format!("{n:0>200}"))))
    });
    assert!(used.bytes_max < 64 << 20, "{} bytes", used.bytes_max);
    assert!(!admits("greedy"));
}

#[test]
fn a_missing_or_bad_setting_is_named() {
    let error = |builder: tidegate_agent::Builder| builder.start().unwrap_err().to_string();
    assert_eq!(
        error(Guard::builder().app("shop").console("http://127.0.0.1:1")),
        "token: is required"
    );
    assert!(
        error(Guard::builder().app("shop").token("t").console("127.0.0.1:1"))
            .starts_with("console: must be a URL")
    );
}
