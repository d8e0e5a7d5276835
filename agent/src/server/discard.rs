//! Reads past what a client still sends after its answer. Many clients read only once they have
//! sent it all, and closing on unread bytes makes the kernel reset the connection, answer and all.

use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body::Body;
use hyper::body::Incoming;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, Shutdown};
use crate::clock;

/// An HTTP/1.1 connection with more than this left of a body is closed, not kept.
pub(super) const MAX_BYTES_TO_KEEP_ALIVE: u64 = 1 << 20;
const MAX_BYTES: usize = 256 << 20;
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_SILENCE: Duration = Duration::from_secs(5);

/// Discards the rest of a body, so that its connection can go on.
pub(super) async fn body(mut body: Incoming, connection: Arc<Connection>, is_http2: bool) {
    connection.tcp.lock().discards += 1;
    let next = |cx: &mut Context| {
        let frame = ready!(Pin::new(&mut body).poll_frame(cx));
        Poll::Ready(frame.and_then(Result::ok).map(|it| it.data_ref().map_or(0, |data| data.len())))
    };
    // Over HTTP/2, dropping the body resets only its stream.
    if !within_bounds(next).await && !is_http2 {
        connection.ask_for(Shutdown::Cut);
    }
    connection.tcp.lock().discards -= 1;
}

/// Shuts our side, and discards what comes until the client shuts its own.
pub(super) async fn linger(connection: &Connection) {
    connection.tcp.lock().discards += 1;
    let _shut_or_gone = poll_fn(|cx| connection.tcp.lock().stream()?.poll_shutdown(cx)).await;
    within_bounds(|cx| {
        let mut bytes = [MaybeUninit::uninit(); 32 << 10];
        let (mut buffer, mut tcp) = (ReadBuf::uninit(&mut bytes), connection.tcp.lock());
        let Ok(stream) = tcp.stream() else { return Poll::Ready(None) };
        let read = ready!(stream.poll_read(cx, &mut buffer));
        tcp.last_read = clock::now();
        Poll::Ready(read.ok().map(|()| buffer.filled().len()).filter(|bytes| *bytes > 0))
    })
    .await;
}

/// Whether the end came in time. `next` gives the size of each piece, and then `None`.
async fn within_bounds(mut next: impl FnMut(&mut Context) -> Poll<Option<usize>>) -> bool {
    let (until, mut total) = (Instant::now() + MAX_TIME, 0);
    while total <= MAX_BYTES && Instant::now() < until {
        match timeout_at(until.min(Instant::now() + MAX_SILENCE), poll_fn(&mut next)).await {
            Ok(Some(bytes)) => total += bytes,
            Ok(None) => return true,
            Err(_) => break,
        }
    }
    false
}
