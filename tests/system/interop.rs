//! A real console and real sidecars, among programs that we did not write.
//!
//! These need what `.ci/run` installs, with `target/venv/bin` on the `PATH`. The files in `deploy/`
//! and `examples/` are used as they are, but for addresses and paths.

mod cluster;
mod deploy;
mod differential;
mod examples;
mod fallback_rules;
mod gateways;
mod grpc;
mod metrics;
mod origins;
mod programs;
mod protocols;
pub mod redis;
mod servers;
mod story;
mod tls;

pub use servers::Certificates;
