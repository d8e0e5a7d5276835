//! What is wrong with a call itself.

/// Why a call was refused for its form, and not for a limit's count. Its client can mend it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// It gives a key more values than a limit will count.
    TooManyValues,
}
