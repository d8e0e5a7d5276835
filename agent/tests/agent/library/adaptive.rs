//! An `adaptive` limit on methods, and in the layer.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::routing::any;
use futures_util::FutureExt;
use serde_json::{Value, json};
use tidegate_agent::{Guard, Key, Outcome};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::support::wire::*;
use crate::support::*;

async fn guarded(rule: Value) -> (Console, Guard) {
    let console = Console::start().await;
    let guard = console.guard().start().unwrap();
    console.push(&[rule]).await;
    (console, guard)
}

#[tokio::test]
async fn waiting_methods_go_by_priority_and_a_dropped_one_gives_up_its_turn() {
    let vip = json!([{"key": "args.1", "op": "eq", "value": true}]);
    let critical = json!([{"interface": "Orders", "method": "place", "conditions": vip}]);
    let fields = json!({"priorities": {"critical": critical}, "fair_by": "args.0"});
    let (_console, guard) = guarded(method_rule("up", with(one_place(), fields))).await;
    let place = guard.method("Orders", "place");
    let keys = place.call().keys();
    assert!((0..2).all(|index| keys.contains(&Key::Argument(index, Vec::new()))), "{keys:?}");

    let holder = place.enter().await.unwrap();
    let vip = [json!("ann"), json!(true)];
    let mut normal = pin!(place.enter());
    let [mut gone, mut critical] = [(); 2].map(|()| Box::pin(place.call().args(&vip).enter()));
    assert!((&mut normal).now_or_never().is_none());
    assert!((&mut gone).now_or_never().is_none() && (&mut critical).now_or_never().is_none());
    // Its turn comes, and it leaves without taking that.
    drop((holder, gone));
    let holder = critical.await.unwrap();
    assert!((&mut normal).now_or_never().is_none());
    holder.fail();
    normal.await.unwrap().abandon();
    assert!(place.try_enter().is_ok());
}

#[tokio::test]
async fn a_blocked_thread_goes_ahead_once_an_answer_begins_unless_it_may_not_wait() {
    let (_console, guard) = guarded(method_rule("up", one_place())).await;
    let place = guard.method("Orders", "place");
    let mut stream = place.try_enter().unwrap();
    let hurried = place.call().max_wait(Duration::from_millis(20)).enter_blocking();
    for refusal in [place.try_enter().unwrap_err(), hurried.unwrap_err()] {
        assert!(refusal.retry_after().unwrap() <= Duration::from_secs(5), "{refusal:?}");
    }
    let _next = std::thread::scope(|scope| {
        let next = scope.spawn(|| place.call().enter_blocking());
        stream.begin_answer(Outcome::default());
        next.join().unwrap().unwrap()
    });
    drop(stream);
    assert!(place.try_enter().is_err(), "the stream gave its place back twice");
}

#[tokio::test]
async fn in_the_layer_only_a_handler_at_work_holds_a_place() {
    let limit = with(one_place(), json!({"max_wait_ms": 0}));
    let (_console, guard) = guarded(web_rule("up", "/**", limit)).await;
    let service = Service::behind(&guard).await;
    let status = async |path| http().get(format!("{}{path}", service.url)).send().await.unwrap();
    let stream = status("/stream").await;
    assert_eq!([stream.status(), status("/").await.status()], [200; 2]);

    let mut client = connect(&service.url).await;
    client.write_all(get("/hold").as_bytes()).await.unwrap();
    until("it runs", async || service.held() == 2).await;
    let refusal = status("/").await;
    assert_eq!(refusal.status(), 429);
    assert_eq!(refusal.headers()["retry-after"], "1");
    // The server drops the handler with its client.
    drop(client);
    until("the place is free", async || status("/").await.status() == 200).await;
}

#[tokio::test]
async fn a_handler_that_waits_for_an_upload_holds_no_place_until_that_has_come() {
    static READ: Semaphore = Semaphore::const_new(0);
    let limit = with(one_place(), json!({"max_wait_ms": 0}));
    let (_console, guard) = guarded(web_rule("up", "/**", limit)).await;
    let upload = any(async |_body: String| {
        READ.add_permits(1);
        std::future::pending::<()>().await;
    });
    let router = Router::new().route("/upload", upload).fallback(async || "").layer(guard.layer());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    let status = async || http().get(&url).send().await.unwrap().status();

    let mut client = connect(&url).await;
    client.write_all(post("/upload", "ab").trim_end_matches('b').as_bytes()).await.unwrap();
    until("it is admitted", async || guard.rules()["up"].admitted == 1).await;
    until("the place is free", async || status().await == 200).await;
    client.write_all(b"b").await.unwrap();
    READ.acquire().await.unwrap().forget();
    assert_eq!(status().await, 429);
}
