//! The channel between the console and its agents.

mod adaptive;
mod cluster;
mod outages;
mod protocol;
mod refusals;
pub mod statistics;
