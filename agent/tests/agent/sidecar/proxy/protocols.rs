//! HTTP/2, gRPC, Triple, WebSocket and TLS.

use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use http::Request;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::rustls;

use crate::support::*;

/// The `grpc-status` of a call, and whether it came in a head with no body.
async fn grpc(url: &str, path: &str, asked_status: u16) -> (String, bool) {
    let request =
        Request::post(format!("{url}{path}")).header("content-type", "application/grpc+proto");
    let answer = http2(connect(url).await, request.header("x-status", asked_status), &[0; 5]).await;
    assert_eq!(answer.status(), 200);
    let status = answer.body().trailers().unwrap_or(answer.headers())["grpc-status"]
        .to_str()
        .unwrap()
        .to_owned();
    (status, answer.into_body().to_bytes().is_empty())
}

#[tokio::test]
async fn split_cookies_are_all_found_and_reach_an_http_1_service_as_one() {
    let target =
        json!({"path": "/**", "conditions": [{"key": "cookie.b", "op": "eq", "value": "no"}]});
    let rules = [with(web_rule("r", "/", allow(0)), json!({"targets": [target]}))];
    for (flags, version) in [(&[][..], "HTTP/1.1"), (&["--upstream-http2"], "HTTP/2.0")] {
        let (_console, _service, sidecar) = Sidecar::running(&rules, flags).await;
        let send = async |second: &str| {
            let request = Request::get("http://shop.test/a?b")
                .header("cookie", "a=1")
                .header("cookie", second);
            http2(connect(&sidecar.proxy).await, request, b"").await
        };
        assert_eq!(send("b=no").await.status(), 429);
        let seen: Value =
            serde_json::from_slice(&send("b=2").await.into_body().to_bytes()).unwrap();
        assert_eq!(
            (&seen["version"], &seen["headers"]["x-forwarded-host"]),
            (&json!(version), &json!("shop.test"))
        );
        if flags.is_empty() {
            assert_eq!(
                (&seen["uri"], &seen["headers"]["cookie"]),
                (&json!("/a?b"), &json!("a=1; b=2"))
            );
        }
        assert_eq!(sidecar.status("/").await, 200);
    }
}

#[tokio::test]
async fn trailers_arrive_over_either_version() {
    let (_console, _service, sidecar) = Sidecar::running(&[], &[]).await;
    let answer = sidecar
        .raw("GET /Orders/a HTTP/1.1\r\nHost: a\r\nTE: trailers\r\nConnection: close\r\n\r\n")
        .await;
    assert!(answer.ends_with("0\r\ngrpc-status: 0\r\n\r\n"), "{answer}");
    let answer = http2(connect(&sidecar.proxy).await, Request::get("http://a/Orders/a"), b"").await;
    assert_eq!(answer.body().trailers().unwrap()["grpc-status"], "0");
}

#[tokio::test]
async fn grpc_is_refused_its_own_way_by_method_and_web_rules_in_proxy_and_layer() {
    let busy = with(
        method_rule("m", allow(1)),
        json!({"action": {"kind": "exception", "message": "100% füll"}}),
    );
    let rules = [busy, web_rule("w", "/api/login", allow(0))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &[]).await;
    let console = Console::start().await;
    let layered = Service::behind(&console.guard().start().unwrap()).await;
    console.push(&rules).await;
    for url in [&sidecar.proxy, &layered.url] {
        assert_eq!(grpc(url, "/Orders/Place", 0).await, ("0".into(), false));
        assert_eq!(grpc(url, "/Orders/Place", 0).await, ("8".into(), true));
        assert_eq!(grpc(url, "/api/login", 0).await, ("8".into(), true));
        let request =
            Request::post(format!("{url}/Orders/Place")).header("content-type", "application/grpc");
        let answer = http2(connect(url).await, request, b"").await;
        assert_eq!(answer.headers()["grpc-message"], "100%25 f%C3%BCll");
        assert!(
            answer.headers()["grpc-retry-pushback-ms"].to_str().unwrap().parse::<u64>().unwrap()
                > 3_000_000
        );
    }
}

