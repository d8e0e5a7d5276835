//! Clients and services that bend HTTP, or lean on their connection.

use std::sync::atomic::Ordering::SeqCst;

use http::{Method, Request};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::wire::*;
use crate::support::*;

async fn repeating(flags: &[&str]) -> (Console, Sidecar) {
    let url = answering(|request| ok(&request.head).replacen("\r\n", "\r\nETag: 1\r\n", 1)).await;
    Sidecar::before(&url, &[], flags).await
}

#[tokio::test]
async fn a_connection_that_was_logged_in_is_lent_to_nobody_else() {
    let (url, _) = scripted(async |mut stream| {
        let mut user = "nobody".to_owned();
        loop {
            let request = Message::read(&mut stream).await?;
            if let Some((_, name)) = request.header("authorization").split_once(' ') {
                user = name.to_owned();
            }
            stream.write_all(ok(&user).as_bytes()).await.ok()?;
        }
    })
    .await;
    let flags = ["--workers", "1", "--trusted-proxy", "127.0.0.1"];
    let (_console, sidecar) = Sidecar::before(&url, &[], &flags).await;
    let with_header = |line: &str| get("/").replace("Host: a", &format!("Host: a\r\n{line}"));
    let strangers_are_nobody = async || {
        for _ in 0..10 {
            assert_eq!(sidecar.get("/").await.text().await.unwrap(), "nobody");
        }
    };
    for scheme in ["NTLM", "Negotiate", "negotiate"] {
        let mut ann = connect(&sidecar.proxy).await;
        ask(&mut ann, with_header(&format!("Authorization: {scheme} ann"))).await;
        strangers_are_nobody().await;
        assert_eq!(ask(&mut ann, post("/", "x")).await.body, "ann");
        // A load balancer sends another client's request over the same connection.
        assert_eq!(ask(&mut ann, with_header("X-Forwarded-For: 192.0.2.9")).await.body, "nobody");
        drop(ann);
        strangers_are_nobody().await;
    }
    let request = Request::get("http://a/").header("authorization", "NTLM bob");
    let answer = http2(connect(&sidecar.proxy).await, request, b"").await;
    assert_eq!(answer.into_body().to_bytes(), "bob");
    strangers_are_nobody().await;
}

#[tokio::test]
async fn a_form_over_http_2_is_not_taken_for_grpc() {
    let url = answering(|request| ok(&format!("got {}", request.body))).await;
    let form = || {
        let kind = "application/x-www-form-urlencoded";
        Request::post("http://a/Orders/create").header("content-type", kind)
    };
    for mode in ["monitor", "block"] {
        let rules = [with(method_rule("r", allow(0)), json!({"mode": mode}))];
        let (_console, sidecar) = Sidecar::before(&url, &rules, &[]).await;
        let request = form().header("content-length", 3);
        let answer = http2(connect(&sidecar.proxy).await, request, b"a=1").await;
        assert_eq!(answer.into_body().to_bytes(), "got a=1");
    }
    // A gRPC server could take this one for a call, so the rule holds. The answer is still the web's.
    let rules = [with(method_rule("r", allow(0)), json!({"action": {"kind": "empty"}}))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &["--upstream-http2"]).await;
    let answer = http2(connect(&sidecar.proxy).await, form(), b"a=1").await;
    assert!(answer.status() == 429 && !answer.headers().contains_key("grpc-status"));
}

#[tokio::test]
async fn grpc_web_meets_method_rules_and_is_refused_its_own_way() {
    let url = answering(|_| ok("served")).await;
    for kind in ["application/grpc-web+proto", "application/grpc-web-text+proto"] {
        let (_console, sidecar) = Sidecar::before(&url, &[method_rule("r", allow(1))], &[]).await;
        let call =
            post("/Orders/Place", "").replace(": a", &format!(": a\r\nContent-Type: {kind}"));
        let mut stream = connect(&sidecar.proxy).await;
        assert_eq!(ask(&mut stream, &call).await.body, "served");
        let refusal = ask(&mut stream, &call).await;
        assert_eq!(refusal.subject(), "200");
        assert_eq!(["content-type", "grpc-status"].map(|it| refusal.header(it)), [kind, "8"]);
    }
}

