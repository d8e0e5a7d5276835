//! A client's TCP stream, and what has been read from it.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::time::Duration;

use futures_util::FutureExt;
use socket2::SockRef;
use tidegate_shared::time::Nanos;
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::BUFFER_BYTES;
use crate::clock;

/// hyper's first buffer, which a connection's own charge covers. Larger ones grow in such steps.
const BUFFER_STEP: usize = 8 << 10;

#[derive(Default)]
pub(super) struct SocketState {
    /// `None` once it is closed.
    pub stream: Option<TcpStream>,
    pub last_read: Nanos,
    /// Bytes read since the last write, and the most there have been. hyper's buffer grows to fit
    /// them, and stays so while the connection is idle.
    pub burst: usize,
    largest_burst: usize,
    /// Its thread has read bytes, and has yet to open the calls that are in them.
    pub is_parsing: bool,
    /// While there are any, what arrives is the rest of a request that has its answer.
    pub discards: usize,
    pub resets_on_close: bool,
}

impl SocketState {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream: Some(stream), ..Self::default() }
    }

    /// Closes it, unless a request has arrived that is not yet a call.
    pub fn evict(&mut self) -> bool {
        let has_bytes = |stream: &TcpStream| {
            matches!(SockRef::from(stream).peek(&mut [MaybeUninit::uninit()]), Ok(1..))
        };
        if self.discards > 0 || !(self.is_parsing || self.stream.as_ref().is_some_and(has_bytes)) {
            self.stream = None;
        }
        self.stream.is_none()
    }

    /// Whether the client has shut its side, even behind bytes that are still unread.
    pub fn has_hung_up(&self) -> bool {
        let Some(stream) = &self.stream else { return true };
        let readiness = stream.ready(Interest::READABLE).now_or_never();
        readiness.is_some_and(|ready| ready.map_or(true, |ready| ready.is_read_closed()))
    }

    /// Whether a write has shown that the client no longer reads either.
    pub fn is_reset(&self) -> bool {
        self.stream.as_ref().is_none_or(|stream| !matches!(stream.take_error(), Ok(None)))
    }

    /// Where only the connection's end marks the answer's, a reset tells that it broke off.
    pub fn reset_on_close(&mut self, resets: bool) {
        self.resets_on_close = resets;
        if let Some(stream) = &self.stream {
            let _best_effort = SockRef::from(stream).set_linger(resets.then_some(Duration::ZERO));
        }
    }

    pub fn stream(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        self.stream.as_mut().map(Pin::new).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    /// Returns by how much buffers have grown, if they may have.
    pub fn count_read(&mut self, bytes: usize) -> Option<usize> {
        (self.last_read, self.is_parsing) = (clock::now(), true);
        self.burst = (self.burst + bytes).min(2 * BUFFER_BYTES);
        let (before, now) = (self.largest_burst, self.burst.next_multiple_of(BUFFER_STEP));
        (now > before).then(|| {
            self.largest_burst = now;
            now - before.max(BUFFER_STEP)
        })
    }
}
