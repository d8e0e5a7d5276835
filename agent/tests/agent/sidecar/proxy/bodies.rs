//! The keys `form.` and `json.`.

use serde_json::{Value, json};

use crate::support::*;

fn when(key: &str, value: &str) -> Value {
    json!([{"path": "/mirror", "conditions": [{"key": key, "op": "eq", "value": value}]}])
}

/// An admitted body must reach the service whole.
async fn post(sidecar: &Sidecar, body: &str, header: (&str, &str)) -> u16 {
    let request = http().post(format!("{}/mirror", sidecar.proxy)).header(header.0, header.1);
    let answer = request.body(body.to_owned()).send().await.unwrap();
    let status = answer.status().as_u16();
    assert!(status != 200 || answer.text().await.unwrap() == body);
    status
}

const PLAIN: (&str, &str) = ("content-type", "text/plain");

#[tokio::test]
async fn a_body_that_is_oversized_or_unreadable_cannot_dodge_a_rule() {
    let (console, _service, sidecar) = Sidecar::running(&[], &["--max-body-bytes", "100"]).await;
    let padding = " ".repeat(200);
    for (key, hit, miss) in [
        ("json.user.names[0]", r#"{"user": {"names": ["a b"]}}"#, r#"{"user": 1}"#),
        ("form.user", "x=1&user=a+b", "user=c"),
    ] {
        console
            .push(&[with(web_rule("r", "/", allow(0)), json!({"targets": when(key, "a b")}))])
            .await;
        for (body, header, status) in [
            (hit, PLAIN, 429),
            (miss, PLAIN, 200),
            ("", PLAIN, 200),
            (&format!("{padding}{miss}"), PLAIN, 413),
            (miss, ("content-encoding", "gzip"), 415),
            (miss, ("content-type", "Multipart/form-data; boundary=x"), 415),
        ] {
            assert_eq!(post(&sidecar, body, header).await, status, "{key} {body:.40} {header:?}");
        }
    }
}

#[tokio::test]
async fn oversized_bodies_earn_no_exception_share_one_budget_and_still_arrive() {
    let limit = with(allow(1), json!({"per": {"key": "json.user", "missing": "skip"}}));
    let rule = with(web_rule("r", "/mirror", limit), json!({"except": when("json.user", "vip")}));
    let (_console, _service, sidecar) =
        Sidecar::running(&[rule], &["--max-body-bytes", "1000"]).await;
    for (user, padding, status) in [
        ("a", 0, 200),
        ("a", 0, 429),
        ("vip", 0, 200),
        ("vip", 0, 200),
        ("b", 3_000_000, 200),
        ("vip", 1_000, 413),
    ] {
        let body = json!({"user": user, "padding": "x".repeat(padding)}).to_string();
        assert_eq!(post(&sidecar, &body, PLAIN).await, status, "{user} {padding}");
    }
    let call = json!({"type": "web", "uri": "/mirror", "body": {"user": "a"}});
    assert_eq!(sidecar.post("/v1/check", call).await.1["allowed"], false);
}

#[tokio::test]
async fn a_body_is_read_only_where_a_rule_needs_it() {
    let rule = with(web_rule("r", "/", allow(0)), json!({"targets": when("json.user", "a")}));
    let (_console, _service, sidecar) =
        Sidecar::running(&[rule, web_rule("shut", "/shut", allow(0))], &[]).await;
    let request = "POST /shut HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\nConnection: close\r\n\r\n";
    assert!(sidecar.raw(request).await.starts_with("HTTP/1.1 429"));
}

#[tokio::test]
async fn a_monitor_delays_no_stream_and_still_judges_its_body() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let watching = json!({"targets": when("json.user", "a"), "mode": "monitor"});
    let rules = [with(web_rule("m", "/", allow(0)), watching), web_rule("b", "/mirror", allow(9))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &[]).await;
    let count = async |rule, outcome| {
        let series = format!("tidegate_decisions_total{{rule=\"{rule}\",outcome=\"{outcome}\"}}");
        sidecar.metric(&series).await
    };
    for user in ["b", "c", "a"] {
        let head = "POST /mirror HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";
        let (mut socket, mut seen) = (sidecar.open(head).await, Vec::new());
        // Each piece is sent only once the last has come back. Were the body held until the agent
        // lost patience, it would be unreadable, and all three would count.
        for piece in [r#"{"user": "#.to_owned(), format!(r#""{user}"}}"#), String::new()] {
            let chunk = format!("{:x}\r\n{piece}\r\n", piece.len());
            socket.write_all(chunk.as_bytes()).await.unwrap();
            while !seen.ends_with(chunk.as_bytes()) {
                seen.push(socket.read_u8().await.unwrap());
            }
        }
    }
    until("it is judged", async || count("m", "would_refuse").await > 0).await;
    assert_eq!((count("m", "would_refuse").await, count("b", "admitted").await), (1, 3));
    assert_eq!(post(&sidecar, r#"{"user": "a"}"#, PLAIN).await, 200);
    until("that is too", async || count("m", "would_refuse").await == 2).await;
}
