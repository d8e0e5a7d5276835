//! The real sidecar process.

mod adaptive;
mod calendars;
mod check;
mod dubbo;
mod first_rules;
mod gateways;
mod logins;
mod mistakes;
mod operating;
mod proxy;
#[cfg(unix)]
mod reloading;
mod rules_file;
