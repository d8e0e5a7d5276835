//! How two versions of a rule differ, in the words of the form.

use std::collections::BTreeSet;

use askama::Template;
use askama::filters::HtmlSafe;
use serde_json::Value;
use tidegate_shared::rule::Rule;

use super::format::InputFormat;
use super::{Catalog, Form, FormInput, json};

/// The most that a list of changes shows of one text, and how much of that precedes the change.
const EXCERPT_CHARS: usize = 2_000;
const LEAD_CHARS: usize = 200;

/// A table of the fields that differ.
#[derive(Template)]
#[template(path = "difference.html")]
pub struct Difference {
    headings: [&'static str; 2],
    changes: Vec<ChangedField>,
}

impl HtmlSafe for Difference {}

struct ChangedField {
    rows: String,
    label: &'static str,
    texts: [String; 2],
}

impl Difference {
    pub fn none(headings: [&'static str; 2]) -> Self {
        Self { headings, changes: Vec::new() }
    }

    /// Adds a row, if its two texts differ.
    pub fn with(mut self, label: &'static str, texts: [String; 2]) -> Self {
        if texts[0] != texts[1] {
            self.changes.push(ChangedField { rows: String::new(), label, texts });
        }
        self
    }

    /// For a page of many: of a long text, only the part in which it first differs.
    pub fn in_excerpts(mut self) -> Self {
        for ChangedField { texts, .. } in &mut self.changes {
            if texts.iter().any(|text| text.chars().nth(EXCERPT_CHARS).is_some()) {
                let same = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b);
                let start = same.count().saturating_sub(LEAD_CHARS);
                *texts = texts.each_ref().map(|text| excerpt(text, start));
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn between(old: &Rule, new: &Rule, headings: [&'static str; 2]) -> Self {
        let sides = [old, new].map(|rule| {
            let json = rule.to_json();
            (Form::for_rule(FormInput::of_rule(&json), "", Catalog::default()), json)
        });
        let mut seen = BTreeSet::new();
        let fields = sides.iter().rev().flat_map(|(form, _)| &form.offer.fields);
        let changes = fields.filter(|field| seen.insert(&field.path)).filter_map(|field| {
            let values = sides.each_ref().map(|(_, json)| json::at(json, &field.path));
            let mut texts = sides.each_ref().map(|(form, _)| in_words(form, &field.path));
            if values[0] == values[1] {
                return None;
            } else if texts[0] == texts[1] {
                // The difference is one that a field cannot show, such as a line ending.
                texts = values.map(Value::to_string);
            }
            Some(ChangedField { rows: field.rows.clone(), label: field.label, texts })
        });
        Self { headings, changes: changes.collect() }
    }
}

fn excerpt(text: &str, start: usize) -> String {
    let mut rest = text.chars().skip(start);
    let mut shown = String::from_iter((start > 0).then_some('…'));
    shown.extend(rest.by_ref().take(EXCERPT_CHARS));
    shown.extend(rest.next().map(|_| '…'));
    shown
}

/// Empty if this version has no such field.
fn in_words(form: &Form, path: &str) -> String {
    let Some(field) = form.field(path).filter(|field| !field.is_spare) else {
        return String::new();
    };
    match (field.format, form.input.get(path)) {
        (InputFormat::Choice, text) => {
            field.choices.iter().find(|(value, _)| *value == text).map_or(text, |(_, label)| label)
        }
        (InputFormat::Flag, "") => "No",
        (InputFormat::Flag, _) => "Yes",
        (_, "") => "(default)",
        (_, text) => text,
    }
    .to_owned()
}
