//! Holds the schema to the reader, by asking the reader: its errors list the fields and words that
//! it knows, and it accepts or refuses a number at each bound.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tidegate_shared::description::Description;
use tidegate_shared::file::RulesFile;
use tidegate_shared::rule::{Action, Problems, Rule};

/// A definition, and a least document that holds an instance of it at `pointer`.
struct Probe {
    schema: Value,
    document: Value,
    pointer: &'static str,
    read: fn(&Value) -> Result<Value, Problems>,
}

fn probes() -> Vec<Probe> {
    let definitions = super::of_rules();
    let in_rule = |name: &str, pointer: &'static str, document: Value| Probe {
        schema: definitions[name].clone(),
        document,
        pointer,
        read: |json| Rule::from_json(json).map(|rule| rule.to_json()),
    };
    let rule = |call_type, target: Value, limit: Value| json!({"name": "a", "type": call_type, "targets": [target], "limits": [limit]});
    let web = |limit| rule("web", json!({"path": "/a"}), limit);
    let hint = || json!({"kind": "hint"});
    let method = || rule("method", json!({"interface": "I", "method": "m"}), hint());
    let condition = json!({"path": "/a", "conditions": [{"key": "ip", "op": "present"}]});
    let per = json!({"kind": "rate", "threshold": 1, "per": {"key": "ip"}});
    let mut probes = vec![
        in_rule("WebRule", "", web(hint())),
        in_rule("MethodRule", "", method()),
        in_rule("WebTarget", "/targets/0", web(hint())),
        in_rule("MethodTarget", "/targets/0", method()),
        in_rule("Condition", "/targets/0/conditions/0", rule("web", condition, hint())),
        in_rule("Per", "/limits/0/per", web(per)),
    ];
    // The definition of the kind `rate` is `RateLimit`.
    let name = |instance: &Value, suffix: &str| {
        let (initial, rest) = instance["kind"].as_str().unwrap().split_at(1);
        initial.to_uppercase() + rest + suffix
    };
    for limit in [
        json!({"kind": "rate", "threshold": 1}),
        json!({"kind": "rate", "threshold": 1, "algorithm": "queue"}),
        json!({"kind": "rate", "threshold": 1, "algorithm": "token_bucket"}),
        json!({"kind": "concurrency", "threshold": 1}),
        json!({"kind": "heap", "threshold_mb": 1}),
        json!({"kind": "cpu", "threshold_percent": 1}),
        json!({"kind": "breaker", "error_count": 1, "slow_percent": 1, "slow_ms": 1}),
        hint(),
        json!({"kind": "dependencies"}),
        json!({"kind": "storage", "store": "s"}),
    ] {
        probes.push(in_rule(&name(&limit, "Limit"), "/limits/0", web(limit)));
    }
    let bare = ["default", "empty", "text", "json", "xml", "value"].map(|it| json!({"kind": it}));
    let others =
        [json!({"kind": "redirect", "url": "/b"}), json!({"kind": "exception", "message": "m"})];
    for action in bare.into_iter().chain(others) {
        let read = |json: &Value| Action::from_json(json).map(|action| json!(action));
        probes.push(Probe { read, ..in_rule(&name(&action, "Action"), "", action) });
    }
    let mut with_behavior = web(hint());
    with_behavior["action"] = json!({"kind": "behavior", "name": "b"});
    probes.push(in_rule("BehaviorAction", "/action", with_behavior));

    let calls = [
        json!({"type": "web", "uri": "/"}),
        json!({"type": "method", "interface": "I", "method": "m"}),
    ];
    for (index, document) in calls.into_iter().enumerate() {
        let mut schema = super::calls::call()["oneOf"][index].take();
        // The route takes it out before the reader sees the call.
        schema["properties"].as_object_mut().unwrap().remove("machine");
        let read = |json: &Value| Description::from_json(json).map(|_| Value::Null);
        probes.push(Probe { schema, document, pointer: "", read });
    }
    probes
}

impl Probe {
    fn with(&self, field: &str, value: Value) -> Result<Value, Problems> {
        let mut document = self.document.clone();
        document.pointer_mut(self.pointer).unwrap()[field] = value;
        (self.read)(&document)
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.schema["properties"].as_object().unwrap().iter()
    }

