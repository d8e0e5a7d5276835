//! What lies between a client and the router: TLS, and proxies whose word is believed.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request};
use axum::http::header::HOST;
use axum::http::{HeaderMap, HeaderValue, Uri};
use ipnet::IpNet;
use tidegate_agent::server::Certificate;

#[derive(Default)]
pub(crate) struct Front {
    pub certificate: Option<Arc<Certificate>>,
    pub trusted_proxies: Vec<IpNet>,
}

impl Front {
    pub fn scheme(&self) -> &'static str {
        if self.certificate.is_some() { "https" } else { "http" }
    }

    /// Tells handlers who the client is, which host it asked for, and whether it uses TLS.
    pub(crate) fn introduce<B>(&self, request: &mut Request<B>, peer: IpAddr) {
        let client = SocketAddr::new(self.client(peer, request.headers()), 0);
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

    /// The nearest hop that is no trusted proxy. Whatever lies beyond was written by the client.
    fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let lines = headers.get_all("x-forwarded-for").into_iter().rev();
        let hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
        let mut hops = hops.map(|hop| address(str::from_utf8(hop).ok()?.trim()));
        let mut client = peer;
        while self.trusted_proxies.iter().any(|network| network.contains(&client.to_canonical()))
            && let Some(Some(hop)) = hops.next()
        {
            client = hop;
        }
        client
    }
}

/// Some proxies add the port.
fn address(text: &str) -> Option<IpAddr> {
    text.parse().or_else(|_| text.parse().map(|address: SocketAddr| address.ip())).ok()
}

/// Reads a network, or one address.
pub(crate) fn network(text: &str) -> Result<IpNet, &'static str> {
    let single = |_| text.trim().parse::<IpAddr>().map(IpNet::from);
    text.trim().parse().or_else(single).or(Err("give a network such as 10.0.0.0/8"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trusted_proxies_can_name_the_client() {
        let front =
            Front { certificate: None, trusted_proxies: vec![network("10.0.0.0/8").unwrap()] };
        for (peer, forwarded, client) in [
            ("192.0.2.1", "192.0.2.9", "192.0.2.1"),
            ("10.0.0.1", "192.0.2.9, 192.0.2.1, 10.0.0.2", "192.0.2.1"),
            ("::ffff:10.0.0.1", "192.0.2.1:4000", "192.0.2.1"),
            ("10.0.0.1", "é, 192.0.2.1", "192.0.2.1"),
            ("10.0.0.1", "192.0.2.9, unknown", "10.0.0.1"),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert("x-forwarded-for", forwarded.as_bytes().try_into().unwrap());
            assert_eq!(front.client(peer.parse().unwrap(), &headers).to_string(), client);
        }
    }
}
