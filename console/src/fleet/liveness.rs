//! Telling a slow connection from a dead one. One message can take minutes on a slow link, so
//! only bytes show that a peer is alive.

use std::io::{IoSlice, Result};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, timeout_at};

/// A stream that notes when bytes last moved.
pub(crate) struct Watched<S> {
    stream: S,
    liveness: Arc<Liveness>,
}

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

    fn touch_if(&self, bytes_moved: bool) {
        if bytes_moved {
            *self.0.lock() = Instant::now();
        }
    }
}

impl<S> Watched<S> {
    pub fn new(stream: S, liveness: Arc<Liveness>) -> Self {
        Self { stream, liveness }
    }

    fn wrote(&self, result: Poll<Result<usize>>) -> Poll<Result<usize>> {
        self.liveness.written.touch_if(matches!(result, Poll::Ready(Ok(1..))));
        result
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<Result<()>> {
        let before = buffer.filled().len();
        let result = Pin::new(&mut self.stream).poll_read(cx, buffer);
        self.liveness.read.touch_if(buffer.filled().len() > before);
        result
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.wrote(result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.wrote(result)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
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
        let mut near = Watched::new(near, Arc::default());
        let (liveness, start) = (near.liveness.clone(), Instant::now());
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
