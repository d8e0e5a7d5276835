//! A response's body on its way through the proxy.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, SizeHint};
use hyper::body::Incoming;
use tokio::task::spawn_local;
use tokio::time::{Instant, Sleep, sleep};

use super::failure::ForwardError;
use super::pool::Checkout;
use super::upstream_call::{Blame, Culprit};
use crate::GuardBody;
use crate::server::{BoxError, PolledFrame};

/// The service's body, or our own.
#[derive(Default)]
pub(in crate::sidecar) struct Download {
    body: GuardBody<Incoming>,
    pub(super) is_own: bool,
    checkout: Option<Checkout>,
    blame: Blame,
    time_limit: Duration,
    /// Runs only while the service keeps us waiting.
    silence: Option<Pin<Box<Sleep>>>,
    has_begun: bool,
}

impl From<Bytes> for Download {
    fn from(bytes: Bytes) -> Self {
        let mut own = Self::default();
        (own.body, own.is_own) = (bytes.into(), true);
        own
    }
}

impl Download {
    pub(super) fn relayed(
        body: GuardBody<Incoming>,
        checkout: Checkout,
        blame: Blame,
        time_limit: Duration,
    ) -> Self {
        let checkout = Some(checkout);
        Self { body, is_own: false, checkout, blame, time_limit, silence: None, has_begun: false }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> PolledFrame<Bytes, BoxError> {
        let Self { body, blame, time_limit, silence, has_begun, .. } = self.get_mut();
        if blame.culprit() == Some(Culprit::Client) {
            body.abandon();
        }
        if let Poll::Ready(frame) = Pin::new(&mut *body).poll_frame(cx) {
            (*silence, *has_begun) = (None, true);
            return Poll::Ready(frame.map(|frame| Ok(frame?)));
        }
        let silence = silence.get_or_insert_with(|| Box::pin(sleep(*time_limit)));
        loop {
            ready!(silence.as_mut().poll(cx));
            let Some(left) = blame.upload.still_moving(*time_limit) else { break };
            silence.as_mut().reset(Instant::now() + left);
        }
        body.fail();
        Poll::Ready(Some(Err(ForwardError::Silent.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let has_ended = self.body.is_end_stream();
        // A stream that was giving messages may well be meant to run until its deadline.
        if !self.has_begun && !has_ended && self.blame.culprit() == Some(Culprit::Service) {
            self.body.fail();
        }
        let (upload, time_limit) = (std::mem::take(&mut self.blame.upload), self.time_limit);
        let Some(checkout) = self.checkout.take() else { return };
        if !has_ended && self.body.holds_place() && checkout.is_http1() {
            self.body.abandon();
            let places = std::mem::take(&mut self.body);
            spawn_local(async move {
                checkout.hang_up(time_limit).await;
                drop(places);
            });
        } else if upload.is_being_sent() {
            spawn_local(async move {
                if !upload.outlast_answer(time_limit).await {
                    checkout.retire().await;
                }
            });
        }
    }
}
