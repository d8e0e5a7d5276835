//! How a command ends.

/// What went wrong, with a line for each fault.
pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A command's exit code.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Exit {
    Done = 0,
    /// It ran, and found something that a script should act on.
    Notice = 1,
    Trouble = 2,
}
