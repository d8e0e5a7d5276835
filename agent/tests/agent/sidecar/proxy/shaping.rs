//! Queues, breakers and hints, through the proxy.

use serde_json::{Value, json};

use crate::support::*;

fn slow_queue(threshold: u64) -> Value {
    let limit = json!({"kind": "rate", "algorithm": "queue", "threshold": threshold, "period_ms": 100_000, "max_wait_ms": 300_000});
    web_rule("line", "/**", limit)
}

/// Sends more requests than the queue holds, and returns the connections of the three that wait.
async fn fill_queue(sidecar: &Sidecar, request: &str) -> Vec<tokio::net::TcpStream> {
    let mut sockets = Vec::new();
    until("three wait and one is refused", async || {
        while sockets.len() < 4 {
            sockets.push(sidecar.open(request).await);
        }
        sockets.retain(|socket| socket.try_read(&mut [0]).is_err());
        sockets.len() == 3
    })
    .await;
    sockets
}

#[tokio::test]
async fn queued_callers_that_hang_up_never_reach_the_service() {
    let upload = format!(
        "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 40000\r\n\r\n{}",
        "a".repeat(40_000)
    );
    for request in ["GET / HTTP/1.1\r\nHost: a\r\n\r\n", &upload] {
        let (console, service, sidecar) = Sidecar::running(&[slow_queue(1)], &[]).await;
        assert_eq!(sidecar.status("/").await, 200);
        let mut waiting = fill_queue(&sidecar, request).await;
        for socket in &mut waiting {
            tokio::io::AsyncWriteExt::shutdown(socket).await.unwrap();
            let _closed = tokio::io::AsyncReadExt::read_u8(socket).await.unwrap_err();
        }
        let _newcomers = fill_queue(&sidecar, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
        console.push(&[slow_queue(100_000)]).await;
        until("the newcomers are through", async || service.arrived() == 4).await;
        assert_eq!((sidecar.status("/").await, service.arrived()), (200, 5));
    }
}

#[tokio::test]
async fn disabling_a_queue_lets_its_callers_through() {
    let (console, service, sidecar) = Sidecar::running(&[slow_queue(1)], &[]).await;
    assert_eq!(sidecar.status("/").await, 200);
    let _waiting = fill_queue(&sidecar, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    console.push(&[]).await;
    until("all are through", async || service.arrived() == 4).await;
}

#[tokio::test]
async fn a_breaker_reports_each_state() {
    let limit = json!({"kind": "breaker", "error_percent": 50, "min_calls": 2, "open_ms": 99_000, "phases": 2, "phase_calls": 1});
    let (console, _service, sidecar) =
        Sidecar::running(&[web_rule("r", "/**", limit.clone())], &[]).await;
    let reports = async |state: Value| {
        let expected = with(json!({"id": "r", "limit": 0}), state);
        console.report_where(|report| report["breakers"][0] == expected).await
    };
    for status in [404, 500, 500] {
        assert_eq!(sidecar.status(&format!("/answer?status={status}")).await, status);
    }
    assert_eq!(sidecar.status("/").await, 429);
    reports(json!({"state": "open"})).await;
    console.push(&[web_rule("r", "/**", with(limit, json!({"open_ms": 1})))]).await;
    for phase in [1, 2] {
        reports(json!({"state": "recovering", "phase": phase, "phases": 2})).await;
        assert_eq!(sidecar.status("/").await, 200);
    }
    reports(json!({"state": "closed"})).await;
}

#[tokio::test]
async fn a_hint_is_read_from_an_error_s_json_or_retry_after() {
    let hint = "body=%7B%22error_detail%22:%7B%22retry_interval_seconds%22:90%7D%7D";
    let (console, _service, sidecar) = Sidecar::running(&[], &[]).await;
    for (query, pauses) in [
        (format!("status=500&{hint}"), true),
        ("status=503&retry-after=90".to_owned(), true),
        ("status=503&retry-after=Fri,+31+Dec+2100+23:59:59+GMT".to_owned(), true),
        (format!("status=200&{hint}"), false),
        (format!("status=400&{hint}"), false),
        (format!("status=501&{hint}"), false),
        (format!("status=429&retry-after=90&{hint}"), false),
        (format!("status=500&{hint}{}", "+".repeat(20_000)), false),
        ("status=500&retry-after=90".to_owned(), false),
        ("status=503&retry-after=0".to_owned(), false),
    ] {
        console.push(&[]).await;
        console.push(&[web_rule("r", "/**", json!({"kind": "hint"}))]).await;
        sidecar.status(&format!("/answer?{query}")).await;
        assert_eq!(sidecar.status("/").await == 429, pauses, "{query:.80}");
    }
}

#[tokio::test]
async fn a_status_that_any_client_can_cause_is_no_error_unless_it_is_listed() {
    let rule = |more| [web_rule("r", "/**", with(breaker(), more))];
    let (console, _service, sidecar) = Sidecar::running(&rule(json!({})), &[]).await;
    for status in [501, 505, 501, 505, 501, 200] {
        assert_eq!(sidecar.status(&format!("/answer?status={status}")).await, status);
    }
    let total = |field: &str| {
        let stats = console.received("stats");
        stats.iter().filter_map(|it| it["rule_answers"]["r"][field].as_u64()).sum::<u64>()
    };
    until("the answers are reported", async || total("calls") >= 6).await;
    assert_eq!(total("errors"), 0);

    console.push(&rule(json!({"error_statuses": [501]}))).await;
    assert_eq!([sidecar.status("/answer?status=501").await, sidecar.status("/").await], [501, 429]);
}

#[tokio::test]
async fn looking_for_a_hint_delays_no_stream() {
    let (_console, _service, sidecar) =
        Sidecar::running(&[web_rule("r", "/**", json!({"kind": "hint"}))], &[]).await;
    assert_eq!(sidecar.get("/stream?status=500").await.chunk().await.unwrap().unwrap(), "first");
}

#[tokio::test]
async fn a_slow_upload_is_not_a_slow_call() {
    let breaker = json!({"kind": "breaker", "slow_percent": 0, "slow_ms": 700, "min_calls": 1, "open_ms": 99_000});
    let flags = ["--upstream-timeout-ms", "1000"];
    let (_console, _service, sidecar) =
        Sidecar::running(&[web_rule("r", "/**", breaker)], &flags).await;
    let stalled =
        sidecar.raw("POST /hold HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nab").await;
    assert!(stalled.starts_with("HTTP/1.1 408"), "{stalled}");
    assert_eq!((sidecar.status("/hold").await, sidecar.status("/").await), (504, 429));
}

#[tokio::test]
async fn an_answer_that_breaks_off_is_an_error() {
    let breaker =
        json!({"kind": "breaker", "error_percent": 100, "min_calls": 1, "open_ms": 99_000});
    let (_console, _service, sidecar) =
        Sidecar::running(&[web_rule("r", "/**", breaker)], &["--stream-timeout-ms", "50"]).await;
    sidecar.get("/stream").await.text().await.unwrap_err();
    assert_eq!(sidecar.status("/").await, 429);
}
