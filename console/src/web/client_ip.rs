//! What lies between a client and the router: TLS, and proxies whose word is believed.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request};
use axum::http::header::HOST;
use axum::http::{HeaderValue, Uri};
use ipnet::IpNet;
use tidegate_agent::server::Certificate;
use tidegate_shared::forwarded::{TrustedProxies, parse_network};

#[derive(Default)]
pub(crate) struct Transport {
    pub certificate: Option<Arc<Certificate>>,
    pub trusted_proxies: TrustedProxies,
}

impl Transport {
    pub fn scheme(&self) -> &'static str {
        if self.certificate.is_some() { "https" } else { "http" }
    }

    /// Tells handlers who the client is, which host it asked for, and whether it uses TLS.
    pub(crate) fn annotate<B>(&self, request: &mut Request<B>, peer: IpAddr) {
        let client = SocketAddr::new(self.trusted_proxies.client(peer, request.headers()), 0);
        request.extensions_mut().insert(ConnectInfo(client));
        // HTTP/2 has it in the URI.
        if let Some(Ok(host)) = request.uri().authority().map(|host| host.as_str().parse()) {
            request.headers_mut().insert(HOST, host);
            *request.uri_mut() =
                request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
        if self.certificate.is_some() {
            request.headers_mut().insert("x-forwarded-proto", HeaderValue::from_static("https"));
        }
    }
}

/// Reads a network, or one address.
pub(crate) fn network(text: &str) -> Result<IpNet, &'static str> {
    parse_network(text.trim()).ok_or("give a network such as 10.0.0.0/8")
}
