//! Each kind of action, and which rules can use it.

use serde_json::{Value, json};
use tidegate_shared::rule::{MAX_HEADERS_BYTES, MAX_RULE_BYTES};

use super::parts::*;

pub fn definitions() -> Definitions {
    let (both, behavior) = (["DefaultAction", "EmptyAction"], ["BehaviorAction"]);
    let web = ["TextAction", "JsonAction", "XmlAction", "RedirectAction"];
    let method = ["ExceptionAction", "ValueAction"];
    let status = || ("status", whole("The HTTP status, for a web rule.", 200..=599).or(429));
    let with_body = |word, about| {
        let body = text("Without it, a default one is sent.", 0..=MAX_RULE_BYTES as u64);
        kind(word, about, &[], &[("body", body), status(), headers()])
    };
    let class = || ("class", text("The class for the caller to make of it.", 1..=512));
    let message = ("message", text("The error's message.", 1..=2_000));
    let value = ("value", json!({"description": "The result: any JSON."}));
    vec![
        (
            "Action",
            one_of("An action that is saved under a name.", &[&both[..], &web, &method].concat()),
        ),
        (
            "WebAction",
            one_of("What a refused request gets.", &[&both[..], &web, &behavior].concat()),
        ),
        (
            "MethodAction",
            one_of("What a refused call gets.", &[&both[..], &method, &behavior].concat()),
        ),
        (
            "DefaultAction",
            kind(
                "default",
                "A line of text, or a refusal that names the rule.",
                &[],
                &[status(), headers()],
            ),
        ),
        (
            "EmptyAction",
            kind("empty", "An empty body, or no value and no error.", &[], &[status(), headers()]),
        ),
        ("TextAction", with_body("text", "Plain text.")),
        ("JsonAction", with_body("json", "A JSON document, written as a string.")),
        ("XmlAction", with_body("xml", "An XML document.")),
        ("RedirectAction", redirect()),
        (
            "ExceptionAction",
            kind("exception", "An error for the caller to raise.", &[message], &[class()]),
        ),
        ("ValueAction", kind("value", "A result for the caller to use.", &[], &[value, class()])),
        (
            "BehaviorAction",
            kind(
                "behavior",
                "One of the app's saved actions.",
                &[("name", name("Its name."))],
                &[],
            ),
        ),
    ]
}

fn headers() -> (&'static str, Value) {
    let value = json!({"type": ["string", "number", "boolean"], "maxLength": MAX_HEADERS_BYTES});
    let schema = json!({
        "description": "Further headers of the answer, for a web rule. No framing or hop-by-hop ones.",
        "type": "object",
        "additionalProperties": value,
    });
    ("headers", schema)
}

fn redirect() -> Value {
    let url = text("An http or https URL, or a path.", 1..=2_048)
        .with(json!({"pattern": "^(/|[Hh][Tt][Tt][Pp][Ss]?://)"}));
    let status = json!({"description": "The HTTP status.", "type": "integer", "enum": [301, 302, 303, 307, 308]});
    kind(
        "redirect",
        "Sends the client elsewhere.",
        &[("url", url)],
        &[("status", status.or(302)), headers()],
    )
}
