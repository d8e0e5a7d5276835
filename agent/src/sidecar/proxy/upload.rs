//! A request's body on its way through the proxy. Its start can be kept: for a rule to read, or to
//! be sent again.

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use tidegate_shared::call::Fault;
use tidegate_shared::time::Nanos;
use tokio::sync::Notify;
use tokio::time::{Instant, Sleep, timeout};

use super::failure::ForwardError;
use crate::clock;
use crate::server::{BUFFER_BYTES, ChargeKind, OpenCall, PolledFrame, RequestBody};

/// How long a service that has answered may leave the rest of an upload unread.
const UNWANTED_AFTER: Nanos = Nanos::seconds(2);

/// A request's body, if it has one. Its clones are the same body.
#[derive(Clone, Default)]
pub(super) struct Upload(Option<Rc<SharedUpload>>);

struct SharedUpload {
    call: Arc<OpenCall>,
    length: Option<u64>,
    state: RefCell<UploadState>,
    moved: Notify,
}

#[derive(Default)]
struct UploadState {
    rest: Option<RequestBody>,
    trailers: Option<HeaderMap>,
    broke_off: bool,
    /// What a rule has read ahead, and what has been kept since. Both go out before `rest`.
    start: Bytes,
    more: Vec<u8>,
    /// Some of the body has gone out and is not kept.
    has_gap: bool,
    /// How much is kept of what goes out, for a second try and for a monitor.
    keeps: [usize; 2],
    /// Whether a connection to the service has begun to take it, and how many still hold it.
    is_taken: bool,
    senders: usize,
    sender: Option<Waker>,
    /// Woken when the service begins or ceases to wait for the client.
    watcher: Option<Waker>,
    last_moved: Option<Nanos>,
    waiting_since: Option<Nanos>,
    waited: Nanos,
}

const RETRY: usize = 0;
const MONITOR: usize = 1;

/// One sending of an upload, from its first byte.
pub(super) struct Sending {
    upload: Upload,
    sent: usize,
    has_sent_trailers: bool,
}

/// There was no memory to hold it.
pub(super) struct NoRoom;

impl Upload {
    pub fn new(body: RequestBody, call: &Arc<OpenCall>) -> Self {
        Self((!body.is_end_stream()).then(|| {
            let length = body.size_hint().exact();
            let state = UploadState { rest: Some(body), ..UploadState::default() }.into();
            Rc::new(SharedUpload { call: call.clone(), length, state, moved: Notify::new() })
        }))
    }

    /// As the client declared it.
    pub fn length(&self) -> Option<u64> {
        self.0.as_ref().map_or(Some(0), |source| source.length)
    }

    /// Whether it is known to have no bytes.
    pub fn is_empty(&self) -> bool {
        self.read(|state| state.kept() == 0 && !state.has_gap && state.has_plain_end())
            .unwrap_or(true)
    }

    pub fn broke_off(&self) -> bool {
        self.read(|state| state.broke_off).unwrap_or(false)
    }

    /// Whether the client has sent it all.
    pub fn is_complete(&self) -> bool {
        self.read(UploadState::is_complete).unwrap_or(true)
    }

    pub fn is_being_sent(&self) -> bool {
        self.read(|state| state.senders > 0).unwrap_or(false)
    }

    pub fn waited_for_client(&self) -> Nanos {
        self.read(UploadState::waited_for_client).unwrap_or_default()
    }

    pub fn stalled_since(&self) -> Option<Nanos> {
        self.read(|state| state.waiting_since)?
    }

    /// Whether the service is waiting for the client. `cx` is woken when that changes.
    pub fn awaits_client(&self, cx: &Context) -> bool {
        self.0.as_ref().is_some_and(|source| {
            let mut state = source.state.borrow_mut();
            state.watcher = Some(cx.waker().clone());
            state.waiting_since.is_some()
        })
    }

    /// How much longer it counts as moving, if it has moved within `time_limit`.
    pub fn still_moving(&self, time_limit: Duration) -> Option<Duration> {
        let left = self.read(|state| state.last_moved)?? + time_limit.into() - clock::now();
        (left > Nanos::ZERO).then(|| left.into())
    }

    /// The whole body, or enough of it, if that comes within `most` bytes and `time_limit`. Either
    /// way the service still gets every byte.
    pub async fn read_ahead(
        &self,
        most: usize,
        time_limit: Duration,
        is_enough: fn(&[u8]) -> bool,
    ) -> Result<Result<Bytes, Fault>, NoRoom> {
        let Some(source) = &self.0 else { return Ok(Ok(Bytes::new())) };
        let _wait = source.call.wait();
        let reading = poll_fn(|cx| {
            loop {
                if let Some(read) = source.state.borrow().outcome(most, is_enough) {
                    return Poll::Ready(Ok(read));
                }
                ready!(source.poll_keep(cx))?;
            }
        });
        let read = timeout(time_limit, reading).await.unwrap_or(Ok(Err(Fault::TooSlow)))?;
        let mut state = source.state.borrow_mut();
        state.start = std::mem::take(&mut state.more).into_boxed_slice().into();
        source.call.charge(ChargeKind::Kept, state.start.len());
        Ok(read.map(|()| state.start.clone()))
    }

