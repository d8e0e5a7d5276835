use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

fn echoed(answer: &str) -> Value {
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[tokio::test]
async fn the_service_gets_the_original_path_and_no_hop_by_hop_header() {
    let (_console, _service, sidecar) = Sidecar::running(&[], &[]).await;
    let request = "GET /a//%2e%2E/B;x?q=%20 HTTP/1.1\r\nHost: shop.test\r\nConnection: close, x-hop, host\r\nX-Hop: 1\r\n\
                   Keep-Alive: 5\r\nX-Kept: 1\r\nX-Forwarded-For: 9.9.9.9\r\nX-Forwarded-Port: 1\r\nX-Forwarded-Proto: https\r\nForwarded: for=x\r\n\r\n";
    let seen = echoed(&sidecar.raw(request).await);
    assert_eq!(seen["uri"], "/a//%2e%2E/B;x?q=%20");
    let expected = json!({
        "host": "shop.test", "x-kept": "1",
        "x-forwarded-for": "127.0.0.1", "x-forwarded-proto": "http", "x-forwarded-host": "shop.test",
    });
    assert_eq!(seen["headers"], expected);
}

#[tokio::test]
async fn only_a_trusted_proxy_can_name_the_client() {
    let rule = web_rule("each", "/**", with(allow(1), json!({"per": {"key": "ip"}})));
    for (flags, statuses) in
        [(&[][..], ["200", "429"]), (&["--trusted-proxy", "127.0.0.0/8"], ["200", "200"])]
    {
        let (_console, _service, sidecar) =
            Sidecar::running(std::slice::from_ref(&rule), flags).await;
        for (client, status) in ["9.9.9.1", "9.9.9.2"].into_iter().zip(statuses) {
            let answer =
                sidecar.raw(&format!("GET / HTTP/1.0\r\nX-Forwarded-For: {client}\r\n\r\n")).await;
            assert_eq!(&answer[9..12], status);
            assert_eq!(answer.contains(&format!("{client}, 127.0.0.1")), !flags.is_empty());
        }
    }
}

#[tokio::test]
async fn each_action_gives_its_answer() {
    let cases = [
        (json!({"kind": "default"}), 429, "text/plain; charset=utf-8", "Too many requests"),
        (json!({"kind": "empty", "status": 204}), 204, "", ""),
        (
            json!({"kind": "text", "body": "请稍候", "status": 503}),
            503,
            "text/plain; charset=utf-8",
            "请稍候",
        ),
        (
            json!({"kind": "json"}),
            429,
            "application/json; charset=utf-8",
            r#"{"success": false, "error": "MAX_VISIT_LIMIT"}"#,
        ),
        (
            json!({"kind": "xml"}),
            429,
            "application/xml; charset=utf-8",
            "<response><is_success>F</is_success><error>MAX_VISIT_LIMIT",
        ),
        (json!({"kind": "redirect", "url": "https://status.test/a b"}), 302, "", ""),
    ];
    let (console, service, sidecar) = Sidecar::running(&[], &[]).await;
    for (action, status, content_type, body) in cases {
        console.push(&[with(web_rule("é 1", "/**", allow(0)), json!({"action": action}))]).await;
        let response = sidecar.get("/").await;
        let header =
            |name| response.headers().get(name).map_or("", |value| value.to_str().unwrap());
        assert_eq!((response.status().as_u16(), header("content-type")), (status, content_type));
        assert_eq!(
            ["cache-control", "retry-after", "x-tidegate-rule"].map(header),
            ["no-store", "1", "%C3%A9%201"]
        );
        assert_eq!(header("x-tidegate-ref").len(), 16);
        assert_eq!(
            header("location"),
            if status == 302 { "https://status.test/a%20b" } else { "" }
        );
        let text = response.text().await.unwrap();
        assert!(text.contains(body) && text.is_empty() == body.is_empty(), "{text}");
    }
    assert_eq!(service.arrived(), 0);
}

#[tokio::test]
async fn a_short_wait_is_one_second_and_the_rule_can_be_hidden() {
    let rule = web_rule(
        "r",
        "/**",
        json!({"kind": "rate", "threshold": 5, "algorithm": "token_bucket", "burst": 1}),
    );
    let (_console, _service, sidecar) = Sidecar::running(&[rule], &["--hide-rule-header"]).await;
    until("a call is refused", async || {
        let response = sidecar.get("/").await;
        assert!(!response.headers().contains_key("x-tidegate-rule"));
        response.headers().get("retry-after").inspect(|seconds| assert_eq!(*seconds, "1")).is_some()
    })
    .await;
}

#[tokio::test]
async fn a_dead_service_gives_502_and_a_silent_one_504() {
    let (console, _service, sidecar) =
        Sidecar::running(&[], &["--upstream-timeout-ms", "200"]).await;
    assert_eq!(sidecar.status("/hold").await, 504);
    let stalled =
        sidecar.raw("POST /hold HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nab").await;
    assert!(stalled.starts_with("HTTP/1.1 408"), "{stalled}");

    let (_reserved, port) = closed_port();
    let sidecar = Sidecar::start(&console.url, &format!("http://127.0.0.1:{port}"), &[]).await;
    assert_eq!(sidecar.status("/").await, 502);
    sidecar.logs("cannot be reached").await;
}

#[tokio::test]
async fn bodies_stream_both_ways() {
    let (_console, service, sidecar) = Sidecar::running(&[], &[]).await;
    let mut response = sidecar.get("/stream").await;
    assert_eq!(response.chunk().await.unwrap().unwrap(), "first");
    service.release();
    assert_eq!(response.text().await.unwrap(), "last");

    let mut socket = sidecar
        .open("GET /mirror HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nping\r\n")
        .await;
    let mut seen = Vec::new();
    while !seen.ends_with(b"ping") {
        seen.push(socket.read_u8().await.unwrap());
    }

    let large: Vec<u8> = (0..8_000_000u32).map(|n| (n % 251) as u8).collect();
    let response =
        http().post(format!("{}/mirror", sidecar.proxy)).body(large.clone()).send().await.unwrap();
    assert!(response.bytes().await.unwrap() == large);
}

#[tokio::test]
async fn a_stream_that_falls_silent_is_cut() {
    let (_console, _service, sidecar) =
        Sidecar::running(&[], &["--stream-timeout-ms", "100"]).await;
    assert!(!sidecar.get("/stream").await.text().await.unwrap_err().is_timeout());
}

#[tokio::test]
async fn connections_to_the_service_are_reused() {
    let (_console, _service, sidecar) = Sidecar::running(&[], &["--workers", "1"]).await;
    let port = async || sidecar.get("/").await.json::<Value>().await.unwrap()["port"].clone();
    assert_eq!(port().await, port().await);
}

#[tokio::test]
async fn a_connection_that_the_service_drops_is_retried_only_if_that_is_safe() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let upstream = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut request = [0; 4096];
            assert!(socket.read(&mut request).await.unwrap() > 0);
            socket.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
            let _next_request_gets_no_answer = socket.read(&mut request).await;
        }
    });
    let sidecar = Sidecar::start(&Console::start().await.url, &upstream, &["--workers", "1"]).await;
    assert_eq!((sidecar.status("/").await, sidecar.status("/").await), (204, 204));
    assert_eq!(http().post(&sidecar.proxy).send().await.unwrap().status(), 502);
}

