//! A header's values, in one spelling for all that HTTP defines as equal (RFC 9110).

mod counted;

use std::borrow::Cow;
use std::net::Ipv6Addr;

pub(super) use counted::{counted, is_one_value};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

/// Schemes that are not usually written with one capital, as `Bearer` is.
const SCHEMES: [&str; 8] =
    ["ApiKey", "AWS4-HMAC-SHA256", "DPoP", "HOBA", "JWT", "NTLM", "OAuth", "SCRAM-SHA-256"];

pub(crate) type Texts<'a> = SmallVec<[Cow<'a, str>; 1]>;

/// How a header's value is written.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// Items between commas. Any proxy may join two lines into one such list.
    List,
    /// A list whose items ignore case, and may have parameters.
    Tokens,
    /// The same, which together say what a client prefers.
    Preferences,
    /// A list of the hops that a request took.
    Hops,
    /// One value, in which a comma is only a character.
    Text,
    Credentials,
    /// A host and perhaps a port, after a scheme in the case of an origin.
    Authority,
    /// HTTP/2 may send each cookie on a line of its own.
    Cookies,
}

impl Syntax {
    fn of(name: &HeaderName) -> Self {
        match name.as_str() {
            "accept" | "accept-charset" | "accept-encoding" | "accept-language" => {
                Self::Preferences
            }
            "cache-control" | "connection" | "content-encoding" | "content-language"
            | "content-type" | "expect" | "pragma" | "te" | "transfer-encoding" | "upgrade" => {
                Self::Tokens
            }
            "forwarded" | "via" | "x-forwarded-for" | "x-original-forwarded-for" => Self::Hops,
            "content-disposition"
            | "content-location"
            | "date"
            | "from"
            | "if-modified-since"
            | "if-range"
            | "if-unmodified-since"
            | "range"
            | "referer"
            | "user-agent" => Self::Text,
            "authorization" | "proxy-authorization" => Self::Credentials,
            "host" | "origin" => Self::Authority,
            "cookie" => Self::Cookies,
            _ => Self::List,
        }
    }
}

pub(super) fn ignores_case(name: &HeaderName) -> bool {
    matches!(Syntax::of(name), Syntax::Tokens | Syntax::Preferences | Syntax::Authority)
}

pub(super) fn values<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Texts<'a> {
    values_in(name, headers.get_all(name).into_iter().map(HeaderValue::as_bytes))
}

/// A value that a rule gives for a header, spelt the way that a call's will be.
pub(crate) fn spell(name: &HeaderName, text: &str) -> String {
    values_in(name, [text.as_bytes()].into_iter()).join(", ")
}

pub(super) fn values_in<'a>(name: &HeaderName, lines: impl Iterator<Item = &'a [u8]>) -> Texts<'a> {
    let (syntax, text) = (Syntax::of(name), String::from_utf8_lossy);
    let (mut values, mut is_present) = (Texts::new(), false);
    for line in lines.map(<[u8]>::trim_ascii) {
        is_present = true;
        match syntax {
            Syntax::List | Syntax::Hops => values.extend(split(line, b',').map(text)),
            Syntax::Tokens | Syntax::Preferences => {
                values.extend(split(line, b',').map(|item| token(item).into()))
            }
            Syntax::Text => values.push(text(line)),
            Syntax::Credentials => values.push(credentials(text(line))),
            Syntax::Authority => values.push(authority(&text(line)).into()),
            Syntax::Cookies => values.extend(split(line, b';').map(text)),
        }
    }
    if is_present && (values.is_empty() || syntax == Syntax::Cookies) {
        return [values.join("; ").into()].into();
    }
    values
}

/// How else a rule may name the whole of a header that has `count` values.
pub(super) fn wholes<'a>(headers: &'a HeaderMap, name: &HeaderName, count: usize) -> Texts<'a> {
    let (syntax, mut wholes) = (Syntax::of(name), Texts::new());
    let has_comma = |line: &HeaderValue| line.as_bytes().contains(&b',');
    if count == 1 && syntax == Syntax::List && !headers.get_all(name).iter().any(has_comma) {
        return wholes;
    }
    if count > 1
        && matches!(syntax, Syntax::List | Syntax::Tokens | Syntax::Preferences | Syntax::Hops)
    {
        let items = values(headers, name);
        wholes.extend([", ", ","].map(|joint| items.join(joint).into()));
    }
    let mut lines = headers.get_all(name).into_iter();
    if let (Some(line), None) = (lines.next(), lines.next()) {
        let line = String::from_utf8_lossy(line.as_bytes());
        if let (Syntax::Credentials, Some((scheme, rest))) = (syntax, line.split_once(' ')) {
            let schemes = [scheme.to_ascii_lowercase(), scheme.to_ascii_uppercase()];
            wholes.extend(schemes.map(|scheme| format!("{scheme} {}", rest.trim_start()).into()));
        }
        wholes.push(line);
    }
    wholes
}

