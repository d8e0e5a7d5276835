//! Tidegate's console. This library exists only for the `tidegate` binary.
//!
//! `pages` and `api` are thin: they write through `rollout` and read through `view`, both of which
//! are methods of `Console`. Below those, `fleet` talks to agents and `store` holds the only SQL.

mod accounts;
mod api;
mod auth;
mod budgets;
mod cli;
mod console;
mod convert;
mod demo;
mod error;
mod fleet;
#[cfg(test)]
#[path = "../../shared/tests/fuzz/fuzzer/mod.rs"]
mod fuzzer;
mod history;
mod model;
mod pages;
mod rollout;
mod schema;
mod secret;
mod server;
mod store;
mod traffic;
mod turns;
mod view;
mod webhooks;

pub use cli::run;
pub(crate) use console::Console;
