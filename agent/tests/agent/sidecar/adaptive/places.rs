//! When a proxied call holds its place: while the service works on it, and at no other time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{SinkExt, StreamExt};
use http::Request;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use super::{one_place_for_all, waiting};
use crate::support::wire::*;
use crate::support::*;

#[tokio::test]
async fn streams_websockets_and_slow_readers_hold_no_place() {
    let (_console, _service, sidecar) =
        Sidecar::running(&one_place_for_all(json!({"max_wait_ms": 0})), &[]).await;
    let (stream, unread) = (sidecar.get("/stream").await, sidecar.get("/flood").await);
    assert_eq!([stream.status(), unread.status()], [200; 2]);
    let upgrade = tokio_tungstenite::client_async("ws://a/socket", connect(&sidecar.proxy).await);
    let (mut socket, _) = upgrade.await.unwrap();

    let (mut sender, connection) =
        h2::client::handshake(connect(&sidecar.proxy).await).await.unwrap();
    tokio::spawn(connection);
    let call = Request::post("http://a/stream").header("content-type", "application/grpc");
    let (answer, _) = sender.send_request(call.body(()).unwrap(), true).unwrap();
    let messages = answer.await.unwrap();
    assert!(!messages.headers().contains_key("grpc-status"));

    assert_eq!(sidecar.status("/").await, 200);
    socket.send("hello".into()).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), "hello".into());
}

/// Like a servlet, it reads a whole request, and does not notice that its client has gone. Each of
/// the first semaphore's permits is a `/slow` that has begun, and each of the second's ends one.
async fn servlet() -> (String, Arc<Semaphore>, Arc<Semaphore>) {
    let [begun, release] = [(); 2].map(|()| Arc::new(Semaphore::new(0)));
    let shared = (begun.clone(), release.clone());
    let (url, _) = scripted(move |mut stream| {
        let (begun, release) = shared.clone();
        async move {
            match Message::read(&mut stream).await?.subject() {
                "/broken" => return None,
                "/slow" => {
                    begun.add_permits(1);
                    release.acquire().await.unwrap().forget();
                }
                _ => {}
            }
            stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n").await.ok()
        }
    })
    .await;
    (url, begun, release)
}

#[tokio::test]
async fn a_call_keeps_its_place_without_its_client_until_the_service_answers_or_fails() {
    let (url, begun, release) = servlet().await;
    let rules = one_place_for_all(json!({"max_wait_ms": 0}));
    let (_console, sidecar) = Sidecar::before(&url, &rules, &[]).await;
    for _ in 0..3 {
        assert_eq!(sidecar.status("/broken").await, 502);
    }
    let client = sidecar.open(&get("/slow")).await;
    begun.acquire().await.unwrap().forget();
    drop(client);
    for _ in 0..30 {
        assert_eq!(sidecar.status("/").await, 429);
    }
    release.add_permits(1);
    until("the place is free", async || sidecar.status("/").await == 200).await;
}

#[tokio::test]
async fn a_stalled_upload_holds_no_place_until_it_goes_on() {
    let (url, begun, release) = servlet().await;
    let (_console, sidecar) = Sidecar::before(&url, &one_place_for_all(json!({})), &[]).await;
    let mut uploads = Vec::new();
    for _ in 0..3 {
        uploads.push(sidecar.open(post("/slow", "ab").trim_end_matches('b')).await);
    }
    let admitted = r#"tidegate_decisions_total{rule="up",outcome="admitted"}"#;
    until("all have begun", async || sidecar.metric(admitted).await == 3).await;
    assert_eq!(sidecar.status("/").await, 200);

    uploads[0].write_all(b"b").await.unwrap();
    begun.acquire().await.unwrap().forget();
    let mut next = sidecar.open(&get("/")).await;
    waiting(&sidecar, 1).await;
    release.add_permits(1);
    assert_eq!(Message::read(&mut next).await.unwrap().subject(), "200");
}

#[tokio::test]
async fn withholding_a_body_that_the_service_ignores_does_not_hide_its_work() {
    let rules = one_place_for_all(json!({"max_wait_ms": 0}));
    let (_console, service, sidecar) = Sidecar::running(&rules, &["--workers", "1"]).await;
    let withheld = post("/hold", "b");
    let mut first = sidecar.open(withheld.trim_end_matches('b')).await;
    until("it seems idle", async || service.held() == 1 && sidecar.status("/").await == 200).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    service.release();
    assert_eq!(Message::read(&mut first).await.unwrap().subject(), "200");

    let sent = Instant::now();
    let _second = sidecar.open(withheld.trim_end_matches('b')).await;
    until("it seems idle", async || service.held() == 1 && sidecar.status("/").await == 200).await;
    assert!(sent.elapsed() >= Duration::from_secs(2));
}
