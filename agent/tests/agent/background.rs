//! The agent's own thread.

mod counts;
mod link;
mod panics;
mod probes;
mod redis_keeper;
#[cfg(unix)]
mod refusals;
#[cfg(unix)]
mod stalls;
