//! The budgets of memory and files, and who gives way when one is spent.

use std::process::Command;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use h2::client::SendRequest;
use http::Request;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::wire::*;
use crate::support::*;

const MEMORY_USED: &str = "tidegate_budget_used{budget=\"memory_bytes\"}";
const WAITING: &str = "tidegate_waiting_calls";

/// An agent under one of the shell's `ulimit`s.
async fn capped(ulimit: &str, rules: &[Value], flags: &[&str]) -> (Console, Service, Sidecar) {
    let (console, service) = (Console::start().await, Service::start().await);
    let (agent, mut shell) = (command(&console.url), Command::new("/bin/sh"));
    shell.env_clear().env("TIDEGATE_AGENT_TOKEN", TOKEN);
    shell.args(["-c", &format!("ulimit {ulimit} && exec \"$@\""), "sh"]);
    shell.arg(agent.get_program()).args(agent.get_args()).args(["--workers", "2"]);
    let sidecar = Sidecar::spawn(shell, &service.url, flags).await;
    console.push(rules).await;
    (console, service, sidecar)
}

/// Holds 60 calls for each value of `key`. They leave far slower than a busy machine parses them.
fn queue(key: &str) -> Value {
    json!({"kind": "rate", "algorithm": "queue", "threshold": 1, "period_ms": 5_000,
           "max_wait_ms": 300_000, "per": {"key": key}})
}

/// JSON of 250 kB, whose tree takes some 50 times that.
fn bushy() -> Value {
    json!({"user": "a", "items": vec![json!({"a": 0}); 31_000]})
}

