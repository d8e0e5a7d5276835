//! A parsed file that remembers its lines. YAML and JSON both become one. It takes a third of the
//! memory of a `Value`, so only a piece of it is ever turned into one.

use std::ops::Range;

use serde_json::Number;

pub const MAX_FILE_BYTES: usize = 16 << 20;
/// Room for the deepest `value` that an action may hold.
pub(super) const MAX_DEPTH: usize = 40;
pub(super) const TOO_DEEP: &str = "is nested more than 40 deep; flatten it";
/// A value of two bytes takes forty in memory.
pub(super) const MAX_VALUES: usize = 2_000_000;
pub(super) const TOO_MANY: &str = "has more than 2,000,000 keys and values; split it";

pub(super) struct Tree {
    /// For the value of a field, the line of its name.
    pub line: usize,
    pub shape: Shape,
}

pub(super) enum Shape {
    Null,
    /// These two have their bytes in the file if they are YAML, which may read back as other text.
    Flag(bool, Range<u32>),
    Number(Number, Range<u32>),
    /// A fraction in JSON that had more digits.
    Rounded(Number),
    Text(Box<str>),
    List(Box<[Tree]>),
    /// In the file's order, and with any repeated names.
    Fields(Box<[(Box<str>, Tree)]>),
}

impl Tree {
    pub fn is_scalar(&self) -> bool {
        !matches!(self.shape, Shape::List(_) | Shape::Fields(_))
    }

    /// Empty unless it is a list.
    pub fn items(&self) -> &[Self] {
        if let Shape::List(items) = &self.shape { items } else { &[] }
    }

    /// Empty unless it is an object.
    pub fn fields(&self) -> &[(Box<str>, Self)] {
        if let Shape::Fields(fields) = &self.shape { fields } else { &[] }
    }

    /// The first of this name, among as many as a valid object has.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields().iter().take(1_000).find(|(other, _)| **other == *name).map(|(_, field)| field)
    }

    /// Its keys and values, itself included.
    pub fn count(&self) -> usize {
        let in_fields = self.fields().iter().map(|(_, field)| 1 + field.count());
        1 + self.items().iter().map(Self::count).chain(in_fields).sum::<usize>()
    }

    /// The line of a path such as `rules[2].rule.name`, or of as much of it as there is.
    pub fn line_of(&self, path: &str) -> usize {
        let step = match &self.shape {
            Shape::List(items) => (path.strip_prefix('[').and_then(|path| path.split_once(']')))
                .and_then(|(index, rest)| Some((items.get(index.parse::<usize>().ok()?)?, rest))),
            Shape::Fields(fields) => {
                let path = path.strip_prefix('.').unwrap_or(path);
                // No valid object has more, and each fault searches again.
                let steps = fields.iter().take(1_000).filter_map(|(name, field)| {
                    let rest = path.strip_prefix(&**name)?;
                    (rest.is_empty() || rest.starts_with(['.', '['])).then_some((field, rest))
                });
                steps.min_by_key(|(_, rest)| rest.len())
            }
            _ => None,
        };
        step.map_or(self.line, |(next, rest)| next.line_of(rest))
    }
}
