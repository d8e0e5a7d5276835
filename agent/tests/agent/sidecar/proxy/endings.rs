//! Calls that end early: by a restart, a hang-up or a deadline.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use http::Request;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::support::wire::*;
use crate::support::*;

fn queue(period_ms: u64) -> Value {
    json!({"kind": "rate", "algorithm": "queue", "threshold": 1, "period_ms": period_ms,
           "max_wait_ms": 300_000})
}

#[tokio::test]
async fn a_draining_agent_serves_on_while_an_earlier_call_runs() {
    let (_console, service, mut sidecar) = Sidecar::running(&[], &[]).await;
    let (stream, mut kept) = (sidecar.get("/stream").await, connect(&sidecar.proxy).await);
    ask(&mut kept, get("/")).await;
    sidecar.signal("TERM");
    until("it is not ready", async || sidecar.admin_status("/readyz").await == 503).await;
    assert_eq!(sidecar.admin_status("/healthz").await, 200);
    for mut client in [kept, connect(&sidecar.proxy).await] {
        let answer = ask(&mut client, post("/mirror", "x")).await;
        assert_eq!((answer.subject(), &*answer.header("connection")), ("200", "close"));
    }
    let answer = http2(connect(&sidecar.proxy).await, Request::get("http://a/"), b"").await;
    assert_eq!(answer.status(), 200);

    // A call that came during the drain does not keep the port open, but may still end.
    let mut later = sidecar.open(&get("/hold")).await;
    until("it runs", async || service.held() == 2).await;
    service.release();
    assert_eq!(stream.text().await.unwrap(), "firstlast");
    let address = sidecar.proxy.trim_start_matches("http://").to_owned();
    until("the port is shut", async || TcpStream::connect(&address).await.is_err()).await;
    service.release();
    assert_eq!(Message::read(&mut later).await.unwrap().body, "last");
    assert!(sidecar.exit().await.success() && !sidecar.log().contains("cutting"));
}

