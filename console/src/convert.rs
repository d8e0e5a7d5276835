//! Turns Sentinel's and Guardian's files into a rules file. Nothing here does I/O.
//!
//! A rule keeps its meaning, or a [`Note`] says how it differs or why it was left out.

mod collection;
mod fields;
mod guardian;
mod kind;
mod note;
mod sentinel;
mod source;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use collection::{Collection, UncheckedRule};
use fields::Fields;
use kind::Kind;
use note::about;
pub(crate) use note::{Effect, Note};
use sentinel::Sentinel;
use serde_json::Value;
use source::{Item, Source};
use tidegate_shared::file::{self, MAX_FILE_BYTES, RulesFile};

/// More than an app holds, since a dashboard's export repeats each rule for every machine.
const MAX_SOURCES: usize = 50_000;

/// The rules that were carried over, and what there is to say of the rest.
#[derive(Debug)]
pub(crate) struct Conversion {
    pub file: RulesFile,
    /// In the order of the files, and of the rules in each.
    pub notes: Vec<Note>,
}

/// Whether a file is a list, as Sentinel's and Guardian's are. A rules file is an object, and a
/// bare list of our own rules is better served by the rules file's errors.
pub(crate) fn is_foreign(bytes: &[u8]) -> bool {
    let is_ours = |item: &Value| item.get("targets").or(item["rule"].get("targets")).is_some();
    file::outline(bytes).is_ok_and(|value| value.is_array() && !is_ours(&value[0]))
}

/// Converts files, given by name and content, that may refer to each other. It fails, with every
/// reason, only if a whole file cannot be read or the rules are more than an app holds.
pub(crate) fn convert(files: &[(&str, &[u8])]) -> Result<Conversion, Vec<String>> {
    let sources = read_all(files)?;
    let mut sentinel = Sentinel::survey(&sources);
    let mut collection = Collection::default();
    for source in &sources {
        let object = source.object();
        let rule = Fields::of(source, &object);
        let unchecked = match source.kind {
            Some(Kind::Guardian) => guardian::convert(&rule).into_iter().collect(),
            Some(kind) => sentinel.convert(kind, &rule),
            None => Vec::new(),
        };
        collection.add(source, unchecked).map_err(|why| vec![about(source.file, why)])?;
    }
    sentinel.note_unused_groups();
    collection.note_rules_of_some_machines();
    collection.keep_left_out(&sources);
    let notes = sources.iter().flat_map(|source| source.notes.take()).collect();
    Ok(Conversion { file: collection.file, notes })
}

impl Conversion {
    /// How many of the files' rules were left out, in whole or in part.
    pub fn left_out(&self) -> usize {
        let left_out = self.notes.iter().filter(|note| note.effect == Effect::LeftOut);
        left_out.map(|note| (&note.file, note.position)).collect::<HashSet<_>>().len()
    }
}

fn read_all<'a>(files: &[(&'a str, &[u8])]) -> Result<Vec<Source<'a>>, Vec<String>> {
    let (mut sources, mut troubles, mut size) = (Vec::new(), Vec::new(), 0);
    for &(name, bytes) in files {
        size += bytes.len();
        if size > MAX_FILE_BYTES {
            troubles.push(about(name, "takes the input past 16 MiB; convert less"));
            break;
        }
        match read_list(bytes) {
            Ok(items) if sources.len() + items.len() > MAX_SOURCES => {
                let why = "takes the input past 50,000 rules; convert one app at a time";
                troubles.push(about(name, why));
            }
            Ok(items) => {
                let before = sources.len();
                sources.extend(Source::all(name, items, before));
            }
            Err(reasons) => troubles.extend(reasons.iter().map(|why| about(name, why))),
        }
    }
    if troubles.is_empty() { Ok(sources) } else { Err(troubles) }
}

fn read_list(bytes: &[u8]) -> Result<Vec<Item>, Vec<String>> {
    let why = match file::list(bytes, Item::of) {
        Ok(Ok(items)) => return Ok(items),
        // A config server holds an empty file for a kind of rule that an app does not use.
        Ok(Err(Value::Null)) => return Ok(Vec::new()),
        Err(faults) => return Err(faults.all().iter().map(ToString::to_string).collect()),
        Ok(Err(value)) if value.get("rules").is_some() && value.get("version").is_some() => {
            "is a Tidegate rules file already, which `tidegate rules apply` takes as it is"
        }
        Ok(_) => "must be a JSON list of Sentinel or Guardian rules, in square brackets",
    };
    Err(vec![why.to_owned()])
}
