//! Reads JSON into the rule model.
//!
//! Derived deserialisers stop at the first fault, and lose the field's path inside a tagged enum.
//! These readers note each fault under its path and go on, so a form can mark every bad field.

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::lookalike::Lookalike;
use super::problem::{Problem, Problems};
use super::slips;
use super::wording::with_commas;

pub const MAX_RULE_BYTES: usize = 64 * 1024;
/// Of all of a rule's overrides, which `MAX_RULE_BYTES` leaves out. 1,000 hashed ones take 90 KiB.
const MAX_OVERRIDES_BYTES: usize = 512 * 1024;
/// The largest whole number that every JSON reader keeps exactly.
pub const MAX_WHOLE: u64 = (1 << 53) - 1;
/// The most items in a list of values, or overrides in a limit.
pub const MAX_ITEMS: usize = 1_000;
/// The longest path, key or URL.
pub(super) const MAX_PARSED_CHARS: usize = 2_048;
const MAX_PROBLEMS: usize = 50;
const MAX_MESSAGE_CHARS: usize = 500;

/// Where a document comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Origin {
    /// It was accepted once, and may be in force.
    #[default]
    Stored,
    /// It was accepted once, and its reader will decide no calls by it.
    Kept,
    /// Someone can mend it now, so a slip is a fault.
    Input,
}

/// Reads one document. `root` stands for the field when the fault is in the document as a whole.
pub(crate) fn document<T>(
    json: &Value,
    root: &str,
    read: impl FnOnce(&Node) -> Option<T>,
) -> Result<T, Problems> {
    document_from(Origin::Stored, json, root, read)
}

pub(crate) fn document_from<T>(
    origin: Origin,
    json: &Value,
    root: &str,
    read: impl FnOnce(&Node) -> Option<T>,
) -> Result<T, Problems> {
    let notes = Notes { origin, ..Notes::default() };
    let value = read(&Node { value: json, path: String::new(), notes: &notes });
    let mut problems = notes.problems.into_inner();
    for problem in problems.iter_mut().filter(|problem| problem.field.is_empty()) {
        problem.field = root.to_owned();
    }
    match Problems::of(problems) {
        Some(problems) => Err(problems),
        None => value.ok_or_else(|| Problems::one(root, "is not valid")),
    }
}

#[derive(Default)]
struct Notes {
    origin: Origin,
    problems: RefCell<Vec<Problem>>,
    regex_bytes: Cell<usize>,
}

impl Notes {
    fn add(&self, field: String, message: String) {
        let mut problems = self.problems.borrow_mut();
        if problems.len() < MAX_PROBLEMS {
            // A parser's message may quote the input.
            let printable =
                |it: char| if it.is_control() { char::REPLACEMENT_CHARACTER } else { it };
            let message = message.chars().take(MAX_MESSAGE_CHARS).map(printable).collect();
            problems.push(Problem { field, message });
        }
    }
}

/// A value and where it is. Each reader returns `None` only after noting why.
pub(crate) struct Node<'a> {
    pub value: &'a Value,
    path: String,
    notes: &'a Notes,
}

impl<'a> Node<'a> {
    pub fn fail<T>(&self, message: impl Into<String>) -> Option<T> {
        // Without its cause, a fault would seem to ask for just what is there.
        let text = self.value.as_str().filter(|text| text.len() <= MAX_PARSED_CHARS);
        let message = match text.and_then(Lookalike::in_ascii) {
            Some(cause) => format!("{cause}. It {}", message.into()),
            None => message.into(),
        };
        self.notes.add(self.path.clone(), message);
        None
    }

    /// The same for a field that takes a number, true or false.
    pub fn fail_unquoted<T>(&self, message: &str) -> Option<T> {
        let is_bare = |text: &str| text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok();
        match self.value.as_str().map(str::trim) {
            Some(text) if is_bare(text) => self.fail(format!("{message}, with no quotes")),
            _ => self.fail(message),
        }
    }

    /// Whether calls are about to be decided by the document.
    pub fn is_to_run(&self) -> bool {
        self.notes.origin == Origin::Stored
    }

