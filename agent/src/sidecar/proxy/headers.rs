//! The headers that a proxy must check, repair, remove or add.

use std::net::IpAddr;

use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_LENGTH, COOKIE, EXPECT, FORWARDED, HOST,
    PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version, request, response,
};
use smallvec::SmallVec;
use tidegate_shared::forwarded::X_FORWARDED_FOR;

use super::upload::Upload;
use crate::http::lists::{has_token, tokens};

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
        let text = ip.to_string().try_into().unwrap_or(HeaderValue::from_static("unknown"));
        let scheme = HeaderValue::from_static(if uses_tls { "https" } else { "http" });
        Self { ip, text, is_trusted, scheme }
    }
}

/// Why a request must get 400, by RFC 9112.
pub(super) fn flaw(head: &request::Parts) -> Option<&'static str> {
    let mut hosts = head.headers.get_all(HOST).into_iter().map(HeaderValue::as_bytes);
    let host = hosts.next();
    if hosts.next().is_some() || (host.is_none() && head.version == Version::HTTP_11) {
        Some("A request needs exactly one Host header.\n")
    } else if !host.into_iter().chain(named_host(&head.uri).map(str::as_bytes)).all(is_host) {
        Some("Host must be a name or an address, and perhaps a port.\n")
    } else if head.uri.path().is_empty() {
        Some("A request's target must start with /.\n")
    } else {
        None
    }
}

/// The host in a request line, without any user name and password.
fn named_host(uri: &Uri) -> Option<&str> {
    uri.authority()?.as_str().rsplit('@').next()
}

fn is_host(text: &[u8]) -> bool {
    let colon = text.iter().rposition(|byte| *byte == b':').filter(|_| !text.ends_with(b"]"));
    let (name, port) = text.split_at(colon.unwrap_or(text.len()));
    let is_plain = |byte: &u8| *byte > b' ' && !b"\"#/:<>?@[\\]^`{|}\x7f".contains(byte);
    let is_name = match name {
        [b'[', address @ .., b']'] => address.iter().all(|byte| *byte == b':' || is_plain(byte)),
        name => name.iter().all(is_plain),
    };
    is_name && port.iter().skip(1).all(u8::is_ascii_digit)
}

/// An upgrade to another version of HTTP is not passed on: it would carry requests that no rule sees.
pub(super) fn asks_for_upgrade(head: &request::Parts) -> bool {
    let is_http = |protocol: &str| {
        let name = protocol.split(['/', '-']).next().unwrap_or_default();
        ["h2c", "h2", "http", "tls", ""].iter().any(|http| name.eq_ignore_ascii_case(http))
    };
    let mut offered = head.headers.get_all(UPGRADE).into_iter().peekable();
    head.version == Version::HTTP_11
        && offered.peek().is_some()
        && has_token(&head.headers, CONNECTION, "upgrade")
        && offered.all(|line| line.to_str().is_ok())
        && !tokens(&head.headers, UPGRADE).any(is_http)
}

pub(super) fn logs_in_its_connection(headers: &HeaderMap) -> bool {
    const SCHEMES: [&str; 5] = ["ntlm", "negotiate", "kerberos", "nego2", "pku2u"];
    let credentials = headers.get_all(AUTHORIZATION).into_iter();
    credentials.chain(headers.get_all(PROXY_AUTHORIZATION)).any(|value| {
        let start = |length| value.as_bytes().get(..length).unwrap_or_default();
        SCHEMES.iter().any(|scheme| start(scheme.len()).eq_ignore_ascii_case(scheme.as_bytes()))
    })
}

pub(super) fn prepare_request(
    head: &mut request::Parts,
    peer: &Peer,
    upstream: &Uri,
    uses_http2: bool,
    upload: &Upload,
) {
    let (is_upgrade, is_from_http2) = (asks_for_upgrade(head), head.version == Version::HTTP_2);
    let headers = &mut head.headers;
    let takes_trailers = is_from_http2 || has_token(headers, TE, "trailers");
    remove_hop_by_hop(headers, is_upgrade);
    // The agent has told the client to go on by the time that the service could.
    headers.remove(EXPECT);
    if takes_trailers && !is_upgrade {
        headers.insert(TE, HeaderValue::from_static("trailers"));
        headers.extend((!uses_http2).then(|| (CONNECTION, HeaderValue::from_static("te"))));
    }
    if !uses_http2 && upload.is_empty() {
        // HTTP/2 needs no length for that, but some servers answer 411 without one.
        let has_content = [Method::POST, Method::PUT, Method::PATCH].contains(&head.method);
        if has_content && (is_from_http2 || upload.length().is_none()) {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
    } else if !uses_http2 && upload.length().is_none() {
        // Without this, hyper would drop the body of a GET that came over HTTP/2.
        headers.entry(TRANSFER_ENCODING).or_insert(HeaderValue::from_static("chunked"));
    }
    // A host in the request line outranks the header.
    let named = named_host(&head.uri)
        .or_else(|| named_host(upstream).filter(|_| !headers.contains_key(HOST)));
    if let Some(host) = named.and_then(|host| HeaderValue::from_str(host).ok()) {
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
    } else if is_from_http2 {
        let cookies = Vec::from_iter(headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes));
        let joined = HeaderValue::try_from(cookies.join(&b"; "[..]));
        if let (true, Ok(joined)) = (cookies.len() > 1, joined) {
            headers.insert(COOKIE, joined);
        }
    }
    head.version = if uses_http2 { Version::HTTP_2 } else { Version::HTTP_11 };
}

pub(super) fn prepare_response(head: &mut response::Parts) {
    let headers = &mut head.headers;
    remove_named_in_connection(headers);
    remove_hop_by_hop(headers, head.status == StatusCode::SWITCHING_PROTOCOLS);
    head.version = Version::HTTP_11;
    if head.status == StatusCode::NO_CONTENT {
        return remove_all(headers, |name| name == CONTENT_LENGTH || name == TRANSFER_ENCODING);
    }
    // hyper has checked that repeated lengths agree, but a client may take only one.
    let repeated = tokens(headers, CONTENT_LENGTH).nth(1).map(str::parse::<u64>);
    if let Some(length) = repeated {
        headers.remove(CONTENT_LENGTH);
        headers.extend(length.map(|length| (CONTENT_LENGTH, length.into())));
    }
    if has_token(headers, TRANSFER_ENCODING, "identity") {
        headers.remove(TRANSFER_ENCODING);
    }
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
fn remove_hop_by_hop(headers: &mut HeaderMap, is_upgrade: bool) {
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    remove_all(headers, |name| match name.as_str() {
        "connection" | "keep-alive" | "proxy-connection" | "te" => true,
        "upgrade" => !is_upgrade,
        _ => false,
    });
    if is_upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    }
}

/// One look at each name costs less than hashing several that are seldom there.
fn remove_all(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    let names = headers.keys().filter(|name| unwanted(name)).cloned();
    for name in SmallVec::<[_; 2]>::from_iter(names) {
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
