//! The console as a process: its connections, logs and metrics.

mod connections;
mod key_file;
#[cfg(target_os = "linux")]
mod memory;
mod operating;
mod restoring;
mod writes;