#[tokio::test]
async fn a_drain_gives_up_on_an_endless_call_and_answers_every_queued_one() {
    let (_console, _service, mut sidecar) =
        Sidecar::running(&[web_rule("q", "/q", with(queue(1_000), json!({"threshold": 2})))], &[])
            .await;
    let (mut stream, mut queued) = (sidecar.open(&get("/stream")).await, Vec::new());
    Message::head(&mut stream).await.unwrap();
    // Some get their turn during the drain, some just after it, and some long after.
    for _ in 0..80 {
        queued.push(sidecar.open(&get("/q")).await);
    }
    until("they wait", async || sidecar.metric("tidegate_waiting_calls").await > 60).await;
    sidecar.signal("TERM");
    let mut statuses = BTreeSet::new();
    for stream in &mut queued {
        statuses.insert(Message::read(stream).await.unwrap().subject().to_owned());
    }
    assert_eq!(Vec::from_iter(statuses), ["200", "429"]);
    assert!(sidecar.exit().await.success());
    let log = sidecar.log();
    assert!(log.contains("did not end in time") && !log.contains("during the drain"), "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_busy_client_loses_a_post_to_sigterm() {
    for _ in 0..5 {
        let (_console, service, mut sidecar) = Sidecar::running(&[], &[]).await;
        let address = sidecar.proxy.trim_start_matches("http://").to_owned();
        let client = async |address: String| {
            let mut answered = 0;
            while let Ok(mut stream) = TcpStream::connect(&address).await {
                answered += 1;
                while ask(&mut stream, post("/", "x")).await.header("connection") != "close" {
                    answered += 1;
                }
            }
            answered
        };
        let clients = Vec::from_iter((0..20).map(|_| tokio::spawn(client(address.clone()))));
        until("they are busy", async || service.arrived() > 200).await;
        sidecar.signal("TERM");
        let answered = futures_util::future::try_join_all(clients).await.unwrap();
        assert_eq!(answered.iter().sum::<usize>(), service.arrived());
        assert!(sidecar.exit().await.success());
    }
}

#[tokio::test]
async fn a_place_is_kept_for_as_long_as_the_service_works_for_a_client_that_left() {
    let (running, release) = (Arc::new(AtomicUsize::new(0)), Arc::new(Semaphore::new(0)));
    let shared = (running.clone(), release.clone());
    // Like a servlet, it does not notice that its client has gone.
    let (url, _) = scripted(move |mut stream| {
        let (running, release) = shared.clone();
        async move {
            if Message::head(&mut stream).await?.subject() == "/slow" {
                running.fetch_add(1, SeqCst);
                release.acquire().await.unwrap().forget();
                running.fetch_sub(1, SeqCst);
            }
            stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n").await.ok()
        }
    })
    .await;
    let three = web_rule("three", "/**", json!({"kind": "concurrency", "threshold": 3}));
    let (_console, sidecar) = Sidecar::before(&url, &[three], &[]).await;
    let runs = async |count| until("it runs", async || running.load(SeqCst) == count).await;

    let half_a_post = "POST /slow HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nx";
    let streams = (sidecar.open(&get("/slow")).await, sidecar.open(half_a_post).await);
    let (mut sender, connection) =
        h2::client::handshake(connect(&sidecar.proxy).await).await.unwrap();
    tokio::spawn(connection);
    let call = sender.send_request(Request::get("http://a/slow").body(()).unwrap(), true).unwrap();
    runs(3).await;
    drop((streams, call));
    for _ in 0..30 {
        assert_eq!(sidecar.status("/slow").await, 429);
    }
    release.add_permits(3);
    runs(0).await;
    let mut again = Vec::new();
    for count in 1..=3 {
        until("another place is free", async || sidecar.status("/").await == 200).await;
        if count < 3 {
            again.push(sidecar.open(&get("/slow")).await);
            runs(count).await;
        }
    }
}

#[tokio::test]
async fn a_place_is_kept_for_a_service_that_flushed_its_head_until_it_ends_or_writes_again() {
    let release = Arc::new(Semaphore::new(0));
    let released = release.clone();
    let (url, _) = scripted(move |mut stream| {
        let released = released.clone();
        async move {
            let request = Message::head(&mut stream).await?;
            stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nfirst").await.ok()?;
            if request.subject() != "/" {
                released.acquire().await.unwrap().forget();
            }
            while request.subject() == "/endless" {
                stream.write_all(b"more").await.ok()?;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            None
        }
    })
    .await;
    let one = web_rule("one", "/**", json!({"kind": "concurrency", "threshold": 1}));
    let (_console, sidecar) = Sidecar::before(&url, &[one], &[]).await;
    let status = async || ask(&mut connect(&sidecar.proxy).await, get("/")).await.head;
    for path in ["/page", "/endless"] {
        until("it is admitted, and its client leaves", async || {
            ask(&mut connect(&sidecar.proxy).await, get(path)).await.subject() == "200"
        })
        .await;
        for _ in 0..15 {
            tokio::time::sleep(Duration::from_millis(100)).await;
            assert!(status().await.contains(" 429 "), "{path}");
        }
        release.add_permits(1);
        until("the place is free", async || status().await.contains(" 200 ")).await;
    }
}

#[tokio::test]
async fn a_client_that_shuts_its_side_after_its_last_request_gets_the_answer() {
    // Like Node, it gives no answer to a client that has shut its side.
    let (url, _) = scripted(async |mut stream| {
        let request = Message::read(&mut stream).await?;
        tokio::time::timeout(Duration::from_millis(400), stream.read_u8()).await.err()?;
        stream.write_all(ok(&request.body).as_bytes()).await.ok()
    })
    .await;
    let (_console, sidecar) = Sidecar::before(&url, &[web_rule("r", "/shut", allow(0))], &[]).await;
    let check = json!({"type": "web", "uri": "/"}).to_string();
    for last in [" HTTP/1.0\r\n", " HTTP/1.1\r\nConnection: close\r\n"] {
        for (url, request, status, body) in [
            (&sidecar.proxy, post("/", "a=1"), "200", "a=1"),
            (&sidecar.proxy, post("/shut", "a=1"), "429", "Too many"),
            (&sidecar.proxy, post("/", "a=1").replace("a=1", "a"), "400", "The request's body"),
            (&sidecar.admin, post("/v1/check", &check), "200", r#"{"allowed":true}"#),
        ] {
            let mut stream = connect(url).await;
            stream.write_all(request.replace(" HTTP/1.1\r\n", last).as_bytes()).await.unwrap();
            stream.shutdown().await.unwrap();
            let answer = Message::read(&mut stream).await.unwrap();
            assert!(answer.subject() == status && answer.body.starts_with(body), "{answer:?}");
            assert!(closes(&mut stream).await);
        }
    }
}

#[tokio::test]
async fn a_caller_that_closes_while_queued_is_dropped_even_after_its_last_request() {
    let (console, service, sidecar) =
        Sidecar::running(&[web_rule("q", "/", queue(200_000))], &[]).await;
    sidecar.status("/").await;
    let stream = sidecar.open("POST / HTTP/1.0\r\nContent-Length: 1\r\n\r\nx").await;
    until("it waits", async || sidecar.metric("tidegate_waiting_calls").await == 1).await;
    drop(stream);
    until("it is dropped", async || sidecar.metric("tidegate_waiting_calls").await == 0).await;
    console.push(&[]).await;
    assert_eq!((sidecar.status("/").await, service.arrived()), (200, 2));
}

#[tokio::test]
async fn the_service_gets_a_minute_by_default() {
    let help = command("http://a").arg("--help").output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    let (_, rest) = help.split_once("TIDEGATE_UPSTREAM_TIMEOUT_MS").unwrap();
    assert!(rest.split_once("[default: ").unwrap().1.starts_with("60000]"), "{rest}");
}

fn grpc(path: &str, timeout: &str) -> http::request::Builder {
    let request = Request::post(format!("http://a{path}")).header("grpc-timeout", timeout);
    request.header("content-type", "application/grpc")
}

async fn code(sidecar: &Sidecar, request: http::request::Builder) -> String {
    let answer = http2(connect(&sidecar.proxy).await, request, &[0; 5]).await;
    answer.headers().get("grpc-status").map_or("none", |code| code.to_str().unwrap()).to_owned()
}

#[tokio::test]
async fn a_missed_deadline_opens_a_breaker_only_if_the_service_had_a_fair_time() {
    let rules = [web_rule("r", "/**", breaker())];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &[]).await;
    for timeout in ["1n", "1m", "300m"] {
        assert_eq!(code(&sidecar, grpc("/hold", timeout)).await, "4");
    }
    // The service says so itself.
    let says_so = "/answer?status=200&grpc-status=4&content-type=application/grpc";
    assert_eq!(code(&sidecar, grpc(says_so, "1m")).await, "4");
    // This client never sends its message.
    let (mut sender, connection) =
        h2::client::handshake(connect(&sidecar.proxy).await).await.unwrap();
    tokio::spawn(connection);
    let (answer, _body) =
        sender.send_request(grpc("/hold", "1500m").body(()).unwrap(), false).unwrap();
    assert_eq!(answer.await.unwrap().headers()["grpc-status"], "4");

    assert_eq!(code(&sidecar, grpc("/hold", "1500m")).await, "4");
    assert_eq!(code(&sidecar, grpc("/hold", "1500m")).await, "8");
}

#[tokio::test]
async fn a_claim_of_grpc_web_with_a_deadline_frees_no_place_and_hides_no_error() {
    let claim = |path| {
        let headers = ": a\r\nContent-Type: application/grpc-web\r\ngrpc-timeout: 1n";
        post(path, "").replace(": a", headers)
    };
    let one = web_rule("one", "/hold", json!({"kind": "concurrency", "threshold": 1}));
    let rules = [one, web_rule("r", "/answer", breaker())];
    let (_console, service, sidecar) = Sidecar::running(&rules, &[]).await;
    let mut held = sidecar.open(&claim("/hold")).await;
    until("it runs", async || service.held() == 1).await;
    assert_eq!(sidecar.status("/hold").await, 429);
    service.release();
    assert_eq!(Message::read(&mut held).await.unwrap().body, "last");
    assert_eq!(ask(&mut held, claim("/answer?status=500")).await.subject(), "500");
    assert_eq!(sidecar.status("/answer?status=200").await, 429);
}

#[tokio::test]
async fn time_in_a_queue_comes_off_the_deadline_and_a_hopeless_call_does_not_wait() {
    let (_console, _service, sidecar) =
        Sidecar::running(&[web_rule("q", "/**", queue(3_000))], &[]).await;
    let timeout_seen = async || {
        let answer = http2(connect(&sidecar.proxy).await, grpc("/", "60S"), &[0; 5]).await;
        let seen: Value = serde_json::from_slice(&answer.into_body().to_bytes()).unwrap();
        seen["headers"]["grpc-timeout"].as_str().unwrap().to_owned()
    };
    timeout_seen().await;
    assert_eq!(code(&sidecar, grpc("/", "100m")).await, "8");
    let micros: u64 = timeout_seen().await.strip_suffix('u').unwrap().parse().unwrap();
    assert!((30_000_000..59_500_000).contains(&micros), "{micros}");
}
