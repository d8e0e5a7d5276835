//! A reader that fails once its peer has been silent too long. Any byte counts, so a large message
//! on a slow link is not taken for a dead console.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tidegate_shared::protocol::DEAD_AFTER;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::tcp::OwnedReadHalf;
use tokio::time::{Instant, Sleep, sleep};

pub(super) struct ReadTimeout {
    socket: OwnedReadHalf,
    deadline: Pin<Box<Sleep>>,
}

impl ReadTimeout {
    pub fn new(socket: OwnedReadHalf) -> Self {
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