    /// Without those that cannot go with the rest of this instance, whatever their value.
    fn usable_fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        let algorithm = self.document["limits"][0]["algorithm"].as_str();
        self.fields().filter(move |(field, _)| match field.as_str() {
            "burst" => algorithm == Some("token_bucket"),
            "max_wait_ms" => algorithm == Some("queue"),
            _ => true,
        })
    }
}

/// The list that ends a message, after `lead`.
fn listed(message: &str, lead: &str) -> BTreeSet<String> {
    let list = message.split_once(lead).unwrap_or_else(|| panic!("no list in: {message}")).1;
    list.split(", ").map(str::to_owned).collect()
}

fn texts(list: &Value) -> BTreeSet<String> {
    list.as_array().unwrap().iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

#[test]
fn every_object_has_the_readers_fields_and_requires_the_same() {
    for probe in probes() {
        let unknown = probe.with("?", json!(1)).unwrap_err();
        let fields = probe.fields().map(|(name, _)| name.clone()).collect();
        assert_eq!(listed(&unknown.first().message, "the fields are: "), fields);
        let needed = fields.into_iter().filter(|field| probe.with(field, Value::Null).is_err());
        // The breaker's pair is needed only with each other.
        let needed: BTreeSet<_> = needed.filter(|field| !field.starts_with("slow_")).collect();
        assert_eq!(needed, texts(&probe.schema["required"]), "{}", probe.document);
    }
}

#[test]
fn a_rules_file_has_the_readers_fields() {
    let schema = super::of_rules_file();
    let entry = &schema["properties"]["rules"]["items"];
    for (schema, file) in [
        (&schema, json!({"version": 1, "?": 1})),
        (entry, json!({"version": 1, "rules": [{"?": 1}]})),
    ] {
        let faults = RulesFile::read(file.to_string().as_bytes()).unwrap_err();
        let unknown = faults.all().iter().find(|fault| fault.field.ends_with('?')).unwrap();
        let fields = schema["properties"].as_object().unwrap().keys().cloned().collect();
        assert_eq!(listed(&unknown.message, "the fields are: "), fields);
    }
}

#[test]
fn every_choice_and_kind_has_the_readers_words() {
    let definitions = super::of_rules();
    let kinds = |suffix: &str| -> BTreeSet<String> {
        let fellows =
            definitions.as_object().unwrap().iter().filter(|(name, _)| name.ends_with(suffix));
        let kinds = fellows.filter_map(|(_, schema)| schema.pointer("/properties/kind/enum"));
        kinds.flat_map(texts).collect()
    };
    for probe in probes() {
        for (field, schema) in probe.fields() {
            let expected = match field.as_str() {
                "kind" if probe.pointer == "/limits/0" => kinds("Limit"),
                "kind" => kinds("Action"),
                "type" => texts(&json!(["web", "method"])),
                _ if schema["enum"][0].is_string() => texts(&schema["enum"]),
                _ => continue,
            };
            let wrong = probe.with(field, json!("?")).unwrap_err();
            assert_eq!(listed(&wrong.first().message, "must be one of: "), expected, "{field}");
        }
    }
}

#[test]
fn every_number_has_the_readers_bounds() {
    let mut checked = 0;
    for probe in probes() {
        for (field, schema) in probe.usable_fields() {
            let Some((least, most)) = schema["minimum"].as_i64().zip(schema["maximum"].as_i64())
            else {
                continue;
            };
            let accepted =
                [least - 1, least, most, most + 1].map(|it| probe.with(field, it.into()).is_ok());
            assert_eq!(accepted, [false, true, true, false], "{field} in {}", probe.document);
            checked += 1;
        }
    }
    assert!(checked > 30);
}

#[test]
fn every_default_is_the_readers() {
    for probe in probes() {
        for (field, schema) in probe.usable_fields() {
            if let Some(default) = schema.get("default") {
                assert_eq!(
                    probe.with(field, default.clone()),
                    probe.with(field, Value::Null),
                    "{field}"
                );
            }
        }
    }
}