    /// The same, but from a copy that is made as the service takes the body.
    pub fn copy(
        &self,
        most: usize,
        time_limit: Duration,
        is_enough: fn(&[u8]) -> bool,
    ) -> impl Future<Output = Result<Bytes, Fault>> + use<> {
        let source = self.0.clone();
        source.iter().for_each(|source| source.state.borrow_mut().keeps[MONITOR] = most);
        async move {
            let Some(source) = source else { return Ok(Bytes::new()) };
            let copied = || {
                let state = source.state.borrow();
                let is_lost = state.has_gap || (state.is_taken && state.senders == 0);
                let read = state.outcome(most, is_enough).filter(|_| !state.has_gap);
                let lost = if state.has_gap { Fault::TooLarge } else { Fault::TooSlow };
                let read = read.or(is_lost.then_some(Err(lost)))?;
                Some(read.map(|()| Bytes::copy_from_slice(&state.more)))
            };
            let copy = timeout(time_limit, source.until(copied)).await;
            source.stop_keeping(MONITOR);
            copy.unwrap_or(Err(Fault::TooSlow))
        }
    }

    /// Takes in the start of a body of unknown length until the service does, and ends if there is no
    /// room. Most such calls are then charged for one small message, not for all that they might send.
    pub async fn absorb(&self) {
        let is_unmeasured =
            |source: &&Rc<SharedUpload>| source.length.is_none() && !source.call.expects_continue;
        let Some(source) = self.0.as_ref().filter(is_unmeasured) else { return pending().await };
        poll_fn(|cx| {
            let wants = |state: &UploadState| {
                !state.is_taken && state.rest.is_some() && state.kept() < BUFFER_BYTES / 4
            };
            while wants(&source.state.borrow()) {
                if ready!(source.poll_keep(cx)).is_err() {
                    return Poll::Ready(());
                }
            }
            Poll::Pending
        })
        .await;
    }

    /// Keeps a small body as it goes out, so that it can be sent again.
    pub fn keep_for_retry(&self) {
        self.0.iter().for_each(|source| source.state.borrow_mut().keeps[RETRY] = BUFFER_BYTES);
    }

    /// The request has its answer, or will get none, so no further sending begins.
    pub fn settle(&self) {
        if let Some(source) = &self.0 {
            source.state.borrow_mut().is_taken = true;
            source.stop_keeping(RETRY);
            source.moved.notify_waiters();
        }
    }

    pub fn can_be_sent_again(&self) -> bool {
        self.read(|state| !state.has_gap && !state.broke_off).unwrap_or(true)
    }

    pub fn send(&self) -> Sending {
        self.0.iter().for_each(|source| source.state.borrow_mut().senders += 1);
        Sending { upload: self.clone(), sent: 0, has_sent_trailers: false }
    }

    /// Ends once nothing has moved for `time_limit`.
    pub async fn silence(&self, time_limit: Duration, mut timer: Pin<&mut Sleep>) -> ForwardError {
        let mut left = Some(time_limit);
        while let Some(wait) = left {
            timer.as_mut().reset(Instant::now() + wait);
            timer.as_mut().await;
            left = self.still_moving(time_limit);
        }
        match self.read(|state| (state.broke_off, state.waiting_since.is_some())) {
            Some((true, _)) => ForwardError::BadUpload,
            Some((_, true)) => ForwardError::StalledUpload,
            _ => ForwardError::Silent,
        }
    }

    /// Lets an upload go on after its answer has ended, for as long as it moves. A client that
    /// reads only once it has sent everything would otherwise wait on a service that does not read.
    /// Returns whether the service took it to its end.
    pub async fn outlast_answer(&self, time_limit: Duration) -> bool {
        let Some(source) = &self.0 else { return true };
        let is_sent = || (!self.is_being_sent()).then_some(());
        while timeout(UNWANTED_AFTER.into(), source.until(is_sent)).await.is_err() {
            let waits_for_client = source.state.borrow().waiting_since.is_some();
            let time_limit = if waits_for_client { time_limit } else { UNWANTED_AFTER.into() };
            if self.still_moving(time_limit).is_none() {
                let mut state = source.state.borrow_mut();
                (state.rest, state.broke_off) = (None, true);
                state.sender.take().into_iter().for_each(Waker::wake);
                return false;
            }
        }
        true
    }

    fn read<T>(&self, read: impl FnOnce(&UploadState) -> T) -> Option<T> {
        self.0.as_ref().map(|source| read(&source.state.borrow()))
    }
}

impl SharedUpload {
    /// Reads one more piece, and keeps it.
    fn poll_keep(&self, cx: &mut Context) -> Poll<Result<(), NoRoom>> {
        let mut state = self.state.borrow_mut();
        if let Some(data) = ready!(state.poll_rest(cx)) {
            state.more.extend_from_slice(&data);
        }
        self.moved.notify_waiters();
        let has_room = self.call.can_keep(state.start.len() + state.more.capacity());
        Poll::Ready(if has_room { Ok(()) } else { Err(NoRoom) })
    }

