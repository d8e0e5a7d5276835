//! Rules files: an app's rules and behaviours as YAML or JSON.

mod fault;
mod json;
mod labels;
mod piece;
mod read;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod yaml;

use std::collections::BTreeMap;
use std::io::Read;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use self::fault::FaultList;
pub use self::fault::{Fault, Faults};
pub use self::labels::{
    LabelSetting, LabelSettings, Labels, MAX_LABEL_CHARS, MAX_LABEL_SETTINGS, MAX_LABELS,
    has_labels, spell_labels,
};
use self::piece::{MAX_IN_A_PIECE, Reader};
pub use self::read::FileRule;
use self::read::VERSION;
pub use self::tree::MAX_FILE_BYTES;
use self::tree::{Shape, Tree};
use crate::rule::read::Origin;
use crate::rule::{Action, Rule};

const TOO_LONG: &str = "has more than 100,000 items; split it";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RulesFile {
    /// Saved actions by name.
    pub behaviors: BTreeMap<String, Action>,
    /// No two have the same name.
    pub rules: Vec<FileRule>,
    /// The names of rules that pruning spares. A final `*` stands for any ending.
    pub keep: Vec<String>,
}

/// What a file holds, where one rule will do.
#[derive(Debug)]
pub enum Content {
    Rules(RulesFile),
    /// One rule, with nothing around it.
    Rule(Rule),
}

impl Content {
    pub fn read(bytes: &[u8]) -> Result<Self, Faults> {
        parse(bytes, |tree, reader| {
            let top = reader.outline(tree)?;
            match read::is_lone_rule(&top) {
                true => read::lone_rule(&top, &mut reader.notes).map(Self::Rule),
                false => Some(Self::Rules(RulesFile::of(Origin::Input, tree, &top, reader))),
            }
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// YAML in which 1.1 and 1.2 readers find the same types.
    Yaml,
    Json,
}

impl RulesFile {
    /// Reads YAML or JSON, and reports everything that is wrong with it at once. A rule may name a
    /// behaviour that the file lacks, since the app may have it.
    pub fn read(bytes: &[u8]) -> Result<Self, Faults> {
        parse(bytes, |tree, reader| {
            Some(Self::of(Origin::Input, tree, &reader.outline(tree)?, reader))
        })
    }

    /// The same for a file that may be in force already, in which a slip is no fault.
    pub fn read_to_run(bytes: &[u8]) -> Result<Self, Faults> {
        parse(bytes, |tree, reader| {
            Some(Self::of(Origin::Stored, tree, &reader.outline(tree)?, reader))
        })
    }

    fn of(origin: Origin, tree: &Tree, top: &Value, reader: &mut Reader) -> Self {
        let (behaviors, rules, keep) = read::file(origin, tree, top, reader);
        Self { behaviors, rules, keep }
    }

    /// Whether pruning spares the rule with this name.
    pub fn keeps(&self, name: &str) -> bool {
        let covers =
            |kept: &String| kept.strip_suffix('*').map_or(kept == name, |it| name.starts_with(it));
        self.keep.iter().any(covers)
    }

    /// Checks that the file holds every behaviour that its rules use.
    pub fn stands_alone(&self) -> Result<(), Faults> {
        let lacking = self.rules.iter().filter_map(|FileRule { rule, .. }| {
            let name = rule.behavior().filter(|name| !self.behaviors.contains_key(*name))?;
            Some(Fault {
                line: None,
                rule: Some(rule.name.clone()),
                field: "action.name".to_owned(),
                message: format!("{name:?} is not one of the file's behaviors"),
            })
        });
        Faults::of(lacking.collect())
    }

    /// The file as a machine with these labels runs it: its label settings are resolved.
    pub fn for_machine(mut self, labels: &Labels) -> Self {
        for entry in &mut self.rules {
            let settings = entry.label_settings.take().unwrap_or_default();
            entry.enabled = settings.for_machine(labels).map_or(entry.enabled, |it| it.enabled);
        }
        self
    }

    pub fn to_json(&self) -> Value {
        json!(self)
    }

    /// The file's text. The same content always gives the same text.
    pub fn write(&self, format: Format) -> String {
        format.write(self)
    }
}

/// In name order, without the rules' defaults.
impl Serialize for RulesFile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut rules = Vec::from_iter(self.rules.iter().map(AsJson));
        rules.sort_by_key(|entry| &entry.0.rule.name);
        let behaviors = BTreeMap::from_iter(self.behaviors.iter().map(|it| (it.0, AsJson(it.1))));
        let mut document = serializer.serialize_map(None)?;
        document.serialize_entry("version", &VERSION)?;
        if !behaviors.is_empty() {
            document.serialize_entry("behaviors", &behaviors)?;
        }
        if !self.keep.is_empty() {
            document.serialize_entry("keep", &self.keep)?;
        }
        document.serialize_entry("rules", &rules)?;
        document.end()
    }
}

/// Goes through a `Value` as it is written, so that YAML says just what JSON does.
struct AsJson<'a, T>(&'a T);

