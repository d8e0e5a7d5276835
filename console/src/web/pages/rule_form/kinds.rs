//! Changing a limit's kind. Kinds use one name for different things: `period_ms` is a rate's
//! period, and a breaker's window. So text stays only in a field that keeps its label. The rest is
//! set aside, and comes back with its kind.

use tidegate_shared::rule::fields::FieldSpec;
use tidegate_shared::rule::{LIMIT_KINDS, LimitKind};

use super::input::FormInput;

/// A limit's hidden field for the kind whose fields the page showed.
pub const DRAWN: &str = "kind~drawn";

/// Gives each limit the text of its chosen kind. Returns the limits whose kind has changed.
pub fn follow_choices(input: &mut FormInput) -> Vec<String> {
    let mut changed = Vec::new();
    for row in input.rows("limits") {
        let drawn = LimitKind::named(&input.take(&format!("{row}{DRAWN}")));
        let chosen = LimitKind::named(input.get(&format!("{row}kind")));
        if let Some((drawn, chosen)) = drawn.zip(chosen).filter(|(a, b)| a.word != b.word) {
            for field in &drawn.table.fields {
                input.rename(&format!("{row}{}", field.name), &aside(&row, field));
            }
            for field in &chosen.table.fields {
                input.rename(&aside(&row, field), &format!("{row}{}", field.name));
            }
            changed.push(row);
        }
    }
    changed
}

/// Where a field's text waits: under the first kind that has this name with this label.
fn aside(row: &str, field: &FieldSpec) -> String {
    let has_it = |kind: &&LimitKind| {
        kind.table.field(field.name).is_some_and(|other| other.label == field.label)
    };
    let kind = LIMIT_KINDS.iter().find(has_it).map_or("", |kind| kind.word);
    format!("{row}~{kind}.{}", field.name)
}
