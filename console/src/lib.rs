//! Tidegate's console. This library exists only for the `tidegate` binary.
//!
//! `pages` and `api` are thin: they write through `rollout` and read through `view`, both of which
//! are methods of `Console`. Below those, `fleet` talks to agents and `store` holds the only SQL.

mod accounts;
mod apps;
mod blocking;
mod cli;
mod console;
mod convert;
mod fleet;
#[cfg(test)]
#[path = "../../shared/tests/fuzz/fuzzer.rs"]
mod fuzzer;
mod http_client;
mod model;
mod schema;
mod server;
mod store;
mod traffic;
mod web;
mod webhooks;

pub use cli::run;
pub(crate) use console::Console;
