//! Tells a permit when its handler waits for the client's upload, which is no work of the service's.

use std::pin::Pin;
use std::sync::Weak;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tidegate_shared::time::Nanos;

use crate::clock;
use crate::http::HttpPermit;

struct Upload {
    body: axum::body::Body,
    /// A body can outlive its handler, and must not keep the call's places then.
    permit: Weak<Mutex<HttpPermit>>,
    waiting_since: Option<Nanos>,
}

pub(super) fn follow(body: axum::body::Body, permit: Weak<Mutex<HttpPermit>>) -> axum::body::Body {
    axum::body::Body::new(Upload { body, permit, waiting_since: None })
}

impl Upload {
    fn set_waiting(&mut self, is_waiting: bool) {
        if is_waiting == self.waiting_since.is_some() {
            return;
        }
        let Some(permit) = self.permit.upgrade() else { return };
        let (permit, now) = (&mut permit.lock().0, clock::now());
        match std::mem::replace(&mut self.waiting_since, is_waiting.then_some(now)) {
            None => permit.await_client(now),
            Some(since) => {
                permit.excuse(now - since);
                permit.resume(now);
            }
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        self.set_waiting(polled.is_pending());
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.set_waiting(false);
    }
}
