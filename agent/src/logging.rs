//! Logging from the agent's own threads. The subscriber is the host program's, and may block or
//! panic, so these threads queue their lines for a job that does nothing else.

use std::cell::OnceCell;

use tokio::sync::{mpsc, oneshot};

use crate::task::offload;

/// Further lines are dropped.
const MAX_QUEUED: usize = 10_000;

type LogLine = Box<dyn FnOnce() + Send>;

thread_local!(static QUEUE: OnceCell<LogQueue> = const { OnceCell::new() });

#[derive(Clone)]
pub(crate) struct LogQueue(mpsc::Sender<LogLine>);

/// `log!(warn, …)` is `tracing::warn!(…)`, but takes over the variables that it names.
macro_rules! log {
    ($level:ident, $($line:tt)+) => {
        $crate::logging::submit(Box::new(move || tracing::$level!($($line)+)))
    };
}
pub(crate) use log;

/// A thread that has no queue writes the line itself.
pub(crate) fn submit(line: LogLine) {
    match QUEUE.try_with(|queue| queue.get().cloned()) {
        Ok(Some(queue)) => drop(queue.0.try_send(line)),
        _ => line(),
    }
}

impl LogQueue {
    pub fn new() -> (Self, mpsc::Receiver<LogLine>) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        (Self(sender), receiver)
    }

    pub fn use_on_this_thread(&self) {
        QUEUE.with(|queue| drop(queue.set(self.clone())));
    }

    /// Waits until the lines that are queued now have been written.
    pub async fn flush(&self) {
        let (reached, is_reached) = oneshot::channel::<()>();
        drop(self.0.send(Box::new(|| drop(reached))).await);
        drop(is_reached.await);
    }
}

pub(crate) async fn write_lines(lines: &mut mpsc::Receiver<LogLine>) {
    while let Some(line) = lines.recv().await {
        offload(line).await;
    }
}
