//! The console's questions to one agent, and their answers. A question can hold a client's secret.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tidegate_shared::protocol::ToConsole;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::replies::Replies;

/// For an agent that still owes an earlier answer, so that it does not slow every lookup.
const SHORT_PATIENCE: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(super) struct Questions {
    pub unsent: Replies,
    awaited: Mutex<HashMap<u64, oneshot::Sender<ToConsole>>>,
    is_overdue: AtomicBool,
}

/// Forgets a question when whoever asked gives up.
struct Pending<'a>(&'a Questions, u64);

impl Questions {
    /// `question` is the frame of a message with this `id`.
    pub async fn ask(&self, id: u64, question: Bytes, patience: Duration) -> Option<ToConsole> {
        let patience = if self.is_overdue.load(Relaxed) { SHORT_PATIENCE } else { patience };
        let (asker, answer) = oneshot::channel();
        self.awaited.lock().insert(id, asker);
        let _pending = Pending(self, id);
        self.unsent.push(question);
        timeout(patience, answer)
            .await
            .inspect_err(|_| self.is_overdue.store(true, Relaxed))
            .ok()?
            .ok()
    }

    pub fn on_answer(&self, id: u64, answer: ToConsole) {
        self.is_overdue.store(false, Relaxed);
        let Some(asker) = self.awaited.lock().remove(&id) else { return };
        let _given_up = asker.send(answer);
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.0.awaited.lock().remove(&self.1);
    }
}
