//! What is wrong with a file, and where.

use std::fmt;

use super::tree::{Shape, Tree};
use crate::rule::{Problems, check_name};

/// One for each rule of the largest file.
const MAX_FAULTS: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Fault {
    /// From 1. None for a fault in the file as a whole.
    pub line: Option<usize>,
    /// The name of the rule that holds the fault.
    pub rule: Option<String>,
    /// A path within that rule or, without one, within the file. It may be empty.
    pub field: String,
    /// What is wrong and how to mend it, worded to follow the field's name.
    pub message: String,
}

/// One or more faults, in the order of their lines.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Faults(Vec<Fault>);

impl Faults {
    pub fn all(&self) -> &[Fault] {
        &self.0
    }

    /// One line for each fault, which starts with `NAME:LINE:` as editors expect.
    pub fn in_file(&self, name: &str) -> String {
        let line = |fault: &Fault| match fault.line {
            Some(line) => format!("{name}:{line}: {}", fault.without_line()),
            None => format!("{name}: {}", fault.without_line()),
        };
        Vec::from_iter(self.0.iter().map(line)).join("\n")
    }

    /// A fault that keeps the rest of the file from being read.
    pub(super) fn fatal(line: Option<usize>, message: &str) -> Self {
        // A parser's message may quote the file.
        let printable = |it: char| if it.is_control() { ' ' } else { it };
        let message = message.chars().take(300).map(printable).collect();
        Self(vec![Fault { line, rule: None, field: String::new(), message }])
    }

    pub(super) fn of(faults: Vec<Fault>) -> Result<(), Self> {
        if faults.is_empty() { Ok(()) } else { Err(Self(faults)) }
    }
}

impl Fault {
    fn without_line(&self) -> String {
        let rule = self.rule.as_ref().map(|name| format!("rule {name:?}: ")).unwrap_or_default();
        let colon = if self.field.is_empty() { "" } else { ": " };
        format!("{rule}{}{colon}{}", self.field, self.message)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.without_line())
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(Fault::to_string)).join("\n"))
    }
}

impl std::error::Error for Faults {}

/// Faults as they are found, under paths from the top of the file.
#[derive(Default)]
pub(super) struct FaultList {
    faults: Vec<Fault>,
    left_out: usize,
}

impl FaultList {
    pub fn add(&mut self, path: &str, message: impl Into<String>) {
        self.add_on(None, path, message);
    }

    /// Without a line, the fault gets that of its path.
    pub fn add_on(&mut self, line: Option<usize>, path: &str, message: impl Into<String>) {
        if self.faults.len() < MAX_FAULTS {
            let (field, message) = (path.to_owned(), message.into());
            self.faults.push(Fault { line, rule: None, field, message });
        } else {
            self.left_out += 1;
        }
    }

    /// Notes the problems of the value at `path`, in which `root` is the name of that value itself.
    pub fn add_all(&mut self, path: &str, root: &str, problems: &Problems) {
        for problem in problems.all() {
            let field = &problem.field;
            let path = match field.strip_prefix(root) {
                Some(rest) if rest.is_empty() || rest.starts_with('.') => format!("{path}{rest}"),
                _ if path.is_empty() => field.clone(),
                _ => format!("{path}.{field}"),
            };
            self.add(&path, &problem.message);
        }
    }

    /// Gives each fault its line and the name of its rule.
    pub fn into_result(self, document: &Tree) -> Result<(), Faults> {
        let Self { mut faults, left_out } = self;
        for fault in &mut faults {
            if fault.line.is_none() && !fault.field.is_empty() {
                fault.line = Some(document.line_of(&fault.field));
            }
            if let Some((name, field)) = within_rule(document, &fault.field) {
                (fault.rule, fault.field) = (Some(name.to_owned()), field.to_owned());
            }
        }
        faults.sort_by_key(|fault| fault.line);
        if left_out > 0 {
            faults.extend(Faults::fatal(None, &format!("has {left_out} more faults")).0);
        }
        Faults::of(faults)
    }
}

/// The name of the rule that a path leads into, and the rest of the path.
fn within_rule<'a>(document: &'a Tree, path: &'a str) -> Option<(&'a str, &'a str)> {
    let (index, rest) = path.strip_prefix("rules[")?.split_once("].")?;
    let entry = document.field("rules")?.items().get(index.parse::<usize>().ok()?)?;
    let Shape::Text(name) = &entry.field("rule")?.field("name")?.shape else { return None };
    Some((check_name(name).ok()?, rest.strip_prefix("rule.").unwrap_or(rest)))
}
