//! The two types of rule.

use super::read::words;

words! {
    /// The kind of call that a rule is about.
    pub enum CallType {
        Web = "web",
        Method = "method",
    }
}
