//! API groups: named sets of paths, which other rules use as their resource.

use std::cell::Cell;
use std::collections::HashMap;

use serde_json::{Value, json};

use super::common::{BOOKKEEPING, note_final_slash, path_test, whole_match};
use crate::convert::fields::Fields;
use crate::convert::note::Effect;
use crate::convert::source::Source;

#[derive(Default)]
pub(super) struct Groups<'a>(HashMap<String, Group<'a>>);

struct Group<'a> {
    source: &'a Source<'a>,
    /// A list, as JSON.
    targets: String,
    is_used: Cell<bool>,
}

#[derive(Clone, Copy)]
enum Strategy {
    Exact,
    Ant,
    Regex,
}

impl<'a> Groups<'a> {
    pub fn define(&mut self, source: &'a Source<'a>, definition: &Fields) {
        definition.allow_only(&[&["apiName", "predicateItems"], BOOKKEEPING]);
        definition.require(&["apiName"]);
        let targets: Vec<Value> =
            definition.list("predicateItems", 100).iter().filter_map(target).collect();
        if targets.is_empty() && !definition.is_left_out() {
            let why = "matches no path; with matchStrategy 1, end a pattern with /**";
            definition.leave_out("predicateItems", why);
        }
        if targets.iter().map(|target| target.to_string().len()).sum::<usize>() > 64 * 1024 {
            definition.leave_out("predicateItems", "is more than the 64 KiB that a rule holds");
        }
        let Some(name) = definition.text("apiName") else { return };
        let targets = Value::from(targets).to_string();
        match self.0.get(&name) {
            Some(first) if first.targets == targets => {}
            Some(_) => definition.leave_out("apiName", "is taken by an earlier group; rename one"),
            None => drop(self.0.insert(name, Group { source, targets, is_used: false.into() })),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Those of the group that `field` of `rule` names.
    pub fn targets(&self, rule: &Fields, field: &str, name: &str) -> Option<Vec<Value>> {
        let Some(group) = self.0.get(name) else {
            return rule.fail(field, "is not an API group in these files; add the groups' file");
        };
        group.is_used.set(true);
        if group.source.is_left_out() {
            return rule.fail(field, "is an API group that was left out");
        }
        serde_json::from_str(&group.targets).ok()
    }

    pub fn note_unused(&self) {
        for group in self.0.values().filter(|group| !group.is_used.get()) {
            let why = "is used by no rule in these files, and a group limits nothing by itself";
            group.source.note(Effect::Differs, "apiName", why);
        }
    }
}

fn target(item: &Fields) -> Option<Value> {
    item.allow_only(&[&["pattern", "matchStrategy"]]);
    item.require(&["pattern"]);
    let strategy = item.code("matchStrategy", &[Strategy::Exact, Strategy::Ant, Strategy::Regex]);
    let pattern = item.text("pattern")?;
    note_final_slash(item, "pattern", &pattern);
    let is_wild = pattern.contains(['*', '?', '{', '}']);
    let plain = || json!({"path": pattern, "case_sensitive": true});
    match strategy.unwrap_or(Strategy::Exact) {
        Strategy::Regex => Some(path_test("regex", &whole_match(&pattern))),
        _ if !pattern.starts_with('/') => item.fail("pattern", "must start with /"),
        Strategy::Exact if is_wild => {
            let why =
                "is compared letter by letter, as in Sentinel; wildcards need matchStrategy 1";
            item.differs("pattern", why);
            Some(path_test("eq", &pattern))
        }
        Strategy::Exact => Some(plain()),
        Strategy::Ant if !is_wild => {
            let why = "has no wildcard, so it matches nothing in Sentinel and is dropped; \
                       end it with /**";
            item.differs("pattern", why);
            None
        }
        Strategy::Ant if pattern.contains('{') && pattern.contains(':') => {
            item.fail("pattern", "holds a regular expression; write it all as one, with strategy 2")
        }
        Strategy::Ant if has_only_whole_wildcards(&pattern) => Some(plain()),
        Strategy::Ant => Some(path_test("regex", &ant_to_regex(&pattern))),
    }
}

/// Whether an Ant pattern is a target's path as it stands.
fn has_only_whole_wildcards(pattern: &str) -> bool {
    pattern.strip_suffix("/**").unwrap_or(pattern).split('/').all(|segment| {
        let name = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        segment == "*" || !name.unwrap_or(segment).contains(['*', '?', '{', '}'])
    })
}

fn ant_to_regex(pattern: &str) -> String {
    let mut regex = String::new();
    for segment in pattern.split('/').filter(|segment| !segment.is_empty()) {
        if segment == "**" {
            regex.push_str("(?:/.*)?");
            continue;
        }
        regex.push('/');
        let mut chars = segment.chars();
        while let Some(c) = chars.next() {
            match c {
                '*' => regex.push_str("[^/]*"),
                '?' => regex.push_str("[^/]"),
                '{' => {
                    chars.find(|c| *c == '}');
                    regex.push_str("[^/]*");
                }
                _ if r"\.+()|[]}^$".contains(c) => regex.extend(['\\', c]),
                _ => regex.push(c),
            }
        }
    }
    whole_match(&regex)
}
