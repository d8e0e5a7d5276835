//! The difference between a file and an app, for a person to read.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use tidegate_shared::file::LabelSettings;
use tidegate_shared::rule::with_commas;

use crate::apps::commands::Verb;
use crate::cli::output::plain;

/// The console's answer to a diff or an apply.
#[derive(Deserialize)]
pub(super) struct Report {
    pub changes: bool,
    same: usize,
    rules: Vec<ReportedStep>,
    behaviors: Vec<ReportedStep>,
}

#[derive(Deserialize)]
struct ReportedStep {
    name: String,
    verb: Verb,
    sentence: String,
    before: Value,
    after: Value,
    by_hand: bool,
    canaries: Vec<String>,
    ends_canaries: bool,
    #[serde(default)]
    ends_canaries_on: Vec<String>,
    #[serde(default)]
    unmatched_labels: Vec<String>,
    #[serde(default)]
    label_settings: LabelSettings,
    machines: BTreeMap<String, bool>,
}

impl Report {
    pub fn as_diff(&self) -> String {
        let [add, change, remove] = self.counts();
        let summary = match self.changes {
            true => format!("{add} to add, {change} to change, {remove} to remove"),
            false => "Nothing to change".to_owned(),
        };
        self.text(&summary, "applying this needs --force")
    }

    pub fn as_applied(&self) -> String {
        let [added, changed, removed] = self.counts();
        let summary = match self.changes {
            true => format!("Added {added}, changed {changed}, removed {removed}"),
            false => "Nothing changed".to_owned(),
        };
        self.text(&summary, "--force undid that")
    }

    fn counts(&self) -> [String; 3] {
        [Verb::Add, Verb::Change, Verb::Remove].map(|verb| {
            let steps = self.rules.iter().chain(&self.behaviors);
            with_commas(steps.filter(|step| step.verb == verb).count() as u64)
        })
    }

    fn text(&self, summary: &str, of_force: &str) -> String {
        let behaviors = self.behaviors.iter().map(|step| ("behaviour", step));
        let mut text = String::new();
        for (kind, step) in behaviors.chain(self.rules.iter().map(|step| ("rule", step))) {
            let sign = match step.verb {
                Verb::Add => '+',
                Verb::Change => '~',
                Verb::Remove => '-',
                Verb::Same | Verb::Keep => '=',
            };
            text += &format!("{sign} {kind} \"{}\"\n", plain(&step.name));
            text.extend(step.notes(of_force).iter().map(|note| format!("    {}\n", plain(note))));
        }
        format!("{text}{summary}; {} the same.\n", with_commas(self.same as u64))
    }
}

impl ReportedStep {
    fn notes(&self, of_force: &str) -> Vec<String> {
        let mut notes = Vec::new();
        match self.verb {
            Verb::Add | Verb::Remove => notes.push(self.sentence.clone()),
            Verb::Change => compare("", &self.before, &self.after, &mut notes),
            Verb::Keep if self.before.is_null() => notes.push("is only a canary, and stays".into()),
            Verb::Keep => notes.push("is not in the file, and stays".into()),
            Verb::Same => {}
        }
        let [old, new] = [&self.before, &self.after]
            .map(|it| LabelSettings::deserialize(&it["label_settings"]).unwrap_or_default());
        if self.verb == Verb::Add && self.after["enabled"] == false && !new.any_says(true) {
            notes.push("is disabled, since the file does not say `enabled: true`".into());
        }
        if old != new {
            notes.push(format!("label settings: {} -> {}", in_words(&old), in_words(&new)));
        }
        notes.extend(self.unmatched_labels.iter().map(|it| format!("no machine has {it} yet")));
        if !self.ends_canaries_on.is_empty() {
            let machines = listed(self.ends_canaries_on.iter().cloned());
            notes.push(format!("its canary ends on {machines}, and goes on anywhere else"));
        } else if !self.canaries.is_empty() {
            let fate = if self.ends_canaries { "ends" } else { "goes on" };
            notes.push(format!("its canary on {} {fate}", listed(self.canaries.iter().cloned())));
        }
        let fate = if self.verb == Verb::Remove { "go with it" } else { "stay" };
        if !self.label_settings.is_empty() {
            notes.push(format!("label settings {fate}: {}", in_words(&self.label_settings)));
        }
        if !self.machines.is_empty() {
            let settings = self.machines.iter().map(|(machine, enabled)| {
                format!("{} on {machine}", if *enabled { "enabled" } else { "disabled" })
            });
            notes.push(format!("machines' own settings {fate}: {}", listed(settings)));
        }
        if self.by_hand {
            let done = if self.before.is_null() { "removed" } else { "added or changed" };
            notes.push(format!("! was {done} by hand; {of_force}"));
        }
        notes
    }
}

fn in_words(settings: &LabelSettings) -> String {
    let words = Vec::from_iter(settings.iter().map(ToString::to_string));
    if words.is_empty() { "(none)".to_owned() } else { words.join(", ") }
}

/// Adds a line for each field that differs.
fn compare(path: &str, old: &Value, new: &Value, lines: &mut Vec<String>) {
    match (old, new) {
        _ if old == new || path == "label_settings" => {}
        (Value::Object(a), Value::Object(b)) => {
            for name in BTreeSet::from_iter(a.keys().chain(b.keys())) {
                let path = match path {
                    "" | "rule" => name.clone(),
                    _ => format!("{path}.{name}"),
                };
                compare(&path, &old[name], &new[name], lines);
            }
        }
        // In lists of unlike length, one more item would show as a change to all that follow.
        (Value::Array(a), Value::Array(b)) if a.len() != b.len() => {
            let [a, b] =
                [a, b].map(|items| BTreeSet::from_iter(items.iter().map(Value::to_string)));
            lines.extend(a.difference(&b).map(|item| format!("{path}: - {item}")));
            lines.extend(b.difference(&a).map(|item| format!("{path}: + {item}")));
            if a == b {
                lines.push(format!("{path}: {old} -> {new}"));
            }
        }
        (Value::Array(a), Value::Array(b)) => {
            for (index, (old, new)) in a.iter().zip(b).enumerate() {
                compare(&format!("{path}[{index}]"), old, new, lines);
            }
        }
        _ => {
            let shown = |it: &Value| if it.is_null() { "(default)".into() } else { it.to_string() };
            lines.push(format!("{path}: {} -> {}", shown(old), shown(new)));
        }
    }
}

/// The first few, so that a large fleet does not bury the difference.
fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 10;
    let more = items.len().saturating_sub(SHOWN);
    let shown = Vec::from_iter(items.take(SHOWN)).join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}
