//! Makes any handler's response one that its client can read, and that tells the truth about the
//! connection.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Method, Response, StatusCode, Version, response};
use http_body::{Body, SizeHint};
use pin_project_lite::pin_project;

use super::connection::Shutdown;
use super::{BUFFER_BYTES, BoxError, ChargeKind, OpenCall, PolledFrame, discard};
use crate::clock;

pin_project! {
    /// A handler at work.
    pub struct Answering<F> {
        #[pin]
        pub(super) handler: F,
        pub(super) call: Arc<OpenCall>,
    }
}

pin_project! {
    /// A response's body, which is charged to the budget while it is held up.
    pub struct AnswerBody<B> {
        #[pin]
        body: Option<B>,
        call: Arc<OpenCall>,
        // Bytes since the sender last kept us waiting.
        burst: usize,
        failure: Option<BoxError>,
    }
}

/// Keeps its call open until it is written.
pub struct Chunk(Bytes, #[expect(dead_code, reason = "held for its drop")] Arc<OpenCall>);

impl<F, B> Future for Answering<F>
where
    F: Future<Output = io::Result<Response<B>>>,
    B: Body,
{
    type Output = io::Result<Response<AnswerBody<B>>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context) -> Poll<Self::Output> {
        let this = self.project();
        let call = this.call;
        if call.is_too_late {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        let (mut head, body) = ready!(this.handler.poll(cx))?.into_parts();
        let length = body.size_hint().exact();
        // Over HTTP/2, hyper would send a body where none is allowed.
        let allows_none = matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        if let (&Method::HEAD, false, Some(length @ 1..)) = (&call.method, allows_none, length) {
            head.headers.entry(CONTENT_LENGTH).or_insert(length.into());
        }
        let body = (call.method != Method::HEAD && !allows_none).then_some(body);
        if call.is_http2() {
            call.stalled_since.store(clock::now().0, Relaxed);
            if call.connection.must_close() {
                call.connection.ask_for(Shutdown::Finish);
            }
        } else {
            settle_connection(call, &mut head, body.is_some() && length.is_none());
        }
        let body = AnswerBody { body, call: call.clone(), burst: 0, failure: None };
        Poll::Ready(Ok(Response::from_parts(head, body)))
    }
}

/// Decides whether an HTTP/1.1 connection outlives this answer, and says so in it.
fn settle_connection(call: &OpenCall, head: &mut response::Parts, has_no_length: bool) {
    let connection = &call.connection;
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        connection.state.lock().is_upgraded = true;
        return connection.slot.upgrade();
    }
    let is_delimited_by_close = call.version == Version::HTTP_10 && has_no_length;
    if is_delimited_by_close {
        connection.tcp.lock().reset_on_close(true);
    }
    if is_delimited_by_close
        || connection.must_close()
        || call.unread.load(Relaxed) > discard::MAX_BYTES_TO_KEEP_ALIVE
        || call.method == Method::CONNECT
    {
        head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        // Otherwise hyper would add `keep-alive` for an HTTP/1.0 client.
        head.version = call.version;
    }
    connection.state.lock().answered = Some(clock::now());
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for AnswerBody<B> {
    type Data = Chunk;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> PolledFrame<Chunk, BoxError> {
        let this = self.project();
        if let Some(failure) = this.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        let (Some(mut body), call) = (this.body.as_pin_mut(), this.call) else {
            return Poll::Ready(None);
        };
        let polled = body.as_mut().poll_frame(cx);
        if call.is_http2() {
            call.stalled_since.store(if polled.is_ready() { clock::now().0 } else { 0 }, Relaxed);
        }
        let frame = match polled {
            Poll::Ready(Some(Ok(frame))) => frame,
            Poll::Ready(None) => return Poll::Ready(None),
            Poll::Ready(Some(Err(failure))) => {
                // hyper would drop what it has not yet written, perhaps the head too. A proxy in
                // front takes a missing head for a dead server.
                *this.failure = Some(failure.into());
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            Poll::Pending => {
                if std::mem::take(this.burst) > 0 {
                    call.charge(ChargeKind::Download, 0);
                }
                return Poll::Pending;
            }
        };
        if let Some(data) = frame.data_ref() {
            *this.burst += data.len();
            if *this.burst > BUFFER_BYTES && call.budget().is_exhausted() {
                return Poll::Ready(Some(Err("there is no memory left for it".into())));
            }
            let rest =
                if body.is_end_stream() { SizeHint::with_exact(0) } else { body.size_hint() };
            call.charge_held_up(ChargeKind::Download, &rest, *this.burst);
        }
        Poll::Ready(Some(Ok(frame.map_data(|data| Chunk(data, call.clone())))))
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.0.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.0.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.0.advance(count);
    }
}