    /// Fails if this is new input, and `find` gives one of the [`slips`].
    pub fn refuse_slip(&self, find: impl FnOnce() -> Option<String>) -> Option<()> {
        let Some(slip) = (self.notes.origin == Origin::Input).then(find).flatten() else {
            return Some(());
        };
        self.notes.add(self.path.clone(), slip);
        None
    }

    /// As [`Self::parsed`], for text in which `find` may find a slip.
    pub fn spelt<T, E: Into<String>>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
        find: impl FnOnce(&str) -> Option<String>,
    ) -> Option<T> {
        let text = self.text(1..=MAX_PARSED_CHARS)?;
        self.refuse_slip(|| find(text.trim()))?;
        self.parsed(parse)
    }

    pub fn text(&self, length: RangeInclusive<usize>) -> Option<String> {
        match self.value.as_str() {
            Some(text) if length.contains(&text.chars().count()) => Some(text.to_owned()),
            Some("") => self.fail("cannot be empty"),
            Some(_) => self.fail(format!("is too long; the most is {} characters", length.end())),
            None => self.fail("must be text, in quotes"),
        }
    }

    /// Text in which surrounding spaces mean nothing, checked by `parse`.
    pub fn parsed<T, E: Into<String>>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        parse(self.text(1..=MAX_PARSED_CHARS)?.trim())
            .map_or_else(|message| self.fail(message), Some)
    }

    pub fn name(&self) -> Option<String> {
        self.spelt(|name| check_name(name).map(str::to_owned), slips::in_prose)
    }

    pub fn whole(&self, range: RangeInclusive<u64>) -> Option<u64> {
        let exact = self.value.as_f64().filter(|number| number.fract() == 0.0 && *number >= 0.0);
        match exact.map(|number| number as u64) {
            Some(number) if range.contains(&number) => Some(number),
            None if self.value.as_str().is_some_and(|text| text.trim().parse::<u64>().is_ok()) => {
                self.fail("must be a whole number, with no quotes or leading zeros")
            }
            None if *range.end() == MAX_WHOLE => {
                self.fail(format!("must be a whole number, {} or more", range.start()))
            }
            _ => self.fail(format!(
                "must be a whole number from {} to {}",
                with_commas(*range.start()),
                with_commas(*range.end())
            )),
        }
    }

    pub fn flag(&self) -> Option<bool> {
        self.value.as_bool().or_else(|| self.fail_unquoted("must be true or false"))
    }

    pub fn word<T: Word>(&self) -> Option<T> {
        let given = self.value.as_str().unwrap_or_default().trim();
        let found = T::WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(given));
        found.map(|(_, value)| *value).or_else(|| {
            let words: Vec<&str> = T::WORDS.iter().map(|(word, _)| *word).collect();
            self.fail(format!("must be one of: {}", words.join(", ")))
        })
    }

    pub fn list<T>(
        &self,
        length: RangeInclusive<usize>,
        read: impl Fn(&Node) -> Option<T>,
    ) -> Option<Vec<T>> {
        let Some(items) = self.value.as_array() else {
            return self.fail("must be a list, in square brackets");
        };
        let (least, most) = length.into_inner();
        if items.len() < least {
            return self.fail("needs at least one item");
        }
        if items.len() > most {
            return self.fail(format!("has {} items, and the most is {most}", items.len()));
        }
        let read_all: Vec<Option<T>> = (items.iter().enumerate())
            .map(|(index, value)| read(&self.child(value, format!("{}[{index}]", self.path))))
            .collect();
        read_all.into_iter().collect()
    }

    /// An object whose field names are the user's own.
    pub fn map<T>(&self, read: impl Fn(&str, &Node) -> Option<T>) -> Option<Vec<T>> {
        let fields = self.fields()?;
        if fields.len() > MAX_ITEMS {
            return self.fail(format!("has {} items, and the most is {MAX_ITEMS}", fields.len()));
        }
        // The names may be secrets, so the path stops at the object.
        fields
            .iter()
            .map(|(name, value)| read(name, &self.child(value, self.path.clone())))
            .collect()
    }

    /// An object with fixed fields. One that `read` never asks for is a fault.
    pub fn object<T>(&self, read: impl FnOnce(&Object) -> Option<T>) -> Option<T> {
        let before = self.notes.problems.borrow().len();
        let (known, mistaken) = Default::default();
        let object = Object { node: self, fields: self.fields()?, known, mistaken };
        let value = read(&object);
        let after = self.notes.problems.borrow().len();
        object.refuse_unknown_fields();
        // A misspelt field explains a missing one, so it is told first.
        self.notes.problems.borrow_mut()[before..].rotate_left(after - before);
        value.filter(|_| self.notes.problems.borrow().len() == before)
    }

    /// Adds to the size of the document's compiled regular expressions, and returns the total.
    pub fn count_regex_bytes(&self, bytes: usize) -> usize {
        self.notes.regex_bytes.update(|total| total + bytes);
        self.notes.regex_bytes.get()
    }

    fn fields(&self) -> Option<&'a Map<String, Value>> {
        self.value.as_object().or_else(|| self.fail("must be an object, in curly brackets"))
    }

    fn child(&self, value: &'a Value, path: String) -> Self {
        Self { value, path, notes: self.notes }
    }
}

