//! A large answer stays in memory for as long as its client takes to read it. This bounds how much
//! stays, and for how long.

use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use hyper::body::{Frame, SizeHint};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::body::RequestError;
use crate::blocking::BlockingPool;

/// An answer leaves in pieces of this size. The server's own budget covers one that is smaller.
pub(crate) const PIECE_BYTES: usize = 64 << 10;
/// A client that takes no piece for this long loses its answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// Also the charge of an answer that is made as it is sent.
const LARGE_BYTES: usize = 1 << 20;
const ROOM_FOR_LARGE: usize = 48 << 20;
/// Stalled exports leave the difference to pages.
const ROOM_FOR_ALL: usize = 64 << 20;

static HELD: AtomicUsize = AtomicUsize::new(0);
/// Makes the pieces, off the threads that push.
static SENDERS: BlockingPool = BlockingPool::new(2);

struct Charge(usize);

/// `None` marks the end, so that an answer which was given up does not pass for a whole one.
struct Pieces {
    receiver: mpsc::Receiver<Option<Bytes>>,
    left: Option<u64>,
}

/// With no room for its answer, a read is refused.
pub(super) fn of_read(response: Response) -> Response {
    let Some(bytes) = size(&response) else { return response };
    let room = if bytes < LARGE_BYTES { ROOM_FOR_ALL } else { ROOM_FOR_LARGE };
    // One that is larger than all the room may still go alone.
    let fits = |held: usize| held < LARGE_BYTES || held + bytes <= room;
    match HELD.fetch_update(Relaxed, Relaxed, |held| fits(held).then_some(held + bytes)) {
        Ok(_) => send(response, Charge(bytes)),
        Err(_) => RequestError::Overloaded.into_response(),
    }
}

/// A write has been done, so it is always answered.
pub(super) fn of_write(response: Response) -> Response {
    let Some(bytes) = size(&response) else { return response };
    HELD.fetch_add(bytes, Relaxed);
    send(response, Charge(bytes))
}

/// None for a small one.
fn size(response: &Response) -> Option<usize> {
    let bytes = response.body().size_hint().exact().map_or(LARGE_BYTES, |bytes| bytes as usize);
    (bytes > PIECE_BYTES).then_some(bytes)
}

/// A task holds the body, since nothing polls a body whose client has stalled.
fn send(response: Response, charge: Charge) -> Response {
    response.map(|body| {
        let ((sender, receiver), left) = (mpsc::channel(1), body.size_hint().exact());
        let feed = async move {
            let (mut frames, _charge) = (body.into_data_stream(), charge);
            let offer = async |piece| timeout(PATIENCE, sender.send(piece)).await.ok()?.ok();
            while let Some(frame) = frames.next().await {
                for piece in frame.ok()?.chunks(PIECE_BYTES) {
                    // A copy, since a slice would keep the whole frame.
                    offer(Some(Bytes::copy_from_slice(piece))).await?;
                }
            }
            offer(None).await
        };
        match left {
            Some(_) => drop(tokio::spawn(feed)),
            None => drop(tokio::spawn(SENDERS.drive(feed))),
        }
        Body::new(Pieces { receiver, left })
    })
}

impl Drop for Charge {
    fn drop(&mut self) {
        HELD.fetch_sub(self.0, Relaxed);
    }
}

impl HttpBody for Pieces {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some(piece) = ready!(self.receiver.poll_recv(cx)) else {
            return Poll::Ready(Some(Err(io::ErrorKind::ConnectionAborted.into())));
        };
        let length = piece.as_ref().map_or(0, Bytes::len) as u64;
        self.left = self.left.map(|left| left.saturating_sub(length));
        Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map(SizeHint::with_exact).unwrap_or_default()
    }
}
