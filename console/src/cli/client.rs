//! The commands that talk to a console's API.

pub(crate) mod answers;
pub(crate) mod app;
pub(crate) mod apps;
pub(crate) mod canary;
pub(crate) mod choice;
pub(crate) mod files;
pub(crate) mod http;
pub(crate) mod keys;
pub(crate) mod listing;
pub(crate) mod machines;
pub(crate) mod refusals;
pub(crate) mod rules;
pub(crate) mod settings;
mod threshold;