#[tokio::test]
async fn a_host_is_checked_and_loses_any_password() {
    let (_console, sidecar) = repeating(&[]).await;
    for (target, host, expected) in [
        ("http://u:pw@a.example/x", "b", Some(("/x", "a.example"))),
        ("http://a.example:81?q", "b", Some(("/?q", "a.example:81"))),
        ("/", "[::1]:80", Some(("/", "[::1]:80"))),
        ("/", "my_host.", Some(("/", "my_host."))),
        (" /", "", Some(("/", ""))),
        ("/", "a b/c", None),
        ("/", "u:pw@a", None),
        ("/", "a:b", None),
        ("/", "a?b", None),
        ("a.example", "a", None),
    ] {
        let request = format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n");
        let answer = ask(&mut connect(&sidecar.proxy).await, request).await;
        let Some((target, host)) = expected else {
            assert_eq!(answer.subject(), "400", "{target} {host}");
            continue;
        };
        let seen = Message { head: answer.body, body: String::new() };
        assert_eq!((seen.subject(), &*seen.header("host")), (target, host));
        assert!(!seen.head.contains("pw"), "{seen:?}");
    }
}

#[tokio::test]
async fn a_sloppy_answer_is_repaired() {
    let url = answering(|request| {
        let rest = match request.subject() {
            "/space" => "X-A : 1 2\r\nContent-Length: 2".to_owned(),
            "/fold" => "X-A: 1\r\n\t2\r\nContent-Length: 2".to_owned(),
            "/junk" => "no colon\r\nX(b): 3\r\nX-A: 1 2\r\nContent-Length: 2".to_owned(),
            "/twice" => "X-A: 1 2\r\nContent-Length: 2, 2\r\nContent-Length: 2".to_owned(),
            "/identity" => {
                "X-A: 1 2\r\nTransfer-Encoding: identity\r\nConnection: close".to_owned()
            }
            _ => "Set-Cookie: a=b\r\n".repeat(300) + "X-A: 1 2\r\nContent-Length: 2",
        };
        format!("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200\r\n{rest}\r\n\r\nok")
    })
    .await;
    let (_console, sidecar) = Sidecar::before(&url, &[], &[]).await;
    for path in ["/space", "/fold", "/junk", "/twice", "/identity", "/many"] {
        let request = Request::get(format!("http://a{path}"));
        let answer = http2(connect(&sidecar.proxy).await, request, b"").await;
        assert_eq!(answer.headers()["x-a"], "1 2", "{path}");
        assert_eq!(answer.into_body().to_bytes(), "ok", "{path}");
        let answer = sidecar.raw(&get(path).replace(": a", ": a\r\nConnection: close")).await;
        assert!(answer.contains("\r\nx-a: 1 2\r\n") && !answer.contains("identity"), "{answer}");
        assert!(answer.matches("content-length").count() <= 1 && !answer.contains("2, 2"));
    }
}

#[tokio::test]
async fn a_stray_body_or_an_unasked_switch_reaches_no_other_client() {
    let (url, _) = scripted(async |mut stream| {
        let first = Message::read(&mut stream).await?;
        let answer = match first.subject() {
            "/stray" => "HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n".to_owned(),
            "/unchanged" => "HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n".to_owned(),
            "/head" => "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n".to_owned(),
            "/switch" => "HTTP/1.1 101 Switching Protocols\r\nUpgrade: tcp\r\n\r\n".to_owned(),
            _ => ok("clean").replacen("\r\n", "\r\nConnection: close\r\n", 1),
        };
        stream.write_all(answer.as_bytes()).await.ok()?;
        Message::read(&mut stream).await?;
        stream.write_all(b"stray").await.ok()
    })
    .await;
    let (_console, sidecar) = Sidecar::before(&url, &[], &["--workers", "1"]).await;
    for (path, status) in [("/stray", 204), ("/unchanged", 304), ("/head", 200), ("/switch", 502)] {
        let method = if path == "/head" { Method::HEAD } else { Method::GET };
        let answer = http().request(method, format!("{}{path}", sidecar.proxy)).send().await;
        assert_eq!(answer.unwrap().status(), status);
        assert_eq!(ask(&mut connect(&sidecar.proxy).await, post("/", "x")).await.body, "clean");
    }
}

#[tokio::test]
async fn any_upgrade_is_passed_on_but_one_to_more_http() {
    let (url, _) = scripted(async |mut stream| {
        let protocol = Message::read(&mut stream).await?.header("upgrade");
        let switch =
            format!("HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: {protocol}\r\n\r\n");
        let answer = if protocol.is_empty() { ok("plain") } else { switch };
        stream.write_all(answer.as_bytes()).await.ok()?;
        let byte = stream.read_u8().await.ok()?;
        stream.write_u8(byte + 1).await.ok()
    })
    .await;
    for (connection, protocol, switches) in [
        ("Upgrade", "tcp", true),
        ("Upgrade", "h2c", false),
        ("Upgrade", "websocket, HTTP/2.0", false),
        ("keep-alive", "tcp", false),
    ] {
        let (_console, sidecar) = Sidecar::before(&url, &[], &[]).await;
        let mut stream = connect(&sidecar.proxy).await;
        let offer = format!(": a\r\nConnection: {connection}\r\nUpgrade: {protocol}");
        let answer = ask(&mut stream, get("/").replace(": a", &offer)).await;
        if switches {
            stream.write_u8(1).await.unwrap();
            assert_eq!((&*answer.header("upgrade"), stream.read_u8().await.unwrap()), ("tcp", 2));
        } else {
            assert_eq!(answer.body, "plain");
        }
    }
}

