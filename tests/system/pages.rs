//! The pages, over plain HTTP.

mod basics;
mod bodies;
mod choosing;
mod customers;
mod first_visit;
mod fleet;
mod forms;
pub mod import;
mod labels;
mod priorities;
mod proxies;
mod traffic;
