//! Python's grpcio on both sides of the proxy, and as a client of the rate limit service.

use std::path::Path;

use serde_json::{Value, json};

use super::programs::{Dialogue, deployed, file_in, in_repository, peer, run};
use super::servers::{ANY_PORT, Server, Sidecar, hourly};
use crate::support::shop::Shop;

const RESOURCE_EXHAUSTED: u8 = 8;

/// The service of `orders.proto`, a sidecar in front of it, and a client of that.
pub struct Orders {
    client: Dialogue,
    _running: (Sidecar, Server),
}

impl Orders {
    pub async fn start(shop: &Shop) -> Self {
        let set = descriptor_set(shop.dir()).await;
        let service = Server::python("grpc_service.py", &[&set]).await;
        let flags = ["--descriptor-set", &set];
        let (sidecar, proxy) = Sidecar::proxy(shop, "orders-1", &service.url(""), &flags).await;
        let client = Dialogue::start("grpc_client.py", &[&proxy, &set]);
        Self { client, _running: (sidecar, service) }
    }

    /// Returns the call's `code`, `replies` and `trailers`.
    pub async fn call(&mut self, method: &str, orders: &[Value]) -> Value {
        self.client.ask(json!({"method": format!("/shop.Orders/{method}"), "send": orders})).await
    }

    pub async fn place(&mut self, user: &str) -> Value {
        self.call("Place", &[order(user)]).await
    }
}

/// Compiles `orders.proto` into a file in `dir`.
pub async fn descriptor_set(dir: &Path) -> String {
    let set = file_in(dir, "orders.pb");
    let (include, out) = (format!("-I{}", peer("")), format!("--descriptor_set_out={set}"));
    run("python3", &["-m", "grpc_tools.protoc", &include, &out, "orders.proto"]).await;
    set
}

pub fn order(user: &str) -> Value {
    json!({"buyer": {"user_name": user}, "items": 3})
}

