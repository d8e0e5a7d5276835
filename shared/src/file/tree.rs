//! A parsed file that remembers its lines. YAML and JSON both become one.

use std::ops::Range;

use serde_json::{Map, Value};

use super::fault::FaultList;

pub const MAX_FILE_BYTES: usize = 16 << 20;
/// Room for the deepest `value` that an action may hold.
pub(super) const MAX_DEPTH: usize = 40;
pub(super) const TOO_DEEP: &str = "is nested more than 40 deep; flatten it";
/// A value of two bytes takes a hundred in memory.
pub(super) const MAX_VALUES: usize = 2_000_000;
pub(super) const TOO_MANY: &str = "has more than 2,000,000 keys and values; split it";

pub(super) struct Tree {
    /// For the value of a field, the line of its name.
    pub line: usize,
    pub shape: Shape,
}

pub(super) enum Shape {
    /// With its bytes in the file, if it is unquoted YAML which may read back as other text.
    Scalar(Value, Option<Range<u32>>),
    List(Vec<Tree>),
    /// In the file's order, and with any repeated names.
    Fields(Vec<(String, Tree)>),
}

impl Tree {
    /// The plain value. It notes what that would hide: repeated names, and changed spellings.
    pub fn to_value(&self, text: &str, notes: &mut FaultList) -> Value {
        self.value_at(text, &mut String::new(), false, notes)
    }

    /// An action's `value` is free data, even where it looks like a condition or like headers.
    fn value_at(
        &self,
        text: &str,
        path: &mut String,
        is_free: bool,
        notes: &mut FaultList,
    ) -> Value {
        let length = path.len();
        match &self.shape {
            Shape::Scalar(value, _) => value.clone(),
            Shape::List(items) => {
                Value::from_iter(items.iter().enumerate().map(|(index, item)| {
                    path.push_str(&format!("[{index}]"));
                    let value = item.value_at(text, path, is_free, notes);
                    path.truncate(length);
                    value
                }))
            }
            Shape::Fields(fields) => {
                let mut object = Map::with_capacity(fields.len());
                let is_action = !is_free && has_a_kind(fields);
                for (name, field) in fields {
                    push_name(path, name);
                    if let (true, "headers", Shape::Fields(headers)) =
                        (is_action, &**name, &field.shape)
                    {
                        headers
                            .iter()
                            .for_each(|(_, value)| value.note_spellings(text, path, notes));
                    }
                    if object.contains_key(name) {
                        notes.add_on(Some(field.line), path, "is given twice; remove one");
                    } else {
                        let is_free = is_free || (is_action && name == "value");
                        object.insert(name.clone(), field.value_at(text, path, is_free, notes));
                    }
                    path.truncate(length);
                }
                if compares_text(&object) && !is_free {
                    for (_, value) in fields.iter().filter(|(name, _)| name == "value") {
                        value.note_spellings(text, &format!("{path}.value"), notes);
                    }
                }
                object.into()
            }
        }
    }

    /// To YAML, `1.10` is the number 1.1. A condition or a header would lose version 1.10.
    fn note_spellings(&self, text: &str, path: &str, notes: &mut FaultList) {
        match &self.shape {
            Shape::Scalar(value, Some(span)) => {
                let read = crate::call::text_of(value);
                let can_quote = |it: &&str| it.len() <= 128 && !it.contains(char::is_control);
                let spelling = text.get(span.start as usize..span.end as usize).filter(can_quote);
                let Some(spelling) = spelling.filter(|it| *it != read) else { return };
                let why =
                    format!("YAML reads {spelling} as {read}; write \"{spelling}\" or {read}");
                notes.add_on(Some(self.line), path, why);
            }
            Shape::List(items) => items.iter().for_each(|it| it.note_spellings(text, path, notes)),
            _ => {}
        }
    }

    /// The line of a path such as `rules[2].rule.name`, or of as much of it as there is.
    pub fn line_of(&self, path: &str) -> usize {
        let step = match &self.shape {
            Shape::Scalar(..) => None,
            Shape::List(items) => (path.strip_prefix('[').and_then(|path| path.split_once(']')))
                .and_then(|(index, rest)| Some((items.get(index.parse::<usize>().ok()?)?, rest))),
            Shape::Fields(fields) => {
                let path = path.strip_prefix('.').unwrap_or(path);
                // No valid object has more, and each fault searches again.
                let steps = fields.iter().take(1_000).filter_map(|(name, field)| {
                    let rest = path.strip_prefix(name.as_str())?;
                    (rest.is_empty() || rest.starts_with(['.', '['])).then_some((field, rest))
                });
                steps.min_by_key(|(_, rest)| rest.len())
            }
        };
        step.map_or(self.line, |(next, rest)| next.line_of(rest))
    }
}

/// Extends a path by a name from the file, cut short and safe to print.
pub(super) fn push_name(path: &mut String, name: &str) {
    // The names of overrides may be secrets.
    if path.ends_with(".per.overrides") {
        return;
    }
    if !path.is_empty() {
        path.push('.');
    }
    path.extend(name.chars().take(128).flat_map(char::escape_debug));
}

/// Whether an object says its `kind`, as an action does.
fn has_a_kind(fields: &[(String, Tree)]) -> bool {
    fields.iter().any(|(name, field)| name == "kind" && matches!(field.shape, Shape::Scalar(..)))
}

/// Whether an object is a condition whose value counts as text.
fn compares_text(object: &Map<String, Value>) -> bool {
    let is_numeric = |op: &str| ["gt", "ge", "lt", "le"].contains(&&*op.trim().to_lowercase());
    object.contains_key("key")
        && object.get("op").and_then(Value::as_str).is_some_and(|op| !is_numeric(op))
}
