//! An admitted request on its way to the service, and whose fault it is if that goes wrong.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::request::Parts;
use http::{HeaderMap, Response};
use tidegate_shared::engine::Outcome;
use tidegate_shared::time::Nanos;
use tokio::task::spawn_local;
use tokio::time::{Sleep, sleep};

use super::failure::ForwardError;
use super::stall::{StallDoubt, StallWatch};
use super::upload::Upload;
use crate::http::{HttpPermit, RequestKind};
use crate::permit::FAILURE;
use crate::sidecar::grpc;
use crate::{GuardBody, clock};

/// A service that misses a deadline is at fault only if it had this long. Otherwise one client
/// could open a breaker for everyone, by allowing no time.
const FAIR_TIME: Nanos = Nanos::seconds(1);

/// A call's `grpc-timeout`.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub at: Nanos,
    length: Nanos,
}

/// What is needed to tell a client's doing from the service's.
#[derive(Clone, Default)]
pub(super) struct Blame {
    pub upload: Upload,
    deadline: Option<Deadline>,
    sent: Nanos,
}

#[derive(PartialEq)]
pub(super) enum Culprit {
    Client,
    Service,
}

pub(super) struct UpstreamCall {
    permit: HttpPermit,
    pub blame: Blame,
    /// Those that judge the call once its body has gone by.
    monitors: Option<LocalBoxFuture<'static, HttpPermit>>,
}

/// A future that goes on by itself if it is dropped, as it is when its client hangs up.
pub(super) struct Outliving<T: 'static>(Option<LocalBoxFuture<'static, T>>, Rc<Cell<bool>>);

impl Deadline {
    pub fn of(head: &Parts, kind: RequestKind) -> Option<Self> {
        let length = kind.is_grpc().then(|| grpc::timeout(&head.headers))??;
        Some(Self { at: clock::now() + length, length })
    }

    /// Takes the time that the call has waited here off what the service is told it has.
    pub fn shorten(self, headers: &mut HeaderMap) {
        let left = self.at - clock::now();
        if self.length - left >= Nanos::millis(1) {
            grpc::set_timeout(headers, left);
        }
    }
}

impl Blame {
    /// Whose fault it would be if the call ended badly now, where the ending cannot tell.
    pub fn culprit(&self) -> Option<Culprit> {
        if self.upload.broke_off() {
            return Some(Culprit::Client);
        }
        let Deadline { at, length } = self.deadline?;
        // The client started its clock first, and gives up a little before we would.
        let slack = Nanos(length.0 / 10).min(Nanos::seconds(1)) + Nanos::millis(2);
        let now = clock::now() + slack;
        let is_fair = now - self.sent - self.upload.waited_for_client() >= FAIR_TIME;
        (now >= at).then_some(if is_fair { Culprit::Service } else { Culprit::Client })
    }
}

impl UpstreamCall {
    pub fn new(
        permit: HttpPermit,
        monitors: Option<LocalBoxFuture<'static, HttpPermit>>,
        upload: Upload,
        deadline: Option<Deadline>,
    ) -> Self {
        let sent = deadline.map_or(Nanos::ZERO, |_| clock::now());
        Self { permit, blame: Blame { upload, deadline, sent }, monitors }
    }

