//! Who asks for a change, and on what condition.

use super::error::{Error, Result};

/// A name alone converts to one who asks unconditionally.
#[derive(Clone, Copy)]
pub(crate) struct Actor<'a> {
    /// As the audit trail records it.
    pub name: &'a str,
    pub intent: Intent<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Intent<'a> {
    Unconditional,
    /// Only if the thing still has this version, which the user saw. What does not exist has the
    /// empty version.
    IfVersion(&'a str),
    /// The operation runs on a copy, meets every refusal that it would, and stores nothing.
    DryRun,
}

impl<'a> From<&'a str> for Actor<'a> {
    fn from(name: &'a str) -> Self {
        Self { name, intent: Intent::Unconditional }
    }
}

impl Intent<'_> {
    /// Call it under the lock that the write holds, with the version that a `kind` of thing has.
    pub fn check(self, kind: &'static str, version: impl FnOnce() -> String) -> Result<()> {
        match self {
            Self::IfVersion(seen) if seen != version() => Err(Error::Changed(kind)),
            _ => Ok(()),
        }
    }
}
