//! A rules file, a rule, its targets and their conditions.

use serde_json::{Value, json};
use tidegate_shared::rule::CallType;

use super::limits;
use super::parts::*;

const ONE_VALUE: [&str; 9] = ["eq", "ne", "prefix", "contains", "regex", "gt", "ge", "lt", "le"];
const MANY_VALUES: [&str; 4] = ["in", "not_in", "cidr", "not_cidr"];
const NO_VALUE: [&str; 2] = ["present", "absent"];

pub fn definitions() -> Definitions {
    vec![
        ("RulesFile", rules_file()),
        (
            "Rule",
            one_of(
                "Which calls to limit, how far, and what the rest get.",
                &["WebRule", "MethodRule"],
            ),
        ),
        (
            "WebRule",
            rule(CallType::Web, "A rule about web pages or HTTP routes.", "WebTarget", "WebAction"),
        ),
        (
            "MethodRule",
            rule(
                CallType::Method,
                "A rule about interface methods.",
                "MethodTarget",
                "MethodAction",
            ),
        ),
        ("WebTarget", web_target()),
        ("MethodTarget", method_target()),
        ("Condition", condition()),
        ("Key", key()),
    ]
}

fn rules_file() -> Value {
    let entry = object(
        "A rule, and whether it is enabled.",
        &[("rule", named("Rule"))],
        &[("enabled", flag("Whether machines run it, unless they have a setting of their own."))],
    );
    let behaviors = json!({
        "description": "Actions that rules use by name.",
        "type": "object",
        "maxProperties": MAX_ITEMS,
        "additionalProperties": named("Action"),
    });
    object(
        "An app's rules and behaviours.",
        &[
            ("version", whole("The version of this format.", 1..=1)),
            ("rules", list("No two have one name.", 0..=10_000, entry)),
        ],
        &[
            ("behaviors", behaviors),
            ("$schema", json!({"description": "Where an editor finds this schema."})),
        ],
    )
}

fn rule(call_type: CallType, about: &str, target: &str, action: &str) -> Value {
    let expiry =
        text("The time after which the rule is off, as in 2030-01-31T18:00:00Z.", 1..=2_048);
    object(
        about,
        &[
            ("name", name("Unique in its app.")),
            ("type", words("The kind of call that the rule is about.", &[call_type.as_str()])),
            ("targets", list("A call matches if any of these does.", 1..=100, named(target))),
            (
                "limits",
                list("A call is refused if any of these refuses it.", 1..=16, named("Limit"))
                    .with(json!({"allOf": [{"items": limits::in_rule(call_type)}]})),
            ),
        ],
        &[
            ("description", text("Why the rule exists.", 0..=2_000)),
            ("except", list("Calls that the rule never matches.", 0..=100, named(target))),
            (
                "mode",
                choice("With monitor, it only counts what it would refuse.", &["block", "monitor"]),
            ),
            (
                "traffic",
                choice(
                    "Load tests are stress, and the rest is normal.",
                    &["all", "normal", "stress"],
                ),
            ),
            ("action", named(action)),
            ("expires_at", expiry.with(json!({"examples": ["2030-01-31T18:00:00Z"]}))),
        ],
    )
}

fn web_target() -> Value {
    let path =
        text("{name} or * stands for one segment, and a final ** for any number.", 1..=2_048);
    let method = text("An HTTP method. GET covers HEAD.", 1..=2_048).with(
        json!({"pattern": "^[A-Za-z-]+$", "examples": ["GET", "POST", "PUT", "PATCH", "DELETE"]}),
    );
    let own = [
        ("methods", list("With none, every method matches.", 0..=32, method)),
        ("case_sensitive", flag("Whether /A differs from /a.")),
    ];
    let path = path.with(json!({"pattern": "^/[^?#]*$"}));
    object("An HTTP route.", &[("path", path)], &[own, conditions()].concat())
}

fn method_target() -> Value {
    let place = [
        ("interface", text("The interface's full name.", 1..=2_048)),
        ("method", text("A name for every overload, name(types) for one, or *.", 1..=2_048)),
    ];
    object("An interface method.", &place, &conditions())
}

fn conditions() -> [(&'static str, Value); 2] {
    [
        ("relation", choice("How the conditions are joined.", &["and", "or"])),
        ("conditions", list("With none, every call matches.", 0..=50, named("Condition"))),
    ]
}

fn condition() -> Value {
    let operators = [&ONE_VALUE[..], &MANY_VALUES, &NO_VALUE].concat();
    let scalar = json!({"type": ["string", "number", "boolean"]});
    let value_is = |schema: Value| json!({"required": ["value"], "properties": {"value": schema}});
    object(
        "A test of one key.",
        &[("key", named("Key")), ("op", words("How to compare it.", &operators))],
        &[("value", json!({"description": "What to compare it with."}))],
    )
    .with(json!({"allOf": [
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
