//! Tests that drive the library and the real sidecar over sockets, under a scripted console.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking, as its body does")]

mod background;
mod library;
mod server;
mod sidecar;
mod support;
