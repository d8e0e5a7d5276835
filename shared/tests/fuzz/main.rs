//! Feeds mutations of valid samples to each parser, and checks what it promises of its result.
//! The targets for the console's own parsers are in the console, beside their other tests.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking, as its body does")]

mod calls;
mod files;
mod fuzzer;
mod messages;
mod paths;
mod rules;
mod support;
