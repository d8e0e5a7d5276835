//! Outgoing connections.

pub(crate) mod endpoint;
#[cfg(feature = "tls")]
pub(crate) mod tls;
