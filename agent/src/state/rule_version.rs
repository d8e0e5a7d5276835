//! One version of a rule, stored or a canary.

use tidegate_shared::rule::{Action, Rule};

/// A rule that can run, with any behaviour looked up.
#[derive(Clone)]
pub(crate) struct RuleVersion {
    pub rule: Rule,
    pub action: Action,
}
