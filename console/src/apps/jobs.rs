//! What is done for an app in the background.

pub(crate) mod absent;
pub(crate) mod budgets;
pub(crate) mod records;
