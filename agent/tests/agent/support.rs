//! What the tests share.

mod console;
mod relay;
mod service;
mod sidecar;
mod traps;
pub mod wire;

use std::time::{Duration, Instant};

pub use console::{Console, TOKEN};
pub use relay::{FULL_SPEED, Relay};
use serde_json::{Value, json};
pub use service::Service;
pub use sidecar::{Child, Sidecar, command};
pub use traps::{on_log, on_next_change, slow_queue};

pub fn web_rule(name: &str, path: &str, limit: Value) -> Value {
    json!({"name": name, "type": "web", "targets": [{"path": path}], "limits": [limit]})
}

pub fn method_rule(name: &str, limit: Value) -> Value {
    json!({"name": name, "type": "method", "targets": [{"interface": "Orders", "method": "*"}], "limits": [limit]})
}

/// So many calls in an hour, so that no test depends on its own speed.
pub fn allow(threshold: u64) -> Value {
    json!({"kind": "rate", "threshold": threshold, "period_ms": 3_600_000})
}

/// It opens at the first error, and stays open.
pub fn breaker() -> Value {
    json!({"kind": "breaker", "error_count": 0, "min_calls": 1, "open_ms": 99_000})
}

/// A wait that outlasts every test's patience.
pub const PATIENT_MS: u64 = 60_000;

/// An `adaptive` limit that runs one call at a time, so that its order is exact.
pub fn one_place() -> Value {
    json!({"kind": "adaptive", "max": 1, "max_wait_ms": PATIENT_MS})
}

pub fn with(mut json: Value, more: Value) -> Value {
    json.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json
}

pub fn http() -> reqwest::Client {
    #[allow(deprecated, reason = "reqwest needs a provider, and ring is our one")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .tls_certs_only([])
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none());
    builder.timeout(Duration::from_secs(30)).build().unwrap()
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// A port that nothing listens on. It stays reserved while the socket is kept.
pub fn closed_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

/// Sends one request over HTTP/2, and returns the answer with its body and trailers.
pub async fn http2(
    stream: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin + 'static,
    request: http::request::Builder,
    body: &[u8],
) -> http::Response<http_body_util::Collected<bytes::Bytes>> {
    use hyper_util::rt::{TokioExecutor, TokioIo};
    let handshake =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    let request = request.body(axum::body::Body::from(body.to_vec())).unwrap();
    let (head, body) = sender.send_request(request).await.unwrap().into_parts();
    http::Response::from_parts(head, http_body_util::BodyExt::collect(body).await.unwrap())
}

pub async fn connect(url: &str) -> tokio::net::TcpStream {
    tokio::net::TcpStream::connect(url.split_once("://").unwrap().1).await.unwrap()
}