async fn health_answers(sidecar: &Sidecar) {
    for url in [&sidecar.admin, &sidecar.url_of("health").await] {
        assert_eq!(ask(&mut connect(url).await, get("/healthz")).await.subject(), "200");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_waiting_call_holds_its_bytes_and_not_their_tree() {
    let rules = [web_rule("web", "/q", queue("json.user")), method_rule("m", queue("args.0.user"))];
    let check = json!({"type": "method", "interface": "Orders", "method": "a", "args": [bushy()]});
    for (flags, to_admin, request) in [
        (&[][..], false, post("/q", &bushy().to_string())),
        (&["--triple"], false, post("/Orders/a", &bushy().to_string())),
        (&[], true, post("/v1/check", &check.to_string())),
    ] {
        let (_console, _service, sidecar) = capped("-v 524288", &rules, flags).await;
        let (url, mut streams) = (if to_admin { &sidecar.admin } else { &sidecar.proxy }, vec![]);
        while let waiting @ ..45 = sidecar.metric(WAITING).await {
            for _ in 0..5 {
                streams.push_mut(connect(url).await).write_all(request.as_bytes()).await.unwrap();
            }
            until("more calls wait", async || sidecar.metric(WAITING).await > waiting).await;
            assert!(streams.len() < 250);
        }
        assert!(sidecar.resident_mib() < 250, "{} MiB for {flags:?}", sidecar.resident_mib());
    }
}

#[tokio::test]
async fn held_bodies_share_a_cap_that_leaves_room_for_other_routes() {
    let rules = [web_rule("q", "/q", queue("form.user")), web_rule("r", "/r", queue("form.user"))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &["--max-memory-mb", "16"]).await;
    let request = post("/q", &format!("user=a&{}", "x".repeat(250_000)));
    let mut streams = Vec::new();
    for _ in 0..30 {
        streams.push(sidecar.open(&request).await);
    }
    let mut answers = FuturesUnordered::from_iter(streams.iter_mut().map(Message::read));
    let mut turned_away = 0;
    while turned_away < 10 {
        let answer = answers.next().await.unwrap().unwrap();
        turned_away += u32::from(answer.subject() == "503" && answer.header("retry-after") == "1");
    }
    drop(answers);
    until("some wait", async || sidecar.metric(WAITING).await > 0).await;
    assert!(sidecar.metric(WAITING).await <= 20);
    assert!(sidecar.metric("tidegate_overloads_total").await >= 10);
    assert_eq!(
        ask(&mut connect(&sidecar.proxy).await, post("/r", "user=b")).await.subject(),
        "200"
    );
    drop(streams);
    until("it is all given back", async || sidecar.metric(MEMORY_USED).await < 200_000).await;
}

#[tokio::test]
async fn a_small_chunked_body_is_charged_as_small_while_it_waits() {
    let rules = [web_rule("q", "/", queue("ip"))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &["--max-memory-mb", "16"]).await;
    let request =
        "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n";
    let mut streams = Vec::new();
    while sidecar.metric(WAITING).await < 50 {
        streams.push(sidecar.open(request).await);
        assert!(streams.len() < 100);
    }
    assert_eq!(sidecar.metric("tidegate_overloads_total").await, 0);
}

#[tokio::test]
async fn a_monitor_does_without_its_copy_once_held_bodies_are_at_their_cap() {
    let each = with(allow(1), json!({"per": {"key": "form.user"}}));
    let rules = [with(web_rule("m", "/**", each), json!({"mode": "monitor"}))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &["--max-memory-mb", "16"]).await;
    let request = post("/mirror", &"x".repeat(200_000));
    let mut streams = Vec::new();
    for _ in 0..60 {
        let stream = streams.push_mut(sidecar.open(&request[..request.len() - 1]).await);
        assert_eq!(Message::head(stream).await.unwrap().subject(), "200");
        stream.read_exact(&mut vec![0; 199_999]).await.unwrap();
    }
}

#[tokio::test]
async fn an_upload_that_an_http_2_service_answers_and_never_reads_is_given_up() {
    let (url, _) = scripted(async |stream| {
        let (mut connection, mut unread) = (h2::server::handshake(stream).await.ok()?, Vec::new());
        while let Some(Ok((request, mut respond))) = connection.accept().await {
            respond.send_response(http::Response::new(()), true).ok()?;
            unread.push((request, respond));
        }
        None
    })
    .await;
    let (_console, sidecar) = Sidecar::before(&url, &[], &["--upstream-http2"]).await;
    for _ in 0..2 {
        let answer = ask(&mut connect(&sidecar.proxy).await, post("/", &"x".repeat(900_000))).await;
        assert_eq!(answer.subject(), "200");
        until("it is all given back", async || sidecar.metric(MEMORY_USED).await < 100_000).await;
    }
}

#[tokio::test]
async fn answers_that_nobody_reads_are_charged_and_newcomers_get_503() {
    let flags = ["--max-memory-mb", "8", "--health-listen", "127.0.0.1:0"];
    let (_console, _service, sidecar) = Sidecar::running(&[], &flags).await;
    let mut unread = Vec::new();
    until("a newcomer is turned away", async || {
        let stream = unread.push_mut(sidecar.open(&get("/flood")).await);
        let is_turned_away = Message::head(stream).await.unwrap().subject() == "503";
        assert!(unread.len() < 100);
        is_turned_away
    })
    .await;
    health_answers(&sidecar).await;
    drop(unread);
    until("it serves again", async || sidecar.status("/").await == 200).await;
}

#[tokio::test]
async fn streams_past_the_budget_of_files_get_503_and_health_answers() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (rules, flags) = ([web_rule("r", "/**", breaker())], ["--health-listen", "127.0.0.1:0"]);
    let (_console, service, sidecar) = capped("-n 512", &rules, &flags).await;
    let mut slow_probe = connect(&sidecar.url_of("health").await).await;
    let hold = |sender: SendRequest<Bytes>| {
        let request = Request::get("http://a/hold").body(()).unwrap();
        tokio::spawn(async { sender.ready().await?.send_request(request, true)?.0.await })
    };
    let (mut senders, mut answers) = (Vec::new(), Vec::new());
    for _ in 0..4 {
        let (sender, connection) =
            h2::client::handshake(connect(&sidecar.proxy).await).await.unwrap();
        tokio::spawn(connection);
        answers.push(hold(senders.push_mut(sender).clone()));
    }
    // A connection that has sent no request yet would be evicted for the others' calls.
    until("each connection has a call", async || service.held() == 4).await;
    answers.extend(senders.iter().cycle().take(596).cloned().map(hold));
    let answered = || answers.iter().filter(|answer| answer.is_finished()).count();
    until("each runs or is answered", async || service.held() + answered() == 600).await;
    let held = service.held();
    assert!((300..512).contains(&held), "{held}");
    for path in ["/healthz", "/readyz"] {
        assert_eq!(ask(&mut slow_probe, get(path)).await.subject(), "200");
    }
    health_answers(&sidecar).await;
    assert_eq!(sidecar.status("/").await, 503);
    (0..held).for_each(|_| service.release());
    let statuses = join_all(answers).await.into_iter().map(|it| it.unwrap().unwrap().status());
    let (served, others): (Vec<_>, Vec<_>) = statuses.partition(|status| *status == 200);
    assert!(served.len() == held && others.iter().all(|status| *status == 503));
    // The connections to the service are idle now, and give way. None of this opened the breaker.
    assert_eq!(sidecar.status("/").await, 200);
}

#[tokio::test]
async fn a_newcomer_evicts_the_silent_first_then_the_idle_and_never_a_call_or_a_websocket() {
    let (_console, service, sidecar) = Sidecar::running(&[], &["--max-connections", "4"]).await;
    let (mut socket, _) =
        tokio_tungstenite::client_async("ws://a/socket", connect(&sidecar.proxy).await)
            .await
            .unwrap();
    let hold = async |calls: &mut Vec<TcpStream>| {
        calls.push(sidecar.open(&get("/hold")).await);
        until("it runs", async || service.held() == calls.len()).await;
    };
    let (mut calls, mut idle) = (Vec::new(), connect(&sidecar.proxy).await);
    hold(&mut calls).await;
    ask(&mut idle, get("/")).await;
    let mut silent = sidecar.open("").await;

    hold(&mut calls).await;
    assert!(closes(&mut silent).await);
    assert_eq!(ask(&mut idle, get("/")).await.subject(), "200");
    hold(&mut calls).await;
    assert!(closes(&mut idle).await);

    let upload = post("/", &"x".repeat(5 << 20));
    let answer = ask(&mut connect(&sidecar.proxy).await, upload).await;
    assert_eq!((answer.subject(), &*answer.header("connection")), ("503", "close"));
    let answer = http2(connect(&sidecar.proxy).await, Request::get("http://a/"), b"").await;
    assert_eq!(answer.status(), 503);
    assert!(sidecar.raw("").await.starts_with("HTTP/1.1 503"));

    socket.send("still here".into()).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), "still here".into());
    calls.iter().for_each(|_| service.release());
    for call in &mut calls {
        assert_eq!(Message::read(call).await.unwrap().body, "last");
    }
}

