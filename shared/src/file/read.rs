//! From a parsed document to rules and behaviours. Each is read by itself, so that one's faults
//! never hide another's.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use serde_json::Value;

use super::fault::FaultList;
use super::labels::LabelSettings;
use super::piece::{Reader, push_name};
use super::tree::Tree;
use crate::rule::read::{Node, Object, Origin, document};
use crate::rule::{
    Action, Lookalike, MAX_APP_REGEX_BYTES, MAX_BEHAVIORS, MAX_RULES, Problems, Rule,
    check_behavior_name, with_commas,
};

pub(super) const VERSION: u64 = 1;
/// Keys and values in the `value` of all actions. A rule keeps each in over a hundred bytes.
const MAX_FREE_VALUES: usize = 200_000;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct FileRule {
    /// False if the file leaves it out.
    pub enabled: bool,
    /// None if the file leaves them out, and then an apply leaves the app's alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_settings: Option<LabelSettings>,
    pub rule: Rule,
}

/// `json` is the outline of `tree`. What it returns is whole only if it noted nothing.
pub(super) fn file(
    origin: Origin,
    tree: &Tree,
    json: &Value,
    reader: &mut Reader,
) -> (BTreeMap<String, Action>, Vec<FileRule>, Vec<String>) {
    let (mut actions, mut read, mut keep) = Default::default();
    let notes = &mut reader.notes;
    if json.is_null() {
        notes.add("", "is empty; a rules file holds `version: 1` and a list of `rules`");
    } else if is_lone_rule(json) {
        let why = "is one rule, and a rules file holds `version: 1` and a list of `rules`; \
                   put it in that list as `- rule:`";
        notes.add("", why);
    } else if !json.is_object() {
        let why = "is not a rules file, which holds `version: 1` and a list of `rules`; \
                   `tidegate convert` makes one from Sentinel's or Guardian's files";
        notes.add("", why);
    } else if json["version"].as_u64().is_some_and(|version| version > VERSION) {
        notes.add("version", "is newer than this program, which reads version 1; upgrade it");
    } else {
        envelope(json, "", notes, |object| keep = top(object));
        let saved = tree.field("behaviors").map_or(&[][..], Tree::fields);
        let entries = tree.field("rules").map_or(&[][..], Tree::items);
        if origin == Origin::Input && free_values(saved, entries) > MAX_FREE_VALUES {
            let why = "has more than 200,000 keys and values in its actions' `value` fields; \
                       split it, or share them as behaviors";
            notes.add("", why);
        } else {
            actions = behaviors(origin, saved, reader);
            read = rules(origin, entries, &actions, reader);
        }
    }
    (actions, read, keep)
}

fn free_values(saved: &[(Box<str>, Tree)], entries: &[Tree]) -> usize {
    let of_rules = entries.iter().filter_map(|entry| entry.field("rule")?.field("action"));
    let actions = saved.iter().map(|(_, action)| action).chain(of_rules);
    actions.filter_map(|action| action.field("value")).map(Tree::count).sum()
}

/// Reads a file that is one rule, with nothing around it.
pub(super) fn lone_rule(json: &Value, notes: &mut FaultList) -> Option<Rule> {
    Rule::from_input(json).inspect_err(|problems| notes.add_all("", "rule", problems)).ok()
}

pub(super) fn is_lone_rule(json: &Value) -> bool {
    let has = |fields: &[&str]| fields.iter().any(|field| json.get(field).is_some());
    !has(&["version", "rules"]) && has(&["name", "type", "targets", "limits"])
}

/// Returns `keep`.
fn top(object: &Object) -> Vec<String> {
    let expect =
        |node: &Node, holds: bool, why: &str| if holds { Some(()) } else { node.fail(why) };
    object.required("version", |it| match it.value.as_f64() {
        Some(1.0) => Some(()),
        _ => it.fail_unquoted("must be 1"),
    });
    object.optional("behaviors", |it| {
        expect(it, it.value.is_object(), "must give each name an action")
    });
    object.required("rules", |it| expect(it, it.value.is_array(), "must be a list"));
    // Editors find a JSON file's schema by it.
    object.skip(&["$schema"]);
    object.or_default("keep", |it| it.list(0..=MAX_RULES, |name| name.text(1..=256)))
}

