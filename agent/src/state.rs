//! What an agent knows: its rules, their counts, and what it has to tell the console.

pub(crate) mod canary;
pub(crate) mod core;
pub(crate) mod counts;
pub(crate) mod first_rules;
mod forwarders;
mod journal;
pub(crate) mod notices;
mod rule_log;
pub(crate) mod rule_set;
mod sampling;
pub(crate) mod state_dir;
mod supervisor;
