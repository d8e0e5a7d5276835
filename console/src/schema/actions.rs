//! Each kind of action, and which rules can use it.

use serde_json::{Value, json};
use tidegate_shared::rule::{MAX_HEADERS_BYTES, MAX_RULE_BYTES};

use super::parts::*;

pub fn definitions() -> Value {
    let (both, behavior) = (["DefaultAction", "EmptyAction"], ["BehaviorAction"]);
    let web = ["TextAction", "JsonAction", "XmlAction", "RedirectAction"];
    let method = ["ExceptionAction", "ValueAction"];
    let any = [&both[..], &web, &method].concat();
    let of_web = [&both[..], &web, &behavior].concat();
    let of_method = [&both[..], &method, &behavior].concat();
    let body =
        json!({"body": text("Without it, a default one is sent.", 0..=MAX_RULE_BYTES as u64)});
    let class = json!({"class": text("The class for the caller to make of it.", 1..=512)});
    let message = json!({"message": text("The error's message.", 1..=2_000)});
    let value = json!({"value": {"description": "The result: any JSON."}});
    let saved = json!({"name": name("Its name.")});
    json!({
        "Action": one_of("An action that is saved under a name.", &any),
        "WebAction": one_of("What a refused request gets.", &of_web),
        "MethodAction": one_of("What a refused call gets.", &of_method),
        "DefaultAction":
            answer("default", "A line of text, or a refusal that names the rule.", json!({})),
        "EmptyAction": answer("empty", "An empty body, or no value and no error.", json!({})),
        "TextAction": answer("text", "Plain text.", body.clone()),
        "JsonAction": answer("json", "A JSON document, written as a string.", body.clone()),
        "XmlAction": answer("xml", "An XML document.", body),
        "RedirectAction": redirect(),
        "ExceptionAction":
            kind("exception", "An error for the caller to raise.", message, class.clone()),
        "ValueAction": kind("value", "A result for the caller to use.", json!({}), value.with(class)),
        "BehaviorAction": kind("behavior", "One of the app's saved actions.", saved, json!({})),
    })
}

/// An [`object`] that is told from its fellows by its `kind`.
fn kind(word: &str, about: &str, required: Value, optional: Value) -> Value {
    object(about, json!({"kind": words(about, &[word])}).with(required), optional)
}

fn answer(word: &str, about: &str, own: Value) -> Value {
    let status = whole("The HTTP status, for a web rule.", 200..=599).or(429);
    kind(word, about, json!({}), own.with(json!({"status": status, "headers": headers()})))
}

fn redirect() -> Value {
    let url = text("An http or https URL, or a path.", 1..=2_048)
        .with(json!({"pattern": "^(/|[Hh][Tt][Tt][Pp][Ss]?://)"}));
    let status = json!({"description": "The HTTP status.", "type": "integer", "enum": [301, 302, 303, 307, 308]});
    let optional = json!({"status": status.or(302), "headers": headers()});
    kind("redirect", "Sends the client elsewhere.", json!({"url": url}), optional)
}

fn headers() -> Value {
    json!({
        "description": "Further headers of the answer, for a web rule. No framing or hop-by-hop ones.",
        "type": "object",
        "additionalProperties": {"type": ["string", "number", "boolean"], "maxLength": MAX_HEADERS_BYTES},
    })
}
