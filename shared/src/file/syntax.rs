//! Parsing a file's text, and finding the real cause when that fails.

use super::fault::Faults;
use super::tree::Tree;
use super::{json, yaml};
use crate::rule::Lookalike;

pub(super) fn parse(text: &str) -> Result<Tree, Faults> {
    match as_written(text) {
        // To YAML, a fence can make one long text of the whole file.
        Ok(tree) if tree.is_scalar() => fence(text).map_or(Ok(tree), Err),
        Ok(tree) => false_indent(&tree).map_or(Ok(tree), Err),
        Err(faults) => {
            let line = faults.all().first().and_then(|fault| fault.line);
            Err(line
                .and_then(|line| fence(text).or_else(|| lookalike(text, line)))
                .unwrap_or(faults))
        }
    }
}

fn as_written(text: &str) -> Result<Tree, Faults> {
    let is_json = text.trim_start().starts_with(['{', '[', '/']);
    if is_json { json::parse(text) } else { yaml::parse(text) }
}

fn fence(text: &str) -> Option<Faults> {
    let line = text.lines().position(|line| line.starts_with("```") || line.starts_with("~~~"))?;
    let why =
        "is in a Markdown code fence; keep only what is between this line and the closing one";
    Some(Faults::fatal(Some(line + 1), why))
}

/// To YAML, a line that is indented with other spaces is a field at the top.
fn false_indent(tree: &Tree) -> Option<Faults> {
    let (name, field) =
        tree.fields().iter().find(|(name, _)| name.starts_with(char::is_whitespace))?;
    let found = Lookalike::all(name).next()?;
    Some(Faults::fatal(
        Some(field.line),
        &format!("{found}, in every line that is indented with it"),
    ))
}

/// A parser stops at the line of the cause, or soon after. A lookalike near there is the cause if
/// the parser gets further without it.
fn lookalike(text: &str, stopped_at: usize) -> Option<Faults> {
    let lines = || text.split_inclusive('\n').zip(1..);
    let near = lines().take(stopped_at + 1).skip(stopped_at.saturating_sub(3));
    let mut suspects =
        near.filter_map(|(line, number)| Some((number, Lookalike::all(line).next()?)));
    let (number, found) = suspects.find(|(suspect, _)| {
        let retype = |(line, number): (&str, usize)| {
            // A fullwidth colon is as wide as one with its space.
            if number == *suspect {
                Lookalike::retyped(&line.replace('：', ": "))
            } else {
                line.to_owned()
            }
        };
        let faults = as_written(&String::from_iter(lines().map(retype))).err();
        faults.is_none_or(|faults| faults.all().iter().all(|it| it.line != Some(stopped_at)))
    })?;
    Some(Faults::fatal(Some(number), &found.to_string()))
}
