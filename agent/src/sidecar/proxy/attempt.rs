//! An admitted request on its way to the service, and whose fault it is if that goes wrong.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use http::request::Parts;
use http::{HeaderMap, Response};
use tidegate_shared::time::Nanos;
use tokio::task::spawn_local;
use tokio::time::{Sleep, sleep};

use super::failure::Failure;
use super::upload::Upload;
use crate::http::{Dialect, Exchange};
use crate::permit::FAILURE;
use crate::sidecar::grpc;
use crate::{GuardBody, Outcome, clock};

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
pub(super) enum Fault {
    Client,
    Service,
}

pub(super) struct Attempt {
    exchange: Exchange,
    blame: Blame,
    /// Those that judge the call once its body has gone by.
    monitors: Option<LocalBoxFuture<'static, Exchange>>,
}

/// A future that goes on by itself if it is dropped, as it is when its client hangs up.
pub(super) struct Outliving<T: 'static>(Option<LocalBoxFuture<'static, T>>, Rc<Cell<bool>>);

impl Deadline {
    pub fn of(head: &Parts, dialect: Dialect) -> Option<Self> {
        let length = dialect.is_grpc().then(|| grpc::timeout(&head.headers))??;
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
    pub fn fault(&self) -> Option<Fault> {
        if self.upload.broke_off() {
            return Some(Fault::Client);
        }
        let Deadline { at, length } = self.deadline?;
        // The client started its clock first, and gives up a little before we would.
        let slack = Nanos(length.0 / 10).min(Nanos::seconds(1)) + Nanos::millis(2);
        let now = clock::now() + slack;
        let is_fair = now - self.sent - self.upload.waited_for_client() >= FAIR_TIME;
        (now >= at).then_some(if is_fair { Fault::Service } else { Fault::Client })
    }
}

impl Attempt {
    pub fn new(
        exchange: Exchange,
        monitors: Option<LocalBoxFuture<'static, Exchange>>,
        upload: Upload,
        deadline: Option<Deadline>,
    ) -> Self {
        let sent = deadline.map_or(Nanos::ZERO, |_| clock::now());
        Self { exchange, blame: Blame { upload, deadline, sent }, monitors }
    }

    pub fn upload(&self) -> &Upload {
        &self.blame.upload
    }

    /// Waits for the head of the answer, until nothing has moved for `patience`.
    pub async fn wait_for<T>(
        &mut self,
        answer: impl Future<Output = Result<T, Failure>>,
        patience: Duration,
        timer: Pin<&mut Sleep>,
    ) -> Result<T, Failure> {
        let Self { exchange, blame, monitors } = self;
        let monitors = poll_fn(|cx| {
            if let Some(judging) = monitors {
                exchange.join(ready!(judging.as_mut().poll(cx)));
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
            never = monitors => never,
            answer = answer => answer,
            never = absorb => never,
            () = deadline => Err(Failure::Silent),
            failure = blame.upload.silence(patience, timer) => Err(failure),
        }
    }

    pub fn fail(mut self, failure: &Failure) {
        let is_error = failure.is_the_service_s() && self.blame.fault() != Some(Fault::Client);
        let outcome = Outcome { status: Some(failure.status().as_u16()), failed: true };
        let exchange = self.finish(is_error.then_some(outcome));
        if is_error {
            exchange.finish(outcome);
        }
    }

    pub fn answer<B>(
        mut self,
        response: Response<B>,
        dialect: Dialect,
    ) -> (Response<GuardBody<B>>, Blame) {
        // Otherwise a client could keep a web answer from being counted, by claiming a deadline.
        self.blame.deadline.take_if(|_| Dialect::named_in(response.headers()).is_none());
        let blame = self.blame.clone();
        let outcome = Outcome {
            status: Some(response.status().as_u16()),
            failed: dialect.has_failed(&response).unwrap_or(false),
        };
        let counts = blame.fault() != Some(Fault::Client);
        let mut exchange = self.finish(counts.then_some(outcome));
        if !counts {
            exchange.abandon();
        }
        (exchange.answer(response, dialect), blame)
    }

    /// Time spent waiting for the client's upload is not held against the service, or a slow client
    /// could open a breaker for everyone.
    fn finish(&mut self, outcome: Option<Outcome>) -> Exchange {
        if let Some(monitors) = self.monitors.take() {
            spawn_local(async move {
                let late = monitors.await;
                outcome.inspect(|outcome| late.finish(*outcome));
            });
        }
        let upload = std::mem::take(&mut self.blame).upload;
        upload.settle();
        self.exchange.excuse(upload.waited_for_client());
        std::mem::take(&mut self.exchange)
    }
}

impl Drop for Attempt {
    /// The client has left, which is no error unless it had waited out a fair deadline.
    fn drop(&mut self) {
        let is_overdue = self.blame.fault() == Some(Fault::Service);
        let exchange = self.finish(is_overdue.then_some(FAILURE));
        if is_overdue {
            exchange.finish(FAILURE);
        }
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
