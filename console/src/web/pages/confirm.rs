//! The page that says what an action will do, and to which machines, before it does it.

use askama::Template;

use super::layout::{Badge, Frame};
use super::rule_form::Difference;

/// Its button posts to the page's own address, query included.
#[derive(Template, Default)]
#[template(path = "confirm.html")]
pub struct Confirm {
    pub frame: Frame,
    pub question: String,
    pub consequence: String,
    /// The rule in question, as a sentence.
    pub sentence: Option<String>,
    pub difference: Option<Difference>,
    /// The machines that it will touch, each with its state now.
    pub machines: Vec<(String, Vec<Badge>)>,
    /// Posted back, so that the action touches these machines and no others.
    pub shown: Option<String>,
    pub button: String,
    pub is_destructive: bool,
    /// Where "Cancel" leads.
    pub back: String,
}

impl Confirm {
    /// The start of a question about something that cannot be undone.
    pub fn removal(frame: Frame, back: impl Into<String>) -> Self {
        Self { frame, back: back.into(), is_destructive: true, ..Self::default() }
    }
}
