//! A socket that fails once its peer has been silent too long. Any byte counts, so a large message
//! on a slow link is not taken for a dead console.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tidegate_shared::protocol::DEAD_AFTER;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

pub(super) struct ReadTimeout {
    socket: TcpStream,
    deadline: Pin<Box<Sleep>>,
}

impl ReadTimeout {
    pub fn new(socket: TcpStream) -> Self {
        Self { socket, deadline: Box::pin(sleep(DEAD_AFTER)) }
    }
}

impl AsyncRead for ReadTimeout {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.socket).poll_read(cx, buffer);
        if read.is_pending() {
            return self.deadline.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()));
        }
        self.deadline.as_mut().reset(Instant::now() + DEAD_AFTER);
        read
    }
}

impl AsyncWrite for ReadTimeout {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
