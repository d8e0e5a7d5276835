//! Answers to an agent's requests and pings, on their way from its connection's reader to its writer.

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// An agent that is this far behind has given up on the answers already.
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Replies {
    /// With their size in all.
    unsent: Mutex<(Vec<Bytes>, usize)>,
    has_work: Notify,
    /// Says that the reader has had the agent's first report, and any handover is over.
    pub is_counted: Notify,
}

impl Replies {
    pub fn push(&self, frame: Bytes) {
        let (frames, bytes) = &mut *self.unsent.lock();
        if *bytes < MAX_BYTES {
            *bytes += frame.len() + size_of::<Bytes>();
            frames.push(frame);
            self.has_work.notify_one();
        }
    }

    pub async fn take(&self) -> Vec<Bytes> {
        self.has_work.notified().await;
        std::mem::take(&mut *self.unsent.lock()).0
    }
}