/// The fields of an object. `null` reads as absent.
pub(crate) struct Object<'a> {
    node: &'a Node<'a>,
    fields: &'a Map<String, Value>,
    known: RefCell<Vec<&'a str>>,
    mistaken: Cell<Mistaken>,
}

/// Names that people take for fields, each with what to write instead.
pub(crate) type Mistaken = &'static [(&'static [&'static str], &'static str)];

impl Object<'_> {
    pub fn has(&self, name: &str) -> bool {
        self.fields.get(name).is_some_and(|value| !value.is_null())
    }

    pub fn optional<T>(
        &self,
        name: &'static str,
        read: impl FnOnce(&Node) -> Option<T>,
    ) -> Option<T> {
        self.skip(&[name]);
        let value = self.fields.get(name).filter(|value| !value.is_null())?;
        read(&self.node.child(value, self.path_of(name)))
    }

    pub fn required<T>(
        &self,
        name: &'static str,
        read: impl FnOnce(&Node) -> Option<T>,
    ) -> Option<T> {
        // Such a name gets a fault of its own, which names the character.
        let is_disguised = |given: &String| {
            Lookalike::in_ascii(given).is_some() && Lookalike::retyped(given).trim() == name
        };
        if !self.has(name) && !self.fields.keys().any(is_disguised) {
            self.refuse(name, "is required");
        }
        self.optional(name, read)
    }

    pub fn or_default<T: Default>(
        &self,
        name: &'static str,
        read: impl FnOnce(&Node) -> Option<T>,
    ) -> T {
        self.optional(name, read).unwrap_or_default()
    }

    pub fn refuse(&self, name: &str, message: impl Into<String>) {
        self.node.notes.add(self.path_of(name), message.into());
    }

    /// As [`Node::refuse_slip`], for a field or something inside one.
    pub fn refuse_slip(&self, name: &str, find: impl FnOnce() -> Option<String>) {
        self.node.child(self.node.value, self.path_of(name)).refuse_slip(find);
    }

    pub fn advise_on(&self, mistaken: Mistaken) {
        self.mistaken.set(mistaken);
    }

    /// Accepts fields without reading them, when another fault leaves their meaning open.
    pub fn skip(&self, names: &[&'static str]) {
        self.known.borrow_mut().extend(names);
    }

    /// A lookalike in a field's name stays a fault, since it may be the cause of the other.
    fn skip_the_rest(&self) {
        let names = self.fields.keys().map(String::as_str);
        self.known.borrow_mut().extend(names.filter(|name| Lookalike::in_ascii(name).is_none()));
    }

    /// Reads the field that says which other fields there are.
    pub fn tag<T: Word>(&self, name: &'static str) -> Option<T> {
        self.required(name, |node| node.word()).or_else(|| {
            self.skip_the_rest();
            None
        })
    }

    fn refuse_unknown_fields(&self) {
        let known =
            Vec::from_iter(IndexSet::<&str>::from_iter(self.known.borrow().iter().copied()));
        for name in self.fields.keys().filter(|name| !known.contains(&name.as_str())) {
            let cause = Lookalike::in_ascii(name);
            let name: String = name.chars().take(64).flat_map(char::escape_debug).collect();
            let mut mistaken = self.mistaken.get().iter();
            let mistaken = mistaken.find(|(names, _)| names.contains(&name.as_str()));
            let advice = match nearest_name(&name, known.iter().copied(), str::to_lowercase) {
                _ if let Some((_, advice)) = mistaken => (*advice).to_owned(),
                _ if name.contains(':') => "put a space after the colon".to_owned(),
                _ if name.parse::<u64>().is_ok() => "write a number without commas".to_owned(),
                Some(nearest) => format!("did you mean {nearest}?"),
                None => format!("the fields are: {}", known.join(", ")),
            };
            let why = cause.map(|cause| cause.to_string());
            self.refuse(&name, why.unwrap_or_else(|| format!("is not a field here; {advice}")));
        }
    }

    fn path_of(&self, name: &str) -> String {
        match self.node.path.as_str() {
            "" => name.to_owned(),
            parent => format!("{parent}.{name}"),
        }
    }
}

