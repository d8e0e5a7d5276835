//! Everything that is served over HTTP.

mod answer;
pub(crate) mod api;
pub(crate) mod body;
pub(crate) mod client_ip;
mod digests;
pub(crate) mod pages;
pub(crate) mod policy;
pub(crate) mod push;
mod refusals;
mod turn;
