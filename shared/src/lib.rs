//! What Tidegate's console and agents have in common: the rule model, the engine that decides
//! calls, and the push protocol. Nothing here touches a socket, a file or a clock.
//!
//! This crate is an inner part of `tidegate` and `tidegate-agent`, which depend on its exact
//! version. Programs should use `tidegate-agent`.

#![allow(missing_docs, reason = "an inner crate, whose comments say only what names cannot")]

pub mod call;
pub mod description;
pub mod digest;
pub mod engine;
pub mod exposition;
#[cfg(feature = "file")]
pub mod file;
pub mod forwarded;
pub mod keeper;
mod limit;
pub mod protocol;
pub mod rule;
mod tally;
pub mod time;
pub mod traffic;
