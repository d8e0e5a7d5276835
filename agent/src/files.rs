//! Notices when a file changes.

pub(crate) mod version;
#[cfg(feature = "sidecar")]
pub(crate) mod watch;