#[tokio::test]
async fn a_month_s_pushback_fits_the_32_bits_that_grpc_clients_read() {
    let ban = with(allow(0), json!({"ban_ms": 30 * 86_400_000_u64}));
    let (_console, _service, sidecar) = Sidecar::running(&[method_rule("m", ban)], &[]).await;
    let request = Request::post("http://a/Orders/Place").header("content-type", "application/grpc");
    let answer = http2(connect(&sidecar.proxy).await, request, b"").await;
    assert_eq!(answer.headers()["grpc-retry-pushback-ms"], i32::MAX.to_string());
    assert_eq!(answer.headers()["retry-after"], "2592000");
}

#[tokio::test]
async fn only_the_server_s_own_grpc_codes_open_a_breaker() {
    let breaker = json!({"kind": "breaker", "error_count": 0, "min_calls": 1, "open_ms": 99_000});
    let (console, _service, sidecar) = Sidecar::running(&[method_rule("r", breaker)], &[]).await;
    for (asked, got) in [(5, "5"), (12, "12"), (14, "14"), (0, "8")] {
        assert_eq!(grpc(&sidecar.proxy, "/Orders/Place", asked).await.0, got);
    }
    let (_reserved, port) = closed_port();
    let sidecar = Sidecar::start(&console.url, &format!("http://127.0.0.1:{port}"), &[]).await;
    assert_eq!(grpc(&sidecar.proxy, "/Orders/Place", 0).await, ("14".into(), true));
}

#[tokio::test]
async fn triple_calls_are_method_calls_under_the_flag() {
    let conditions = json!([{"key": "args.1.vip", "op": "eq", "value": false}, {"key": "caller", "op": "eq", "value": "cart"}]);
    let targets = json!([{"interface": "Orders", "method": "place", "conditions": conditions}]);
    let rule =
        |action| [with(method_rule("r", allow(0)), json!({"targets": targets, "action": action}))];
    let call = async |sidecar: &Sidecar, vip: bool| {
        let request = http()
            .post(format!("{}/Orders/place", sidecar.proxy))
            .header("tri-consumer-appname", "cart");
        let answer = request.json(&json!([7, {"vip": vip}])).send().await.unwrap();
        (answer.status().as_u16(), answer.json::<Value>().await.unwrap())
    };
    let (console, _service, sidecar) = Sidecar::running(&[], &["--triple"]).await;
    for (action, expected) in [
        (json!({"kind": "value", "value": {"id": 0}}), (200, json!({"id": 0}))),
        (json!({"kind": "empty"}), (200, Value::Null)),
        (json!({"kind": "exception", "message": "Busy"}), (429, json!({"message": "Busy"}))),
    ] {
        console.push(&rule(action)).await;
        assert_eq!(
            (call(&sidecar, false).await, call(&sidecar, true).await.1),
            (expected, json!([7, {"vip": true}]))
        );
    }
    let disguised = http().post(format!("{}/Orders/place", sidecar.proxy));
    let disguised = disguised.header("content-type", "application/grpc-web");
    let disguised = disguised.header("tri-consumer-appname", "cart").body(r#"[7, {"vip": false}]"#);
    assert_eq!(disguised.send().await.unwrap().headers()["grpc-status"], "8");
    let (_console, _service, plain) =
        Sidecar::running(&rule(json!({"kind": "default"})), &[]).await;
    assert_eq!(call(&plain, false).await.0, 200);
}

#[tokio::test]
async fn a_websocket_outlives_timeouts_and_rule_changes_and_holds_its_place() {
    let one = web_rule("one", "/socket", json!({"kind": "concurrency", "threshold": 1}));
    let flags =
        ["--upstream-timeout-ms", "400", "--stream-timeout-ms", "100", "--head-timeout-ms", "400"];
    let (console, _service, sidecar) = Sidecar::running(std::slice::from_ref(&one), &flags).await;
    let open = async || {
        tokio_tungstenite::client_async("ws://shop.test/socket", connect(&sidecar.proxy).await)
            .await
    };
    let (mut socket, _) = open().await.unwrap();
    assert!(open().await.is_err());
    assert_eq!(sidecar.status("/hold").await, 504);
    console.push(&[one, web_rule("other", "/other", allow(0))]).await;
    socket.send("hello".into()).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), "hello".into());
    drop(socket);
    until("the place is free", async || open().await.is_ok()).await;
}

