//! The console as a process: its connections, logs and metrics.

mod connections;
mod operating;
mod restoring;
mod writes;
