//! Follows an admitted request to the end of its response.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderValue, Response};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use serde_json::Value;
use tidegate_shared::engine::{Outcome, Permit};
use tidegate_shared::time::Nanos;

use super::RequestKind;
use super::request_kind::grpc_failed;
use crate::clock;

/// A longer error body is not searched for a hint.
const MAX_HINT_BYTES: usize = 16 * 1024;

/// An admitted request that has no answer yet. Dropping it says that the client left.
#[derive(Default)]
pub(crate) struct HttpPermit(pub Permit);

pin_project! {
    /// The body of a guarded response: the service's, which holds the call's places until it ends,
    /// or a refusal's.
    pub struct GuardBody<B> {
        #[pin]
        service: Option<B>,
        own: Bytes,
        tracker: ResponseTracker,
    }
}

#[derive(Default)]
struct ResponseTracker {
    permit: HttpPermit,
    /// When the first bytes of a gRPC answer came. Its status comes only with its trailers.
    began: Option<Nanos>,
    /// An error's status, and a copy of as much of its body as has passed.
    error: Option<(u16, Vec<u8>)>,
}

impl HttpPermit {
    /// A call is timed to the start of its answer, so a long download is not a slow call.
    pub fn answer<B>(self, response: Response<B>, kind: RequestKind) -> Response<GuardBody<B>> {
        let mut tracker = ResponseTracker { permit: self, began: None, error: None };
        let (permit, status) = (&mut tracker.permit.0, response.status().as_u16());
        if let (Some(failed), false) = (kind.has_failed(&response), permit.is_empty()) {
            let now = clock::now();
            permit.answer(Outcome { status: Some(status), failed }, now);
            let asked = response.headers().get(RETRY_AFTER).filter(|_| matches!(status, 429 | 503));
            if let Some(pause) = asked.and_then(retry_after) {
                permit.pause(pause, Some(status), now);
            }
            // Any other error may only echo what its client sent. A 429 needs `on_429`.
            let may_hint = Outcome::is_error_status(status) || status == 429;
            tracker.error = (may_hint && permit.wants_hint()).then(|| (status, Vec::new()));
        } else if !permit.is_empty() {
            // Breakers wait for gRPC's trailers, but a stream must hold no `adaptive` place.
            permit.begin_answer(Outcome { status: Some(status), failed: false }, clock::now());
        }
        response.map(|body| GuardBody { service: Some(body), own: Bytes::new(), tracker })
    }

    /// Ends the call with no answer to follow.
    pub fn finish(mut self, outcome: Outcome) {
        self.0.answer(outcome, clock::now());
    }
}

#[cfg(feature = "sidecar")]
impl HttpPermit {
    /// Takes over what a second decision gave the same call.
    pub fn join(&mut self, mut other: Self) {
        self.0.join(std::mem::take(&mut other.0));
    }

    /// Has the answer count as neither success nor failure. The call keeps its places.
    pub fn abandon(&mut self) {
        self.0.abandon(clock::now());
    }
}

impl Drop for HttpPermit {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            self.0.abandon(clock::now());
        }
    }
}

#[cfg(feature = "sidecar")]
impl<B> GuardBody<B> {
    /// Whatever becomes of the answer now is the client's doing. The call keeps its places.
    pub(crate) fn abandon(&mut self) {
        let now = self.tracker.stop_the_clock();
        self.tracker.permit.0.abandon(now);
    }

    /// Whether the answer is unfinished, and a `concurrency` limit counts it.
    pub(crate) fn holds_place(&self) -> bool {
        self.tracker.permit.0.holds_place()
    }

    /// Ends the call as the service's failure.
    pub(crate) fn fail(&mut self) {
        std::mem::take(&mut self.tracker).finish(true);
    }
}

/// A body that is not the service's.
impl<B> From<Bytes> for GuardBody<B> {
    fn from(bytes: Bytes) -> Self {
        Self { service: None, own: bytes, tracker: ResponseTracker::default() }
    }
}

/// An empty body. Outer layers that answer by themselves, such as CORS, need one.
impl<B> Default for GuardBody<B> {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl<B: Body<Data = Bytes>> Body for GuardBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        let Some(mut service) = this.service.as_pin_mut() else {
            let own = std::mem::take(this.own);
            return Poll::Ready((!own.is_empty()).then(|| Ok(Frame::data(own))));
        };
        let frame = ready!(service.as_mut().poll_frame(cx));
        let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        if let Some(data) = data {
            this.tracker.see(data);
        }
        // The call ends before its last bytes leave, so the client's next call cannot overtake it.
        if data.is_none() || service.is_end_stream() {
            let failed = match &frame {
                Some(Ok(frame)) => frame.trailers_ref().and_then(grpc_failed).unwrap_or(false),
                other => other.is_some(),
            };
            std::mem::take(this.tracker).finish(failed);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.service.as_ref().map_or(self.own.is_empty(), Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let own = || SizeHint::with_exact(self.own.len() as u64);
        self.service.as_ref().map_or_else(own, Body::size_hint)
    }
}

impl ResponseTracker {
    fn see(&mut self, data: &[u8]) {
        if self.began.is_none() && !self.permit.0.is_empty() {
            self.began = Some(clock::now());
        }
        self.error.take_if(|(_, seen)| seen.len() + data.len() > MAX_HINT_BYTES);
        if let Some((_, seen)) = &mut self.error {
            seen.extend_from_slice(data);
        }
    }

    fn finish(mut self, failed: bool) {
        if self.permit.0.is_empty() {
            return;
        }
        let now = self.stop_the_clock();
        self.permit.0.answer(Outcome { status: Some(200), failed }, now);
        if failed {
            self.permit.0.break_off(now);
        }
        let Some((status, body)) = self.error.take() else { return };
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let asked = &json["error_detail"]["retry_interval_seconds"];
        let asked = asked.as_f64().or_else(|| asked.as_str()?.parse().ok());
        if let Some(pause) = asked.and_then(seconds) {
            self.permit.0.pause(pause, Some(status), now);
        }
    }

    fn stop_the_clock(&mut self) -> Nanos {
        let now = clock::now();
        self.permit.0.excuse(now - self.began.take().unwrap_or(now));
        now
    }
}

impl Drop for ResponseTracker {
    fn drop(&mut self) {
        if self.began.is_some() {
            self.stop_the_clock();
        }
    }
}

/// A huge number saturates, and a negative one is nothing.
pub(crate) fn seconds(seconds: f64) -> Option<Nanos> {
    (seconds >= 0.0).then_some(Nanos((seconds * 1e9) as u64))
}

fn retry_after(value: &HeaderValue) -> Option<Nanos> {
    let text = value.to_str().ok()?.trim();
    let until_date =
        || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().and_then(seconds).or_else(|| until_date().map(Nanos::from))
}
