//! Path patterns, and the one spelling of a request's path that they are matched against.

use std::borrow::Cow;
use std::sync::OnceLock;

use percent_encoding::percent_decode_str;
use serde::Serialize;

use super::glob::Glob;

const MAX_SEGMENTS: usize = 64;

/// A path such as `/users/{id}/**`.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct Pattern {
    text: String,
    #[serde(skip)]
    segments: OnceLock<Vec<Segment>>,
    /// Whether a final `**` takes any further segments.
    #[serde(skip)]
    pub(crate) open_ended: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Segment {
    Literal(String),
    /// One with a `{name}` or a `*`.
    Wild(Glob),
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
        let segments: Vec<_> = parts.into_iter().map(Segment::parse).collect::<Result<_, _>>()?;
        let mut names = foldhash::HashSet::default();
        if !segments
            .iter()
            .filter_map(Segment::glob)
            .flat_map(Glob::names)
            .all(|it| names.insert(it))
        {
            return Err("uses one {name} twice; rename one of them");
        }
        Ok(Self { text: text.to_owned(), segments: segments.into(), open_ended })
    }

    #[inline]
    pub(crate) fn segments(&self) -> &[Segment] {
        self.segments.get_or_init(|| {
            let again = Self::parse(&self.text).ok().and_then(|it| it.segments.into_inner());
            again.expect("the same text was parsed before")
        })
    }

    pub(crate) fn drop_compiled(&mut self) {
        self.segments.take();
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn matches(&self, resolved: &str, case_sensitive: bool) -> bool {
        let mut given = segments(resolved);
        let all_fit = self.segments().iter().all(|segment| match (segment, given.next()) {
            (_, None) => false,
            (Segment::Wild(glob), Some(part)) => glob.matches(part, case_sensitive),
            (Segment::Literal(literal), Some(part)) if case_sensitive => literal == part,
            (Segment::Literal(literal), Some(part)) => literal.eq_ignore_ascii_case(part),
        });
        all_fit && (self.open_ended || given.next().is_none())
    }

    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.segments()
            .iter()
            .filter_map(Segment::glob)
            .flat_map(Glob::names)
            .any(|own| own == name)
    }

    /// What `{name}` stands for in a path, if the path matches.
    pub(super) fn capture<'p>(
        &self,
        name: &str,
        resolved: &'p str,
        case_sensitive: bool,
    ) -> Option<&'p str> {
        let mut pairs = self.segments().iter().zip(segments(resolved));
        let found = pairs.find_map(|(own, part)| own.glob()?.capture(name, part, case_sensitive));
        found.filter(|_| self.matches(resolved, case_sensitive))
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Segment {
    fn parse(part: &str) -> Result<Self, &'static str> {
        match part {
            "**" => Err("can have ** only at its end"),
            _ if part.contains(['*', '{', '}']) => Glob::parse(part).map(Self::Wild),
            _ if part.starts_with(':') => Err("names a segment with :id; write {id} instead"),
            _ => Ok(Self::Literal(part.to_owned())),
        }
    }

    pub(crate) fn glob(&self) -> Option<&Glob> {
        if let Self::Wild(glob) = self { Some(glob) } else { None }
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
