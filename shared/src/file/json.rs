//! JSON as editors allow it: with comments and trailing commas.

use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseError;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, ast, parse_to_ast};
use serde_json::{Number, Value};

use super::fault::Faults;
use super::tree::{MAX_DEPTH, MAX_VALUES, Shape, TOO_DEEP, TOO_MANY, Tree};

pub(super) fn parse(text: &str) -> Result<Tree, Faults> {
    let lines = Lines(text.match_indices('\n').map(|(offset, _)| offset as u32).collect());
    check_limits(text, &lines)?;
    // With commas optional, `[1 000]` would be two numbers.
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    match parse_to_ast(text, &CollectOptions::default(), &options).map_err(malformed)?.value {
        Some(value) => tree(value, &lines),
        None => Ok(Tree { line: 1, shape: Shape::Scalar(Value::Null, None) }),
    }
}

/// The offset of each line's end.
struct Lines(Vec<u32>);

impl Lines {
    fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|end| (*end as usize) < offset)
    }
}

/// Runs before anything is built, so that a refusal costs no memory.
fn check_limits(text: &str, lines: &Lines) -> Result<(), Faults> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let (mut depth, mut values) = (0_usize, 0);
    while let Some(token) = scanner.scan().map_err(malformed)? {
        match token {
            Token::OpenBrace | Token::OpenBracket => (depth, values) = (depth + 1, values + 1),
            Token::CloseBrace | Token::CloseBracket => depth = depth.saturating_sub(1),
            Token::Comma | Token::Colon | Token::CommentLine(_) | Token::CommentBlock(_) => {}
            _ => values += 1,
        }
        if depth > MAX_DEPTH {
            return Err(Faults::fatal(Some(lines.at(scanner.token_start())), TOO_DEEP));
        } else if values > MAX_VALUES {
            return Err(Faults::fatal(None, TOO_MANY));
        }
    }
    Ok(())
}

fn tree(value: ast::Value, lines: &Lines) -> Result<Tree, Faults> {
    let line = lines.at(value.start());
    let shape = match value {
        ast::Value::Object(object) => {
            let field = |field: ast::ObjectProp| {
                let line = lines.at(field.range.start);
                Ok((field.name.into_string(), Tree { line, ..tree(field.value, lines)? }))
            };
            Shape::Fields(object.properties.into_iter().map(field).collect::<Result<_, _>>()?)
        }
        ast::Value::Array(list) => {
            let items = list.elements.into_iter().map(|item| tree(item, lines));
            Shape::List(items.collect::<Result<_, _>>()?)
        }
        ast::Value::NumberLit(number) => {
            let why = || {
                format!(
                    "{} is not a JSON number; write digits, or put text in quotes",
                    number.value
                )
            };
            let parsed = number.value.parse::<Number>();
            Shape::Scalar(parsed.map_err(|_| Faults::fatal(Some(line), &why()))?.into(), None)
        }
        ast::Value::StringLit(text) => Shape::Scalar(text.value.into(), None),
        ast::Value::BooleanLit(flag) => Shape::Scalar(flag.value.into(), None),
        ast::Value::NullKeyword(_) => Shape::Scalar(Value::Null, None),
    };
    Ok(Tree { line, shape })
}

fn malformed(error: ParseError) -> Faults {
    let why = format!("is not valid JSON at column {}: {}", error.column_display(), error.kind());
    Faults::fatal(Some(error.line_display()), &why)
}
