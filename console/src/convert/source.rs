//! One rule of a foreign file, and the notes that gather on it.

use std::cell::{Cell, RefCell};

use serde_json::{Map, Value};

use super::{Effect, Kind, Note};

const MAX_NOTES: usize = 20;
pub(super) const MAX_SUBJECT_CHARS: usize = 80;

#[derive(Default)]
pub(super) struct Source<'a> {
    pub file: &'a str,
    /// `None` for an item that is no object.
    pub kind: Option<Kind>,
    position: usize,
    pub object: Map<String, Value>,
    pub notes: RefCell<Vec<Note>>,
    is_left_out: Cell<bool>,
}

impl<'a> Source<'a> {
    pub fn all(file: &'a str, items: Vec<Value>) -> impl Iterator<Item = Self> {
        let objects: Vec<_> = items.into_iter().map(flatten).collect();
        let kinds = Kind::of_each(&objects);
        objects.into_iter().zip(kinds).zip(1..).map(move |((object, kind), position)| {
            let object = object.unwrap_or_default();
            let source = Self { file, kind, position, object, ..Self::default() };
            if kind.is_none() {
                source.leave_out("", "must be an object, in curly brackets");
            }
            source
        })
    }

    /// Whose rule it was, in a dashboard's export.
    pub fn machine(&self) -> Option<String> {
        let port = self.object.get("port").unwrap_or(&Value::Null);
        Some(format!("{}:{port}", self.object.get("ip")?))
    }

    pub fn is_left_out(&self) -> bool {
        self.is_left_out.get()
    }

    /// Drops the rule. How it would have differed no longer matters.
    pub fn leave_out(&self, field: &str, why: impl Into<String>) {
        if !self.is_left_out.replace(true) {
            self.notes.borrow_mut().retain(|note| note.effect == Effect::LeftOut);
        }
        self.note(Effect::LeftOut, field, why);
    }

    /// Keeps the first word on a field, since later ones follow from it.
    pub fn note(&self, effect: Effect, field: &str, why: impl Into<String>) {
        let mut notes = self.notes.borrow_mut();
        let field = (!field.is_empty()).then(|| field.to_owned());
        let is_moot = self.is_left_out()
            && (effect == Effect::Differs || notes.iter().any(|note| note.field == field));
        if !is_moot && notes.len() < MAX_NOTES {
            let (file, position, subject) = (self.file.to_owned(), self.position, self.subject());
            notes.push(Note { file, position, subject, field, effect, why: why.into() });
        }
    }

    pub fn subject(&self) -> Option<String> {
        let text = |name| self.object.get(name)?.as_str();
        let subject = ["resource", "apiName", "desc"].into_iter().find_map(text)?;
        Some(subject.chars().take(MAX_SUBJECT_CHARS).collect())
    }
}

/// A rule's fields but those that are null. Sentinel's dashboard nests some kinds under `rule`.
fn flatten(item: Value) -> Option<Map<String, Value>> {
    let Value::Object(mut object) = item else { return None };
    if let Some(Value::Object(nested)) = object.get_mut("rule") {
        let nested = std::mem::take(nested);
        object.shift_remove("rule");
        object.extend(nested);
    }
    object.retain(|_, value| !value.is_null());
    Some(object)
}
