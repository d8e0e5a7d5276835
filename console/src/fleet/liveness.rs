//! Telling a slow connection from a dead one. One message can take minutes on a slow link, so
//! only bytes show that a peer is alive.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};
use tokio_util::io::{InspectReader, InspectWriter};

#[derive(Default)]
pub(crate) struct Liveness {
    pub(super) read: LastActive,
    pub(super) written: LastActive,
}

/// When bytes last moved in one direction.
pub(super) struct LastActive(Mutex<Instant>);

impl Default for LastActive {
    fn default() -> Self {
        Self(Mutex::new(Instant::now()))
    }
}

impl LastActive {
    /// Waits for `work`, however long it takes, unless no byte moves for `patience`.
    pub async fn while_active<F: Future>(&self, patience: Duration, work: F) -> Option<F::Output> {
        let (mut work, mut since) = (pin!(work), Instant::now());
        loop {
            if let Ok(done) = timeout_at(since + patience, work.as_mut()).await {
                return Some(done);
            }
            since = Some(*self.0.lock()).filter(|latest| *latest > since)?;
        }
    }

    fn note(&self, moved: &[u8]) {
        if !moved.is_empty() {
            *self.0.lock() = Instant::now();
        }
    }
}

impl Liveness {
    /// Makes `stream` note when bytes last moved.
    pub fn watch(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> impl AsyncRead + AsyncWrite + Unpin {
        let reading = self.clone();
        let stream = InspectReader::new(stream, move |bytes| reading.read.note(bytes));
        InspectWriter::new(stream, move |bytes| self.written.note(bytes))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn a_send_may_outlast_its_patience_for_as_long_as_the_peer_reads() {
        const PATIENCE: Duration = Duration::from_millis(500);
        let (near, mut far) = duplex(1);
        let (liveness, start) = (Arc::<Liveness>::default(), Instant::now());
        let mut near = liveness.clone().watch(near);
        let read_slowly = async {
            let mut pace = tokio::time::interval(PATIENCE / 20);
            for _ in 0..60 {
                pace.tick().await;
                far.read_u8().await.unwrap();
            }
        };
        let send = async {
            let sent = liveness.written.while_active(PATIENCE, near.write_all(&[0; 60])).await;
            assert!(sent.is_some() && start.elapsed() > PATIENCE * 2);
        };
        tokio::join!(send, read_slowly);

        let unread = liveness.written.while_active(PATIENCE, near.write_all(&[0; 60])).await;
        assert!(unread.is_none());
    }
}
