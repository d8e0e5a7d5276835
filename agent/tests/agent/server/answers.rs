//! Answers that come before their request has ended, and answers that allow no body.

use http::Request;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::wire::*;
use crate::support::*;

const LISTENERS: [&str; 4] = ["--health-listen", "127.0.0.1:0", "--rls-listen", "127.0.0.1:0"];

/// A sidecar whose service is dead, and whose rule refuses `/shut`.
async fn refusing(flags: &[&str]) -> (Console, Sidecar, tokio::net::TcpSocket) {
    let ((reserved, port), rules) = (closed_port(), [web_rule("r", "/shut", allow(0))]);
    let (console, sidecar) = Sidecar::before(&format!("127.0.0.1:{port}"), &rules, flags).await;
    (console, sidecar, reserved)
}

#[tokio::test]
async fn a_client_that_reads_only_after_its_upload_gets_every_early_answer() {
    let (_console, sidecar, _reserved) = refusing(&LISTENERS).await;
    let (health, rls) = (sidecar.url_of("health").await, sidecar.url_of("rls").await);
    let large = "x".repeat(20 << 20);
    let many_headers = format!("a\r\nX: {}", "x".repeat(70_000));
    for (url, path, host, status) in [
        (&sidecar.proxy, "/shut", "a", "429"),
        (&sidecar.proxy, "/open", "a", "502"),
        (&sidecar.proxy, "/open", "a b", "400"),
        (&sidecar.proxy, "/open", "a\r\nno colon", "400"),
        (&sidecar.proxy, "/open", &many_headers, "431"),
        (&sidecar.admin, "/v1/check", "a", "413"),
        (&sidecar.admin, "/v1/nothing", "a", "404"),
        (&health, "/healthz", "a", "405"),
        (&rls, "/nothing", "a", "200"),
    ] {
        let request = post(path, &large).replacen("Host: a", &format!("Host: {host}"), 1);
        let mut stream = connect(url).await;
        let answer = ask(&mut stream, request).await;
        assert_eq!((answer.subject(), &*answer.header("connection")), (status, "close"), "{path}");
        assert!(closes(&mut stream).await);
    }
}

#[tokio::test]
async fn a_connection_outlives_a_refused_body_unless_its_answer_says_otherwise() {
    let (_console, sidecar, _reserved) = refusing(&[]).await;
    let mut stream = connect(&sidecar.proxy).await;
    for size in [1, 900_000, 1 << 20] {
        let answer = ask(&mut stream, post("/shut", &"x".repeat(size))).await;
        assert_eq!((answer.subject(), &*answer.header("connection")), ("429", ""));
    }
    // What follows the answer is still its request's body, however much it looks like a request.
    let late = post("/shut", &get("/open"));
    let (head, body) = late.split_at(late.find("GET").unwrap());
    assert_eq!(ask(&mut stream, head).await.subject(), "429");
    assert_eq!(ask(&mut stream, body.to_owned() + &get("/shut")).await.subject(), "429");

    for unknown in [
        "HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n",
        "HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n",
        "HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 9000000\r\n\r\n",
    ] {
        let mut stream = connect(&sidecar.proxy).await;
        let answer = ask(&mut stream, format!("POST /shut {unknown}")).await;
        assert_eq!((answer.subject(), &*answer.header("connection")), ("429", "close"));
        assert!(closes(&mut stream).await);
    }
}

#[tokio::test]
async fn discarding_ends_at_its_bounds_of_size_and_silence() {
    let (_console, sidecar, _reserved) = refusing(&[]).await;
    let endless = async {
        let request = "POST /shut HTTP/1.1\r\nHost: a\r\nContent-Length: 9000000000\r\n\r\n";
        let (mut stream, mut sent, mebibyte) = (sidecar.open(request).await, 0, vec![0; 1 << 20]);
        while stream.write_all(&mebibyte).await.is_ok() {
            sent += 1;
            assert!(sent < 300, "it took {sent} MiB");
        }
    };
    let silent = async {
        let mut stream = connect(&sidecar.proxy).await;
        ask(&mut stream, "POST /shut HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n").await;
        assert!(closes(&mut stream).await);
    };
    tokio::join!(endless, silent);
}