#[tokio::test]
async fn only_an_admitted_request_is_told_to_continue() {
    let (_console, _service, sidecar) =
        Sidecar::running(&[web_rule("r", "/**", allow(1))], &[]).await;
    let request = "POST /mirror HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\nConnection: close\r\n\r\n";
    let (mut socket, mut interim, mut rest) = (sidecar.open(request).await, [0; 12], String::new());
    socket.read_exact(&mut interim).await.unwrap();
    assert_eq!(&interim, b"HTTP/1.1 100");
    socket.write_all(b"ping").await.unwrap();
    socket.read_to_string(&mut rest).await.unwrap();
    assert!(rest.contains("ping"), "{rest}");
    assert!(sidecar.raw(request).await.starts_with("HTTP/1.1 429"));
}

#[tokio::test]
#[allow(deprecated, reason = "ring is the only provider here")]
async fn tls_works_on_both_sides_and_a_stranger_s_certificate_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, pem: String| {
        std::fs::write(dir.path().join(name), pem).unwrap();
        dir.path().join(name).to_str().unwrap().to_owned()
    };
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let (cert, key) = (
        write("cert", own.cert.pem().replace('\n', "\r\n")),
        write("key", own.signing_key.serialize_pem()),
    );
    let (console, _service, inner) =
        Sidecar::running(&[], &["--tls-cert", &cert, "--tls-key", &key]).await;
    assert!(!inner.raw("GET / HTTP/1.0\r\n\r\n").await.starts_with("HTTP"));

    let stranger = write("stranger", other.cert.pem());
    for (flags, status) in [
        (&["--upstream-ca", &cert][..], 200),
        (&["--upstream-ca", &cert, "--upstream-http2"], 200),
        (&["--upstream-ca", &stranger], 502),
    ] {
        assert_eq!(
            Sidecar::start(&console.url, &inner.proxy, flags).await.status("/").await,
            status
        );
    }

    let mut roots = rustls::RootCertStore::empty();
    roots.add(own.cert.der().clone()).unwrap();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(
        rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth(),
    ));
    let stream = connector
        .connect("127.0.0.1".try_into().unwrap(), connect(&inner.proxy).await)
        .await
        .unwrap();
    let seen = http2(stream, Request::get("https://shop.test/"), b"").await.into_body().to_bytes();
    assert_eq!(
        serde_json::from_slice::<Value>(&seen).unwrap()["headers"]["x-forwarded-proto"],
        "https"
    );

    for (cert, key, error) in [
        (&stranger, &key, "cannot be used with that key"),
        (&key, &key, "no PEM certificate"),
        (&cert, &cert, "--tls-key: cannot read"),
    ] {
        let flags = [
            "--upstream",
            &console.url,
            "--listen",
            "127.0.0.1:0",
            "--tls-cert",
            cert,
            "--tls-key",
            key,
        ];
        let stderr =
            String::from_utf8(command(&console.url).args(flags).output().unwrap().stderr).unwrap();
        assert!(stderr.contains(error), "{stderr}");
    }
}

#[tokio::test]
async fn neither_a_content_type_nor_a_spelling_dodges_a_method_rule() {
    for flag in ["--triple", "--upstream-http2"] {
        let (_console, _service, sidecar) =
            Sidecar::running(&[method_rule("r", allow(0))], &[flag]).await;
        for path in ["/Orders/a", "/Order%73/a", "/Orders/./a", "/Orders;x/a/"] {
            let kind = if path == "/Orders/a" { "text/plain" } else { "application/grpc" };
            let answer =
                sidecar.raw(&format!("POST {path} HTTP/1.0\r\nContent-Type: {kind}\r\n\r\n")).await;
            assert!(answer.contains("x-tidegate-rule: r"), "{flag} {answer}");
        }
    }
}