    fn stop_keeping(&self, purpose: usize) {
        let mut state = self.state.borrow_mut();
        state.keeps[purpose] = 0;
        if state.is_taken && state.senders == 0 {
            self.forget_unless_kept(&mut state, 0);
        }
    }

    /// Whether what has gone out, and `more` bytes, are still to be kept.
    fn forget_unless_kept(&self, state: &mut UploadState, more: usize) -> bool {
        let most = state.keeps[RETRY].max(state.keeps[MONITOR]);
        let is_kept = !state.has_gap && state.kept() + more <= most;
        if !is_kept && !state.has_gap {
            (state.start, state.more, state.has_gap) = (Bytes::new(), Vec::new(), true);
            self.call.charge(ChargeKind::Kept, 0);
        }
        is_kept
    }

    async fn until<T>(&self, check: impl Fn() -> Option<T>) -> T {
        loop {
            let moved = self.moved.notified();
            match check() {
                Some(found) => return found,
                None => moved.await,
            }
        }
    }
}

impl UploadState {
    fn kept(&self) -> usize {
        self.start.len() + self.more.len()
    }

    fn is_complete(&self) -> bool {
        self.rest.is_none() && !self.broke_off
    }

    fn has_plain_end(&self) -> bool {
        self.is_complete() && self.trailers.is_none()
    }

    fn waited_for_client(&self) -> Nanos {
        self.waited + self.waiting_since.map_or(Nanos::ZERO, |since| clock::now() - since)
    }

    fn set_waiting(&mut self, is_waiting: bool) {
        if is_waiting != self.waiting_since.is_some() {
            self.waited = self.waited_for_client();
            self.waiting_since = is_waiting.then(clock::now);
            self.watcher.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Whether what is kept can be read. It is `None` while more is needed to tell.
    fn outcome(&self, most: usize, is_enough: fn(&[u8]) -> bool) -> Option<Result<(), Fault>> {
        if is_enough(&self.more[..self.more.len().min(most)]) {
            Some(Ok(()))
        } else if self.more.len() > most {
            Some(Err(Fault::TooLarge))
        } else if self.broke_off {
            Some(Err(Fault::TooSlow))
        } else {
            self.rest.is_none().then_some(Ok(()))
        }
    }

    fn poll_rest(&mut self, cx: &mut Context) -> Poll<Option<Bytes>> {
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(&mut *rest).poll_frame(cx));
        self.rest.take_if(|rest| rest.is_end_stream());
        self.broke_off = matches!(frame, Some(Err(_)));
        let Some(Ok(frame)) = frame else { return Poll::Ready(None) };
        let keep_trailers = |other: Frame<_>| self.trailers = other.into_trailers().ok();
        Poll::Ready(frame.into_data().map_err(keep_trailers).ok())
    }
}

impl Body for Sending {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> PolledFrame<Bytes, io::Error> {
        let Self { upload, sent, has_sent_trailers } = self.get_mut();
        let Some(source) = &upload.0 else { return Poll::Ready(None) };
        let state = &mut *source.state.borrow_mut();
        state.is_taken = true;
        let data = if *sent < state.start.len() {
            Some(state.start.clone())
        } else if *sent < state.kept() {
            Some(Bytes::copy_from_slice(&state.more[*sent - state.start.len()..]))
        } else {
            let polled = state.poll_rest(cx);
            let data = if let Poll::Ready(Some(data)) = &polled { &data[..] } else { &[] };
            if source.forget_unless_kept(state, data.len()) {
                state.more.extend_from_slice(data);
                if !source.call.can_keep(state.start.len() + state.more.capacity()) {
                    state.keeps = [0; 2];
                    source.forget_unless_kept(state, 0);
                }
            }
            let Poll::Ready(data) = polled else {
                state.set_waiting(true);
                state.last_moved.get_or_insert_with(clock::now);
                state.sender = Some(cx.waker().clone());
                return Poll::Pending;
            };
            data
        };
        state.set_waiting(false);
        state.last_moved = Some(clock::now());
        source.moved.notify_waiters();
        Poll::Ready(match data {
            Some(data) => {
                *sent += data.len();
                Some(Ok(Frame::data(data)))
            }
            None if state.broke_off => Some(Err(io::ErrorKind::UnexpectedEof.into())),
            None if std::mem::replace(has_sent_trailers, true) => None,
            None => state.trailers.clone().map(|trailers| Ok(Frame::trailers(trailers))),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.upload.read(|state| self.sent >= state.kept() && state.has_plain_end()).unwrap_or(true)
    }

    fn size_hint(&self) -> SizeHint {
        let left = self.upload.length().map(|length| length.saturating_sub(self.sent as u64));
        left.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        if let Some(source) = &self.upload.0 {
            let mut state = source.state.borrow_mut();
            state.senders -= 1;
            if self.sent > 0 && state.senders == 0 {
                source.forget_unless_kept(&mut state, 0);
            }
            source.moved.notify_waiters();
        }
    }
}