#[tokio::test]
async fn a_place_is_held_until_the_response_ends() {
    let rule = web_rule("one", "/**", json!({"kind": "concurrency", "threshold": 1}));
    let (_console, service, sidecar) = Sidecar::running(&[rule], &[]).await;
    let response = sidecar.get("/stream").await;
    assert_eq!(sidecar.status("/").await, 429);
    service.release();
    response.text().await.unwrap();
    assert_eq!(sidecar.status("/").await, 200);
}

#[tokio::test]
async fn a_client_that_hangs_up_cancels_the_request_and_is_no_error() {
    // A call that holds a place is cancelled only once its answer has begun.
    let one = web_rule("one", "/stream", json!({"kind": "concurrency", "threshold": 1}));
    let breaker = web_rule(
        "breaker",
        "/**",
        json!({"kind": "breaker", "error_count": 0, "min_calls": 1, "open_ms": 99_000}),
    );
    let (_console, service, sidecar) = Sidecar::running(&[one, breaker], &[]).await;
    for request in
        ["GET /hold HTTP/1.1\r\nHost: a\r\n\r\n", "GET /stream HTTP/1.1\r\nHost: a\r\n\r\n"]
    {
        let mut socket = sidecar.open(request).await;
        until("the service holds the request", async || service.held() == 1).await;
        if request.contains("/stream") {
            wire::Message::head(&mut socket).await.unwrap();
        }
        drop(socket);
        until("the request is cancelled", async || service.held() == 0).await;
        assert_eq!(sidecar.status("/").await, 200);
    }
    assert_eq!(sidecar.get("/stream").await.status(), 200);
}

