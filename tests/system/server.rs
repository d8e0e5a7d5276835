//! The console as a process: its connections, logs and metrics.

mod connections;
#[cfg(target_os = "linux")]
mod memory;
mod operating;
mod restoring;
mod writes;
