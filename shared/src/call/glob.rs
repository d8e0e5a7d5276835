//! A path segment that is part text and part wildcard, as in `{name}.json` or `sessions*`.

use std::borrow::Cow;
use std::ops::Range;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Glob {
    /// The text before, between and after the wildcards. Only the first and last can be empty.
    texts: Vec<String>,
    /// A `{name}` takes at least one character, and a `*` any number.
    wildcards: Vec<Option<String>>,
}

impl Glob {
    /// `segment` has a `*` or a brace.
    pub(super) fn parse(segment: &str) -> Result<Self, &'static str> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
        };
        let (mut texts, mut wildcards, mut rest) = (Vec::new(), Vec::new(), segment);
        while let Some(at) = rest.find(['*', '{', '}']) {
            let (text, wildcard) = rest.split_at(at);
            if text.is_empty() && !wildcards.is_empty() {
                return Err(match segment.contains("**") {
                    true => "can have ** only as its last segment, as in /api/**",
                    false => "has two wildcards side by side; put text between them, or keep one",
                });
            }
            let name = wildcard.strip_prefix('{').and_then(|it| it.split_once('}'));
            let (name, after) = match (wildcard.strip_prefix('*'), name) {
                (Some(after), _) => (None, after),
                (_, Some((name, after))) if is_name(name) => (Some(name.to_owned()), after),
                _ => return Err("needs a name of letters, digits, _ or - in braces, as in {id}"),
            };
            texts.push(text.to_owned());
            wildcards.push(name);
            rest = after;
        }
        texts.push(rest.to_owned());
        Ok(Self { texts, wildcards })
    }

    /// Whether it is one wildcard, which any segment matches.
    pub(crate) fn is_bare(&self) -> bool {
        self.texts.iter().all(String::is_empty)
    }

    /// What a segment must start and end with.
    pub(crate) fn affixes(&self) -> (&str, &str) {
        (&self.texts[0], &self.texts[self.wildcards.len()])
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.wildcards.iter().flatten().map(String::as_str)
    }

    pub(crate) fn matches(&self, segment: &str, case_sensitive: bool) -> bool {
        self.is_bare() || self.fit(segment, case_sensitive, |_, _| {}).is_some()
    }

    pub(super) fn capture<'s>(
        &self,
        name: &str,
        segment: &'s str,
        case_sensitive: bool,
    ) -> Option<&'s str> {
        let mut found = None;
        self.fit(segment, case_sensitive, |own, range| {
            if own == name {
                found = segment.get(range);
            }
        })?;
        found
    }

    /// Places each text as far right as it will go, so that `{name}.{type}` splits at the last
    /// dot. That never needs a second try, so it takes linear time.
    fn fit(
        &self,
        segment: &str,
        case_sensitive: bool,
        mut capture: impl FnMut(&str, Range<usize>),
    ) -> Option<()> {
        let (segment, (prefix, suffix)) = (fold(segment, !case_sensitive), self.affixes());
        let mut rest = segment.strip_prefix(&*fold(prefix, !case_sensitive))?;
        rest = rest.strip_suffix(&*fold(suffix, !case_sensitive))?;
        for (position, name) in self.wildcards.iter().enumerate().rev() {
            let least = if name.is_some() { rest.chars().next_back()?.len_utf8() } else { 0 };
            let before = if position == 0 { "" } else { &self.texts[position] };
            let at = match position {
                0 => 0,
                _ => rest[..rest.len() - least].rfind(&*fold(before, !case_sensitive))?,
            };
            if let Some(name) = name {
                capture(name, prefix.len() + at + before.len()..prefix.len() + rest.len());
            }
            rest = &rest[..at];
        }
        Some(())
    }
}

/// `text`, in ASCII lower case if it `ignores_case`.
pub(crate) fn fold(text: &str, ignores_case: bool) -> Cow<'_, str> {
    match ignores_case && text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => text.to_ascii_lowercase().into(),
        false => text.into(),
    }
}