pub fn once_for_each_buyer(method: &str) -> Value {
    let target = json!({"interface": "shop.Orders", "method": method});
    hourly("buyers", target, 1, Some("args.0.buyer.user_name"))
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn a_grpc_call_is_limited_by_a_field_and_refused_with_a_pushback() {
    let shop = Shop::start().await;
    let mut orders = Orders::start(&shop).await;
    shop.add(once_for_each_buyer("Place")).await;

    let placed = json!({"code": 0, "replies": ["ann"], "trailers": {"served-by": "python"}});
    assert_eq!(orders.place("ann").await, placed);
    let refused = orders.place("ann").await;
    assert_eq!((&refused["code"], &refused["replies"]), (&json!(RESOURCE_EXHAUSTED), &json!([])));
    let pushback = refused["trailers"]["grpc-retry-pushback-ms"].as_str().unwrap();
    assert!(pushback.parse::<u32>().unwrap() > 3_000_000, "{refused}");
    assert_eq!(orders.place("bob").await["code"], 0);
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn grpc_streams_flow_both_ways_and_are_judged_by_their_first_message() {
    let shop = Shop::start().await;
    let mut orders = Orders::start(&shop).await;
    shop.add(once_for_each_buyer("*")).await;

    assert_eq!(orders.call("Track", &[order("ann")]).await["replies"], json!(["0", "1", "2"]));
    assert_eq!(orders.call("Track", &[order("ann")]).await["code"], RESOURCE_EXHAUSTED);
    // The client sends each message only once it has the last one's reply, so buffering would hang.
    let haggled = orders.call("Haggle", &["bob", "ann", "bob"].map(order)).await;
    assert_eq!((&haggled["code"], &haggled["replies"]), (&json!(0), &json!(["bob", "ann", "bob"])));
    assert_eq!(orders.call("Haggle", &[order("bob")]).await["code"], RESOURCE_EXHAUSTED);
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn a_breaker_opens_on_a_grpc_servers_faults_but_not_on_a_clients() {
    const NOT_FOUND: u8 = 5;
    const INTERNAL: u8 = 13;
    let shop = Shop::start().await;
    let mut orders = Orders::start(&shop).await;
    let mut rule = once_for_each_buyer("*");
    let hour = 3_600_000;
    rule["limits"] = json!([
        {"kind": "breaker", "error_count": 1, "min_calls": 1, "period_ms": hour, "open_ms": hour}
    ]);
    shop.add(rule).await;

    for _ in 0..3 {
        assert_eq!(
            orders.call("Place", &[json!({"fail_with": NOT_FOUND})]).await["code"],
            NOT_FOUND
        );
    }
    // One fault comes in a response's head, and the other in trailers after a message.
    for method in ["Place", "Track"] {
        let failing = json!({"fail_with": INTERNAL, "items": 1});
        assert_eq!(orders.call(method, &[failing]).await["code"], INTERNAL);
    }
    assert_eq!(orders.place("ann").await["code"], RESOURCE_EXHAUSTED);
}

#[tokio::test]
#[ignore = "needs grpcio and xds-protos"]
async fn the_rate_limit_service_answers_what_the_envoy_configuration_would_ask() {
    let shop = Shop::start().await;
    let mut sidecar = Sidecar::join(&shop, "edge-1", &["--rls-listen", ANY_PORT]).await;
    let config = in_repository("deploy/envoy.yaml");
    let mut envoy = Dialogue::start("rls_client.py", &[&sidecar.address("rls").await, &config]);
    assert!(deployed("envoy.yaml", &[]).contains("rate_limited_as_resource_exhausted: true"));
    let mut by_ip = hourly("by-ip", json!({"path": "/search", "methods": ["GET"]}), 1, Some("ip"));
    by_ip["action"] = json!({"kind": "text", "body": "slow down"});
    shop.add(by_ip).await;
    shop.add(hourly("by-key", json!({"path": "/api/**"}), 1, Some("header.x-api-key"))).await;

    let mut ask = async |ip: &str, path: &str, key: Option<&str>| {
        let headers =
            json!({":method": "GET", ":authority": "shop.test", ":path": path, "x-api-key": key});
        envoy.ask(json!({"ip": ip, "headers": headers})).await
    };
    assert_eq!(ask("192.0.2.1", "/search?q=a", None).await["code"], "OK");
    let refused = ask("192.0.2.1", "/search?q=b", None).await;
    assert_eq!((&refused["code"], &refused["body"]), (&json!("OVER_LIMIT"), &json!("slow down")));
    assert_eq!(refused["headers"]["x-tidegate-rule"], "by-ip");
    assert_eq!(refused["headers"]["x-tidegate-ref"].as_str().unwrap().len(), 16);
    assert_eq!(ask("192.0.2.2", "/search", None).await["code"], "OK");
    for (key, code) in [("a", "OK"), ("a", "OVER_LIMIT"), ("b", "OK")] {
        let answer = ask("192.0.2.1", "/api/items", Some(key)).await;
        assert_eq!((&answer["code"], &answer["statuses"]), (&json!(code), &json!(2)));
    }

    let preflight = |cookie: Option<&str>| {
        json!({":method": "OPTIONS", ":authority": "a", ":path": "/all", "cookie": cookie,
               "origin": "https://b", "access-control-request-method": "GET"})
    };
    let restated = json!({":method": "POST", ":authority": "a", ":path": "/search",
                          "x-http-method-override": "GET"});
    shop.add(hourly("all", json!({"path": "/all"}), 1, Some("ip"))).await;
    for (headers, code) in [
        (preflight(Some("a=b")), "OK"),
        (preflight(Some("a=b")), "OVER_LIMIT"),
        (preflight(None), "OK"),
        (restated, "OVER_LIMIT"),
    ] {
        assert_eq!(envoy.ask(json!({"ip": "192.0.2.1", "headers": headers})).await["code"], code);
    }

    let method = json!({"interface": "shop.Orders", "method": "Place"});
    shop.add(hourly("orders", method, 10, None)).await;
    let headers = json!({":method": "POST", ":authority": "a", ":path": "/shop.Orders/Place",
                         "content-type": "application/grpc"});
    for (hits, code) in [(6, "OK"), (5, "OVER_LIMIT"), (4, "OK"), (1, "OVER_LIMIT")] {
        let answer = envoy.ask(json!({"ip": "192.0.2.1", "headers": headers, "hits": hits})).await;
        assert_eq!(answer["code"], code, "{hits}");
        // It would replace the type of the gRPC answer that Envoy writes.
        assert_eq!(answer["headers"]["content-type"], Value::Null);
    }
}