/// Checks a rule or action as text: before it is read, and again as it will be stored, which can
/// be longer.
pub(super) fn check_text(root: &str, json: &Value) -> Result<(), Problems> {
    /// serde_json takes an object that starts with this field for a marker of its own.
    const RESERVED: &str = "\"$serde_json::private::RawValue\"";
    let (text, limits) = (json.to_string(), json["limits"].as_array().into_iter().flatten());
    let overrides = limits.map(|limit| &limit["per"]["overrides"]).filter(|it| it.is_object());
    let overrides: usize = overrides.map(|it| it.to_string().len()).sum();
    let rest = text.len() - overrides;
    let why = if rest > MAX_RULE_BYTES {
        format!("takes {} KiB, and the most is 64; split or shorten it", rest.div_ceil(1024))
    } else if overrides > MAX_OVERRIDES_BYTES {
        let size = overrides.div_ceil(1024);
        format!("has {size} KiB of overrides, and the most is 512; split it, or hash long values")
    } else if text.split(RESERVED).skip(1).any(|rest| rest.starts_with(':')) {
        format!("has a field called {RESERVED}, which is reserved; rename it")
    } else {
        return Ok(());
    };
    Err(Problems::one(root, why))
}

/// Checks the name of a rule, behaviour or machine, and returns it without surrounding spaces.
pub fn check_name(name: &str) -> Result<&str, &'static str> {
    let name = name.trim();
    if !(1..=128).contains(&name.chars().count()) {
        Err("must be 1 to 128 characters")
    } else if name.contains(char::is_control) {
        Err("must be one line, with no control characters")
    } else {
        Ok(name)
    }
}

/// The known name that `given` is probably a slip for, once `fold` has made them comparable.
pub fn nearest_name<'a>(
    given: &str,
    known: impl Iterator<Item = &'a str>,
    fold: fn(&str) -> String,
) -> Option<&'a str> {
    let given = fold(given);
    let scored = known.map(|name| (strsim::jaro_winkler(&given, &fold(name)), name));
    scored.filter(|(score, _)| *score > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// An enum that JSON spells as one of a few words.
pub(crate) trait Word: Copy + 'static {
    const WORDS: &[(&str, Self)];

    fn word(self) -> &'static str;
}

/// Declares a [`Word`]. The first variant is the default.
macro_rules! words {
    ($(#[$doc:meta])* $vis:vis enum $name:ident {
        $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
        $vis enum $name {
            #[default]
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// The word that JSON uses.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl $crate::rule::read::Word for $name {
            const WORDS: &[(&str, Self)] = &[$(($word, Self::$variant),)+];

            fn word(self) -> &'static str {
                self.as_str()
            }
        }
    };
}
pub(super) use words;
