//! Turns JSON into a form's text, and back.
//!
//! Some values have no spelling in a field: the number 42 beside the text "42", or a body whose
//! lines end in CRLF. Such a value also travels in a hidden field, and is used for as long as the
//! visible text is left alone. So saving an untouched form never changes a rule.

use serde_json::{Value, json};
use tidegate_shared::rule::{Action, Problem};

use super::format::{InputFormat, plain};
use super::input::FormInput;
use super::lifetime;
use super::offer::{FormField, Offer};

impl FormInput {
    pub fn of_rule(rule: &Value) -> Self {
        let mut input = to_input(&lifetime::add(rule), Offer::for_rule);
        if input.get("action.kind").is_empty() {
            input.set("action.kind", "default");
        }
        input
    }

    pub fn of_behavior(name: &str, action: &Action) -> Self {
        to_input(&json!({"name": name, "action": action}), Offer::for_behavior)
    }
}

fn to_input(json: &Value, offer: fn(&FormInput) -> Offer) -> FormInput {
    // The offer needs the rows and choices before it can say how to show anything.
    let mut outline = FormInput::default();
    flatten(json, String::new(), &mut outline);
    let mut input = FormInput::default();
    for field in offer(&outline).fields {
        let value = at(json, &field.path);
        let text = field.format.show(value);
        if field.format.read(&text).as_ref() != Ok(value) {
            input.set(exact_name(&field), value.to_string());
        }
        input.set(field.path, text);
    }
    input
}

/// The JSON that the fields spell, and the fields whose text could not be read.
pub fn from_input(input: &FormInput, fields: &[FormField]) -> (Value, Vec<Problem>) {
    let mut json = json!({});
    let mut problems = Vec::new();
    for field in fields.iter().filter(|field| !field.is_spare) {
        let text = input.get(&field.path).trim();
        let exact = serde_json::from_str(input.get(&exact_name(field))).ok();
        let untouched = exact.filter(|exact| field.format.show(exact) == text);
        let value = untouched.map_or_else(|| field.format.read(text), Ok).unwrap_or_else(|why| {
            problems.push(Problem { field: field.path.clone(), message: why });
            text.into()
        });
        // A blank row still counts, so that later rows keep their numbers in messages.
        if let Some(end) = field.path.rfind(']') {
            let row = slot(&mut json, &field.path[..end]);
            if row.is_null() {
                *row = json!({});
            }
        }
        if !value.is_null() {
            *slot(&mut json, &field.path) = value;
        }
    }
    (json, problems)
}

/// A condition's value changes shape with its operator, and must not come back in the wrong one.
fn exact_name(field: &FormField) -> String {
    let shape = if field.format == InputFormat::List { "list" } else { "value" };
    format!("{}~{shape}", field.path)
}

/// The value at a field's path, or null.
pub fn at<'a>(json: &'a Value, path: &str) -> &'a Value {
    steps(path).fold(json, |parent, step| match step.parse::<usize>() {
        Ok(index) => &parent[index],
        Err(_) => &parent[step],
    })
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split(['.', '[', ']']).filter(|step| !step.is_empty())
}

/// Paths come from the offer, never from a request, so they agree on every container's shape.
fn slot<'a>(json: &'a mut Value, path: &str) -> &'a mut Value {
    steps(path).fold(json, |parent, step| match step.parse::<usize>() {
        Ok(index) => {
            let mut rows = parent.as_array_mut().map(std::mem::take).unwrap_or_default();
            rows.resize(rows.len().max(index + 1), Value::Null);
            *parent = rows.into();
            &mut parent[index]
        }
        Err(_) => &mut parent[step],
    })
}

fn flatten(value: &Value, path: String, input: &mut FormInput) {
    match value {
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            fields.iter().for_each(|(name, value)| {
                flatten(value, format!("{path}{dot}{name}"), input);
            });
        }
        Value::Array(items) => items.iter().enumerate().for_each(|(index, value)| {
            flatten(value, format!("{path}[{index}]"), input);
        }),
        _ => input.set(path, plain(value)),
    }
}
