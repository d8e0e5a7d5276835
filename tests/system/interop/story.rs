//! One console over three kinds of service at once.

use serde_json::json;

use super::gateways::nginx;
use super::grpc::{Orders, once_for_each_buyer};
use super::programs::{Dialogue, curl};
use super::servers::{Server, Sidecar, hourly};
use crate::support::shop::Shop;

#[tokio::test]
#[ignore = "needs grpcio, websockets, nginx and curl"]
async fn one_console_throttles_grpc_and_a_site_while_a_websocket_stays_open() {
    let shop = Shop::start().await;
    let chat = Server::python("ws_service.py", &[]).await;
    let (_chat_sidecar, proxy) = Sidecar::proxy(&shop, "chat-1", &chat.url(""), &[]).await;
    let mut socket = Dialogue::start("ws_client.py", &[&format!("ws://{proxy}/chat")]);
    assert_eq!(socket.ask(json!("before")).await, "before");

    let mut orders = Orders::start(&shop).await;
    let (site, (_edge, agent)) = (Server::site().await, Sidecar::admin(&shop, "edge-1").await);
    let gateway = nginx(&agent, &site.address).await;
    let visit = async |client| curl(&gateway.url("/"), &["--interface", client]).await.status;
    for _ in 0..2 {
        assert_eq!(orders.place("ann").await["code"], 0);
        assert_eq!(visit("127.0.0.2").await, 200);
    }

    shop.add(once_for_each_buyer("Place")).await;
    shop.add(hourly("visitors", json!({"path": "/"}), 1, Some("ip"))).await;
    // No new socket gets in from now on, so only the first can still answer.
    shop.add(hourly("full", json!({"path": "/chat"}), 0, None)).await;
    for (buyer, code) in [("ann", 0), ("ann", 8), ("bob", 0)] {
        assert_eq!(orders.place(buyer).await["code"], code);
    }
    for (client, status) in [("127.0.0.2", 200), ("127.0.0.2", 429), ("127.0.0.3", 200)] {
        assert_eq!(visit(client).await, status);
    }
    assert_eq!(curl(&format!("http://{proxy}/chat"), &[]).await.status, 429);
    assert_eq!(socket.ask(json!("after")).await, "after");
}
