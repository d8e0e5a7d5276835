//! JSON as editors allow it: with comments and trailing commas.

use jsonc_parser::errors::ParseError;
use jsonc_parser::tokens::Token;
use jsonc_parser::{ParseOptions, Scanner, ScannerOptions, parse_to_serde_value};
use serde::Serialize;
use serde::de::IgnoredAny;

use super::fault::Faults;
use super::tree::{MAX_DEPTH, MAX_VALUES, Shape, TOO_DEEP, TOO_MANY, Tree};
use crate::rule::Action;

/// The parser only checks the text, since its own tree takes five times the memory of ours.
pub(super) fn parse(text: &str) -> Result<Tree, Faults> {
    check_limits(Tokens::of(text))?;
    // With commas optional, `[1 000]` would be two numbers.
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    parse_to_serde_value::<IgnoredAny>(text, &options).map_err(malformed)?;
    Ok(Tokens::of(text).tree()?.unwrap_or(Tree { line: 1, shape: Shape::Null }))
}

pub(super) fn write(document: &impl Serialize) -> String {
    serde_json::to_string_pretty(document).unwrap_or_default() + "\n"
}

/// A text's brackets, names and values.
struct Tokens<'a> {
    text: &'a str,
    scanner: Scanner<'a>,
    /// Of the latest token.
    line: usize,
    offset: usize,
}

impl<'a> Tokens<'a> {
    fn of(text: &'a str) -> Self {
        Self { text, scanner: Scanner::new(text, &ScannerOptions::default()), line: 1, offset: 0 }
    }

    fn next(&mut self) -> Result<Option<Token<'a>>, Faults> {
        loop {
            let token = self.scanner.scan().map_err(malformed)?;
            let Some(Token::Comma | Token::Colon | Token::CommentLine(_) | Token::CommentBlock(_)) =
                token
            else {
                let start = self.scanner.token_start();
                let passed = self.text.as_bytes().get(self.offset..start).unwrap_or_default();
                self.line += passed.iter().filter(|byte| **byte == b'\n').count();
                self.offset = start;
                return Ok(token);
            };
        }
    }

    /// The next value of a text that is valid. None at the end of a list.
    fn tree(&mut self) -> Result<Option<Tree>, Faults> {
        let (token, line) = (self.next()?, self.line);
        let shape = match token {
            Some(Token::OpenBrace) => {
                let mut fields = Vec::new();
                while let Some(name) = self.next()?.filter(|token| *token != Token::CloseBrace) {
                    let (name, line) = (name.as_str().into(), self.line);
                    fields.extend(self.tree()?.map(|value| (name, Tree { line, ..value })));
                }
                Shape::Fields(fields.into())
            }
            Some(Token::OpenBracket) => {
                let items = std::iter::from_fn(|| self.tree().transpose());
                Shape::List(items.collect::<Result<_, _>>()?)
            }
            Some(Token::Number(digits)) => {
                let why = || {
                    format!("{digits} is not a JSON number; write digits, or put text in quotes")
                };
                let number = digits.parse().map_err(|_| Faults::fatal(Some(line), &why()))?;
                match Action::check_fractions(digits) {
                    Ok(()) => Shape::Number(number, 0..0),
                    Err(_) => Shape::Rounded(number),
                }
            }
            Some(Token::String(text)) => Shape::Text(text.into()),
            Some(Token::Boolean(flag)) => Shape::Flag(flag, 0..0),
            Some(Token::Null) => Shape::Null,
            _ => return Ok(None),
        };
        Ok(Some(Tree { line, shape }))
    }
}

/// Runs before anything is built, so that a refusal costs no memory.
fn check_limits(mut tokens: Tokens) -> Result<(), Faults> {
    let (mut depth, mut values) = (0_usize, 0);
    while let Some(token) = tokens.next()? {
        match token {
            Token::OpenBrace | Token::OpenBracket => (depth, values) = (depth + 1, values + 1),
            Token::CloseBrace | Token::CloseBracket => depth = depth.saturating_sub(1),
            _ => values += 1,
        }
        if depth > MAX_DEPTH {
            return Err(Faults::fatal(Some(tokens.line), TOO_DEEP));
        } else if values > MAX_VALUES {
            return Err(Faults::fatal(None, TOO_MANY));
        }
    }
    Ok(())
}

fn malformed(error: ParseError) -> Faults {
    let why = format!("is not valid JSON at column {}: {}", error.column_display(), error.kind());
    Faults::fatal(Some(error.line_display()), &why)
}
