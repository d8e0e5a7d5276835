//! Who a request's client is, when proxies stand between and name it in `X-Forwarded-For`.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName};
use ipnet::IpNet;

/// Each proxy adds the address of its own peer at the end.
pub const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The networks whose `X-Forwarded-For` is believed.
#[derive(Debug, Default)]
pub struct TrustedProxies(pub Vec<IpNet>);

impl TrustedProxies {
    pub fn contains(&self, peer: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&peer.to_canonical()))
    }

    /// The nearest hop that is no trusted proxy, starting from `peer`.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        if self.contains(peer) { self.forwarded_client(headers).unwrap_or(peer) } else { peer }
    }

    /// The client that a trusted peer names. Whatever lies beyond the first hop that is untrusted
    /// or unreadable may have been written by the client.
    pub fn forwarded_client(&self, headers: &HeaderMap) -> Option<IpAddr> {
        let lines = headers.get_all(X_FORWARDED_FOR).into_iter().rev();
        let items = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
        // An empty item is no hop (RFC 9110, 5.6.1.2).
        let hops = items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty());
        let mut client = None;
        for hop in hops.map_while(address) {
            client = Some(hop);
            if !self.contains(hop) {
                break;
            }
        }
        client
    }
}

/// Whether a request says that it is on behalf of someone other than `client`, who is then a proxy
/// that is not trusted, or lies.
pub fn names_another_client(client: IpAddr, headers: &HeaderMap) -> bool {
    let Some(line) = headers.get(X_FORWARDED_FOR).or_else(|| headers.get("x-real-ip")) else {
        return headers.contains_key(http::header::FORWARDED);
    };
    let first =
        line.as_bytes().split(|byte| *byte == b',').find_map(|hop| address(hop.trim_ascii()));
    first.is_some_and(|first| first.to_canonical() != client.to_canonical())
}

/// A network or one address. IPv4 that is mapped into IPv6 becomes IPv4, as a peer's address does.
pub fn parse_network(text: &str) -> Option<IpNet> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()?;
    match (network.addr().to_canonical(), network.prefix_len().checked_sub(96)) {
        (address @ IpAddr::V4(_), Some(prefix)) => IpNet::new(address, prefix).ok(),
        _ => Some(network),
    }
}

/// Some proxies add brackets, or the port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(hop).ok()?;
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    bare.parse().or_else(|_| text.parse().map(|address: SocketAddr| address.ip())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(peer: &str, lines: &[&str]) -> String {
        let trusted = ["10.0.0.0/8", "::ffff:127.0.0.1"].map(|text| parse_network(text).unwrap());
        let lines = lines.iter().map(|line| (X_FORWARDED_FOR, line.as_bytes().try_into().unwrap()));
        TrustedProxies(trusted.into()).client(peer.parse().unwrap(), &lines.collect()).to_string()
    }

    #[test]
    fn an_untrusted_peer_cannot_name_another_client() {
        assert_eq!(client("203.0.113.5", &["10.1.1.1"]), "203.0.113.5");
    }

    #[test]
    fn behind_trusted_proxies_the_client_is_the_last_untrusted_hop() {
        assert_eq!(client("127.0.0.1", &["1.1.1.1, 2.2.2.2, 10.0.0.3"]), "2.2.2.2");
        assert_eq!(client("::ffff:127.0.0.1", &["1.1.1.1", "2.2.2.2"]), "2.2.2.2");
        assert_eq!(client("127.0.0.1", &["é, 2.2.2.2"]), "2.2.2.2");
        assert_eq!(client("127.0.0.1", &["10.0.0.9, 10.0.0.3"]), "10.0.0.9");
        assert_eq!(client("127.0.0.1", &[]), "127.0.0.1");
    }

    #[test]
    fn ports_brackets_and_empty_items_do_not_hide_the_client() {
        assert_eq!(client("127.0.0.1", &["1.1.1.1, 2.2.2.2:4711,, 10.0.0.3,", ""]), "2.2.2.2");
        for hop in ["2001:db8::1", "[2001:db8::1]", "[2001:db8::1]:80"] {
            assert_eq!(client("127.0.0.1", &[hop]), "2001:db8::1");
        }
    }

    #[test]
    fn nothing_beyond_an_unreadable_hop_is_believed() {
        for hop in ["unknown", "é", "[10.0.0.3", "[[10.0.0.3]]", "\u{a0}10.0.0.3"] {
            assert_eq!(client("10.0.0.1", &[&format!("1.1.1.1, {hop}, 10.0.0.2")]), "10.0.0.2");
            assert_eq!(client("10.0.0.1", &["1.1.1.1", hop]), "10.0.0.1");
        }
    }
}
