//! The channel between the console and its agents.

mod adaptive;
mod cluster;
mod outages;
mod protocol;
mod quotas;
mod refusals;
pub mod statistics;
