//! WebSocket, HTTP/2, `Expect` and Triple through the proxy.

use serde_json::json;

use super::gateways::echo;
use super::programs::{Dialogue, curl, file_in, run};
use super::servers::{Certificates, Server, Sidecar, free_address, hourly};
use crate::support::shop::Shop;
use crate::support::wait_for;

#[tokio::test]
#[ignore = "needs Python's websockets"]
async fn a_websocket_carries_messages_and_holds_its_place_until_it_closes() {
    let (shop, service) = (Shop::start().await, Server::python("ws_service.py", &[]).await);
    let (_sidecar, proxy) = Sidecar::proxy(&shop, "chat-1", &service.url(""), &[]).await;
    let mut rule = hourly("seats", json!({"path": "/chat"}), 1, None);
    rule["limits"] = json!([{"kind": "concurrency", "threshold": 1}]);
    shop.add(rule).await;

    let url = format!("ws://{proxy}/chat");
    let [mut first, mut second] = [(); 2].map(|()| Dialogue::start("ws_client.py", &[&url]));
    assert_eq!(first.ask(json!("héllo")).await, "héllo");
    let long = json!("tide".repeat(100_000));
    assert!(first.ask(long.clone()).await == long);
    assert_eq!(second.ask(json!("me too")).await, json!({"refused": 429}));
    assert_eq!(first.ask(json!("bye")).await, json!({"closed": 4000}));
    wait_for("a seat", async || (second.ask(json!("now?")).await == "now?").then_some(())).await;
}

#[tokio::test]
#[ignore = "needs nginx, curl and nghttp"]
async fn http2_and_tls_work_on_both_sides_of_the_proxy() {
    let (shop, tls, address) = (Shop::start().await, Certificates::new(), free_address());
    let http = format!(
        "server {{ listen {address} ssl http2; ssl_certificate {}; ssl_certificate_key {};
             add_trailer x-sum 42; return 200 '$server_protocol $http_x_forwarded_proto'; }}",
        tls.cert, tls.key
    );
    let (_nginx, service) = (Server::nginx(&address, &http).await, format!("https://{address}"));
    let flags = [tls.flags().as_slice(), &["--upstream-ca", &tls.ca, "--upstream-http2"]].concat();
    let (_sidecar, proxy) = Sidecar::proxy(&shop, "web-1", &service, &flags).await;
    shop.add(hourly("few", json!({"path": "/few"}), 3, None)).await;

    let url = format!("https://{proxy}");
    for (option, version) in [("--http2", "2"), ("--http1.1", "1.1")] {
        let reply = curl(&url, &["--cacert", &tls.ca, option]).await;
        assert_eq!((reply.said(), &*reply.version), ((200, "HTTP/2.0 https"), version));
    }
    // Ten streams on one connection are ten calls.
    let frames = run("nghttp", &["-v", "--multiply=10", &format!("{url}/few")]).await;
    let counts = [":status: 200", ":status: 429", "x-sum: 42"].map(|it| frames.matches(it).count());
    assert_eq!(counts, [3, 7, 3], "{frames}");

    let (_sidecar, plain) = Sidecar::proxy(&shop, "web-2", &service, &flags[4..6]).await;
    let reply = curl(&format!("http://{plain}"), &["--http2-prior-knowledge"]).await;
    assert_eq!((reply.said(), &*reply.version), ((200, "HTTP/1.1 http"), "2"));

    let other = Certificates::new();
    let (_sidecar, wary) =
        Sidecar::proxy(&shop, "web-3", &service, &["--upstream-ca", &other.ca]).await;
    assert_eq!(curl(&format!("http://{wary}"), &[]).await.status, 502);
}

#[tokio::test]
#[ignore = "needs curl"]
async fn an_upload_that_expects_100_continue_is_sent_only_if_it_is_admitted() {
    let (shop, service) = (Shop::start().await, format!("http://{}", echo().await));
    let (_sidecar, proxy) = Sidecar::proxy(&shop, "web-1", &service, &[]).await;
    shop.add(hourly("uploads", json!({"path": "/upload"}), 1, None)).await;
    let (file, content) = (file_in(shop.dir(), "upload"), "x".repeat(100_000));
    std::fs::write(&file, &content).unwrap();

    // curl would wait for the 100 for longer than the whole request may take.
    let options = ["-T", &file, "-H", "Expect: 100-continue", "--expect100-timeout", "60"];
    let url = format!("http://{proxy}/upload");
    assert!(curl(&url, &options).await.body == format!("PUT /upload {content}"));
    let refused = curl(&url, &options).await;
    assert_eq!((refused.status, refused.uploaded), (429, 0));
}

#[tokio::test]
#[ignore = "needs curl"]
async fn a_triple_call_is_limited_by_its_caller_and_an_argument() {
    let (shop, service) = (Shop::start().await, format!("http://{}", echo().await));
    let (_sidecar, proxy) = Sidecar::proxy(&shop, "rpc-1", &service, &["--triple"]).await;
    let from_cart = json!([{"key": "caller", "op": "eq", "value": "cart"}]);
    let target =
        json!({"interface": "com.acme.Orders", "method": "place", "conditions": from_cart});
    shop.add(hourly("cart", target, 1, Some("args.1.user"))).await;

    let call = async |caller: &str, args: &str| {
        let caller = format!("tri-consumer-appname: {caller}");
        curl(&format!("http://{proxy}/com.acme.Orders/place"), &["--json", args, "-H", &caller])
            .await
    };
    let ann = r#"["book", {"user": "ann"}]"#;
    assert_eq!(call("cart", ann).await.body, format!("POST /com.acme.Orders/place {ann}"));
    assert_eq!(call("cart", ann).await.status, 429);
    assert_eq!(call("cart", r#"["book", {"user": "bob"}]"#).await.status, 200);
    assert_eq!(call("billing", ann).await.status, 200);
}