#[tokio::test]
async fn a_refused_http_2_upload_is_taken_to_its_end_and_not_reset() {
    let (_console, sidecar, _reserved) = refusing(&[]).await;
    let (mut sender, connection) =
        h2::client::handshake(connect(&sidecar.proxy).await).await.unwrap();
    tokio::spawn(connection);
    let request = Request::post("http://a/shut").body(()).unwrap();
    let (answer, mut body) = sender.send_request(request, false).unwrap();
    assert_eq!(answer.await.unwrap().status(), 429);
    let mut left = 5 << 20;
    while left > 0 {
        body.reserve_capacity(left);
        let room = std::future::poll_fn(|cx| body.poll_capacity(cx)).await.unwrap().unwrap();
        left -= room;
        body.send_data(vec![0; room].into(), left == 0).unwrap();
    }
}

#[tokio::test]
async fn an_answer_to_head_has_its_length_and_no_body_over_either_version() {
    let (_console, sidecar, _reserved) = refusing(&LISTENERS).await;
    let health = sidecar.url_of("health").await;
    for (url, path, status) in [
        (&sidecar.proxy, "/shut", 429),
        (&sidecar.proxy, "/open", 502),
        (&sidecar.admin, "/v1/check", 405),
        (&sidecar.admin, "/v1/auth", 422),
        (&health, "/healthz", 200),
        (&health, "/nothing", 404),
    ] {
        let length = ask(&mut connect(url).await, get(path)).await.header("content-length");
        let answer = http2(connect(url).await, Request::head(format!("http://a{path}")), b"").await;
        assert_eq!(answer.status(), status);
        assert_eq!(answer.headers()["content-length"], length);
        assert!(answer.into_body().to_bytes().is_empty());

        let mut stream = connect(url).await;
        stream.write_all(get(path).replace("GET", "HEAD").repeat(2).as_bytes()).await.unwrap();
        for _ in 0..2 {
            let answer = Message::head(&mut stream).await.unwrap();
            assert!(answer.head.starts_with(&format!("HTTP/1.1 {status}")), "{answer:?}");
        }
    }
}

#[tokio::test]
async fn a_service_s_early_answer_arrives_whether_it_then_closes_or_stops_reading() {
    let (url, _) = scripted(async |mut stream| {
        let request = Message::head(&mut stream).await?;
        stream.write_all(b"HTTP/1.1 413 No\r\nContent-Length: 3\r\n\r\nbig").await.ok()?;
        if request.subject() == "/stays" {
            std::future::pending::<()>().await;
        }
        None
    })
    .await;
    let (_console, sidecar) = Sidecar::before(&url, &[], &[]).await;
    let large = "x".repeat(30 << 20);
    for path in ["/closes"; 10].into_iter().chain(["/stays"]) {
        let answer = ask(&mut connect(&sidecar.proxy).await, post(path, &large)).await;
        assert_eq!((answer.subject(), &*answer.body), ("413", "big"));
    }
}

#[tokio::test]
async fn an_answer_that_breaks_off_keeps_its_head_and_never_looks_whole() {
    let url = answering(|request| {
        let end = if request.subject() == "/whole" { "0\r\n\r\n" } else { "" };
        let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked";
        format!("{head}\r\n\r\n4\r\nhalf\r\n{end}")
    })
    .await;
    let (_console, sidecar) = Sidecar::before(&url, &[], &[]).await;
    let answer = sidecar.raw(&get("/broken")).await;
    assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with("half\r\n"), "{answer}");
    for (path, is_whole) in [("/whole", true), ("/broken", false)] {
        let request = format!("GET {path} HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
        let (mut stream, mut answer) = (sidecar.open(&request).await, Vec::new());
        assert_eq!(stream.read_to_end(&mut answer).await.is_ok(), is_whole);
        let answer = String::from_utf8(answer).unwrap();
        assert!(answer.ends_with("half") && !answer.contains("keep-alive"), "{answer}");
    }
}

#[tokio::test]
async fn an_action_s_headers_are_added_and_replace_the_agent_s_own() {
    let headers = json!({"Content-Type": "text/html", "Retry-After": 60, "X-Plan": "free"});
    let action = json!({"action": {"kind": "text", "body": "<p>Later", "headers": headers}});
    let (_console, _service, sidecar) =
        Sidecar::running(&[with(web_rule("r", "/", allow(0)), action)], &[]).await;
    let answer = ask(&mut connect(&sidecar.proxy).await, get("/")).await;
    assert_eq!(
        ["content-type", "retry-after", "x-plan", "cache-control"].map(|name| answer.header(name)),
        ["text/html", "60", "free", "no-store"]
    );
}
