//! What is wrong with a rule, field by field.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    /// A path such as `limits[0].period_ms`.
    pub field: String,
    /// What is wrong and how to mend it, worded to follow the field's name.
    pub message: String,
}

/// One or more faults, in the order that they were found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn one(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self(vec![Problem { field: field.into(), message: message.into() }])
    }

    /// None if the list is empty.
    pub fn of(problems: Vec<Problem>) -> Option<Self> {
        (!problems.is_empty()).then_some(Self(problems))
    }

    pub fn first(&self) -> &Problem {
        &self.0[0]
    }

    /// What the regexes that were refused for their size may have cost to compile.
    pub fn regex_bytes(&self) -> usize {
        self.0.iter().filter(|problem| problem.message.contains("when compiled")).count() << 22
    }

    pub fn all(&self) -> &[Problem] {
        &self.0
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let each: Vec<String> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&each.join(". ").replace("?. ", "? "))
    }
}

impl std::error::Error for Problems {}