#[tokio::test]
async fn many_headers_pass_and_keep_their_case_if_asked() {
    let many: String = (0..500).map(|number| format!("X-{number}: 1\r\n")).collect();
    let request = format!("GET / HTTP/1.1\r\nHost: a\r\n{many}SOAPAction: x\r\n\r\n");
    for (flags, names) in [
        (&[][..], ["soapaction", "x-forwarded-for", "etag"]),
        (&["--keep-header-case"], ["SOAPAction", "X-Forwarded-For", "ETag"]),
    ] {
        let (_console, sidecar) = repeating(flags).await;
        let answer = ask(&mut connect(&sidecar.proxy).await, &request).await;
        assert!(answer.body.contains(names[0]) && answer.body.contains(names[1]), "{answer:?}");
        assert!(answer.head.contains(names[2]), "{answer:?}");
    }
}

#[tokio::test]
async fn an_http_2_preface_may_come_in_pieces() {
    let (_console, sidecar) = repeating(&[]).await;
    let mut stream = sidecar.open("PRI * HTTP/2.0\r\n\r\n").await;
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    stream.write_all(b"SM\r\n\r\n").await.unwrap();
    let mut frame = [0; 9];
    stream.read_exact(&mut frame).await.unwrap();
    const SETTINGS: u8 = 4;
    assert_eq!(frame[3], SETTINGS);
}

#[tokio::test]
async fn a_version_that_the_service_does_not_speak_opens_no_breaker() {
    let (only_http2, _) = scripted(async |stream| {
        let mut connection = h2::server::handshake(stream).await.ok()?;
        while let Some(Ok((_, mut respond))) = connection.accept().await {
            respond.send_response(http::Response::new(()), true).ok()?;
        }
        None
    })
    .await;
    let only_http1 = answering(|_| ok("").replacen("\r\n", "\r\nConnection: close\r\n", 1)).await;
    for (url, right, wrong) in [(only_http2, "grpc", "grpc-web"), (only_http1, "grpc-web", "grpc")]
    {
        let rules = [method_rule("r", breaker())];
        let (_console, sidecar) = Sidecar::before(&url, &rules, &["--workers", "2"]).await;
        let code = async |kind| {
            let request = Request::post("http://a/Orders/Place");
            let request = request.header("content-type", format!("application/{kind}"));
            let answer = http2(connect(&sidecar.proxy).await, request, b"").await;
            answer.headers().get("grpc-status").cloned()
        };
        for _ in 0..2 {
            assert_eq!(code(right).await, None);
            assert_eq!(code(wrong).await.unwrap(), "14");
        }
    }
}

#[tokio::test]
async fn an_empty_post_over_http_2_gets_a_length() {
    let (_console, sidecar) = repeating(&[]).await;
    let (mut sender, connection) =
        h2::client::handshake(connect(&sidecar.proxy).await).await.unwrap();
    tokio::spawn(connection);
    let answer = sender.send_request(Request::post("http://a/").body(()).unwrap(), true).unwrap().0;
    let seen = answer.await.unwrap().into_body().data().await.unwrap().unwrap();
    assert!(String::from_utf8_lossy(&seen).contains("content-length: 0\r\n"));
}

#[tokio::test]
async fn a_post_does_not_meet_a_connection_that_the_service_is_closing() {
    let (url, connections) = scripted(async |mut stream| {
        Message::read(&mut stream).await?;
        stream.write_all(ok("").as_bytes()).await.ok()?;
        // As if its idle timeout struck just as the next request arrived.
        Message::read(&mut stream).await.map(drop)
    })
    .await;
    let (_console, sidecar) = Sidecar::before(&url, &[], &["--workers", "1"]).await;
    let mut stream = connect(&sidecar.proxy).await;
    ask(&mut stream, get("/")).await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!(ask(&mut stream, post("/", "x")).await.subject(), "200");
    assert_eq!(connections.load(SeqCst), 2);
}

