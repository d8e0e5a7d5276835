//! Holds the reader, the schema and the form to each other, for whatever limits the tables define.

mod samples;

use std::collections::BTreeSet;
use std::path::Path;

use samples::Sampler;
use serde_json::{Value, json};
use tidegate_shared::rule::fields::{FieldTable, ValueType};
use tidegate_shared::rule::{CallType, LIMIT_KINDS, Rule};

use crate::api::contract::samples::{file_of, validator};
use crate::support::visitor::Visitor;
use crate::support::{TestApp, text};

const SEEDS: std::ops::Range<u64> = 0..2_000;

/// Errors from a kind's `check` that samples can meet. JSON Schema cannot compare two fields.
const BEYOND_THE_SCHEMA: [&str; 3] =
    ["is more than the limit ever holds", "is too small to lease", "is over the highest limit"];

#[test]
fn the_schema_and_the_reader_give_every_limit_the_same_verdict() {
    let validate = validator();
    for kind in LIMIT_KINDS.iter() {
        let (mut accepted, mut sole_faults) = (0, BTreeSet::new());
        for seed in SEEDS {
            let rule = Sampler::new(seed).rule(kind);
            let problems = Rule::from_json(&rule).err();
            let mut faults = Vec::from_iter(problems.iter().flat_map(|it| it.all()));
            faults.retain(|it| !BEYOND_THE_SCHEMA.iter().any(|why| it.message.starts_with(why)));
            let verdict = validate(&file_of(rule.clone()));
            assert_eq!(verdict.is_ok(), faults.is_empty(), "{rule}\n{faults:?}\n{verdict:?}");
            match faults[..] {
                [] => accepted += 1,
                [fault] => drop(sole_faults.insert(fault.message.clone())),
                _ => {}
            }
        }
        assert!(accepted > 100, "only {accepted} samples of {} are valid", kind.word);
        for why in kind.table.constraints.iter().flat_map(|constraint| &constraint.why) {
            assert!(sole_faults.contains(why), "no sample fails only because it {why}");
        }
    }
}

#[tokio::test]
async fn every_field_of_every_kind_survives_a_save_through_the_form() {
    let app = TestApp::start().await;
    app.add_app("shop").await;
    let visitor = Visitor::log_in(&app).await;
    for kind in LIMIT_KINDS.iter() {
        let mut unsaved = BTreeSet::new();
        for call_type in [CallType::Web, CallType::Method] {
            let all = settings(kind.table, kind.table, call_type, "/limits/0");
            unsaved.extend(all.into_iter().map(|setting| (call_type.as_str(), setting)));
        }
        // Most samples of a kind with many constraints break one, so it takes more to cover it.
        for seed in SEEDS.start..10 * SEEDS.end {
            if unsaved.is_empty() {
                break;
            }
            let mut rule = Sampler::new(seed).rule(kind);
            rule["name"] = format!("{}-{seed}", kind.word).into();
            let Ok(rule) = Rule::from_json(&rule).map(|rule| rule.to_json()) else { continue };
            let holds = |(call_type, (pointer, word)): &(&str, (String, Option<&str>))| {
                let value = rule.pointer(pointer).filter(|it| **it != json!([]));
                rule["type"] == *call_type
                    && value.is_some_and(|it| word.is_none_or(|word| it == word))
            };
            if unsaved.extract_if(.., holds).count() == 0 {
                continue;
            }
            let stored = app.post("/apps/shop/rules", json!({"rule": rule})).await.ok();
            let path = format!("/apps/shop/rules/{}", text(&stored["id"]));
            let edit = format!("{path}/edit");
            let fields = visitor.get(&edit).await.fields();
            visitor.follow(visitor.press(&edit, &fields, "submit").await).await;
            let saved = app.get(&path).await.ok();
            assert_ne!(saved["revision"], stored["revision"]);
            assert_eq!(saved["rule"], rule);
        }
        assert!(unsaved.is_empty(), "no sample of {} has {unsaved:?}", kind.word);
    }
}

/// A JSON pointer to each field that can be set, and for a choice one for each further word.
fn settings(
    limit: &FieldTable,
    table: &FieldTable,
    call_type: CallType,
    at: &str,
) -> Vec<(String, Option<&'static str>)> {
    let fields =
        table.fields.iter().filter(|it| it.value_type.why_unfit(limit, call_type).is_none());
    let each = fields.flat_map(|field| {
        let pointer = format!("{at}/{}", field.name);
        match &field.value_type {
            ValueType::Object(inner) => settings(limit, inner, call_type, &pointer),
            ValueType::Word(all) => (all.iter())
                .filter(|it| field.default != Some(Value::from(it.word)))
                .map(|it| (pointer.clone(), Some(it.word)))
                .collect(),
            _ => vec![(pointer, None)],
        }
    });
    each.collect()
}

/// Clippy denies wildcard arms in these two, so the compiler finds every place for a new kind.
#[test]
fn only_two_files_name_a_kind_of_limit_or_limiter() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut left = Vec::from(["agent/src", "console/src", "shared/src"].map(|it| root.join(it)));
    let mut found = BTreeSet::new();
    while let Some(path) = left.pop() {
        if path.is_dir() {
            left.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let source = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        let mut paths = source.split(|c: char| !c.is_alphanumeric() && c != ':');
        let names_a_variant = paths.any(|path| match path.rsplit("::").collect::<Vec<_>>()[..] {
            [variant, "Limit" | "Limiter", ..] => variant.starts_with(char::is_uppercase),
            _ => false,
        });
        if names_a_variant
            || ["impl Limit {", "impl Limiter {"].iter().any(|it| source.contains(it))
        {
            assert!(!source.contains("matches!(self"), "{path:?} hides a wildcard");
            found.insert(path.strip_prefix(root).unwrap().to_owned());
        }
    }
    assert_eq!(found, ["shared/src/limit.rs", "shared/src/rule/limit.rs"].map(Into::into).into());
}
