//! Characters that cannot be seen, or that pass for ASCII. Chat tools, word processors and input
//! methods put them into text that is copied.

use std::fmt;

/// Such a character, and where it is in its line.
#[derive(Debug, Clone, Copy)]
pub struct Lookalike {
    found: char,
    name: &'static str,
    /// The ASCII that it passes for. None if it cannot be seen.
    plain: Option<char>,
    /// In characters, from 1.
    position: usize,
}

impl Lookalike {
    /// The first in a text that is otherwise ASCII. Other scripts have their own uses for them.
    pub fn in_ascii(text: &str) -> Option<Self> {
        let is_plain = text.chars().all(|c| c.is_ascii() || Self::of(c, 0).is_some());
        Self::all(text).next().filter(|_| is_plain)
    }

    /// The same for prose, where a dash or a curly quote is no slip.
    pub(crate) fn unseen_in_ascii(text: &str) -> Option<Self> {
        Self::in_ascii(text)?;
        Self::all(text).find(|it| matches!(it.plain, None | Some(' ')))
    }

    pub(crate) fn all(text: &str) -> impl Iterator<Item = Self> {
        text.chars().zip(1..).filter_map(|(found, position)| Self::of(found, position))
    }

    /// `text` as it looks.
    pub fn retyped(text: &str) -> String {
        text.chars().filter_map(|c| Self::of(c, 0).map_or(Some(c), |it| it.plain)).collect()
    }

    fn of(found: char, position: usize) -> Option<Self> {
        let (name, plain) = match found {
            '\0'..='\x7f' => return None,
            '\u{a0}' | '\u{202f}' => ("a no-break space", Some(' ')),
            '\u{2000}'..='\u{200a}' | '\u{205f}' => ("a typographic space", Some(' ')),
            '\u{3000}' => ("a fullwidth space", Some(' ')),
            '\u{200b}'..='\u{200d}' | '\u{2060}' => ("a zero-width character", None),
            '\u{feff}' => ("a byte-order mark", None),
            '\u{ad}' => ("a soft hyphen", None),
            '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                ("an invisible direction mark", None)
            }
            '\u{2010}'..='\u{2015}' | '\u{2212}' => ("a typographic dash", Some('-')),
            '‘' | '’' => ("a curly quote", Some('\'')),
            '“' | '”' | '„' => ("a curly quote", Some('"')),
            '\u{ff01}'..='\u{ff5e}' => {
                ("a fullwidth character", char::from_u32(u32::from(found) - 0xfee0))
            }
            _ => return None,
        };
        Some(Self { found, name, plain, position })
    }
}

/// Worded to follow a field's name.
impl fmt::Display for Lookalike {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { found, name, plain, position } = *self;
        write!(f, "has {name} (U+{:04X}) at character {position}; ", u32::from(found))?;
        match plain {
            None => f.write_str("delete it"),
            Some(' ') => f.write_str("delete it, or type a plain space"),
            Some(plain) => write!(f, "type {plain} in its place"),
        }
    }
}
