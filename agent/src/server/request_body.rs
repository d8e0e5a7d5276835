//! A request's body. Whoever drops it unread leaves its connection in order.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::{BoxError, ChargeKind, OpenCall, PolledFrame, discard};

/// A request's body, which is charged to the budget while it is held up.
pub struct RequestBody(Option<(Incoming, Arc<OpenCall>)>);

impl RequestBody {
    pub(super) fn new(body: Incoming, call: &Arc<OpenCall>) -> Self {
        if body.is_end_stream() {
            return Self(None);
        }
        // Until it is told to go on, such a client may or may not send its body.
        let length = body.size_hint().exact().filter(|_| !call.expects_continue);
        call.unread.store(length.unwrap_or(u64::MAX), Relaxed);
        Self(Some((body, call.clone())))
    }

    fn end(&mut self, is_whole: bool) {
        if let Some((_, call)) = self.0.take() {
            call.unread.store(if is_whole { 0 } else { u64::MAX }, Relaxed);
            call.charge(ChargeKind::Upload, 0);
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> PolledFrame<Bytes, BoxError> {
        let Some((body, call)) = &mut self.0 else { return Poll::Ready(None) };
        let polled = Pin::new(&mut *body).poll_frame(cx);
        call.unread.store(body.size_hint().exact().unwrap_or(u64::MAX), Relaxed);
        let frame = match polled {
            Poll::Ready(frame) => frame.map(|frame| Ok(frame?)),
            Poll::Pending => {
                call.charge(ChargeKind::Upload, 0);
                let mut state = call.connection.state.lock();
                // hyper is not told of a half-close, so it would wait for the rest for ever.
                if !state.is_half_closed {
                    state.reader = state.is_last.then(|| cx.waker().clone());
                    return Poll::Pending;
                }
                Some(Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()))
            }
        };
        match frame.as_ref().map(|frame| frame.as_ref().map(Frame::data_ref)) {
            Some(Ok(Some(data))) if !body.is_end_stream() => {
                call.charge_held_up(ChargeKind::Upload, &body.size_hint(), data.len());
            }
            last => self.end(!matches!(last, Some(Err(_)))),
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |(body, _)| body.size_hint())
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        let Some((body, call)) = self.0.take() else { return };
        call.charge(ChargeKind::Upload, 0);
        let connection = &call.connection;
        // A connection that closes lingers instead.
        let goes_on = call.is_http2()
            || (call.unread.load(Relaxed) <= discard::MAX_BYTES_TO_KEEP_ALIVE
                && !connection.must_close()
                && !connection.state.lock().is_last);
        if let (true, Ok(runtime)) = (goes_on, tokio::runtime::Handle::try_current()) {
            runtime.spawn(discard::body(body, connection.clone(), call.is_http2()));
        }
    }
}
