//! Tests that drive the real `tidegate` binary over sockets.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking, as its body does")]

mod access;
mod accounts;
mod api;
mod bounds;
mod browser;
mod browser_charts;
mod browser_harness;
mod browser_import;
mod browser_incident;
mod browser_site;
mod canaries;
mod choosing;
mod cluster;
mod commands;
mod connections;
mod contract;
mod drills;
mod explain;
mod figures;
mod files;
mod first_visit;
mod fixtures;
mod importing;
mod interop;
mod lists;
mod migrating;
mod operating;
mod outages;
mod pages;
mod pages_visitor;
mod push;
mod secrets;
mod support;
mod terminal;
mod terms;
mod traffic;
mod traffic_history;
mod traffic_pages;
mod undo;
mod webhooks;
