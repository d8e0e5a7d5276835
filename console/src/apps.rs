//! What can be done to an app, and asked about it.

pub(crate) mod commands;
pub(crate) mod history;
mod holdings;
pub(crate) mod jobs;
pub(crate) mod queries;
mod registry;

pub(crate) use self::registry::Apps;
