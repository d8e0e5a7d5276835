//! What a table says, as plain data.

use std::ops::{Not, RangeInclusive};

use serde_json::Value;

use crate::rule::call_type::CallType;

/// The fields of a limit, or of an object inside one.
pub struct FieldTable {
    pub name: &'static str,
    /// The struct's doc comment.
    pub about: &'static str,
    /// In the order that JSON has them.
    pub fields: Vec<&'static FieldSpec>,
    pub form: Vec<FormGroup>,
    /// What cannot go together.
    pub constraints: Vec<Constraint>,
}

pub struct FieldSpec {
    pub name: &'static str,
    /// Its doc comment, which the schema repeats.
    pub about: &'static str,
    pub label: &'static str,
    pub value_type: ValueType,
    /// What leaving it out means. None if it is required.
    pub default: Option<Value>,
    /// Whether it is the number that the limit is about, which `--threshold` changes.
    pub is_threshold: bool,
    /// What the form shows while it is empty, if not its default. For an optional word, that is the
    /// label of choosing none.
    pub example: &'static str,
    /// The form's line of help.
    pub hint: &'static str,
    /// What it adds to the summary of its fold.
    pub topic: &'static str,
    /// Whether the form of a method rule has it only while it is set.
    pub suits_web: bool,
}

pub enum ValueType {
    Whole(RangeInclusive<u64>),
    /// A whole number of milliseconds.
    Duration(RangeInclusive<u64>),
    Percent,
    Flag,
    /// One of a few words.
    Word(Vec<Alternative>),
    /// A line of text.
    Name,
    /// The IANA name of a time zone.
    TimeZone,
    /// The name of another rule of the app.
    RuleName,
    Status(RangeInclusive<u64>),
    /// A key that the rule's targets have.
    Key,
    /// A whole number, or a key that holds one.
    WholeOrKey(RangeInclusive<u64>),
    /// A threshold for each of some values.
    Overrides,
    /// A target of the rule's type, and what the form calls it.
    Target(&'static str),
    /// So many items.
    List(RangeInclusive<usize>, Box<ValueType>),
    /// The same, but a lone item needs no brackets.
    OneOrList(RangeInclusive<usize>, Box<ValueType>),
    /// Fields of its own.
    Object(&'static FieldTable),
}

impl ValueType {
    pub(in crate::rule) fn names_rules(&self) -> bool {
        match self {
            Self::List(_, item) | Self::OneOrList(_, item) => item.names_rules(),
            one => matches!(one, Self::RuleName),
        }
    }
}

/// One of the words that a field can hold, and what the form says of it.
pub struct Alternative {
    /// As JSON spells it.
    pub word: &'static str,
    pub label: &'static str,
    /// The line of help while it is chosen, if not the field's.
    pub hint: &'static str,
    /// A danger to point out while it is chosen.
    pub warning: &'static str,
}

/// Fields that the form shows together.
pub struct FormGroup {
    /// The id and title of the fold that hides them until they are used.
    pub fold: Option<(&'static str, &'static str)>,
    /// The fields, side by side.
    pub rows: Vec<Vec<&'static FieldSpec>>,
}

/// A state that one field must not be in while others are in theirs.
pub struct Constraint {
    /// The field that is at fault, and its state.
    pub subject: Premise,
    /// All of these must hold too.
    pub when: Vec<Premise>,
    /// The error. With none, the field is allowed but does nothing.
    pub why: Option<String>,
    /// The form never offers an empty field that its choices rule out. This also leaves out one
    /// that is filled in, where otherwise it would stay and show the error.
    pub sets_aside: bool,
}

/// That a field is, or is not, in a state.
#[derive(Clone, Copy)]
pub struct Premise {
    pub field: &'static FieldSpec,
    pub state: FieldState,
    /// False for "is not".
    pub holds: bool,
}

/// What a [`Premise`] can say of a field.
#[derive(Clone, Copy, PartialEq)]
pub enum FieldState {
    /// It is there and not null, even if at its default.
    Given,
    /// It differs from its default.
    Changed,
    /// It is this word, which may be its default.
    Is(&'static str),
}

impl FieldTable {
    pub fn field(&self, name: &str) -> Option<&'static FieldSpec> {
        self.fields.iter().copied().find(|field| field.name == name)
    }
}

impl ValueType {
    /// Why `limit` can hold no such value in this type of rule, if that is so.
    pub fn why_unfit(&self, limit: &FieldTable, call_type: CallType) -> Option<&'static str> {
        match self {
            Self::Status(_) if call_type == CallType::Method => {
                Some("is for web rules, since a method has no status; remove it")
            }
            Self::Overrides if !limit.fields.iter().any(|field| field.is_threshold) => {
                Some("has no use in a limit without a threshold; remove it")
            }
            Self::List(_, item) | Self::OneOrList(_, item) => item.why_unfit(limit, call_type),
            _ => None,
        }
    }
}

impl FieldState {
    pub fn word(self) -> Option<&'static str> {
        if let Self::Is(word) = self { Some(word) } else { None }
    }
}

impl Not for Premise {
    type Output = Self;

    fn not(self) -> Self {
        Self { holds: !self.holds, ..self }
    }
}