    /// Waits for the head of the answer, until nothing has moved for `time_limit`. The call goes on
    /// after `client_leaves` has ended.
    pub async fn wait_for<T>(
        &mut self,
        answer: impl Future<Output = Result<T, ForwardError>>,
        time_limit: Duration,
        timer: Pin<&mut Sleep>,
        doubt: &StallDoubt,
        client_leaves: impl Future<Output = ()>,
    ) -> Result<T, ForwardError> {
        let Self { permit, blame, monitors } = self;
        let mut stalls = StallWatch::default();
        let mut client_leaves = pin!(client_leaves.fuse());
        let keep_permit_told = poll_fn(|cx| {
            if permit.0.holds_place() {
                stalls.poll(cx, &blame.upload, doubt, &mut permit.0);
                // An upload that breaks off has its call abandoned, which says the same.
                if client_leaves.as_mut().poll(cx).is_ready() && blame.upload.is_complete() {
                    permit.0.desert(clock::now());
                }
            }
            if let Some(judging) = monitors {
                permit.join(ready!(judging.as_mut().poll(cx)));
                *monitors = None;
            }
            Poll::Pending
        });
        let deadline = async {
            match blame.deadline {
                Some(deadline) => Box::pin(sleep((deadline.at - clock::now()).into())).await,
                None => pending().await,
            }
        };
        let absorb = async {
            blame.upload.absorb().await;
            pending().await
        };
        tokio::select! {
            biased;
            never = keep_permit_told => never,
            answer = answer => answer,
            never = absorb => never,
            () = deadline => Err(ForwardError::Silent),
            failure = blame.upload.silence(time_limit, timer) => Err(failure),
        }
    }

    pub fn fail(mut self, failure: &ForwardError) {
        if matches!(failure, ForwardError::Unwanted | ForwardError::Full) {
            // The service never saw it, so it was no guess either.
            drop(std::mem::take(&mut self.permit.0));
        }
        let is_error = failure.blames_service() && self.blame.culprit() != Some(Culprit::Client);
        let outcome = Outcome { status: Some(failure.status().as_u16()), failed: true };
        self.end(is_error.then_some(outcome));
    }

    pub fn answer<B>(
        mut self,
        response: Response<B>,
        kind: RequestKind,
    ) -> (Response<GuardBody<B>>, Blame) {
        // Otherwise a client could keep a web answer from being counted, by claiming a deadline.
        self.blame.deadline.take_if(|_| RequestKind::named_in(response.headers()).is_none());
        let blame = self.blame.clone();
        let failed = kind.has_failed(&response).unwrap_or(false);
        let outcome = Outcome { status: Some(response.status().as_u16()), failed };
        let counts = blame.culprit() != Some(Culprit::Client);
        let mut permit = self.finish(counts.then_some(outcome));
        if !counts {
            permit.abandon();
        }
        (permit.answer(response, kind), blame)
    }

    /// Ends a call that has no answer. With no `outcome`, it is neither success nor failure.
    fn end(&mut self, outcome: Option<Outcome>) {
        let permit = self.finish(outcome);
        outcome.inspect(|outcome| permit.finish(*outcome));
    }

    /// Time spent waiting for the client's upload is not held against the service, or a slow client
    /// could open a breaker for everyone.
    fn finish(&mut self, outcome: Option<Outcome>) -> HttpPermit {
        if let Some(monitors) = self.monitors.take() {
            spawn_local(async move {
                let late = monitors.await;
                outcome.inspect(|outcome| late.finish(*outcome));
            });
        }
        let upload = std::mem::take(&mut self.blame).upload;
        upload.settle();
        self.permit.0.excuse(upload.waited_for_client());
        std::mem::take(&mut self.permit)
    }
}

impl Drop for UpstreamCall {
    /// The client has left, which is no error unless it had waited out a fair deadline.
    fn drop(&mut self) {
        let is_overdue = self.blame.culprit() == Some(Culprit::Service);
        self.end(is_overdue.then_some(FAILURE));
    }
}

impl<T> Outliving<T> {
    /// `start` gets what tells the future that its client has left.
    pub fn new<F: Future<Output = T> + 'static>(start: impl FnOnce(Rc<Cell<bool>>) -> F) -> Self {
        let has_left = Rc::<Cell<bool>>::default();
        Self(Some(Box::pin(start(has_left.clone()))), has_left)
    }
}

impl<T> Future for Outliving<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<T> {
        let Some(work) = &mut self.0 else { return Poll::Pending };
        let output = ready!(work.as_mut().poll(cx));
        self.0 = None;
        Poll::Ready(output)
    }
}

impl<T> Drop for Outliving<T> {
    fn drop(&mut self) {
        if let Some(work) = self.0.take() {
            self.1.set(true);
            spawn_local(async { drop(work.await) });
        }
    }
}
