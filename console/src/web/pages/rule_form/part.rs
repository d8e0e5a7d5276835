//! What the form's templates see: a part of the form, such as one limit, and its controls.

use std::collections::BTreeSet;

use askama::Template;
use askama::filters::HtmlSafe;
use tidegate_shared::rule::fields::Zone;

use super::Form;
use super::format::InputFormat;
use super::offer::{FormField, Section, SectionRow};

/// The fields under one prefix, such as `limits[0].`.
#[derive(Clone)]
pub struct FormPart<'a> {
    form: &'a Form,
    pub prefix: String,
}

impl Form {
    pub fn root(&self) -> FormPart<'_> {
        FormPart { form: self, prefix: String::new() }
    }
}

impl<'a> FormPart<'a> {
    pub fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn part(&self, name: &str) -> Self {
        Self { form: self.form, prefix: self.path(name) + "." }
    }

    /// One of the rows that the offer lists.
    pub fn row(&self, prefix: &str) -> Self {
        Self { form: self.form, prefix: prefix.to_owned() }
    }

    pub fn rows(&self, list: &str) -> Vec<Self> {
        let rows = self.form.input.rows(&self.path(list));
        rows.into_iter().map(|prefix| Self { form: self.form, prefix }).collect()
    }

    pub fn text(&self, name: &str) -> &'a str {
        self.form.input.get(&self.path(name))
    }

    /// Whether the field holds a key that is read from a request's body.
    pub fn reads_body(&self, name: &str) -> bool {
        let text = self.text(name).to_ascii_lowercase();
        let is_in_body =
            |key: &str| ["form.", "json.", "json["].iter().any(|it| key.starts_with(it));
        text.split([',', ' ', '"']).any(is_in_body)
    }

    /// Whether the row has this limit's field `name`, and that holds such a key.
    pub fn reads_body_in(&self, row: &SectionRow, name: &str) -> bool {
        row.controls.contains(&self.path(name)) && self.reads_body(name)
    }

    pub fn has_condition_on_body(&self) -> bool {
        self.rows("conditions").iter().any(|condition| condition.reads_body("key"))
    }

    /// The sections of this limit.
    pub fn sections(&self) -> &'a [Section] {
        self.form.offer.sections.get(&self.prefix).map_or(&[], Vec::as_slice)
    }

    /// Whether a fold must be open: a field under one of these names holds a value or a fault.
    pub fn uses(&self, names: &str) -> bool {
        (names.split(' '))
            .any(|name| self.form.fields_under(&self.path(name)).any(|it| self.is_used(it)))
    }

    /// The same for a limit's fold, which even a blank row that was added keeps open.
    pub fn uses_section(&self, section: &Section) -> bool {
        let mut lists = section.rows.iter().flat_map(|row| &row.targets);
        lists.any(|slot| slot.list.as_ref().is_some_and(|list| list.rows.len() > 1))
            || self.form.offer.fields[section.fields.clone()].iter().any(|it| self.is_used(it))
    }

    fn is_used(&self, field: &FormField) -> bool {
        let text = self.form.input.get(&field.path).trim();
        let is_default = text.is_empty() || (field.path == "action.kind" && text == "default");
        !is_default || self.form.fault_in(&field.path).is_some()
    }

    /// Renders as nothing if the form does not offer this field now.
    pub fn field(&self, name: &str) -> Control<'a> {
        let field = self.form.field(&self.path(name));
        let (example, hint) = field.map_or(("", ""), |field| (field.example.as_str(), field.hint));
        Control { form: self.form, field, example, hint }
    }
}

/// One labelled input, with its hint and its fault.
#[derive(Template)]
#[template(path = "form/control.html")]
pub struct Control<'a> {
    form: &'a Form,
    field: Option<&'a FormField>,
    example: &'a str,
    hint: &'static str,
}

impl HtmlSafe for Control<'_> {}

impl<'a> Control<'a> {
    /// Shown while the field is empty: its default, or an example. One from a table comes first.
    pub fn example(self, example: &'static str) -> Self {
        if self.example.is_empty() { Self { example, ..self } } else { self }
    }

    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    /// Those that are named for a place. The rest are old names, and offsets whose sign misleads.
    fn zones(&self) -> impl Iterator<Item = &'static str> {
        let is_place = |name: &&str| name.contains('/') && !name.starts_with("Etc/");
        ["UTC"].into_iter().chain(Zone::all().map(Zone::name).filter(is_place))
    }

    /// Each option's value and label, and whether it is chosen. A value that is not on offer is
    /// listed too, so that showing a form never changes it.
    fn choices(&self, field: &FormField) -> Vec<(&'a str, &'a str, bool)> {
        let named = |names: &'a [String]| names.iter().map(|name| (name.as_str(), name.as_str()));
        let mut options: Vec<(&str, &str)> = match field.format {
            InputFormat::Choice => field.choices.clone(),
            InputFormat::Behavior => {
                [("", "Choose…")].into_iter().chain(named(&self.form.catalog.behaviors)).collect()
            }
            _ => named(&self.form.catalog.rules).collect(),
        };
        let chosen: BTreeSet<&str> = self.form.input.get(&field.path).lines().collect();
        let offered: BTreeSet<&str> = options.iter().map(|(value, _)| *value).collect();
        options.extend(chosen.difference(&offered).map(|value| (*value, *value)));
        if field.format == InputFormat::Rules {
            options.sort_unstable();
        }
        options.into_iter().map(|(value, label)| (value, label, chosen.contains(value))).collect()
    }
}
