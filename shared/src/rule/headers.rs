//! The `headers` of a web action.

use std::collections::BTreeMap;

use http::HeaderName;
use serde_json::Value;

use super::read::Node;

/// Headers that a refusal carries, by name.
pub type Headers = BTreeMap<String, String>;

/// Of all names and values. nginx fails an answer whose head is over 4 KiB.
pub const MAX_HEADERS_BYTES: usize = 2_048;

/// They say where a message ends, how to decode it, or what becomes of its connection.
const FRAMING_OR_HOP_BY_HOP: [&str; 9] = [
    "connection",
    "content-encoding",
    "content-length",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(super) fn read(node: &Node) -> Option<Headers> {
    if !node.value.is_object() {
        return node.fail("must give a value for each name, as in {\"X-Plan\": \"free\"}");
    }
    let mut headers = Headers::new();
    for (name, value) in node.map(header)? {
        if headers.keys().any(|known| known.eq_ignore_ascii_case(&name)) {
            return node.fail(format!("has {name} twice; join its values with a comma"));
        }
        headers.insert(name, value);
    }
    let size: usize = headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum();
    if size > MAX_HEADERS_BYTES {
        return node.fail("is over 2 KiB, which some proxies cannot pass on; shorten it");
    }
    Some(headers)
}

fn header(name: &str, node: &Node) -> Option<(String, String)> {
    let name = name.trim();
    let shown: String = name.chars().take(64).flat_map(char::escape_debug).collect();
    let Ok(lower) = name.parse::<HeaderName>() else {
        return node.fail(format!("has \"{shown}\", which is no header name; write one as X-Plan"));
    };
    if FRAMING_OR_HOP_BY_HOP.contains(&lower.as_str()) || lower.as_str().starts_with("x-tidegate-")
    {
        return node.fail(format!("cannot set {shown}, which is the agent's to set; remove it"));
    }
    let value = match node.value {
        Value::String(text) => text.trim().to_owned(),
        // YAML reads `true` and `60` so, unless they are quoted.
        Value::Bool(_) | Value::Number(_) => node.value.to_string(),
        _ => return node.fail(format!("needs text as the value of {shown}")),
    };
    if !value.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
        return node.fail(format!("needs one line of ASCII for {shown}; percent-encode the rest"));
    }
    Some((name.to_owned(), value))
}
