//! Tests that drive the library and the real sidecar over sockets, under a scripted console.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking, as its body does")]

mod answers;
mod bodies;
#[cfg(unix)]
mod budgets;
mod check;
mod embedding;
mod endings;
mod gateways;
mod keeper;
mod library;
mod mistakes;
mod odd_peers;
mod operating;
mod origins;
mod panics;
mod probes;
mod protocols;
mod proxy;
mod push;
#[cfg(unix)]
mod reloading;
mod rules_file;
mod shaping;
#[cfg(unix)]
mod stalls;
mod support;
