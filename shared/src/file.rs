//! Rules files: an app's rules and behaviours as YAML or JSON.

mod fault;
mod json;
mod labels;
mod read;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod yaml;

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::{Value, json};

use self::fault::FaultList;
pub use self::fault::{Fault, Faults};
pub use self::labels::{
    LabelSetting, LabelSettings, Labels, MAX_LABEL_CHARS, MAX_LABEL_SETTINGS, MAX_LABELS,
    has_labels, spell_labels,
};
pub use self::read::FileRule;
use self::read::VERSION;
pub use self::tree::MAX_FILE_BYTES;
use crate::rule::read::Origin;
use crate::rule::{Action, Rule};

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
        let read = |json: &Value, notes: &mut FaultList| match read::is_lone_rule(json) {
            true => read::lone_rule(json, notes).map(Self::Rule),
            false => Some(Self::Rules(RulesFile::of(Origin::Input, json, notes))),
        };
        parse(bytes, read)?.1.ok_or_else(|| Faults::fatal(None, "is not a rule"))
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
        Ok(parse(bytes, |json, notes| Self::of(Origin::Input, json, notes))?.1)
    }

    /// The same for a file that may be in force already, in which a slip is no fault.
    pub fn read_to_run(bytes: &[u8]) -> Result<Self, Faults> {
        Ok(parse(bytes, |json, notes| Self::of(Origin::Stored, json, notes))?.1)
    }

    fn of(origin: Origin, json: &Value, notes: &mut FaultList) -> Self {
        let (behaviors, rules, keep) = read::file(origin, json, notes);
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

    /// The file's content in name order, without the rules' defaults.
    pub fn to_json(&self) -> Value {
        let mut rules = Vec::from_iter(&self.rules);
        rules.sort_by_key(|entry| &entry.rule.name);
        let mut document = json!({"version": VERSION});
        if !self.behaviors.is_empty() {
            document["behaviors"] = json!(self.behaviors);
        }
        if !self.keep.is_empty() {
            document["keep"] = json!(self.keep);
        }
        document["rules"] = json!(rules);
        document
    }

    /// The file's text. The same content always gives the same text.
    pub fn write(&self, format: Format) -> String {
        format.write(&self.to_json())
    }
}

impl Format {
    /// Writes a document, with a newline at its end.
    pub fn write(self, document: &Value) -> String {
        match self {
            Self::Yaml => yaml::write(document),
            Self::Json => format!("{document:#}\n"),
        }
    }
}

/// Reads any YAML or JSON, with the tolerance and the limits of a rules file. Blank input is null.
pub fn value(bytes: &[u8]) -> Result<Value, Faults> {
    parse(bytes, |_, _| ()).map(|(document, ())| document)
}

/// The document and what `read` makes of it, unless either has a fault.
fn parse<T>(
    bytes: &[u8],
    read: impl FnOnce(&Value, &mut FaultList) -> T,
) -> Result<(Value, T), Faults> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Faults::fatal(None, "is larger than 16 MiB, the most that a file may take"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
        return Err(Faults::fatal(line.map(|it| it + 1), "is not UTF-8; save the file as UTF-8"));
    }
    let tree = syntax::parse(&text)?;
    let mut notes = FaultList::default();
    let document = tree.to_value(&text, &mut notes);
    let content = read(&document, &mut notes);
    notes.into_result(|path| tree.line_of(path), &document).map(|()| (document, content))
}

/// Reads a file's bytes, but no more than it takes to know that there are too many.
pub fn take(reader: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