#[tokio::test]
async fn a_request_that_an_http_2_service_turns_away_is_sent_again_with_its_body() {
    let turned_away = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let (url, _) = scripted(move |stream| {
        let turned_away = turned_away.clone();
        async move {
            let mut connection = h2::server::handshake(stream).await.ok()?;
            while let Some(Ok((request, mut respond))) = connection.accept().await {
                let is_first = !turned_away.swap(true, SeqCst);
                tokio::spawn(async move {
                    let (mut body, mut seen) = (request.into_body(), Vec::new());
                    while let Some(Ok(data)) = body.data().await {
                        seen.extend(data);
                    }
                    if is_first {
                        return respond.send_reset(h2::Reason::REFUSED_STREAM);
                    }
                    let mut answer = respond.send_response(http::Response::new(()), false).unwrap();
                    answer.send_data(seen.into(), true).unwrap();
                });
            }
            None
        }
    })
    .await;
    let (_console, sidecar) = Sidecar::before(&url, &[], &["--upstream-http2"]).await;
    let body = "0123456789".repeat(4_000);
    let answer = http().post(&sidecar.proxy).body(body.clone()).send().await.unwrap();
    assert!(answer.text().await.unwrap() == body);
}

#[cfg(unix)]
#[tokio::test]
async fn the_service_can_be_on_a_unix_socket_that_comes_later() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("shop.sock");
    let upstream = format!("unix:{}", path.display());
    let (_console, sidecar) = Sidecar::before(&upstream, &[], &[]).await;
    assert_eq!(sidecar.status("/").await, 502);
    sidecar.logs(&format!("{upstream} cannot be reached")).await;
    let listener = tokio::net::UnixListener::bind(path).unwrap();
    let host = async |headers: http::HeaderMap| headers["host"].to_str().unwrap().to_owned();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(host)).into_future());
    assert_eq!(ask(&mut connect(&sidecar.proxy).await, get("/")).await.body, "a");
    assert!(sidecar.raw("GET / HTTP/1.0\r\n\r\n").await.ends_with("localhost"));
}

#[tokio::test]
async fn the_proxy_protocol_is_believed_only_from_a_trusted_proxy() {
    let each = [web_rule("each", "/**", with(allow(1), json!({"per": {"key": "ip"}})))];
    let text = b"PROXY TCP4 192.0.2.7 127.0.0.1 4711 80\r\n".to_vec();
    let binary =
        b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x08\x7f\0\0\x01\0\x50\0\x50".to_vec();
    let forged = get("/").replace(": a", ": a\r\nX-Forwarded-For: 9.9.9.9");
    let send = async |sidecar: &Sidecar, header: &[u8]| {
        ask(&mut connect(&sidecar.proxy).await, [header, forged.as_bytes()].concat()).await
    };
    let client = |answer: Message| {
        serde_json::from_str::<Value>(&answer.body).unwrap()["headers"]["x-forwarded-for"].clone()
    };
    let flags = ["--proxy-protocol", "--trusted-proxy", "127.0.0.1"];
    let (_console, _service, sidecar) = Sidecar::running(&each, &flags).await;
    for (header, expected) in [(&text, "192.0.2.7"), (&binary, "192.0.2.8")] {
        assert_eq!(client(send(&sidecar, header).await), expected);
        assert_eq!(send(&sidecar, header).await.subject(), "429");
    }
    assert!(send(&sidecar, b"").await.body.contains("must send a PROXY header"));
    sidecar.logs("must send a PROXY header").await;

    let flags = ["--proxy-protocol", "--trusted-proxy", "10.0.0.0/8"];
    let (_console, _service, sidecar) = Sidecar::running(&each, &flags).await;
    for header in [&text, &binary] {
        assert_eq!(send(&sidecar, header).await.subject(), "400");
    }
    sidecar.logs("with --proxy-protocol and from a --trusted-proxy").await;
    assert_eq!(client(send(&sidecar, b"").await), "127.0.0.1");
}

#[tokio::test]
async fn the_service_s_own_rate_limit_header_stays_beside_ours() {
    let url = answering(|_| ok("").replacen("\r\n", "\r\nRateLimit: \"own\";r=0\r\n", 1)).await;
    let rules = [web_rule("r", "/", allow(1_000))];
    let (_console, sidecar) = Sidecar::before(&url, &rules, &["--rate-limit-headers"]).await;
    let answer = ask(&mut connect(&sidecar.proxy).await, get("/")).await;
    assert_eq!(answer.header("ratelimit"), "\"own\";r=0|\"r\";r=999;t=3600");
}
