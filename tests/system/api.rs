//! The HTTP API, and the pages that do the same things.

mod access;
mod accounts;
mod basics;
mod bounds;
mod canaries;
pub mod contract;
mod digests;
mod disables;
mod expiry;
mod explain;
mod history;
mod labels;
mod lists;
pub mod lookups;
mod overrides;
mod refusals;
pub mod resets;
mod revert;
mod secrets;
mod slips;
pub mod traffic;
mod undo;
mod webhooks;
