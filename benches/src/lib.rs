//! What the benchmarks share.

mod console;
pub mod machine;
mod process;
mod rounds;

pub use console::{APP, Console, PASSWORD, TOKEN};
pub use process::{Process, free_port, number_after, program, wrk_cpu};
pub use rounds::{ROUNDS, Spread, async_rounds, compare, rounds, table, time_calls};
