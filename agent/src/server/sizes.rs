//! The sizes that both sides of a connection keep to.

/// Bounds a message's head, and each buffer that a body passes through.
pub(crate) const BUFFER_BYTES: usize = 64 << 10;
pub(crate) const MAX_HEADERS: usize = 1_024;
/// What the sender on an HTTP/2 stream may be ahead of us.
pub(crate) const STREAM_WINDOW: u32 = 256 << 10;