/// Checks the fields of an object that is around rules.
fn envelope(json: &Value, path: &str, notes: &mut FaultList, check: impl FnOnce(&Object)) {
    let fields = |object: &Object| {
        check(object);
        Some(())
    };
    if let Err(problems) = document(json, "", |node| node.object(fields)) {
        notes.add_all(path, "", &problems);
    }
}

fn behaviors(
    origin: Origin,
    saved: &[(Box<str>, Tree)],
    reader: &mut Reader,
) -> BTreeMap<String, Action> {
    let (mut actions, mut names) = (BTreeMap::new(), HashSet::new());
    if !fits("behaviors", saved.len(), MAX_BEHAVIORS, &mut reader.notes) {
        return actions;
    }
    for (name, action) in saved {
        let mut path = "behaviors".to_owned();
        push_name(&mut path, name);
        if !names.insert(name) {
            reader.note_repeat(action, &path);
            continue;
        }
        if origin == Origin::Input {
            reader.note_rounding(Some(action), &path);
        }
        let Some(action) = &reader.piece(action, &path) else { continue };
        let notes = &mut reader.notes;
        if let Err(why) = check_behavior_name(name) {
            notes.add(&path, format!("its name {why}"));
        } else if let Some(why) =
            Lookalike::unseen_in_ascii(name).filter(|_| origin == Origin::Input)
        {
            notes.add(&path, format!("its name {why}"));
        }
        match Action::from_origin(origin, action) {
            Ok(action) => drop(actions.insert(name.to_string(), action)),
            Err(problems) => notes.add_all(&path, "action", &problems),
        }
    }
    actions
}

fn rules(
    origin: Origin,
    entries: &[Tree],
    behaviors: &BTreeMap<String, Action>,
    reader: &mut Reader,
) -> Vec<FileRule> {
    let (mut read, mut names, mut regex_bytes) = (Vec::new(), HashSet::new(), 0);
    if !fits("rules", entries.len(), MAX_RULES, &mut reader.notes) {
        return read;
    }
    for (index, entry) in entries.iter().enumerate() {
        let (path, mut label_settings) = (format!("rules[{index}]"), None);
        if origin == Origin::Input {
            let action = entry.field("rule").and_then(|rule| rule.field("action"));
            reader.note_rounding(action, &format!("{path}.rule.action"));
        }
        let Some(entry) = &reader.piece(entry, &path) else { continue };
        let notes = &mut reader.notes;
        envelope(entry, &path, notes, |object| {
            object.optional("enabled", |node| node.flag());
            label_settings = object.optional("label_settings", LabelSettings::read);
            object.required("rule", |_| Some(()));
        });
        let (json, path) = (&entry["rule"], path + ".rule");
        if json["name"].as_str().is_some_and(|name| !names.insert(name.trim().to_owned())) {
            notes.add(&format!("{path}.name"), "is also that of an earlier rule; rename one");
        }
        let rule = Rule::from_origin(origin, json);
        regex_bytes += rule.as_ref().map_or_else(Problems::regex_bytes, |rule| rule.regex_bytes());
        if regex_bytes > MAX_APP_REGEX_BYTES {
            let why = "takes the file past 64 MiB of compiled regexes, so the rest was not read; \
                       use fewer, or smaller counts in repetitions such as {100}";
            notes.add(&path, why);
            break;
        }
        let rule = match rule {
            Ok(rule) => rule,
            Err(_) if json.is_null() => continue,
            Err(problems) => {
                notes.add_all(&path, "rule", &problems);
                continue;
            }
        };
        if let Some(action) = rule.behavior().and_then(|name| behaviors.get(name))
            && let Err(problems) = rule.accepts(action)
        {
            notes.add_all(&path, "rule", &problems);
        }
        read.push(FileRule { enabled: entry["enabled"] == true, label_settings, rule });
    }
    read
}

fn fits(field: &str, count: usize, most: usize, notes: &mut FaultList) -> bool {
    if count > most {
        let [count, most] = [count, most].map(|it| with_commas(it as u64));
        notes.add(field, format!("has {count} items, and the most is {most}"));
    }
    count <= most
}
