//! Keys: the names by which conditions, `per` and `cost` read a call.

use std::fmt;

use http::HeaderName;
use serde::{Serialize, Serializer};

/// Something to read from a call.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Ip,
    /// The host, in lower case and without its port.
    Host,
    /// The resolved path.
    Path,
    /// The HTTP or interface method.
    Method,
    Caller,
    /// The entry point of the call chain.
    Entry,
    Header(HeaderName),
    Query(String),
    Cookie(String),
    /// A field of a URL-encoded or multipart body.
    Form(String),
    /// The fields to follow in a JSON body.
    Json(Vec<String>),
    /// The part of the path that `{name}` stands for.
    Segment(String),
    /// A method's argument, counted from the end if negative, and the fields to follow in it.
    Argument(i64, Vec<String>),
}

impl Key {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if text.contains(char::is_control) {
            return None;
        }
        let (source, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        let name = rest.strip_prefix('.').filter(|name| !name.is_empty());
        Some(match (source.to_ascii_lowercase().as_str(), rest) {
            ("ip", "") => Self::Ip,
            ("host", "") => Self::Host,
            ("path", "") => Self::Path,
            ("method", "") => Self::Method,
            ("caller", "") => Self::Caller,
            ("entry", "") => Self::Entry,
            ("header", _) => Self::Header(name?.parse().ok()?),
            ("query", _) => Self::Query(name?.to_owned()),
            ("cookie", _) => Self::Cookie(name?.to_owned()),
            ("path", _) => Self::Segment(name?.to_owned()),
            ("form", _) => Self::Form(name?.to_owned()),
            ("json", _) => Self::Json(steps(rest)?),
            ("args", _) => {
                let mut steps = steps(rest)?;
                Self::Argument(steps.remove(0).parse().ok()?, steps)
            }
            _ => return None,
        })
    }

    /// Whether the key's values must not leave their machine unless a rule says so.
    pub fn may_be_secret(&self) -> bool {
        !matches!(
            self,
            Self::Ip
                | Self::Host
                | Self::Path
                | Self::Method
                | Self::Caller
                | Self::Entry
                | Self::Segment(_)
        )
    }

    /// Whether its values come from JSON, where a number has many spellings.
    pub(crate) fn is_in_json(&self) -> bool {
        matches!(self, Self::Json(_) | Self::Argument(..))
    }

    /// Whether a proxy must read a request's body to find the key.
    pub fn is_in_body(&self) -> bool {
        matches!(self, Self::Form(_) | Self::Json(_) | Self::Argument(..))
    }
}

/// The one or more steps of `.a.b` or `[0].b`.
fn steps(text: &str) -> Option<Vec<String>> {
    let dotted = text.replace('[', ".").replace(']', "");
    // Without its bracket, a final space would be lost when the key is next read.
    if dotted.ends_with(char::is_whitespace) {
        return None;
    }
    dotted
        .strip_prefix('.')?
        .split('.')
        .map(|step| (!step.is_empty()).then(|| step.to_owned()))
        .collect()
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ip => f.write_str("ip"),
            Self::Host => f.write_str("host"),
            Self::Path => f.write_str("path"),
            Self::Method => f.write_str("method"),
            Self::Caller => f.write_str("caller"),
            Self::Entry => f.write_str("entry"),
            Self::Header(name) => write!(f, "header.{name}"),
            Self::Query(name) => write!(f, "query.{name}"),
            Self::Cookie(name) => write!(f, "cookie.{name}"),
            Self::Form(name) => write!(f, "form.{name}"),
            Self::Json(fields) => write!(f, "json.{}", fields.join(".")),
            Self::Segment(name) => write!(f, "path.{name}"),
            Self::Argument(index, fields) => {
                write!(f, "args.{index}")?;
                fields.iter().try_for_each(|field| write!(f, ".{field}"))
            }
        }
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
