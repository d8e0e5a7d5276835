//! The headers that a proxy must remove or add.

use std::net::IpAddr;

use http::header::{
    CONNECTION, CONTENT_LENGTH, COOKIE, EXPECT, FORWARDED, HOST, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, Version, request, response};
use smallvec::SmallVec;

use crate::web::X_FORWARDED_FOR;

const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// The other end of a client's connection.
pub(super) struct Peer {
    pub ip: IpAddr,
    text: HeaderValue,
    is_trusted: bool,
    scheme: HeaderValue,
}

impl Peer {
    pub fn new(ip: IpAddr, is_trusted: bool, uses_tls: bool) -> Self {
        let text =
            HeaderValue::try_from(ip.to_string()).unwrap_or(HeaderValue::from_static("unknown"));
        Self {
            ip,
            text,
            is_trusted,
            scheme: HeaderValue::from_static(if uses_tls { "https" } else { "http" }),
        }
    }
}

/// No other upgrade is passed on: one to HTTP/2 would carry requests that no rule ever sees.
pub(super) fn asks_for_websocket(head: &request::Parts) -> bool {
    head.version == Version::HTTP_11 && has_token(&head.headers, UPGRADE, "websocket")
}

pub(super) fn prepare_request(
    head: &mut request::Parts,
    peer: &Peer,
    upstream: &Uri,
    uses_http2: bool,
    is_websocket: bool,
) {
    let headers = &mut head.headers;
    let takes_trailers = head.version == Version::HTTP_2 || has_token(headers, TE, "trailers");
    remove_hop_by_hop(headers);
    // The agent has told the client to go on by the time that the service could.
    headers.remove(EXPECT);
    if is_websocket {
        keep_upgrade(headers);
    } else if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
        headers.extend((!uses_http2).then(|| (CONNECTION, HeaderValue::from_static("te"))));
    }
    // A host in the request line outranks the header.
    let named =
        head.uri.authority().or(upstream.authority().filter(|_| !headers.contains_key(HOST)));
    if let Some(host) = named.and_then(|host| HeaderValue::from_str(host.as_str()).ok()) {
        headers.insert(HOST, host);
        head.uri = head.uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    }
    add_forwarded(headers, peer);
    if uses_http2 {
        let mut uri = upstream.clone().into_parts();
        uri.authority =
            headers.remove(HOST).and_then(|host| host.as_bytes().try_into().ok()).or(uri.authority);
        uri.path_and_query = head.uri.path_and_query().cloned().or(uri.path_and_query);
        head.uri = Uri::from_parts(uri).unwrap_or_default();
    } else if head.version == Version::HTTP_2 {
        let cookies: Vec<&[u8]> =
            headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
        if let (true, Ok(joined)) =
            (cookies.len() > 1, HeaderValue::try_from(cookies.join(&b"; "[..])))
        {
            headers.insert(COOKIE, joined);
        }
    }
    head.version = if uses_http2 { Version::HTTP_2 } else { Version::HTTP_11 };
}

pub(super) fn prepare_response(head: &mut response::Parts) {
    remove_named_in_connection(&mut head.headers);
    remove_hop_by_hop(&mut head.headers);
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        keep_upgrade(&mut head.headers);
    }
    head.version = Version::HTTP_11;
}

fn keep_upgrade(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

fn has_token(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    tokens(headers, name).any(|token| token.eq_ignore_ascii_case(wanted))
}

/// What an untrusted peer says about earlier hops is replaced, so the service can believe it all.
fn add_forwarded(headers: &mut HeaderMap, peer: &Peer) {
    let mut hops = peer.text.clone();
    if peer.is_trusted {
        let earlier = headers.get_all(X_FORWARDED_FOR).into_iter().chain([&peer.text]);
        let joined = earlier.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b", "[..]);
        hops = HeaderValue::try_from(joined).unwrap_or(hops);
    } else {
        remove_all(headers, |name| name == FORWARDED || name.as_str().starts_with("x-forwarded-"));
    }
    headers.insert(X_FORWARDED_FOR, hops);
    headers.entry(X_FORWARDED_PROTO).or_insert_with(|| peer.scheme.clone());
    if let Some(host) = headers.get(HOST).cloned() {
        headers.entry(X_FORWARDED_HOST).or_insert(host);
    }
}

/// `Transfer-Encoding` stays: hyper frames the body anew by it, and a `GET` would otherwise lose
/// a chunked body.
fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    remove_all(headers, |name| {
        matches!(name.as_str(), "connection" | "keep-alive" | "proxy-connection" | "te" | "upgrade")
    });
}

/// One look at each name costs less than hashing several that are seldom there.
fn remove_all(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    for name in SmallVec::<[_; 2]>::from_iter(headers.keys().filter(|name| unwanted(name)).cloned())
    {
        headers.remove(name);
    }
}

pub(super) fn remove_named_in_connection(headers: &mut HeaderMap) {
    // These are dealt with later, or must not change where a message goes or ends.
    const KEPT: [&str; 7] =
        ["keep-alive", "close", "upgrade", "te", "host", "content-length", "transfer-encoding"];
    let named = tokens(headers, CONNECTION)
        .filter(|token| !KEPT.iter().any(|kept| token.eq_ignore_ascii_case(kept)));
    for name in named.filter_map(|token| token.parse().ok()).collect::<Vec<HeaderName>>() {
        headers.remove(name);
    }
}

fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}