impl<T: Serialize> Serialize for AsJson<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!(self.0).serialize(serializer)
    }
}

impl Format {
    /// Writes a document, with a newline at its end.
    pub fn write(self, document: &impl Serialize) -> String {
        match self {
            Self::Yaml => yaml::write(document),
            Self::Json => json::write(document),
        }
    }
}

/// Reads any YAML or JSON, with the tolerance and the limits of a rules file. Blank input is null.
pub fn value(bytes: &[u8]) -> Result<Value, Faults> {
    parse(bytes, |tree, reader| {
        if tree.items().len() > MAX_IN_A_PIECE {
            reader.notes.add("", TOO_LONG);
            return None;
        }
        Some(reader.whole(tree))
    })
}

/// Reads a list one item at a time, so that no more than one is ever a `Value`. `read` gets None
/// for an item of more than 100,000 keys and values. Any other file gives its [`outline`].
pub fn list<T>(
    bytes: &[u8],
    mut read: impl FnMut(Option<Value>) -> T,
) -> Result<Result<Vec<T>, Value>, Faults> {
    parse(bytes, |tree, reader| match &tree.shape {
        Shape::List(items) if items.len() > MAX_IN_A_PIECE => {
            reader.notes.add("", TOO_LONG);
            None
        }
        Shape::List(items) => {
            let each = items.iter().enumerate().map(|(index, item)| {
                let item = Some(item).filter(|it| it.count() <= MAX_IN_A_PIECE);
                read(item.and_then(|it| reader.piece(it, &format!("[{index}]"))))
            });
            Some(Ok(each.collect()))
        }
        _ => reader.outline(tree).map(Err),
    })
}

/// As much of a file as tells its kind: a list has only its first item, and a rules file no rules.
pub fn outline(bytes: &[u8]) -> Result<Value, Faults> {
    parse(bytes, |tree, reader| reader.outline(tree))
}

/// What `read` makes of a file, unless there is a fault. It gives None only after noting one.
fn parse<T>(bytes: &[u8], read: impl FnOnce(&Tree, &mut Reader) -> Option<T>) -> Result<T, Faults> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Faults::fatal(None, "is larger than 16 MiB, the most that a file may take"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
        return Err(Faults::fatal(line.map(|it| it + 1), "is not UTF-8; save the file as UTF-8"));
    }
    let tree = syntax::parse(&text)?;
    let mut reader = Reader { text: &text, notes: FaultList::default() };
    let content = read(&tree, &mut reader);
    reader.notes.into_result(&tree)?;
    content.ok_or_else(|| Faults::fatal(None, "is not valid"))
}

/// Reads a file's bytes, but no more than it takes to know that there are too many.
pub fn take(reader: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
