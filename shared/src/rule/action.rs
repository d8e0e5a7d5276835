//! Actions: what a refused call gets.

use http::Uri;
use serde::Serialize;
use serde_json::Value;

use super::headers::{self, Headers};
use super::problem::Problems;
use super::read::{
    self, MAX_PARSED_CHARS, MAX_RULE_BYTES, Node, Object, Origin, check_text, words,
};
use super::slips;

/// The body of a `json` action that has none of its own.
pub const DEFAULT_JSON_BODY: &str = r#"{"success": false, "error": "MAX_VISIT_LIMIT"}"#;
/// The body of an `xml` action that has none of its own.
pub const DEFAULT_XML_BODY: &str = concat!(
    r#"<?xml version="1.0" encoding="UTF-8"?>"#,
    "<response><is_success>F</is_success><error>MAX_VISIT_LIMIT</error></response>"
);

pub(super) const REFUSED: u16 = 429;
const FOUND: u16 = 302;
/// The XML parser recurses, so depth is checked before it runs.
const MAX_XML_ELEMENTS: usize = 200;
/// Far enough below a JSON reader's own limit that no envelope around a rule can reach it.
const MAX_VALUE_DEPTH: usize = 32;

/// What a refused call gets.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// For the web, a line of text. For a method, a refusal that names the rule.
    #[non_exhaustive]
    Default {
        /// The HTTP status.
        #[serde(skip_serializing_if = "is_status::<REFUSED>")]
        status: u16,
        /// Further headers of the answer.
        #[serde(skip_serializing_if = "Headers::is_empty")]
        headers: Headers,
    },
    /// An empty body. For a method, no value and no error.
    #[non_exhaustive]
    Empty {
        /// The HTTP status.
        #[serde(skip_serializing_if = "is_status::<REFUSED>")]
        status: u16,
        /// Further headers of the answer.
        #[serde(skip_serializing_if = "Headers::is_empty")]
        headers: Headers,
    },
    /// Plain text.
    #[non_exhaustive]
    Text {
        /// The text, or none for the default line.
        #[serde(skip_serializing_if = "Option::is_none")]
        body: Option<String>,
        /// The HTTP status.
        #[serde(skip_serializing_if = "is_status::<REFUSED>")]
        status: u16,
        /// Further headers of the answer.
        #[serde(skip_serializing_if = "Headers::is_empty")]
        headers: Headers,
    },
    /// A JSON document.
    #[non_exhaustive]
    Json {
        /// The document, or none for the default one.
        #[serde(skip_serializing_if = "Option::is_none")]
        body: Option<String>,
        /// The HTTP status.
        #[serde(skip_serializing_if = "is_status::<REFUSED>")]
        status: u16,
        /// Further headers of the answer.
        #[serde(skip_serializing_if = "Headers::is_empty")]
        headers: Headers,
    },
    /// An XML document.
    #[non_exhaustive]
    Xml {
        /// The document, or none for the default one.
        #[serde(skip_serializing_if = "Option::is_none")]
        body: Option<String>,
        /// The HTTP status.
        #[serde(skip_serializing_if = "is_status::<REFUSED>")]
        status: u16,
        /// Further headers of the answer.
        #[serde(skip_serializing_if = "Headers::is_empty")]
        headers: Headers,
    },
    /// Sends the client elsewhere.
    #[non_exhaustive]
    Redirect {
        /// An `http` or `https` URL, or a path.
        url: String,
        /// The HTTP status.
        #[serde(skip_serializing_if = "is_status::<FOUND>")]
        status: u16,
        /// Further headers of the answer.
        #[serde(skip_serializing_if = "Headers::is_empty")]
        headers: Headers,
    },
    /// An error for a method's caller to raise.
    #[non_exhaustive]
    Exception {
        /// The error's message.
        message: String,
        /// The error's class.
        #[serde(skip_serializing_if = "Option::is_none")]
        class: Option<String>,
    },
    /// A value for a method's caller to use as the result.
    #[non_exhaustive]
    Value {
        /// The result.
        value: Value,
        /// The result's class.
        #[serde(skip_serializing_if = "Option::is_none")]
        class: Option<String>,
    },
    /// One of the app's saved actions. A refusal carries that action, never this one.
    #[doc(hidden)]
    #[non_exhaustive]
    Behavior {
        /// The saved action's name.
        name: String,
    },
}

