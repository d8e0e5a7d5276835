//! A piece of a file as a plain value. Reading one notes what that would hide: repeated names, and
//! changed spellings.

use serde_json::{Map, Value};

use super::fault::FaultList;
use super::tree::{Shape, Tree};
use crate::rule::Action;

/// More than the largest rule has, and than the longest list that is converted.
pub(super) const MAX_IN_A_PIECE: usize = 100_000;

/// A file's text, and the faults that were found in it so far.
pub(super) struct Reader<'a> {
    pub text: &'a str,
    pub notes: FaultList,
}

impl Reader<'_> {
    /// One rule or behaviour, unless it is far too large to be one.
    pub fn piece(&mut self, tree: &Tree, path: &str) -> Option<Value> {
        self.fits(tree.count(), path).then(|| self.value(tree, &mut path.to_owned(), false))
    }

    /// The top of a file: a list has only its first item, and `rules` and `behaviors` have none.
    pub fn outline(&mut self, top: &Tree) -> Option<Value> {
        if let Some(first) = top.items().first() {
            return Some(Value::from_iter(self.piece(first, "[0]")));
        }
        self.note_rounding(top.field("action"), "action");
        let left_out = top.fields().iter().filter(|(name, field)| emptied(name, field).is_some());
        let count = top.count() - left_out.map(|(_, field)| field.count()).sum::<usize>();
        self.fits(count, "").then(|| match &top.shape {
            Shape::Fields(fields) => self.object(fields, &mut String::new(), false, emptied),
            _ => self.whole(top),
        })
    }

    pub fn whole(&mut self, top: &Tree) -> Value {
        self.value(top, &mut String::new(), false)
    }

    fn fits(&mut self, count: usize, path: &str) -> bool {
        if count > MAX_IN_A_PIECE {
            let why = "has more than 100,000 keys and values outside a list of rules; shorten it";
            self.notes.add(path, why);
        }
        count <= MAX_IN_A_PIECE
    }

    /// An action's `value` is free data, even where it looks like a condition or like headers.
    fn value(&mut self, tree: &Tree, path: &mut String, is_free: bool) -> Value {
        match &tree.shape {
            Shape::Null => Value::Null,
            Shape::Flag(flag, _) => (*flag).into(),
            Shape::Number(number, _) | Shape::Rounded(number) => number.clone().into(),
            Shape::Text(text) => (**text).into(),
            Shape::List(items) => {
                let length = path.len();
                Value::from_iter(items.iter().enumerate().map(|(index, item)| {
                    path.push_str(&format!("[{index}]"));
                    let value = self.value(item, path, is_free);
                    path.truncate(length);
                    value
                }))
            }
            Shape::Fields(fields) => self.object(fields, path, is_free, |_, _| None),
        }
    }

    fn object(
        &mut self,
        fields: &[(Box<str>, Tree)],
        path: &mut String,
        is_free: bool,
        stand_in: fn(&str, &Tree) -> Option<Value>,
    ) -> Value {
        let (mut object, length) = (Map::with_capacity(fields.len()), path.len());
        let has_a_kind = fields.iter().any(|(name, field)| &**name == "kind" && field.is_scalar());
        let is_action = has_a_kind && !is_free;
        for (name, field) in fields {
            let name = &**name;
            push_name(path, name);
            if is_action && name == "headers" {
                field.fields().iter().for_each(|(_, value)| self.note_spellings(value, path));
            }
            if object.contains_key(name) {
                self.note_repeat(field, path);
            } else {
                let is_free = is_free || (is_action && name == "value");
                let value =
                    stand_in(name, field).unwrap_or_else(|| self.value(field, path, is_free));
                object.insert(name.to_owned(), value);
            }
            path.truncate(length);
        }
        if compares_text(&object) && !is_free {
            for (_, value) in fields.iter().filter(|(name, _)| &**name == "value") {
                self.note_spellings(value, &format!("{path}.value"));
            }
        }
        object.into()
    }

    /// Notes an action whose `value` has lost digits, which only the text can tell.
    pub fn note_rounding(&mut self, action: Option<&Tree>, path: &str) {
        if action.and_then(|action| action.field("value")).is_some_and(|it| self.is_rounded(it)) {
            self.notes.add(&format!("{path}.value"), Action::ROUNDED);
        }
    }

    fn is_rounded(&self, tree: &Tree) -> bool {
        match &tree.shape {
            Shape::Rounded(_) => true,
            Shape::Number(number, span) if number.is_f64() => {
                (self.text.get(span.start as usize..span.end as usize))
                    .is_some_and(|typed| Action::check_fractions(typed).is_err())
            }
            _ => {
                let fields = tree.fields().iter().map(|(_, field)| field);
                tree.items().iter().chain(fields).any(|it| self.is_rounded(it))
            }
        }
    }

    pub fn note_repeat(&mut self, field: &Tree, path: &str) {
        self.notes.add_on(Some(field.line), path, "is given twice; remove one");
    }

    /// To YAML, `1.10` is the number 1.1. A condition or a header would lose version 1.10.
    fn note_spellings(&mut self, tree: &Tree, path: &str) {
        let (value, span): (Value, _) = match &tree.shape {
            Shape::Flag(flag, span) => ((*flag).into(), span),
            Shape::Number(number, span) => (number.clone().into(), span),
            _ => return tree.items().iter().for_each(|it| self.note_spellings(it, path)),
        };
        let read = crate::call::text_of(&value);
        let can_quote = |it: &&str| (1..=128).contains(&it.len()) && !it.contains(char::is_control);
        let spelling = self.text.get(span.start as usize..span.end as usize).filter(can_quote);
        let Some(spelling) = spelling.filter(|it| *it != read) else { return };
        let why = format!("YAML reads {spelling} as {read}; write \"{spelling}\" or {read}");
        self.notes.add_on(Some(tree.line), path, why);
    }
}

/// What stands for a field whose pieces are read one at a time.
fn emptied(name: &str, field: &Tree) -> Option<Value> {
    match (name, &field.shape) {
        ("rules", Shape::List(_)) => Some(Value::Array(Vec::new())),
        ("behaviors", Shape::Fields(_)) => Some(Value::Object(Map::new())),
        _ => None,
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

/// Whether an object is a condition whose value counts as text.
fn compares_text(object: &Map<String, Value>) -> bool {
    let is_numeric = |op: &str| ["gt", "ge", "lt", "le"].contains(&&*op.trim().to_lowercase());
    object.contains_key("key")
        && object.get("op").and_then(Value::as_str).is_some_and(|op| !is_numeric(op))
}
