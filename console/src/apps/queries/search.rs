//! Searching a list.

/// Words that must all occur in an item's text, in any order and any letter case.
#[derive(Default)]
pub(crate) struct Search(Vec<String>);

impl Search {
    /// More words narrow nothing in practice, and each one costs a pass over the list.
    const MAX_WORDS: usize = 16;

    pub fn new(typed: &str) -> Self {
        Self(typed.split_whitespace().take(Self::MAX_WORDS).map(str::to_lowercase).collect())
    }

    /// Keeps the items that match. With no words, `text` is never called.
    pub fn narrow<T>(&self, items: &mut Vec<T>, text: impl Fn(&T) -> String) {
        if !self.0.is_empty() {
            items.retain(|item| self.matches(&text(item)));
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }
}