#[tokio::test]
async fn silent_and_slow_sockets_shut_nobody_out_of_any_listener() {
    let (_console, _service, sidecar) =
        capped("-n 256", &[], &["--health-listen", "127.0.0.1:0"]).await;
    let mut rude = Vec::new();
    for url in [&sidecar.proxy, &sidecar.admin, &sidecar.url_of("health").await] {
        for number in 0..200 {
            let start = if number % 2 == 0 { "" } else { "GET / HTTP/1.1\r\n" };
            rude.push_mut(connect(url).await).write_all(start.as_bytes()).await.unwrap();
        }
        health_answers(&sidecar).await;
        assert_eq!(sidecar.status("/").await, 200);
        assert_eq!(sidecar.post("/v1/check", json!({"type": "web", "uri": "/"})).await.0, 200);
    }
}

#[tokio::test]
async fn a_stuck_stream_does_not_end_another_on_its_connection() {
    let flags = ["--head-timeout-ms", "100", "--stream-timeout-ms", "100"];
    let (_console, service, sidecar) = Sidecar::running(&[], &flags).await;
    let mut client = h2::client::Builder::new();
    let client = client.initial_connection_window_size(1 << 20);
    let (mut sender, connection) =
        client.handshake::<_, Bytes>(connect(&sidecar.proxy).await).await.unwrap();
    let connection = tokio::spawn(connection);
    let request = |path| Request::get(format!("http://a{path}")).body(()).unwrap();
    let _stuck = sender.send_request(request("/flood"), true).unwrap().0.await.unwrap();
    let other = sender.send_request(request("/hold"), true).unwrap().0;
    until("the connection takes no more", async || sender.clone().ready().await.is_err()).await;
    service.release();
    assert_eq!(other.await.unwrap().into_body().data().await.unwrap().unwrap(), "last");
    until("it is closed", async || connection.is_finished()).await;
}
