//! What a form holds: text exactly as typed, under the field paths of the rule's JSON.

use std::collections::BTreeMap;
use std::ops::Bound;

/// Room for the largest valid rule, and for choosing every machine of a large fleet.
const MAX_FIELDS: usize = 20_000;
const MAX_NAME_BYTES: usize = 100;
/// No list in a rule is longer.
pub const MAX_ROWS: usize = 100;

/// A form's fields by name, such as `limits[0].period_ms`.
#[derive(Debug, Default, PartialEq)]
pub struct FormInput(BTreeMap<String, String>);

impl FormInput {
    /// Reads a posted form, unless it is larger than any that the console serves. The values of
    /// a repeated name, as a list of checkboxes sends them, become the lines of one value.
    pub fn parse(body: &[u8]) -> Option<Self> {
        let mut fields = BTreeMap::<String, String>::new();
        for (count, (name, value)) in form_urlencoded::parse(body).enumerate() {
            if count >= MAX_FIELDS || name.len() > MAX_NAME_BYTES || !has_bounded_rows(&name) {
                return None;
            }
            let value = value.replace("\r\n", "\n");
            (fields.entry(name.into_owned()))
                .and_modify(|earlier| earlier.extend(["\n", &value]))
                .or_insert(value);
        }
        Some(Self(fields))
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn set(&mut self, name: impl Into<String>, text: impl Into<String>) {
        self.0.insert(name.into(), text.into());
    }

    pub fn take(&mut self, name: &str) -> String {
        self.0.remove(name).unwrap_or_default()
    }

    pub fn starting_with<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        (self.0.range::<str, _>((Bound::Included(prefix), Bound::Unbounded)))
            .take_while(move |(name, _)| name.starts_with(prefix))
            .map(|(name, text)| (name.as_str(), text.as_str()))
    }

    /// Whether there is text in the field at `path`, or in one inside it.
    pub fn has_text_in(&self, path: &str) -> bool {
        self.starting_with(path).any(|(name, text)| holds(path, name) && !text.trim().is_empty())
    }

    /// Replaces every field that starts with `prefix`.
    pub fn copy_from(&mut self, other: &Self, prefix: &str) {
        self.0.retain(|name, _| !name.starts_with(prefix));
        other.starting_with(prefix).for_each(|(name, text)| self.set(name, text));
    }

    /// Moves the field at `from`, and those inside it.
    pub fn rename(&mut self, from: &str, to: &str) {
        let names = self.starting_with(from).filter(|(name, _)| holds(from, name));
        for name in Vec::from_iter(names.map(|(name, _)| name.to_owned())) {
            let text = self.take(&name);
            self.set(name.replacen(from, to, 1), text);
        }
    }

    /// The prefix of each row of a list: `targets[0].`, `targets[1].` and so on.
    pub fn rows(&self, list: &str) -> Vec<String> {
        (0..MAX_ROWS)
            .map(|index| format!("{list}[{index}]."))
            .take_while(|row| self.starting_with(row).next().is_some())
            .collect()
    }

    /// Appends a blank row, and returns its prefix.
    pub fn add_row(&mut self, list: &str) -> Option<String> {
        let (field, text) = match list.rsplit('.').next()? {
            "targets" | "except" => ("path", ""),
            "conditions" => ("op", "eq"),
            "limits" => ("kind", "rate"),
            // A limit's only other lists are of targets.
            _ if list.starts_with("limits[") => ("path", ""),
            _ => return None,
        };
        let index = Some(self.rows(list).len()).filter(|index| *index < MAX_ROWS)?;
        self.set(format!("{list}[{index}].{field}"), text);
        Some(format!("{list}[{index}]."))
    }

    /// Removes the row with this prefix, moves later rows up, and returns the list's name.
    pub fn remove_row<'a>(&mut self, row: &'a str) -> Option<&'a str> {
        let (list, index) = row.strip_suffix("].")?.rsplit_once('[')?;
        let removed: usize = index.parse().ok()?;
        let renamed = |name: String| {
            let Some((index, rest)) = position_in(list, &name) else { return Some(name) };
            let moved = index - usize::from(index > removed);
            (index != removed).then(|| format!("{list}[{moved}]{rest}"))
        };
        let fields = std::mem::take(&mut self.0).into_iter();
        self.0 = fields.filter_map(|(name, text)| Some((renamed(name)?, text))).collect();
        Some(list)
    }
}

/// An editor's previews and its saves post to one address. This reads the form as the editor will.
pub fn only_redraws(form: &[u8]) -> bool {
    FormInput::parse(form).is_some_and(|input| {
        let command = input.get("do");
        let verb = command.split_once(' ').map(|(verb, _)| verb);
        matches!(command, "refresh" | "check") || matches!(verb, Some("add" | "remove" | "start"))
    })
}

/// Whether the path `inner` is `outer`, or a field inside it.
pub fn holds(outer: &str, inner: &str) -> bool {
    inner
        .strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '~']))
}

fn position_in<'a>(list: &str, name: &'a str) -> Option<(usize, &'a str)> {
    let (index, rest) = name.strip_prefix(list)?.strip_prefix('[')?.split_once(']')?;
    Some((index.parse().ok()?, rest))
}

fn has_bounded_rows(name: &str) -> bool {
    name.split('[').skip(1).all(|rest| {
        let index = rest.split_once(']').and_then(|(index, _)| index.parse::<usize>().ok());
        index.is_some_and(|index| index < MAX_ROWS)
    })
}
