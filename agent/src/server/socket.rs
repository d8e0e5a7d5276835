//! A client's socket. hyper reads and writes it, and another thread may evict it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::connection::Connection;

/// The stream of a client's connection. Dropping its last clone closes the connection.
#[derive(Clone)]
pub struct Socket(Arc<Owner>);

struct Owner(Arc<Connection>);

impl Socket {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        Self(Arc::new(Owner(connection)))
    }

    fn connection(&self) -> &Connection {
        &self.0.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.tcp.lock().stream = None;
        self.0.slot.release();
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let (before, mut tcp) = (buffer.filled().len(), self.connection().tcp.lock());
        ready!(tcp.stream()?.poll_read(cx, buffer))?;
        let grown = tcp.count_read(buffer.filled().len() - before);
        drop(tcp);
        if let Some(bytes) = grown {
            self.connection().slot.grow(bytes);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut tcp = self.connection().tcp.lock();
        tcp.burst = 0;
        tcp.stream()?.poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        let mut tcp = self.connection().tcp.lock();
        tcp.burst = 0;
        tcp.stream()?.poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let mut tcp = self.connection().tcp.lock();
        // The answer is whole.
        if tcp.resets_on_close {
            tcp.reset_on_close(false);
        }
        tcp.stream()?.poll_shutdown(cx)
    }
}
