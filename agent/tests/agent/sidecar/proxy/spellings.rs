//! Other spellings of a request, as they come over the wire.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use http::Request;
use serde_json::{Value, json};

use crate::support::*;

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn deflate(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes.as_ref(), ruzstd::encoding::CompressionLevel::Fastest)
}

/// One stored block, and an empty last one (RFC 7932, 9.2).
fn brotli(text: &str) -> Vec<u8> {
    let head = ((text.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes();
    [&head[..3], text.as_bytes(), &[3]].concat()
}

fn shutting_out_evil(key: &str) -> Value {
    with(allow(99), json!({"per": {"key": key, "overrides": {"evil": 0}}}))
}

fn user(name: &str, padding: usize) -> String {
    json!({"padding": " ".repeat(padding), "user": name}).to_string()
}

/// The status, and the text of a refusal. An admitted body must reach the service as it was sent.
async fn post(sidecar: &Sidecar, coding: &str, body: impl Into<Vec<u8>>) -> (u16, String) {
    let (request, body) = (http().post(format!("{}/mirror", sidecar.proxy)), body.into());
    let answer =
        request.header("content-encoding", coding).body(body.clone()).send().await.unwrap();
    let (status, answer) = (answer.status().as_u16(), answer.bytes().await.unwrap());
    assert!(status != 200 || answer == body);
    (status, String::from_utf8_lossy(&answer).into())
}

#[tokio::test]
async fn a_compressed_marked_or_padded_body_is_read_and_arrives_as_it_was_sent() {
    let rules = [web_rule("r", "/mirror", shutting_out_evil("json.user"))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &[]).await;
    for (name, status) in [("good", 200), ("evil", 429)] {
        let text = user(name, 0);
        let utf_16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        for (coding, body) in [
            ("gzip", gzip(&text)),
            ("X-Gzip", [gzip(&text[..5]), gzip(&text[5..])].concat()),
            ("deflate", deflate(&text)),
            ("br", brotli(&text)),
            ("zstd", [zstd(&text[..5]), zstd(&text[5..])].concat()),
            ("deflate , identity,gzip", gzip(deflate(&text))),
            ("gzip", gzip(user(name, 1_000_000))),
            ("identity", user(name, 300_000).into()),
            ("identity", format!("\u{feff}{text}").into()),
            ("identity", utf_16),
        ] {
            assert_eq!(post(&sidecar, coding, body).await.0, status, "{name} {coding}");
        }
    }
}

#[tokio::test]
async fn the_refusal_of_an_unreadable_body_names_its_cause() {
    let rules = [web_rule("r", "/mirror", shutting_out_evil("json.user"))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &[]).await;
    let (small, large) = (user("good", 0), user("good", 1 << 20));
    for (coding, body, status, cause) in [
        ("identity", large.clone().into(), 413, "too large"),
        ("gzip", gzip(&large), 413, "too large"),
        ("zstd", zstd(&large), 413, "too large"),
        ("gzip, gzip", gzip(gzip(&large).repeat(50)), 413, "too large"),
        ("gzip", [gzip("").repeat(64), gzip(&small)].concat(), 415, "encoding"),
        ("compress", small.clone().into(), 415, "encoding"),
        ("gzip", gzip(&small)[..20].to_vec(), 415, "encoding"),
        ("br", brotli(&small)[..9].to_vec(), 415, "encoding"),
        ("gzip, gzip, gzip", gzip(gzip(gzip(&small))), 415, "encoding"),
        ("identity", "{user: 1}".into(), 415, "malformed"),
    ] {
        let (given, text) = post(&sidecar, coding, body).await;
        assert!(given == status && text.contains(cause), "{coding}: {given} {text}");
    }
    let mut stalled =
        sidecar.open("POST /mirror HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{").await;
    let answer = wire::Message::read(&mut stalled).await.unwrap();
    assert!(answer.subject() == "408" && answer.body.contains("too slow"), "{answer:?}");
}

#[tokio::test]
async fn a_decompressed_body_is_charged_while_its_call_waits() {
    let queue = json!({"algorithm": "queue", "period_ms": 200_000, "max_wait_ms": 300_000});
    let limit = with(with(allow(1), queue), json!({"per": {"key": "json.user"}}));
    let (_console, _service, sidecar) = Sidecar::running(&[web_rule("r", "/**", limit)], &[]).await;
    let body = gzip(user("a", 900_000));
    assert_eq!(post(&sidecar, "gzip", body.clone()).await.0, 200);
    let is_charged =
        async || sidecar.metric("tidegate_budget_used{budget=\"memory_bytes\"}").await > 900_000;
    tokio::select! {
        answer = post(&sidecar, "gzip", body) => panic!("it did not wait: {answer:?}"),
        () = until("it is charged", is_charged) => {}
    }
    until("it is released", async || !is_charged().await).await;
}

#[tokio::test]
async fn too_many_values_are_a_400_in_the_proxy_behind_a_gateway_and_in_the_check_api() {
    let rules = [web_rule("r", "/", shutting_out_evil("caller"))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &[]).await;
    let ask = async |url: String, lines: &[&str]| {
        let request = http().get(url).header("x-forwarded-uri", "/");
        lines
            .iter()
            .fold(request, |request, it| request.header("x-caller", *it))
            .send()
            .await
            .unwrap()
    };
    let nine = ["1,2,3,4", "5,6,7,8,9"];
    for url in [sidecar.proxy.clone(), format!("{}/v1/auth", sidecar.admin)] {
        for (lines, status) in [(["a", "b"], 200), (["a", "evil"], 429), (nine, 400)] {
            let answer = ask(url.clone(), &lines).await;
            assert_eq!(answer.status(), status, "{url} {lines:?}");
            assert_eq!(answer.headers().contains_key("retry-after"), status == 429);
        }
    }
    let denied = ask(format!("{}/v1/auth?deny_status=403", sidecar.admin), &nine).await;
    let request = http().get(format!("{}/v1/refusal", sidecar.admin));
    let answer = request.header("x-tidegate-refusal", &denied.headers()["x-tidegate-refusal"]);
    assert_eq!(answer.send().await.unwrap().status(), 400);
    let call = json!({"type": "web", "uri": "/", "headers": {"x-caller": nine}});
    let (_, answer) = sidecar.post("/v1/check", call).await;
    assert_eq!(
        (&answer["fault"]["code"], &answer["action"]["status"]),
        (&json!("too_many_values"), &json!(400))
    );
}

#[tokio::test]
async fn a_form_restates_its_method_only_where_its_body_is_read_anyway() {
    let deletes = json!({"targets": [{"path": "/mirror", "methods": ["DELETE"]}]});
    let block = with(web_rule("block", "/", allow(0)), deletes);
    let (console, _service, sidecar) = Sidecar::running(std::slice::from_ref(&block), &[]).await;
    assert_eq!(sidecar.status("/mirror?_method=delete").await, 429);
    assert_eq!(post(&sidecar, "identity", "_method=delete").await.0, 200);
    let reader = web_rule("reader", "/mirror", shutting_out_evil("form.user"));
    console.push(&[block.clone(), monitor(reader.clone())]).await;
    assert_eq!(post(&sidecar, "identity", "_method=delete").await.0, 200);
    console.push(&[block, reader]).await;
    assert_eq!(post(&sidecar, "gzip", gzip("_method=delete")).await.0, 429);
}

fn monitor(rule: Value) -> Value {
    with(rule, json!({"mode": "monitor"}))
}

#[tokio::test]
async fn a_body_that_http_2_does_not_announce_is_no_part_of_a_preflight() {
    let rules = [web_rule("r", "/**", with(allow(1), json!({"per": {"key": "ip"}})))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &[]).await;
    assert_eq!(sidecar.status("/").await, 200);
    for (ends_with_head, status) in [(false, 429), (true, 200)] {
        let (mut client, connection) =
            h2::client::handshake(connect(&sidecar.proxy).await).await.unwrap();
        tokio::spawn(connection);
        let request = Request::options("http://a/").header("origin", "https://b");
        let request = request.header("access-control-request-method", "GET").body(()).unwrap();
        let (answer, _body) = client.send_request(request, ends_with_head).unwrap();
        assert_eq!(answer.await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn a_compressed_grpc_message_or_triple_call_is_read() {
    use prost::Message;
    use prost_reflect::prost_types::field_descriptor_proto::Type;
    use prost_reflect::prost_types::*;
    let name = |name: &str| Some(name.to_owned());
    let (number, r#type) = (Some(1), Some(Type::String.into()));
    let field =
        vec![FieldDescriptorProto { name: name("user"), number, r#type, ..Default::default() }];
    let (input_type, output_type) = (name(".Order"), name(".Order"));
    let method = vec![MethodDescriptorProto {
        name: name("a"),
        input_type,
        output_type,
        ..Default::default()
    }];
    let file = vec![FileDescriptorProto {
        name: name("shop.proto"),
        message_type: vec![DescriptorProto { name: name("Order"), field, ..Default::default() }],
        service: vec![ServiceDescriptorProto { name: name("Orders"), method, options: None }],
        ..Default::default()
    }];
    let set = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&set, FileDescriptorSet { file }.encode_to_vec()).unwrap();
    let flags = ["--triple", "--descriptor-set", set.path().to_str().unwrap()];
    let rules = [method_rule("r", shutting_out_evil("args.0.user"))];
    let (_console, _service, sidecar) = Sidecar::running(&rules, &flags).await;
    for (user, code, status) in [("good", "0", 200), ("evil", "8", 429)] {
        let message = gzip(user.to_owned().encode_to_vec());
        let framed = [&[1][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let request = Request::post("http://a/Orders/a").header("content-type", "application/grpc");
        let answer =
            http2(connect(&sidecar.proxy).await, request.header("grpc-encoding", "gzip"), &framed)
                .await;
        assert_eq!(answer.body().trailers().unwrap_or(answer.headers())["grpc-status"], code);
        let request =
            http().post(format!("{}/Orders/a", sidecar.proxy)).header("content-encoding", "gzip");
        let args = gzip(format!(r#"[{{"user": "{user}", "user": "other"}}]"#));
        assert_eq!(request.body(args).send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn the_library_reads_a_body_whether_or_not_its_framework_has_decompressed_it() {
    let console = Console::start().await;
    let guard = console.guard().start().unwrap();
    console.push(&[web_rule("r", "/", shutting_out_evil("form.user"))]).await;
    let (head, ()) =
        Request::post("/").header("content-encoding", "gzip").body(()).unwrap().into_parts();
    let status = |body: Option<&[u8]>| match guard.request(&head, None).body(body).try_enter() {
        Ok(_) => 200,
        Err(refusal) => guard.response::<bytes::Bytes>(&refusal).status().as_u16(),
    };
    let bodies = [gzip("user=good"), gzip("user=evil"), "user=good".into(), "user=evil".into()];
    assert_eq!(bodies.map(|body| status(Some(&body))), [200, 429, 200, 429]);
    assert_eq!(status(None), 413);
}