#[tokio::test]
async fn a_spelling_of_a_method_s_path_gets_no_second_budget() {
    let mut limit = allow(1);
    limit["per"] = json!({"key": "ip"});
    let (_console, _service, sidecar) =
        Sidecar::running(&[method_rule("r", limit)], &["--triple"]).await;
    for (path, is_refused) in [("/Orders/a", false), ("/Orders/./a", true)] {
        let answer = sidecar.raw(&format!("POST {path} HTTP/1.0\r\n\r\n")).await;
        assert_eq!(answer.contains("x-tidegate-rule: r"), is_refused, "{answer}");
    }
}

#[tokio::test]
async fn a_false_claim_of_grpc_or_a_stalled_upload_opens_no_breaker() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (console, upstream) =
        (Console::start().await, format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            if socket.read_u8().await.is_ok_and(|first| first == b'G') {
                assert!(socket.read(&mut [0; 4096]).await.unwrap() > 0);
                socket.write_all(b"HTTP/1.0 204 No Content\r\n\r\n").await.unwrap();
            }
        }
    });
    let sidecar = Sidecar::start(&console.url, &upstream, &[]).await;
    let breaker = json!({"kind": "breaker", "error_count": 0, "min_calls": 1, "open_ms": 99_000});
    console.push(&[web_rule("r", "/**", breaker)]).await;
    assert_eq!(grpc(&sidecar.proxy, "/a/b", 0).await.0, "14");
    assert!(sidecar.raw("POST / HTTP/1.0\r\nContent-Length: 9\r\n\r\na").await.contains(" 502 "));
    assert_eq!(sidecar.status("/").await, 204);
}

#[tokio::test]
async fn an_http_2_client_that_takes_nothing_loses_its_place_and_then_an_idle_one_its_connection() {
    let one = web_rule("one", "/**", json!({"kind": "concurrency", "threshold": 1}));
    let (_console, _service, sidecar) =
        Sidecar::running(&[one], &["--head-timeout-ms", "500", "--stream-timeout-ms", "100"]).await;
    for window in [0, 65_535] {
        let handshake = h2::client::Builder::new()
            .initial_window_size(window)
            .handshake::<_, bytes::Bytes>(connect(&sidecar.proxy).await);
        let (mut sender, connection) = handshake.await.unwrap();
        let connection = tokio::spawn(connection);
        let answer = sender
            .send_request(Request::get("http://a/").body(()).unwrap(), true)
            .unwrap()
            .0
            .await
            .unwrap();
        assert_eq!(answer.status(), 200);
        until("the connection is closed", async || connection.is_finished()).await;
        assert_eq!(sidecar.status("/").await, 200);
    }
}

#[tokio::test]
async fn unread_streams_stall_no_other_and_a_get_keeps_its_body() {
    for flags in [&["--workers", "1", "--upstream-http2"][..], &[]] {
        let (_console, _service, sidecar) = Sidecar::running(&[], flags).await;
        let mut unread = Vec::new();
        for _ in 0..4 {
            unread.push(http().post(format!("{}/flood", sidecar.proxy)).send().await.unwrap());
        }
        let (mut sender, connection) =
            h2::client::handshake(connect(&sidecar.proxy).await).await.unwrap();
        tokio::spawn(connection);
        let (answer, mut body) =
            sender.send_request(Request::get("http://a/mirror").body(()).unwrap(), false).unwrap();
        body.send_data("ping".into(), true).unwrap();
        assert_eq!(answer.await.unwrap().into_body().data().await.unwrap().unwrap(), "ping");
        let large = http()
            .post(format!("{}/mirror", sidecar.proxy))
            .body(vec![0; 4_000_000])
            .send()
            .await
            .unwrap();
        assert_eq!(large.bytes().await.unwrap().len(), 4_000_000);
    }
}
