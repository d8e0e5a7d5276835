//! Path patterns, and the one spelling of a request's path that they are matched against.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use serde::Serialize;

const MAX_SEGMENTS: usize = 64;

/// A path such as `/users/{id}/**`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Pattern {
    text: String,
    #[serde(skip)]
    pub(crate) segments: Vec<Segment>,
    /// Whether a final `**` takes any further segments.
    #[serde(skip)]
    pub(crate) open_ended: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Segment {
    Literal(String),
    /// `{name}` or `*`.
    Any(Option<String>),
}

impl Pattern {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let before_slash = text.split('/').next().unwrap_or_default();
        if text.contains("://") || before_slash.contains(['.', ':']) {
            return Err("cannot hold a host; start at the /, and add a condition on host");
        }
        if !text.starts_with('/') {
            return Err("must start with /, as in /checkout");
        }
        if text.contains(['?', '#']) {
            return Err("cannot hold a query or fragment; add a condition on query.NAME");
        }
        if text.contains(char::is_control) {
            return Err("must be one line, with no control characters");
        }
        let resolved = resolve(text);
        let mut parts: Vec<&str> = segments(&resolved).collect();
        if parts.len() > MAX_SEGMENTS {
            return Err("has more than 64 segments; end it earlier with /**");
        }
        let open_ended = parts.pop_if(|last| *last == "**").is_some();
        let mut segments = Vec::new();
        for part in parts {
            let segment = Segment::parse(part)?;
            if matches!(segment, Segment::Any(Some(_))) && segments.contains(&segment) {
                return Err("uses one {name} twice; rename one of them");
            }
            segments.push(segment);
        }
        Ok(Self { text: text.to_owned(), segments, open_ended })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn matches(&self, resolved: &str, case_sensitive: bool) -> bool {
        let mut given = segments(resolved);
        let all_fit = self.segments.iter().all(|segment| match (segment, given.next()) {
            (_, None) => false,
            (Segment::Any(_), Some(_)) => true,
            (Segment::Literal(literal), Some(part)) if case_sensitive => literal == part,
            (Segment::Literal(literal), Some(part)) => literal.eq_ignore_ascii_case(part),
        });
        all_fit && (self.open_ended || given.next().is_none())
    }

    /// Which segment `{name}` stands for.
    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.segments
            .iter()
            .position(|segment| matches!(segment, Segment::Any(Some(own)) if own == name))
    }
}

impl Segment {
    fn parse(part: &str) -> Result<Self, &'static str> {
        let name = part.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
        };
        match (part, name) {
            ("*", _) => Ok(Self::Any(None)),
            ("**", _) => Err("can have ** only at its end"),
            (_, Some(name)) if is_name(name) => Ok(Self::Any(Some(name.to_owned()))),
            _ if part.contains(['*', '{', '}']) => {
                Err("can use * or {name} only as a whole segment, as in /users/{id} or /api/**")
            }
            _ if part.starts_with(':') => Err("names a segment with :id; write {id} instead"),
            _ => Ok(Self::Literal(part.to_owned())),
        }
    }
}

/// Decodes once, drops `;params`, resolves dots, merges slashes and drops a trailing slash.
pub(crate) fn resolve(raw: &str) -> Cow<'_, str> {
    if is_resolved(raw) {
        return Cow::Borrowed(raw);
    }
    let decoded = percent_decode_str(raw).decode_utf8_lossy();
    let mut resolved = String::with_capacity(decoded.len());
    for part in decoded.split('/') {
        push_segment(&mut resolved, part.split(';').next().unwrap_or_default());
    }
    if resolved.is_empty() { Cow::Borrowed("/") } else { Cow::Owned(resolved) }
}

/// The reading of servers that split a path before they decode it, if it differs from `resolved`.
/// To them `%2F` and `%3B` are only characters of a segment.
pub(crate) fn resolve_split_first(raw: &str, resolved: &str) -> Option<String> {
    if !raw.contains('%') {
        return None;
    }
    let mut other = String::with_capacity(raw.len());
    for part in raw.split('/') {
        let decoded =
            percent_decode_str(part.split(';').next().unwrap_or_default()).decode_utf8_lossy();
        push_segment(&mut other, &decoded.replace('/', "%2F"));
    }
    Some(if other.is_empty() { "/".to_owned() } else { other }).filter(|other| other != resolved)
}

fn push_segment(path: &mut String, segment: &str) {
    match segment {
        "" | "." => {}
        ".." => path.truncate(path.rfind('/').unwrap_or(0)),
        _ => path.extend(["/", segment]),
    }
}

fn is_resolved(raw: &str) -> bool {
    let plain = |pair: &[u8]| !matches!(pair, [_, b'%' | b';'] | [b'/', b'/' | b'.']);
    raw.starts_with('/') && !raw.ends_with('/') && raw.as_bytes().windows(2).all(plain)
}

pub(crate) fn segments(resolved: &str) -> impl Iterator<Item = &str> + Clone {
    resolved.split('/').filter(|part| !part.is_empty())
}
