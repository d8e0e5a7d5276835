//! Two editors at once, and confirmations that are dry runs.

mod confirmations;
mod routes;
mod scene;
mod walk;
