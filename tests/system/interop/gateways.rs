//! Forward auth, through the nginx, Caddy and Traefik configurations in `deploy/`.

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::any;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;

use super::grpc::{descriptor_set, order};
use super::programs::{Dialogue, curl, deployed, file_in};
use super::servers::{ANY_PORT, Server, Sidecar, free_address, hourly};
use crate::support::client;
use crate::support::shop::Shop;

pub async fn nginx(agent: &str, service: &str) -> Server {
    let address = free_address();
    let listen = format!("listen {address};");
    let changes = [("127.0.0.1:8701", agent), ("127.0.0.1:3000", service), ("listen 80;", &listen)];
    Server::nginx(&address, &deployed("nginx/forward-auth.conf", &changes)).await
}

async fn caddy(agent: &str, service: &str) -> Server {
    let address = free_address();
    let site = format!("http://{address}");
    let changes = [("127.0.0.1:8701", agent), ("127.0.0.1:3000", service), ("shop.example", &site)];
    Server::caddy(&address, &deployed("Caddyfile", &changes)).await
}

async fn traefik(agent: &str, service: &str) -> Server {
    let changes =
        [("127.0.0.1:8701", agent), ("127.0.0.1:3000", service), ("shop.example", "127.0.0.1")];
    Server::traefik(&free_address(), &deployed("traefik.yaml", &changes)).await
}

/// A service that repeats each request, but forbids `/private`.
pub async fn echo() -> String {
    let listener = TcpListener::bind(ANY_PORT).await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let service = Router::new()
        .route("/private", any(async || (StatusCode::FORBIDDEN, "members")))
        .fallback(async |method: Method, uri: Uri, body: String| format!("{method} {uri} {body}"));
    tokio::spawn(axum::serve(listener, service).into_future());
    address
}

