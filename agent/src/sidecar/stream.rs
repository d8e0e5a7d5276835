//! Bodies on their way through the proxy, and the timeouts on them.

use std::cell::Cell;
use std::error::Error;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::pool::{Failure, Lease};

type Polled<E> = Poll<Option<Result<Frame<Bytes>, E>>>;

/// A request's body, if it has one.
#[derive(Default)]
pub(super) struct Upload(Option<Box<Arriving>>);

struct Arriving {
    /// What was read ahead, and is sent first.
    start: Bytes,
    /// What ended the reading ahead, if it was trailers or an error.
    next: Option<Result<Frame<Bytes>, hyper::Error>>,
    rest: Incoming,
    progress: Rc<Progress>,
}

/// How an upload is going, so that a long one is not taken for a silent service, and a failure is
/// blamed on the side that caused it.
#[derive(Default)]
pub(super) struct Progress {
    last_moved: Cell<Option<Instant>>,
    waiting_since: Cell<Option<Instant>>,
    waited: Cell<Duration>,
    is_complete: Cell<bool>,
    /// Shared with the answer's body, which must be `Send`.
    pub broke_off: Arc<AtomicBool>,
}

/// A response's body.
pub(super) struct Download {
    body: Incoming,
    upload: Option<Rc<Progress>>,
    patience: Duration,
    /// Runs only while the service keeps us waiting.
    silence: Option<Pin<Box<Sleep>>>,
    _lease: Lease,
}

impl Upload {
    pub fn new(body: Incoming) -> Self {
        let has_body = !body.is_end_stream();
        Self(has_body.then(|| {
            Box::new(Arriving {
                start: Bytes::new(),
                next: None,
                rest: body,
                progress: Rc::default(),
            })
        }))
    }

    pub fn progress(&self) -> Option<Rc<Progress>> {
        self.0.as_ref().map(|arriving| arriving.progress.clone())
    }

    /// The whole body, or enough of it, if that comes within `most` bytes and `patience`. Either
    /// way the service still gets every byte.
    pub async fn read_ahead(
        &mut self,
        most: usize,
        patience: Duration,
        is_enough: impl Fn(&[u8]) -> bool,
    ) -> Option<Bytes> {
        let Some(arriving) = &mut self.0 else { return Some(Bytes::new()) };
        let mut read = BytesMut::new();
        let reading = async {
            while read.len() <= most && !is_enough(&read) {
                match arriving.rest.frame().await {
                    Some(Ok(frame)) if frame.is_data() => read.extend_from_slice(frame.data_ref()?),
                    other => {
                        let is_whole = !matches!(other, Some(Err(_)));
                        arriving.next = other;
                        return is_whole.then_some(());
                    }
                }
            }
            is_enough(&read[..read.len().min(most)]).then_some(())
        };
        let succeeded = timeout(patience, reading).await.ok().flatten();
        arriving.start = read.freeze();
        arriving.progress.is_complete.set(arriving.rest.is_end_stream());
        succeeded.map(|()| arriving.start.clone())
    }
}

impl Progress {
    pub fn broke_off(&self) -> bool {
        self.broke_off.load(Relaxed)
    }

    /// Whether the client has sent it all.
    pub fn is_complete(&self) -> bool {
        self.is_complete.get()
    }

    pub fn waited_for_client(&self) -> Duration {
        self.waited.get() + self.waiting_since.get().map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Ends once nothing has moved for `patience`.
    pub async fn silence(
        progress: Option<&Self>,
        patience: Duration,
        mut timer: Pin<&mut Sleep>,
    ) -> Failure {
        timer.as_mut().reset(Instant::now() + patience);
        timer.as_mut().await;
        let Some(progress) = progress else { return Failure::Silent };
        while let Some(deadline) = progress.still_moving_until(patience) {
            timer.as_mut().reset(deadline);
            timer.as_mut().await;
        }
        if progress.waiting_since.get().is_some() {
            Failure::StalledUpload
        } else {
            Failure::Silent
        }
    }

    fn still_moving_until(&self, patience: Duration) -> Option<Instant> {
        self.last_moved
            .get()
            .map(|moved| moved + patience)
            .filter(|deadline| *deadline > Instant::now())
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<hyper::Error> {
        let Some(Arriving { start, next, rest, progress }) = self.0.as_deref_mut() else {
            return Poll::Ready(None);
        };
        if !start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(start)))));
        }
        let Poll::Ready(frame) = next
            .take()
            .map_or_else(|| Pin::new(&mut *rest).poll_frame(cx), |next| Poll::Ready(Some(next)))
        else {
            progress
                .waiting_since
                .set(progress.waiting_since.get().or_else(|| Some(Instant::now())));
            return Poll::Pending;
        };
        progress.waited.set(progress.waited_for_client());
        progress.waiting_since.set(None);
        progress.last_moved.set(Some(Instant::now()));
        progress.broke_off.store(matches!(frame, Some(Err(_))), Relaxed);
        progress.is_complete.set(frame.is_none() || rest.is_end_stream());
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|body| {
            body.start.is_empty() && body.next.is_none() && body.rest.is_end_stream()
        })
    }

    fn size_hint(&self) -> SizeHint {
        let Some(body) = &self.0 else { return SizeHint::with_exact(0) };
        body.rest
            .size_hint()
            .exact()
            .map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + body.start.len() as u64))
    }
}

impl Download {
    pub fn new(
        body: Incoming,
        lease: Lease,
        upload: Option<Rc<Progress>>,
        patience: Duration,
    ) -> Self {
        Self { body, upload, patience, silence: None, _lease: lease }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> Polled<Self::Error> {
        let Self { body, upload, patience, silence, .. } = self.get_mut();
        match Pin::new(body).poll_frame(cx) {
            Poll::Ready(frame) => {
                *silence = None;
                return Poll::Ready(frame.map(|frame| Ok(frame?)));
            }
            Poll::Pending => {}
        }
        let silence = silence.get_or_insert_with(|| Box::pin(sleep(*patience)));
        loop {
            ready!(silence.as_mut().poll(cx));
            match upload.as_ref().and_then(|upload| upload.still_moving_until(*patience)) {
                Some(deadline) => silence.as_mut().reset(deadline),
                None => return Poll::Ready(Some(Err(Failure::Silent.into()))),
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
