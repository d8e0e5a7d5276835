//! Who leaves the proxy's line first, and who is refused.

use std::sync::atomic::Ordering::SeqCst;

use http::Request;
use serde_json::json;
use tokio::net::TcpStream;

use super::{one_place_for_all, waiting};
use crate::support::wire::*;
use crate::support::*;

/// Takes the one place, and then has each request join the line in turn.
async fn line_up(sidecar: &Sidecar, service: &Service, requests: &[String]) -> Vec<TcpStream> {
    let mut calls = vec![sidecar.open(&get("/hold")).await];
    until("the place is taken", async || service.held() == 1).await;
    for request in requests {
        calls.push(sidecar.open(request).await);
        waiting(sidecar, calls.len() as u64 - 1).await;
    }
    calls
}

async fn leave_in_order(service: &Service, calls: &mut [TcpStream], order: &[usize]) {
    for index in order {
        service.release();
        assert_eq!(Message::read(&mut calls[*index]).await.unwrap().subject(), "200");
    }
}

#[tokio::test]
async fn calls_leave_the_line_by_a_priority_that_query_header_or_body_gives() {
    let when =
        |key| json!([{"path": "/**", "conditions": [{"key": key, "op": "eq", "value": "y"}]}]);
    let priorities = json!({"critical": when("json.pays"), "high": when("header.x-vip"), "low": when("query.bot")});
    let (_console, service, sidecar) =
        Sidecar::running(&one_place_for_all(json!({"priorities": priorities})), &[]).await;
    let requests = [
        get("/hold?bot=y"),
        get("/hold"),
        get("/hold").replace("Host", "X-Vip: y\r\nHost"),
        post("/hold", r#"{"pays": "y"}"#).replace("Host", "Content-Type: application/json\r\nHost"),
    ];
    let mut calls = line_up(&sidecar, &service, &requests).await;
    leave_in_order(&service, &mut calls, &[0, 4, 3, 2, 1]).await;
}

#[tokio::test]
async fn a_request_that_can_be_read_two_ways_gets_the_lower_priority() {
    let vip = json!([{"key": "header.x-vip", "op": "eq", "value": "y"}]);
    let critical =
        json!([{"path": "/pay/**", "methods": ["GET"]}, {"path": "/**", "conditions": vip}]);
    let priorities = json!({"critical": critical, "low": [{"path": "/search/**"}]});
    let (_console, service, sidecar) =
        Sidecar::running(&one_place_for_all(json!({"priorities": priorities})), &[]).await;
    let with_header = |request: String, line| request.replace("Host", &format!("{line}\r\nHost"));
    let requests = [
        get("/search/../pay"),
        get("/pay/..%2Fsearch"),
        get("/search/%2e%2e/other"),
        with_header(post("/pay", ""), "X-HTTP-Method-Override: GET"),
        with_header(get("/other"), "X-Vip: n\r\nX-Vip: y"),
        get("/hold"),
        get("/hold").replace("Host", "X-Vip: y\r\nHost"),
    ];
    let mut calls = line_up(&sidecar, &service, &requests).await;
    // Any call that went ahead of one of these two would have reached the service by then.
    for (index, arrived) in [(0, 2), (7, 5)] {
        leave_in_order(&service, &mut calls, &[index]).await;
        until("another call is held", async || service.held() == 1).await;
        assert_eq!(service.arrived(), arrived);
    }
}

#[tokio::test]
async fn the_heavy_user_is_refused_and_a_forged_address_does_not_hide_it() {
    let rule = |wait_ms| one_place_for_all(json!({"fair_by": "ip", "max_wait_ms": wait_ms}));
    let (console, service, sidecar) =
        Sidecar::running(&rule(PATIENT_MS), &["--trusted-proxy", "127.0.0.1"]).await;
    let from = |addresses: &str| {
        get("/hold").replace("Host", &format!("X-Forwarded-For: {addresses}\r\nHost"))
    };
    let heavy = |forged| from(&format!("192.0.2.{forged}, 198.51.100.1"));
    let requests = Vec::from_iter((0..8).map(heavy).chain([from("198.51.100.2")]));
    let mut calls = line_up(&sidecar, &service, &requests).await;
    // Its first call came before anything set it apart.
    leave_in_order(&service, &mut calls, &[0, 1]).await;
    waiting(&sidecar, 7).await;

    console.push(&rule(1)).await;
    for heavy in &mut calls[2..9] {
        let refusal = Message::read(heavy).await.unwrap();
        assert_eq!((refusal.subject(), &*refusal.header("x-tidegate-rule")), ("429", "up"));
        assert_eq!(refusal.header("retry-after"), "1");
    }
    leave_in_order(&service, &mut calls, &[9]).await;
}

#[tokio::test]
async fn a_call_is_refused_after_max_wait_ms_or_its_grpc_deadline() {
    let rule = |wait_ms| one_place_for_all(json!({"max_wait_ms": wait_ms}));
    let (console, service, sidecar) = Sidecar::running(&rule(200), &[]).await;
    let _held = line_up(&sidecar, &service, &[]).await;
    let sent = std::time::Instant::now();
    assert_eq!(sidecar.status("/").await, 429);
    assert!(sent.elapsed().as_millis() >= 150);

    console.push(&rule(PATIENT_MS)).await;
    let call = Request::post("http://a/Orders/Place").header("content-type", "application/grpc");
    let answer =
        http2(connect(&sidecar.proxy).await, call.header("grpc-timeout", "50m"), b"").await;
    assert_eq!(answer.headers()["grpc-status"], "8");
    let pushback = answer.headers()["grpc-retry-pushback-ms"].to_str().unwrap();
    assert!(pushback.parse::<u64>().unwrap() <= 5_000, "{pushback}");
}

#[tokio::test]
async fn a_client_that_leaves_the_line_gives_up_its_turn_even_after_asking_a_keeper() {
    let shared = with(allow(1_000), json!({"scope": "cluster"}));
    let [up] = one_place_for_all(json!({}));
    let (_console, service, sidecar) =
        Sidecar::running(&[up, web_rule("shared", "/shared", shared)], &[]).await;
    let requests = [
        get("/shared").replace("Host", "Connection: close\r\nHost"),
        get("/"),
        "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nx".to_owned(),
    ];
    let mut calls = line_up(&sidecar, &service, &requests).await;
    let (mut sender, connection) =
        h2::client::handshake(connect(&sidecar.proxy).await).await.unwrap();
    tokio::spawn(connection);
    let stream = sender.send_request(Request::get("http://a/").body(()).unwrap(), true).unwrap();
    waiting(&sidecar, 4).await;

    drop((calls.split_off(1), stream));
    waiting(&sidecar, 0).await;
    leave_in_order(&service, &mut calls, &[0]).await;
    assert_eq!((sidecar.status("/").await, service.arrived()), (200, 2));
}

#[tokio::test]
async fn a_full_line_leaves_room_for_critical_calls_and_other_routes() {
    let (url, connections) = scripted(async |mut stream| {
        while Message::read(&mut stream).await?.subject() != "/hold" {
            tokio::io::AsyncWriteExt::write_all(&mut stream, ok("").as_bytes()).await.ok()?;
        }
        std::future::pending().await
    })
    .await;
    let critical = json!([{"path": "/hold", "methods": ["POST"]}]);
    let limit = with(one_place(), json!({"priorities": {"critical": critical}}));
    let flags = ["--max-connections", "16"];
    let (_console, sidecar) =
        Sidecar::before(&url, &[web_rule("up", "/hold", limit)], &flags).await;
    let mut calls = Vec::new();
    for count in 0..=6 {
        calls.push(sidecar.open(&get("/hold")).await);
        until("it has a connection", async || connections.load(SeqCst) == 1).await;
        waiting(&sidecar, count).await;
    }
    for _ in 0..20 {
        assert_eq!(sidecar.status("/hold").await, 429);
    }
    calls.push(sidecar.open(&post("/hold", "")).await);
    waiting(&sidecar, 7).await;
    assert_eq!((sidecar.status("/other").await, connections.load(SeqCst)), (200, 2));
}
