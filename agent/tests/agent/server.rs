//! What every listener does for its connections.

mod answers;
#[cfg(unix)]
mod budgets;
