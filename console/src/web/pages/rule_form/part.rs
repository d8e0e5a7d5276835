//! What the form's templates see: a part of the form, such as one limit, and its controls.

use std::collections::BTreeSet;

use askama::Template;
use askama::filters::HtmlSafe;

use super::Form;
use super::format::Format;
use super::schema::Field;

/// The fields under one prefix, such as `limits[0].`.
#[derive(Clone)]
pub struct Part<'a> {
    pub(super) form: &'a Form,
    pub prefix: String,
}

impl<'a> Part<'a> {
    pub fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn part(&self, name: &str) -> Self {
        Self { form: self.form, prefix: self.path(name) + "." }
    }

    pub fn rows(&self, list: &str) -> Vec<Self> {
        let rows = self.form.draft.rows(&self.path(list));
        rows.into_iter().map(|prefix| Self { form: self.form, prefix }).collect()
    }

    pub fn text(&self, name: &str) -> &'a str {
        self.form.draft.get(&self.path(name))
    }

    pub fn offers(&self, name: &str) -> bool {
        self.form.fields_under(&self.path(name)).next().is_some()
    }

    /// Whether a fold must be open: a field under one of these names holds a value or a fault.
    pub fn uses(&self, names: &str) -> bool {
        names.split(' ').any(|name| {
            self.form.fields_under(&self.path(name)).any(|field| {
                let text = self.form.draft.get(&field.path).trim();
                let is_default =
                    text.is_empty() || (field.path == "action.kind" && text == "default");
                !is_default || self.form.fault_in(&field.path).is_some()
            })
        })
    }

    /// Renders as nothing if the form does not offer this field now.
    pub fn field(&self, name: &str) -> Control<'a> {
        let field = self.form.field(&self.path(name));
        Control { form: self.form, field, example: "", hint: "", suggestions: "" }
    }
}

/// One labelled input, with its hint and its fault.
#[derive(Template)]
#[template(path = "form/control.html")]
pub struct Control<'a> {
    form: &'a Form,
    field: Option<&'a Field>,
    example: &'static str,
    hint: &'static str,
    suggestions: &'static str,
}

impl HtmlSafe for Control<'_> {}

/// An option of a drop-down list, or a checkbox in a list of them.
struct Choice<'a> {
    value: &'a str,
    label: &'a str,
    chosen: bool,
}

impl<'a> Control<'a> {
    /// Shown while the field is empty: its default, or an example.
    pub fn example(self, example: &'static str) -> Self {
        Self { example, ..self }
    }

    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    pub fn suggest_keys(self) -> Self {
        Self { suggestions: "keys", ..self }
    }

    fn text(&self) -> &'a str {
        self.field.map_or("", |field| self.form.draft.get(&field.path))
    }

    /// A value that is not on offer is listed too, so that showing a form never changes it.
    fn choices(&self) -> Vec<Choice<'a>> {
        let named = |names: &'a [String]| names.iter().map(|name| (name.as_str(), name.as_str()));
        let format = self.field.map(|field| field.format);
        let mut options: Vec<(&str, &str)> = match format {
            Some(Format::Choice(choices)) => choices.to_vec(),
            Some(Format::Behavior) => {
                [("", "Choose…")].into_iter().chain(named(&self.form.catalog.behaviors)).collect()
            }
            _ => named(&self.form.catalog.rules).collect(),
        };
        let chosen: BTreeSet<&str> = self.text().lines().collect();
        let offered: BTreeSet<&str> = options.iter().map(|(value, _)| *value).collect();
        options.extend(chosen.difference(&offered).map(|value| (*value, *value)));
        if format == Some(Format::Rules) {
            options.sort_unstable();
        }
        (options.into_iter())
            .map(|(value, label)| Choice { value, label, chosen: chosen.contains(value) })
            .collect()
    }
}
