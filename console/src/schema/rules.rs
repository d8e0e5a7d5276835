//! A rules file, a rule, its targets and their conditions.

use serde_json::{Value, json};
use tidegate_shared::file::{MAX_LABEL_CHARS, MAX_LABEL_SETTINGS, MAX_LABELS};
use tidegate_shared::rule::CallType;

use super::limits;
use super::parts::*;

const ONE_VALUE: [&str; 9] = ["eq", "ne", "prefix", "contains", "regex", "gt", "ge", "lt", "le"];
const MANY_VALUES: [&str; 4] = ["in", "not_in", "cidr", "not_cidr"];
const NO_VALUE: [&str; 2] = ["present", "absent"];

pub fn definitions() -> Value {
    let rules = ["WebRule", "MethodRule"];
    json!({
        "RulesFile": rules_file(),
        "LabelSetting": label_setting(),
        "Rule": one_of("Which calls to limit, how far, and what the rest get.", &rules),
        "WebRule": rule(CallType::Web, "A rule about web pages or HTTP routes."),
        "MethodRule": rule(CallType::Method, "A rule about interface methods."),
        "WebTarget": web_target(),
        "MethodTarget": method_target(),
        "Condition": condition(),
        "Key": key(),
    })
}

fn rules_file() -> Value {
    let entry = object(
        "A rule, and whether it is enabled.",
        json!({"rule": named("Rule")}),
        json!({
            "enabled": flag("Whether machines run it, unless their own or a label setting differs."),
            "label_settings": list(
                "A later one beats an earlier. If this is left out, the app's stay as they are.",
                0..=MAX_LABEL_SETTINGS as u64,
                named("LabelSetting"),
            ),
        }),
    );
    let required = json!({
        "version": whole("The version of this format.", 1..=1),
        "rules": list("No two have one name.", 0..=10_000, entry),
    });
    let optional = json!({
        "keep": list(
            "Rules that pruning spares.",
            0..=10_000,
            text("A name. A final * stands for any ending.", 1..=256),
        ),
        "behaviors": {
            "description": "Actions that rules use by name.",
            "type": "object",
            "maxProperties": MAX_ITEMS,
            "additionalProperties": named("Action"),
        },
        "$schema": {"description": "Where an editor finds this schema."},
    });
    object("An app's rules and behaviours.", required, optional)
}

fn label_setting() -> Value {
    let required = json!({
        "labels": {
            "description": "A machine must have them all.",
            "type": "object",
            "minProperties": 1,
            "maxProperties": MAX_LABELS,
            "propertyNames": text("A label's key.", 1..=MAX_LABEL_CHARS as u64),
            "additionalProperties": text("A label's value.", 0..=MAX_LABEL_CHARS as u64),
        },
        "enabled": {"description": "Whether those machines run the rule.", "type": "boolean"},
    });
    object("Enables or disables a rule by machines' labels.", required, json!({}))
}

fn rule(call_type: CallType, about: &str) -> Value {
    let target = || named_for(call_type, "Target");
    let required = json!({
        "name": name("Unique in its app."),
        "type": words("The kind of call that the rule is about.", &[call_type.as_str()]),
        "targets": list("A call matches if any of these does.", 1..=100, target()),
        "limits": list("A call is refused if any of these refuses it.", 1..=16, named("Limit"))
            .with(json!({"allOf": [{"items": limits::in_rule(call_type)}]})),
    });
    let expiry =
        text("The time after which the rule is off, as in 2030-01-31T18:00:00Z.", 1..=2_048);
    let optional = json!({
        "description": text("Why the rule exists.", 0..=2_000),
        "except": list("Calls that the rule never matches.", 0..=100, target()),
        "mode": choice("With monitor, it only counts what it would refuse.", &["block", "monitor"]),
        "traffic":
            choice("Load tests are stress, and the rest is normal.", &["all", "normal", "stress"]),
        "action": named_for(call_type, "Action"),
        "expires_at": expiry.with(json!({"examples": ["2030-01-31T18:00:00Z"]})),
    });
    object(about, required, optional)
}

fn web_target() -> Value {
    let path = text(
        "{name} or * stands for one segment or a part of one, and a final ** for any number.",
        1..=2_048,
    )
    .with(json!({"pattern": "^/[^?#]*$"}));
    let method = text("An HTTP method. GET covers HEAD.", 1..=2_048).with(
        json!({"pattern": "^[A-Za-z-]+$", "examples": ["GET", "POST", "PUT", "PATCH", "DELETE"]}),
    );
    let optional = json!({
        "methods": list("With none, every method matches.", 0..=32, method),
        "case_sensitive": flag("Whether /A differs from /a."),
    });
    object("An HTTP route.", json!({"path": path}), optional.with(conditions()))
}

fn method_target() -> Value {
    let required = json!({
        "interface": text("The interface's full name.", 1..=2_048),
        "method": text("A name for every overload, name(types) for one, or *.", 1..=2_048),
    });
    object("An interface method.", required, conditions())
}

fn conditions() -> Value {
    json!({
        "relation": choice("How the conditions are joined.", &["and", "or"]),
        "conditions": list("With none, every call matches.", 0..=50, named("Condition")),
    })
}

fn condition() -> Value {
    let operators = [&ONE_VALUE[..], &MANY_VALUES, &NO_VALUE].concat();
    let scalar = json!({"type": ["string", "number", "boolean"]});
    let value_is = |schema: Value| json!({"required": ["value"], "properties": {"value": schema}});
    let required = json!({"key": named("Key"), "op": words("How to compare it.", &operators)});
    let optional = json!({"value": {"description": "What to compare it with."}});
    object("A test of one key.", required, optional).with(json!({"allOf": [
        when(says("op", &ONE_VALUE), value_is(scalar.clone())),
        when(says("op", &MANY_VALUES), value_is(list("Any of these.", 1..=MAX_ITEMS, scalar))),
        when(says("op", &NO_VALUE), lacks("value")),
    ]}))
}

fn key() -> Value {
    let pattern = r"^(ip|host|path|method|caller|entry)$|^(header|query|cookie|path|form)\.|^(json|args|ARGS)[.\[]";
    text("What to read from a call.", 1..=2_048).with(json!({
        "pattern": pattern,
        "examples": [
            "ip", "host", "path", "method", "caller", "entry", "header.x-api-key", "query.plan",
            "cookie.session", "path.id", "form.user", "json.user.id", "args.0",
        ],
    }))
}