/// The trimmed items between separators, but for empty ones. A quoted string is never split.
pub fn split(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    // An open quote must not hide the items after it.
    let mut quotes = Quotes::default();
    let has_strings = text.contains(&b'"') && {
        text.iter().for_each(|byte| quotes.step(*byte));
        !quotes.is_open
    };
    let items = text.split(move |byte| {
        if has_strings {
            quotes.step(*byte);
        }
        *byte == separator && !(has_strings && quotes.is_open)
    });
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

#[derive(Default)]
struct Quotes {
    is_open: bool,
    is_escaped: bool,
}

impl Quotes {
    fn step(&mut self, byte: u8) {
        self.is_open ^= byte == b'"' && !self.is_escaped;
        self.is_escaped = byte == b'\\' && self.is_open && !self.is_escaped;
    }
}

/// The parameters of a value such as a media type: names in lower case, and values unquoted.
pub(super) fn parameters(value: &[u8]) -> impl Iterator<Item = (String, String)> {
    split(value, b';').filter_map(|parameter| {
        let parameter = String::from_utf8_lossy(parameter);
        let (name, value) = parameter.split_once('=')?;
        Some((name.trim_end().to_ascii_lowercase(), unquoted(value.trim_start())))
    })
}

fn unquoted(text: &str) -> String {
    let Some(inner) = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return text.to_owned();
    };
    let mut chars = inner.chars();
    std::iter::from_fn(|| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) }))
        .collect()
}

/// Such as `text/html; charset=utf-8`.
fn token(item: &[u8]) -> String {
    let first = split(item, b';').next().filter(|first| !first.contains(&b'='));
    let first = first.map(|first| match String::from_utf8_lossy(first).to_ascii_lowercase() {
        old if old == "x-gzip" || old == "x-compress" => old[2..].to_owned(),
        name => name,
    });
    let rest = parameters(item).map(|(name, value)| format!("{name}={value}").to_ascii_lowercase());
    Vec::from_iter(first.into_iter().chain(rest)).join("; ")
}

/// A scheme ignores case, and any number of spaces may follow it.
fn credentials(line: Cow<'_, str>) -> Cow<'_, str> {
    let Some((scheme, rest)) = line.split_once([' ', '\t']) else { return line };
    if ["Bearer ", "Basic "].iter().any(|it| line.starts_with(it)) && rest == rest.trim_start() {
        return line;
    }
    let known = SCHEMES.into_iter().find(|known| known.eq_ignore_ascii_case(scheme));
    let mut scheme = known.map_or_else(|| scheme.to_ascii_lowercase(), str::to_owned);
    if let Some(first) = scheme.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    format!("{scheme} {}", rest.trim_start()).into()
}

/// Without a port that is the default.
fn authority(text: &str) -> String {
    let text = text.to_ascii_lowercase();
    let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + 3));
    let (name, port) = split_port(rest);
    match (scheme, port.trim_start_matches('0')) {
        (_, "") | ("" | "http://", "80") | ("" | "https://", "443") => {
            [scheme, &host(name)].concat()
        }
        (_, port) => format!("{scheme}{}:{port}", host(name)),
    }
}

pub(crate) fn split_port(authority: &str) -> (&str, &str) {
    authority.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((authority, ""))
}

/// A host decoded, in lower case, and without a final dot.
pub(crate) fn host(name: &str) -> Cow<'_, str> {
    if !name.bytes().any(|byte| matches!(byte, b'%' | b'[' | b'A'..=b'Z')) {
        return name.trim_end_matches('.').into();
    }
    let name = percent_decode_str(name).decode_utf8_lossy().to_ascii_lowercase();
    let literal = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    match literal.map(str::parse::<Ipv6Addr>) {
        Some(Ok(address)) => format!("[{address}]").into(),
        _ => name.trim_end_matches('.').to_owned().into(),
    }
}