words! {
    /// The `kind` of an [`Action`].
    enum Kind {
        Default = "default",
        Empty = "empty",
        Text = "text",
        Json = "json",
        Xml = "xml",
        Redirect = "redirect",
        Exception = "exception",
        Value = "value",
        Behavior = "behavior",
    }
}

impl Default for Action {
    fn default() -> Self {
        Self::Default { status: REFUSED, headers: Headers::new() }
    }
}

impl Action {
    /// Reads an action that is saved under a name. Field paths start at `action`.
    /// It is for Tidegate's own programs, and any release may change it.
    #[doc(hidden)]
    pub fn from_json(json: &Value) -> Result<Self, Problems> {
        Self::from_origin(Origin::Stored, json)
    }

    /// The same for one that is yet to be saved, in which a slip is a fault too.
    #[doc(hidden)]
    pub fn from_input(json: &Value) -> Result<Self, Problems> {
        Self::from_origin(Origin::Input, json)
    }

    pub(crate) fn from_origin(origin: Origin, json: &Value) -> Result<Self, Problems> {
        check_text("action", json)?;
        let wrapped = serde_json::json!({ "action": json });
        let read = |node: &Node| node.object(|object| object.required("action", Self::read));
        match read::document_from(origin, &wrapped, "action", read)? {
            Self::Behavior { .. } => {
                Err(Problems::one("action.kind", "cannot be another behaviour"))
            }
            action => check_text("action", &serde_json::json!(action)).map(|()| action),
        }
    }

    /// The fault of a `value` that has lost digits.
    #[cfg(feature = "file")]
    pub(crate) const ROUNDED: &str = slips::ROUNDED;

    /// Checks the text of a `value` for fractions that reading it would round.
    pub fn check_fractions(json: &str) -> Result<(), &'static str> {
        slips::in_fractions(json).map_or(Ok(()), Err)
    }

    /// The word that JSON uses for this kind of action.
    pub fn kind(&self) -> &'static str {
        let kind = match self {
            Self::Default { .. } => Kind::Default,
            Self::Empty { .. } => Kind::Empty,
            Self::Text { .. } => Kind::Text,
            Self::Json { .. } => Kind::Json,
            Self::Xml { .. } => Kind::Xml,
            Self::Redirect { .. } => Kind::Redirect,
            Self::Exception { .. } => Kind::Exception,
            Self::Value { .. } => Kind::Value,
            Self::Behavior { .. } => Kind::Behavior,
        };
        kind.as_str()
    }

    /// The HTTP status of a web refusal.
    pub fn status(&self) -> u16 {
        self.web_head().map_or(REFUSED, |(status, _)| status)
    }

    /// The names and values of the headers that a web refusal is to carry.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let headers = self.web_head().into_iter().flat_map(|(_, headers)| headers);
        headers.map(|(name, value)| (name.as_str(), value.as_str()))
    }

    fn web_head(&self) -> Option<(u16, &Headers)> {
        match self {
            Self::Default { status, headers }
            | Self::Empty { status, headers }
            | Self::Text { status, headers, .. }
            | Self::Json { status, headers, .. }
            | Self::Xml { status, headers, .. }
            | Self::Redirect { status, headers, .. } => Some((*status, headers)),
            Self::Exception { .. } | Self::Value { .. } | Self::Behavior { .. } => None,
        }
    }

    pub(super) fn read(node: &Node) -> Option<Self> {
        node.object(|object| {
            let body = |check: fn(&str) -> Result<(), String>| {
                object.optional("body", |node| {
                    let body = node.text(0..=MAX_RULE_BYTES)?;
                    check(&body).map_or_else(|why| node.fail(why), |()| Some(body))
                })
            };
            let headers = || object.or_default("headers", headers::read);
            let class = || object.optional("class", |node| node.text(1..=512));
            let kind: Kind = object.tag("kind")?;
            let status = || status(object, kind != Kind::Empty);
            Some(match kind {
                Kind::Default => Self::Default { status: status(), headers: headers() },
                Kind::Empty => Self::Empty { status: status(), headers: headers() },
                Kind::Text => {
                    Self::Text { body: body(|_| Ok(())), status: status(), headers: headers() }
                }
                Kind::Json => {
                    Self::Json { body: body(check_json), status: status(), headers: headers() }
                }
                Kind::Xml => {
                    Self::Xml { body: body(check_xml), status: status(), headers: headers() }
                }
                Kind::Redirect => {
                    let status = object.optional("status", redirect_status).unwrap_or(FOUND);
                    let headers = headers();
                    if headers.keys().any(|name| name.eq_ignore_ascii_case("location")) {
                        object.refuse("headers", "cannot set Location; a redirect's url does");
                    }
                    let url = object.required("url", |node| node.spelt(url, slips::in_prose))?;
                    Self::Redirect { url, status, headers }
                }
                Kind::Exception => Self::Exception {
                    class: class(),
                    message: object.required("message", |node| node.text(1..=2_000))?,
                },
                Kind::Value => {
                    Self::Value { value: object.or_default("value", shallow_value), class: class() }
                }
                Kind::Behavior => {
                    Self::Behavior { name: object.required("name", |node| node.name())? }
                }
            })
        })
    }
}