#[tokio::test]
async fn load_test_traffic_is_known_by_its_header_or_the_rule_is_inert() {
    let rules = [with(web_rule("r", "/**", allow(0)), json!({"traffic": "stress"}))];
    let (console, _service, _sidecar) = Sidecar::running(&rules, &[]).await;
    console
        .report_where(|report| report["notices"][0]["message"].to_string().contains("inert"))
        .await;

    let (_console, _service, sidecar) =
        Sidecar::running(&rules, &["--stress-header", "X-Load=s3cret"]).await;
    for (value, status) in [("s3cret", 429), ("1", 200)] {
        assert_eq!(
            http().get(&sidecar.proxy).header("x-load", value).send().await.unwrap().status(),
            status
        );
    }
}

#[tokio::test]
async fn a_malformed_request_is_refused_and_harms_no_other() {
    let (_console, service, sidecar) = Sidecar::running(&[], &[]).await;
    let huge = format!(
        "GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nX: {}\r\n\r\n",
        "a".repeat(70_000)
    );
    for (request, status) in [
        ("NONSENSE\r\n\r\n", "400"),
        ("GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\nConnection: close\r\n\r\n", "400"),
        ("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", "400"),
        (&huge, "431"),
    ] {
        assert_eq!(&sidecar.raw(request).await[9..12], status);
    }
    assert_eq!((service.arrived(), sidecar.status("/").await), (0, 200));
}

#[tokio::test]
async fn sigterm_lets_a_request_finish() {
    let (_console, service, mut sidecar) = Sidecar::running(&[], &[]).await;
    let (_idle, response) = (sidecar.open("").await, sidecar.get("/stream").await);
    sidecar.signal("TERM");
    sidecar.logs("draining").await;
    service.release();
    assert_eq!(response.text().await.unwrap(), "firstlast");
    assert!(sidecar.exit().await.success());
    assert!(!sidecar.log().contains("cutting"));
}

#[tokio::test]
async fn a_bad_setting_is_a_one_line_error() {
    let console = Console::start().await;
    let (taken, file) =
        (console.url.trim_start_matches("http://"), tempfile::NamedTempFile::new().unwrap());
    for (flags, expected) in [
        (["--admin-listen", taken], "--admin-listen: cannot listen on"),
        (
            ["--state-dir", file.path().join("below").to_str().unwrap()],
            "--state-dir: cannot write to",
        ),
        (["--trusted-proxy", "10.0.0"], "--trusted-proxy: \"10.0.0\" is not a network"),
        (["--store", "jobs=secret@nowhere"], "--store: jobs needs a URL"),
        (["--proxy-protocol", "--require-rules"], "--proxy-protocol: is believed only from a"),
        (["--upstream", "http://unix:/run/a.sock:"], "--upstream: takes a Unix socket as unix:"),
        (["--machine", " "], "--machine: must be 1 to 128"),
    ] {
        let output = command(&console.url).args(flags).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && error.contains(expected) && error.lines().count() == 1,
            "{error}"
        );
    }
}

#[test]
fn no_error_quotes_a_secret() {
    for flags in [
        &["--store", "redis://:s3cret@127.0.0.1"][..],
        &["--store", "redis://:s3cret==@127.0.0.1"],
        &["--store", "jobs=redis://:a,s3cret@127.0.0.1"],
        &["--store", "jobs", "redis://:s3cret@127.0.0.1"],
        &["--store", "jobs=", "redis://:s3cret@127.0.0.1"],
        &["--cluster-store", "redis:s3cret@127.0.0.1"],
        &["--stress-header", "X-Load: s3cret"],
        &["--stress-header", "X-Load: s3cret=="],
        &["--upstream", "http://u:s3cret@127.0.0.1:1"],
        &["--workers", "http://u:s3cret@127.0.0.1:1"],
    ] {
        let output = command("http://127.0.0.1:1").args(flags).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && !error.contains("s3cret"), "{flags:?}: {error}");
    }
}
