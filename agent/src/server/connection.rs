//! One client's connection: what its calls share, and its stream as hyper sees it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use parking_lot::Mutex;
use tidegate_shared::time::Nanos;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::socket_state::SocketState;
use super::{Server, Slot, SlotGroup, coalesce};
use crate::clock;
use crate::net::endpoint::Stream;

/// A client that shuts its side does so with its request. One that does so later than this into
/// its answer has left.
const HALF_CLOSE: Nanos = Nanos::millis(250);

pub(super) struct Connection {
    pub server: Arc<Server>,
    pub slot: Slot,
    pub group: SlotGroup,
    pub tcp: Arc<Mutex<SocketState>>,
    pub state: Mutex<ConnectionState>,
}

#[derive(Default)]
pub(super) struct ConnectionState {
    /// Its calls, if it speaks HTTP/2.
    pub streams: Option<Vec<Weak<dyn Http2Call>>>,
    /// Whether the client has said that its current request is its last.
    pub is_last: bool,
    /// When that request's answer began.
    pub answered: Option<Nanos>,
    /// Whether the client has shut its side since, and waits for the answer.
    pub is_half_closed: bool,
    /// Whoever waits for more of that request's body.
    pub reader: Option<Waker>,
    pub is_upgraded: bool,
    /// What a call wants of the watchdog.
    pub wanted_shutdown: Option<Shutdown>,
}

pub(super) trait Http2Call: Send + Sync {
    /// Since when its answer has waited for its client, or zero.
    fn stalled_since(&self) -> Nanos;
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shutdown {
    /// It takes no further calls, and ends with its open ones. HTTP/2 has a frame for that.
    Finish,
    Cut,
}

/// The stream, decrypted.
pub(super) struct ClientIo {
    pub stream: Box<dyn Stream>,
    pub connection: Arc<Connection>,
    /// What was read to tell the version of HTTP.
    pub unread: Bytes,
}

impl Connection {
    /// Whether it will take no further request, whatever the client wants.
    pub fn must_close(&self) -> bool {
        self.server.is_draining() || self.is_overflow()
    }

    /// Whether its listener had no room for it, and gave it a spare slot.
    pub fn is_overflow(&self) -> bool {
        self.slot.usage().group != self.group
    }

    pub fn ask_for(&self, shutdown: Shutdown) {
        self.state.lock().wanted_shutdown = Some(shutdown);
        self.slot.alert();
    }

    /// Whether the end of the stream, just read, is from a client that still wants its answer.
    fn takes_for_half_close(&self) -> bool {
        let mut state = self.state.lock();
        let is_early = state.answered.is_none_or(|at| clock::now() - at < HALF_CLOSE);
        if state.is_last && is_early && !state.is_half_closed {
            state.is_half_closed = true;
            state.reader.take().into_iter().for_each(Waker::wake);
            self.slot.alert();
        }
        state.is_half_closed && !state.is_upgraded
    }
}

impl AsyncRead for ClientIo {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        if !self.unread.is_empty() {
            let length = room.min(self.unread.len());
            buffer.put_slice(&self.unread.split_to(length));
            return Poll::Ready(Ok(()));
        }
        let read = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        let has_ended = match &read {
            Ok(()) => buffer.remaining() == room,
            Err(error) => error.kind() == io::ErrorKind::UnexpectedEof,
        };
        // hyper would cancel the call. Its own `half_close` would never notice a client that left.
        if has_ended && self.connection.takes_for_half_close() {
            return Poll::Pending;
        }
        Poll::Ready(read)
    }
}

impl AsyncWrite for ClientIo {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.get_mut().stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        coalesce::write(&mut self.stream, cx, slices)
    }

    /// hyper then keeps each chunk until it is written, and so the chunk's call stays open.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
