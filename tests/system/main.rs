//! Tests that drive the real `tidegate` binary over sockets.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking, as its body does")]

mod api;
mod browser;
mod cli;
mod drills;
mod figures;
mod fixtures;
mod interop;
mod limits;
mod pages;
mod push;
mod server;
mod support;
mod versions;
