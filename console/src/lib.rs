//! Tidegate's console. This library exists only for the `tidegate` binary.
//!
//! The handlers in `web` are thin: they find an app's hub, and pass it to `apps::commands` or
//! `apps::queries`. The hub, in `fleet`, owns the app's state, and `database` holds the only SQL.

mod accounts;
mod apps;
mod blocking;
mod cli;
mod clock;
mod console;
mod convert;
mod database;
mod fleet;
#[cfg(test)]
#[path = "../../shared/tests/fuzz/fuzzer.rs"]
mod fuzzer;
mod http_client;
mod model;
mod schema;
mod server;
mod traffic;
mod web;
mod webhooks;

pub use cli::run;
pub(crate) use console::Console;
