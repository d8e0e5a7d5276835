//! What a server takes from its process: a socket and secrets.

use std::net::SocketAddr;

use tokio::net::TcpListener;

use super::exit::Failure;

pub(crate) async fn listen(address: SocketAddr) -> Result<TcpListener, Failure> {
    let bound = TcpListener::bind(address).await;
    Ok(bound.map_err(|why| format!("cannot listen on {address}: {why}"))?)
}

/// An empty variable counts as unset, since that is what deployment templates leave behind.
pub(crate) fn secret(variable: &str) -> Result<Option<String>, Failure> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty());
    let value = value.map(|value| value.into_string()).transpose();
    Ok(value.map_err(|_| format!("{variable} must be valid UTF-8"))?)
}
