//! What there is to say of a rule that was not carried over exactly.

use std::fmt;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Note {
    pub file: String,
    /// The rule's place in its file, from 1.
    pub position: usize,
    /// The rule's resource or name, by which a person finds it.
    pub subject: Option<String>,
    /// As the foreign format spells it, such as `paramItem.pattern`.
    pub field: Option<String>,
    pub effect: Effect,
    /// Worded to follow the field's name.
    pub why: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    /// The rule, or one threshold of a system rule, is not in the result.
    LeftOut,
    /// The rule is in the result, and does not do quite the same.
    Differs,
}

/// One line, as in `flow.json: rule 3 (/orders): left out: count: is required`.
impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, position, why, .. } = self;
        let subject = self.subject.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        let field = self.field.as_ref().map(|it| format!("{it}: ")).unwrap_or_default();
        let effect = if self.effect == Effect::LeftOut { "left out" } else { "differs" };
        f.write_str(&about(file, &format!("rule {position}{subject}: {effect}: {field}{why}")))
    }
}

/// One line about a file, with any control character spelt out.
pub(super) fn about(file: &str, words: &str) -> String {
    let spelt = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    format!("{file}: {words}").chars().map(spelt).collect()
}