/// Returns the gateway, with its agent dead.
async fn enforces_rules(start: impl AsyncFn(&str, &str) -> Server) -> Server {
    let (shop, service) = (Shop::start().await, echo().await);
    let (sidecar, agent) = Sidecar::admin(&shop, "edge-1").await;
    let gateway = start(&agent, &service).await;
    let mut buy = hourly("buy", json!({"path": "/buy", "methods": ["POST"]}), 1, Some("ip"));
    buy["action"] = json!({"kind": "json", "status": 503, "body": r#"{"busy": true}"#});
    shop.add(buy).await;
    let free = json!([{"key": "query.plan", "op": "eq", "value": "free"}]);
    let mut report = hourly("report", json!({"path": "/report", "conditions": free}), 0, None);
    report["action"] = json!({"kind": "redirect", "url": "/busy", "headers": {"X-Plan": "free"}});
    shop.add(report).await;

    let buy = async |options: &[&str]| {
        curl(&gateway.url("/buy?n=1"), &[&["-d", "a book"], options].concat()).await
    };
    let bought = (200, "POST /buy?n=1 a book");
    assert_eq!(buy(&[]).await.said(), bought);
    let refused = buy(&[]).await;
    assert_eq!(refused.said(), (503, r#"{"busy": true}"#));
    assert!(refused.header("content-type").starts_with("application/json"), "{refused:?}");
    assert!(refused.header("retry-after").parse::<u32>().unwrap() > 3000);
    assert_eq!(refused.header("x-tidegate-rule"), "buy");
    assert_eq!(refused.header("x-tidegate-ref").len(), 16);
    assert_eq!(buy(&["--interface", "127.0.0.2"]).await.said(), bought);

    // Nothing that a client writes speaks for the gateway.
    for header in ["X-Forwarded-For: 192.0.2.9", "X-Forwarded-Uri: /", "X-Forwarded-Method: GET"] {
        assert_eq!(buy(&["-H", header]).await.status, 503, "{header}");
    }
    assert_eq!(curl(&gateway.url("/buy?deny_status=403"), &["-d", ""]).await.status, 503);

    let moved = curl(&gateway.url("/report?plan=free"), &[]).await;
    assert_eq!((moved.status, moved.header("location")), (302, "/busy"));
    assert_eq!(moved.header("x-plan"), "free");
    assert_eq!(curl(&gateway.url("/report?plan=paid"), &[]).await.status, 200);
    assert_eq!(curl(&gateway.url("/private"), &[]).await.said(), (403, "members"));

    let many = Vec::from_iter((0..300).map(|number| format!("-HX-{number}: 1")));
    assert_eq!(buy(&Vec::from_iter(many.iter().map(String::as_str))).await.status, 503);

    shop.add(hourly("orders", json!({"interface": "shop.Orders", "method": "*"}), 0, None)).await;
    let call = async |kind: &str| {
        let kind = format!("Content-Type: application/{kind}");
        curl(&gateway.url("/shop.Orders/Place"), &["-d", "", "-H", &kind]).await
    };
    assert_eq!(call("grpc-web").await.header("grpc-status"), "8");
    assert_eq!(call("x-www-form-urlencoded").await.status, 429);
    shop.add(hourly("forms", json!({"interface": "orders", "method": "*"}), 0, None)).await;
    assert_eq!(curl(&gateway.url("/orders/create"), &["-d", "a=1"]).await.status, 200);

    let without_service = start(&agent, &free_address()).await;
    assert_eq!(curl(&without_service.url("/"), &[]).await.status, 502);

    drop(sidecar);
    gateway
}

async fn enforces_rules_and_fails_open(start: impl AsyncFn(&str, &str) -> Server) {
    let (gateway, dir) = (enforces_rules(&start).await, TempDir::new().unwrap());
    let (large, content) = (file_in(dir.path(), "large"), "x".repeat(500_000));
    std::fs::write(&large, &content).unwrap();
    let uploaded = curl(&gateway.url("/buy"), &["-d", &format!("@{large}")]).await;
    assert!(uploaded.body == format!("POST /buy {content}"), "{}", uploaded.status);
    assert_eq!(curl(&gateway.url("/private"), &[]).await.said(), (403, "members"));

    let silent = TcpListener::bind(ANY_PORT).await.unwrap();
    let waiting = start(&silent.local_addr().unwrap().to_string(), &echo().await).await;
    assert_eq!(curl(&waiting.url("/buy"), &["-d", "a book"]).await.body, "POST /buy a book");
}

#[tokio::test]
#[ignore = "needs nginx and curl"]
async fn nginx_gives_the_rules_own_answer_and_carries_on_without_the_agent() {
    enforces_rules_and_fails_open(nginx).await;
}

#[tokio::test]
#[ignore = "needs Caddy and curl"]
async fn caddy_gives_the_rules_own_answer_and_carries_on_without_the_agent() {
    enforces_rules_and_fails_open(caddy).await;
}

#[tokio::test]
#[ignore = "needs Traefik and curl"]
async fn traefik_gives_the_rules_own_answer_and_500_without_the_agent() {
    let gateway = enforces_rules(traefik).await;
    assert_eq!(curl(&gateway.url("/"), &[]).await.status, 500);
}

#[tokio::test]
#[ignore = "needs nginx and curl"]
async fn a_queue_behind_nginx_admits_no_call_by_timing_out() {
    let (shop, service) = (Shop::start().await, echo().await);
    let (_sidecar, agent) = Sidecar::admin(&shop, "edge-1").await;
    let mut rule = hourly("queue", json!({"path": "/**"}), 1, None);
    rule["limits"] = json!([{"kind": "rate", "algorithm": "queue", "threshold": 1,
                             "period_ms": 10_000, "max_wait_ms": 300_000}]);
    shop.add(rule).await;
    let gateway = nginx(&agent, &service).await;
    let calls =
        (0..25).map(async |_| client().get(gateway.url("/")).send().await.unwrap().status());
    let mut statuses = futures_util::future::join_all(calls).await;
    statuses.sort();
    assert_eq!(statuses, [[200].as_slice(), &[429; 24]].concat());
}

#[tokio::test]
#[ignore = "needs nginx, Caddy, Traefik and grpcio"]
async fn grpc_meets_method_rules_through_each_gateway() {
    let shop = Shop::start().await;
    let (set, (_sidecar, agent)) =
        (descriptor_set(shop.dir()).await, Sidecar::admin(&shop, "edge-1").await);
    let service = Server::python("grpc_service.py", &[&set]).await;
    let mut rule = hourly("r", json!({"interface": "shop.Orders", "method": "Track"}), 0, None);
    rule["action"] = json!({"kind": "exception", "message": "Busy"});
    shop.add(rule).await;

    let [at_nginx, at_caddy, at_traefik] = [(); 3].map(|()| free_address());
    let (agent, h2c) = (("127.0.0.1:8701", &*agent), format!("h2c://{}", service.address));
    let for_nginx = [
        agent,
        ("listen 80;", &format!("listen {at_nginx} http2;")),
        ("proxy_pass http://127.0.0.1:3000", &format!("grpc_pass {}", service.address)),
    ];
    let for_caddy =
        [agent, ("127.0.0.1:3000", &h2c), ("shop.example", &format!("http://{at_caddy}"))];
    let for_traefik = [agent, ("http://127.0.0.1:3000", &h2c), ("shop.example", "127.0.0.1")];
    for gateway in [
        Server::nginx(&at_nginx, &deployed("nginx/forward-auth.conf", &for_nginx)).await,
        Server::caddy(&at_caddy, &deployed("Caddyfile", &for_caddy)).await,
        Server::traefik(&at_traefik, &deployed("traefik.yaml", &for_traefik)).await,
    ] {
        let mut client = Dialogue::start("grpc_client.py", &[&gateway.address, &set]);
        for (method, code) in [("Place", 0), ("Track", 8)] {
            let call = json!({"method": format!("/shop.Orders/{method}"), "send": [order("ann")]});
            assert_eq!(client.ask(call).await["code"], code, "{method} at {}", gateway.address);
        }
    }
}

#[tokio::test]
#[ignore = "needs nginx, Caddy and curl"]
async fn an_action_with_the_status_200_is_never_taken_for_permission() {
    let (shop, service) = (Shop::start().await, echo().await);
    let (_sidecar, agent) = Sidecar::admin(&shop, "edge-1").await;
    let mut rule = hourly("closed", json!({"path": "/**"}), 0, None);
    rule["action"] = json!({"kind": "text", "status": 200, "body": "later"});
    shop.add(rule).await;
    let (nginx, caddy) = (nginx(&agent, &service).await, caddy(&agent, &service).await);
    assert_eq!(curl(&nginx.url("/"), &[]).await.said(), (200, "later"));
    assert_eq!(curl(&caddy.url("/"), &[]).await.said(), (429, "later"));
}

#[tokio::test]
#[ignore = "needs nginx and curl"]
async fn a_403_of_nginxs_own_stays_one() {
    let (shop, address) = (Shop::start().await, free_address());
    let (_sidecar, agent) = Sidecar::admin(&shop, "edge-1").await;
    let listen = format!("listen {address};");
    let changes = [
        ("127.0.0.1:8701", &*agent),
        ("127.0.0.1:3000", &free_address()),
        ("listen 80;", &listen),
        ("location / {", "location / { deny all;"),
    ];
    let gateway = Server::nginx(&address, &deployed("nginx/forward-auth.conf", &changes)).await;
    assert_eq!(curl(&gateway.url("/"), &[]).await.status, 403);
}
