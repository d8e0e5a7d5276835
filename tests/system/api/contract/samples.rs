//! A validator that we did not write, and the reader, judge the same files.

use serde_json::{Value, json};
use tidegate_shared::file::{self, RulesFile};
use tidegate_shared::rule::Rule;

use super::{in_repository, printed_schema};
use crate::support::shop::blocking;

pub fn validator() -> impl Fn(&Value) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:tidegate:rules", printed_schema()).unwrap();
    let index = compiler.compile("urn:tidegate:rules", &mut schemas).unwrap();
    move |file| schemas.validate(file, index).map_err(|error| format!("{error:#}"))
}

pub fn file_of(rule: Value) -> Value {
    json!({"version": 1, "rules": [{"rule": rule}]})
}

/// A web rule, with some fields replaced.
fn rule(fields: Value) -> Value {
    let mut rule = json!({"name": "a", "type": "web", "targets": [{"path": "/a"}], "limits": [{"kind": "hint"}]});
    rule.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    rule
}

/// Every text under `dir` whose file's name ends with `extension`.
fn texts(dir: &str, extension: &str) -> Vec<String> {
    let (mut pending, mut found) = (vec![in_repository(dir)], Vec::new());
    while let Some(path) = pending.pop() {
        match path.read_dir() {
            Ok(_) if path.ends_with("node_modules") => {}
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            _ if path.extension().is_some_and(|it| it == extension) => {
                found.push(std::fs::read_to_string(path).unwrap());
            }
            _ => {}
        }
    }
    found
}

/// Every JSON object that is written out in a text, at any depth.
fn objects(text: &str) -> impl Iterator<Item = Value> {
    let first =
        |at: usize| serde_json::Deserializer::from_str(&text[at..]).into_iter().next()?.ok();
    text.match_indices('{').filter_map(move |(at, _)| first(at))
}

#[test]
fn the_schema_accepts_the_rules_and_files_in_the_docs() {
    let (validate, mut files) = (validator(), Vec::new());
    for page in texts("docs", "md") {
        let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        let yaml = blocks.filter_map(|block| file::value(block.as_bytes()).ok());
        for sample in objects(&page).chain(yaml) {
            if sample["version"] == 1 && sample["rules"].is_array() {
                files.push(sample);
            } else if sample["targets"].is_array() && sample["name"].is_string() {
                files.push(file_of(sample));
            }
        }
    }
    assert!(files.len() >= 3);
    for file in files {
        RulesFile::read(file.to_string().as_bytes()).unwrap();
        validate(&file).unwrap_or_else(|why| panic!("{file}: {why}"));
    }
}

#[test]
fn the_schema_accepts_every_valid_rule_or_part_of_one_in_the_tests_and_the_demo() {
    let sources = ["tests", "agent", "shared", "console"].map(|dir| texts(dir, "rs")).concat();
    let (validate, mut checked) = (validator(), 0);
    for sample in sources.iter().chain(&texts("console", "json")).flat_map(|text| objects(text)) {
        let mut readings = vec![sample.clone()];
        for base in [rule(json!({})), blocking("place")] {
            let parts = [
                ("limits", json!([sample])),
                ("targets", json!([sample])),
                ("action", sample.clone()),
            ];
            for (field, part) in parts {
                readings.push(base.clone());
                readings.last_mut().unwrap()[field] = part;
            }
        }
        // As it is stored: the reader also takes spellings, such as `Rate`, that editors should flag.
        for rule in readings.iter().filter_map(|json| Rule::from_json(json).ok()) {
            validate(&file_of(rule.to_json())).unwrap_or_else(|why| panic!("{sample}: {why}"));
            checked += 1;
        }
    }
    assert!(checked > 300, "{checked}");
}

#[test]
fn the_schema_refuses_what_the_reader_refuses() {
    let limit = |limit: Value| json!({"limits": [limit]});
    let condition =
        |condition: Value| json!({"targets": [{"path": "/a", "conditions": [condition]}]});
    let rules = [
        json!({"name": ""}),
        json!({"name": null}),
        json!({"nmae": "a"}),
        json!({"type": "method"}),
        json!({"mode": "shadow"}),
        json!({"targets": []}),
        json!({"targets": [{"path": "checkout"}]}),
        json!({"targets": [{"path": "/a?b=c"}]}),
        json!({"targets": [{"path": "/a", "methods": "GET"}]}),
        json!({"action": {"kind": "exception", "message": "m"}}),
        json!({"action": {"kind": "redirect", "url": "/b", "status": 200}}),
        json!({"action": {"kind": "json", "body": {}}}),
        condition(json!({"key": "headers.a", "op": "present"})),
        condition(json!({"key": "ip", "op": "eq"})),
        condition(json!({"key": "ip", "op": "cidr", "value": "10.0.0.0/8"})),
        condition(json!({"key": "ip", "op": "absent", "value": 1})),
        limit(json!({"kind": "qps", "threshold": 1})),
        limit(json!({"kind": "rate"})),
        limit(json!({"kind": "rate", "threshold": "1"})),
        limit(json!({"kind": "rate", "threshold": 1.5})),
        limit(json!({"kind": "rate", "threshold": 1, "burst": 2})),
        limit(json!({"kind": "rate", "threshold": 1, "scope": "region"})),
        limit(json!({"kind": "rate", "threshold": 1, "scope": "cluster", "algorithm": "queue"})),
        limit(json!({"kind": "rate", "threshold": 1, "strict": true})),
        limit(json!({"kind": "concurrency", "threshold": 1, "scope": "cluster"})),
        limit(json!({"kind": "breaker"})),
        limit(json!({"kind": "breaker", "slow_percent": 5})),
        limit(json!({"kind": "hint", "per": {"key": "ip", "overrides": {"10.0.0.1": 1}}})),
    ];
    let labelled = |settings: Value| json!({"version": 1, "rules": [{"label_settings": settings, "rule": rule(json!({}))}]});
    let files = [
        json!([]),
        json!({"rules": []}),
        json!({"version": 2, "rules": []}),
        json!({"version": 1, "rules": [rule(json!({}))]}),
        json!({"version": 1, "rules": [{"enabled": "yes", "rule": rule(json!({}))}]}),
        labelled(json!({"zone": "b"})),
        labelled(json!([{"labels": {"zone": "b"}}])),
        labelled(json!([{"labels": {}, "enabled": true}])),
        labelled(json!([{"labels": {"": "b"}, "enabled": true}])),
        labelled(json!([{"labels": {"zone": 1}, "enabled": true}])),
        json!({"version": 1, "rules": [], "behaviors": {"a": {"kind": "behavior", "name": "b"}}}),
    ];
    let validate = validator();
    validate(&file_of(rule(json!({"description": null, "action": null, "mode": null})))).unwrap();
    for file in rules.map(|fields| file_of(rule(fields))).into_iter().chain(files) {
        assert!(RulesFile::read(file.to_string().as_bytes()).is_err(), "the reader takes {file}");
        assert!(validate(&file).is_err(), "the schema takes {file}");
    }
}