fn status(object: &Object, has_body: bool) -> u16 {
    let read = |node: &Node| match node.whole(200..=599)? {
        204 | 205 | 304 if has_body => node.fail("allows no body; use the empty action with it"),
        status => Some(status),
    };
    object.optional("status", read).map_or(REFUSED, |status| status as u16)
}

fn shallow_value(node: &Node) -> Option<Value> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    if depth(node.value) > MAX_VALUE_DEPTH {
        return node.fail(format!("is nested more than {MAX_VALUE_DEPTH} deep; flatten it"));
    }
    node.refuse_slip(|| slips::in_value(node.value)).map(|()| node.value.clone())
}

fn is_status<const USUAL: u16>(status: &u16) -> bool {
    *status == USUAL
}

fn redirect_status(node: &Node) -> Option<u16> {
    match node.value.as_u64() {
        Some(status @ (301..=303 | 307 | 308)) => Some(status as u16),
        _ => node.fail_unquoted("must be 301, 302, 303, 307 or 308 for a redirect"),
    }
}

/// Spaces and other scripts are percent-encoded, as a `Location` header needs.
fn url(text: &str) -> Result<String, &'static str> {
    const ENCODED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b' ').add(b'\\');
    let encoded = percent_encoding::utf8_percent_encode(text, ENCODED).to_string();
    if encoded.len() > MAX_PARSED_CHARS {
        return Err("is too long once it is percent-encoded; the most is 2048 characters");
    }
    let usable = encoded.parse::<Uri>().is_ok_and(|uri| match uri.scheme_str() {
        Some(scheme) => matches!(scheme, "http" | "https"),
        None => encoded.starts_with('/') && !encoded.starts_with("//"),
    });
    (usable && !text.contains(char::is_control))
        .then_some(encoded)
        .ok_or("must start with https://, http:// or /")
}

fn check_json(body: &str) -> Result<(), String> {
    let parsed = serde_json::from_str::<serde::de::IgnoredAny>(body);
    parsed.map(drop).map_err(|error| format!("is not well-formed JSON: {error}"))
}

fn check_xml(body: &str) -> Result<(), String> {
    if body.matches('<').count() - body.matches("</").count() > MAX_XML_ELEMENTS {
        return Err(format!("has more than {MAX_XML_ELEMENTS} elements; shorten it"));
    }
    roxmltree::Document::parse(body)
        .map(drop)
        .map_err(|error| format!("is not well-formed XML: {error}"))
}

/// Says what is wrong with a behaviour's name, which is also part of its URL.
pub fn check_behavior_name(name: &str) -> Result<(), &'static str> {
    match read::check_name(name)? {
        trimmed if trimmed != name => Err("must not start or end with a space"),
        "." | ".." => Err("cannot be part of a URL; choose another"),
        _ => Ok(()),
    }
}
