//! A tonic server behind the layer. Each call is a method call, here of the interface
//! `grpc.health.v1.Health`, which tonic ships ready-built. Your own services go in the same place.
//!
//! ```sh
//! TIDEGATE_AGENT_TOKEN=… cargo run --example tonic_health
//! ```

use std::env::var;

use tidegate_agent::Guard;
use tokio::net::TcpListener;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

#[tokio::main]
pub(crate) async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().init();
    let guard = Guard::builder()
        .console(var("TIDEGATE_CONSOLE").unwrap_or("http://127.0.0.1:8700".into()))
        .app("shop")
        .machine("tonic-example")
        .token(var("TIDEGATE_AGENT_TOKEN").or(Err("set TIDEGATE_AGENT_TOKEN"))?)
        .start()?;

    let (_reporter, health) = tonic_health::server::health_reporter();
    let server = Server::builder().layer(guard.layer()).add_service(health);

    let listener = TcpListener::bind(var("LISTEN").unwrap_or("127.0.0.1:50051".into())).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(server.serve_with_incoming(TcpIncoming::from(listener)).await?)
}
