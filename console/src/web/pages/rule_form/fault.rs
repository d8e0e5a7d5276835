//! Rewords the rule model's problems for people who see labels and units, not JSON.

use tidegate_shared::rule::{Problem, duration_in_words};

use super::format::InputFormat;
use super::input::holds;
use super::offer::FormField;

/// A problem, tied to the field that can mend it.
pub struct FormFault {
    /// The field's name. Empty if the problem is with no one field.
    pub field: String,
    /// The rows that the field is in, such as "Target 2, condition 1".
    pub rows: String,
    pub message: String,
}

impl FormFault {
    /// A fault in words that are already the user's.
    pub fn worded(field: &str, message: impl Into<String>) -> Self {
        Self { field: field.to_owned(), rows: String::new(), message: message.into() }
    }

    pub fn new(problem: &Problem, fields: &[FormField]) -> Self {
        let Some(field) = field_of(&problem.field, fields) else {
            let subject = match problem.field.as_str() {
                "rule" => "The rule",
                "machines" => "The choice of machines",
                "action" => "The answer",
                "targets" => "The list of targets",
                "limits" => "The list of limits",
                other => other,
            };
            return Self::worded("", format!("{subject} {}.", problem.message));
        };
        let is_duration = field.format == InputFormat::Duration;
        let in_units = range_in_words(&problem.message).filter(|_| is_duration);
        let mut message = in_units.unwrap_or_else(|| problem.message.clone());
        let parent = field.path.rfind('.').map_or("", |dot| &field.path[..=dot]);
        for sibling in fields {
            if let Some(name) = sibling.path.strip_prefix(parent).filter(|name| name.contains('_'))
            {
                message = message.replace(name, &format!("“{}”", sibling.label));
            }
        }
        let item = (problem.field.strip_prefix(&field.path))
            .and_then(|rest| rest.strip_prefix('[')?.strip_suffix(']')?.parse::<usize>().ok())
            .map_or_else(String::new, |index| format!(": item {}", index + 1));
        let stop = if message.ends_with('?') { "" } else { "." };
        Self {
            field: field.path.clone(),
            rows: field.rows.clone(),
            message: format!("“{}”{item} {message}{stop}", field.label),
        }
    }
}

/// The field at `path`, the list that holds it, or the first field inside it.
fn field_of<'a>(path: &str, fields: &'a [FormField]) -> Option<&'a FormField> {
    let inside = || fields.iter().find(|field| path.contains('[') && holds(path, &field.path));
    fields.iter().find(|field| holds(&field.path, path)).or_else(inside)
}

fn range_in_words(message: &str) -> Option<String> {
    let (low, high) = message.strip_prefix("must be a whole number from ")?.split_once(" to ")?;
    let (high, advice) = high.split_at(high.find(';').unwrap_or(high.len()));
    let in_words = |ms: &str| ms.replace(',', "").parse().ok().map(duration_in_words);
    Some(format!("must be from {} to {}{advice}", in_words(low)?, in_words(high)?))
}
