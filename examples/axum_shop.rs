//! An axum service with web rules on its routes, and a method rule around one operation.
//!
//! ```sh
//! TIDEGATE_AGENT_TOKEN=… cargo run --example axum_shop
//! curl -X POST http://127.0.0.1:3000/orders/7
//! ```

use std::env::var;
use std::net::SocketAddr;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde_json::json;
use tidegate_agent::{Guard, Method};
use tokio::net::TcpListener;

#[tokio::main]
pub(crate) async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().init();
    let guard = Guard::builder()
        .console(var("TIDEGATE_CONSOLE").unwrap_or("http://127.0.0.1:8700".into()))
        .app("shop")
        .machine("axum-example")
        .token(var("TIDEGATE_AGENT_TOKEN").or(Err("set TIDEGATE_AGENT_TOKEN"))?)
        .start()?;

    let app = Router::new()
        .route("/search", get(async || "No results.\n"))
        .route("/orders/{user}", post(place_order))
        .with_state(guard.method("shop.Orders", "place"))
        .layer(guard.layer());

    let listener = TcpListener::bind(var("LISTEN").unwrap_or("127.0.0.1:3000".into())).await?;
    println!("listening on http://{}", listener.local_addr()?);
    // Without the connection's info, rules cannot read the key `ip`.
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

async fn place_order(State(place): State<Method>, Path(user): Path<u64>) -> (StatusCode, String) {
    match place.call().args(&[json!({"user": user})]).enter().await {
        // The call lasts until the permit is dropped.
        Ok(_permit) => (StatusCode::CREATED, format!("Placed for user {user}.\n")),
        Err(refusal) => (StatusCode::TOO_MANY_REQUESTS, format!("Held by {}.\n", refusal.rule())),
    }
}
