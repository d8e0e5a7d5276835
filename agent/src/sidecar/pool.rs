//! One worker's connections to the service.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use http::request::Parts;
use http::{Request, Response, Version};
use http_body::Body;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::client::conn::http2;
use hyper_util::rt::TokioIo;
use tidegate_shared::time::Nanos;
use tokio::sync::Mutex;
use tokio::task::spawn_local;

use super::gather::Gathering;
use super::stream::Upload;
use super::worker::{BUFFER_BYTES, OnThisThread, STREAM_WINDOW};
use crate::clock;
use crate::endpoint::Endpoint;
use crate::upkeep::every;

/// Shorter than the five seconds after which many servers close an idle connection, so that a
/// request seldom meets one as it closes.
const IDLE_FOR: Nanos = Nanos::seconds(3);

/// The fewest streams that HTTP/2 advises a server to allow. More would wait unseen for a free one.
const STREAMS_IN_A_CONNECTION: usize = 100;

pub(super) struct Pool {
    pub upstream: Endpoint,
    connect_timeout: Duration,
    /// With when each was last used. The latest is last, so that spare ones grow old and close.
    idle: RefCell<Vec<(SendRequest<Upload>, Nanos)>>,
    /// Locked while one connects, so that the requests of that moment share it.
    multiplexed: Mutex<Vec<Rc<http2::SendRequest<Upload>>>>,
    /// Until it is known to, a failure to speak HTTP/2 may be only a client's false claim of gRPC.
    speaks_http2: Cell<bool>,
}

/// A connection in use, or a stream of one. Dropping it gives that back.
pub(super) enum Lease {
    Connection(Rc<Pool>, Option<SendRequest<Upload>>),
    Stream(#[expect(dead_code, reason = "its clones are counted")] Rc<http2::SendRequest<Upload>>),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("cannot be reached: {0}")]
    Unreachable(io::Error),
    #[error("gave no valid answer: {0}")]
    Broken(hyper::Error),
    /// The same, where that says nothing about the service's health.
    #[error("dropped a request: {0}")]
    Dropped(hyper::Error),
    #[error("did not answer in time")]
    Silent,
    #[error("got a request whose body broke off")]
    BadUpload,
    #[error("got a request whose body stalled")]
    StalledUpload,
}

impl Pool {
    pub fn start(upstream: Endpoint, connect_timeout: Duration, speaks_http2: bool) -> Rc<Self> {
        let pool = Rc::new(Self {
            upstream,
            connect_timeout,
            idle: RefCell::default(),
            multiplexed: Mutex::default(),
            speaks_http2: speaks_http2.into(),
        });
        spawn_local(pool.clone().close_idle());
        pool
    }

    /// The service may close a kept connection just as it is used. The request then goes again on
    /// a new one, if it never left or is safe to repeat.
    pub async fn send(
        self: &Rc<Self>,
        head: Parts,
        body: Upload,
    ) -> Result<(Response<Incoming>, Lease), Failure> {
        let progress = body.progress();
        let failed = |error| match &progress {
            Some(progress) if progress.broke_off() => Failure::BadUpload,
            Some(progress) if !progress.is_complete() => Failure::Dropped(error),
            _ => Failure::Broken(error),
        };
        if head.version == Version::HTTP_2 {
            return Box::pin(self.send_http2(Request::from_parts(head, body), failed)).await;
        }
        let lease = |sender| Lease::Connection(self.clone(), Some(sender));
        let request = match self.take_idle() {
            None => Request::from_parts(head, body),
            Some(mut sender) => {
                let copy =
                    (head.method.is_idempotent() && body.is_end_stream()).then(|| head.clone());
                match sender.try_send_request(Request::from_parts(head, body)).await {
                    Ok(response) => return Ok((response, lease(sender))),
                    Err(mut error) => {
                        let copy = copy.filter(|_| !error.error().is_parse());
                        let again = error
                            .take_message()
                            .or(copy.map(|head| Request::from_parts(head, Upload::default())));
                        again.ok_or_else(|| failed(error.into_error()))?
                    }
                }
            }
        };
        let mut sender = Box::pin(self.connect()).await?;
        let response = sender.send_request(request).await.map_err(failed)?;
        Ok((response, lease(sender)))
    }

    async fn send_http2(
        &self,
        mut request: Request<Upload>,
        failed: impl Fn(hyper::Error) -> Failure,
    ) -> Result<(Response<Incoming>, Lease), Failure> {
        let mut tries_left = 3;
        loop {
            let (head, body) = request.into_parts();
            let copy = body.is_end_stream().then(|| head.clone());
            let connection = self.find_stream().await?;
            let sent = http2::SendRequest::clone(&connection)
                .try_send_request(Request::from_parts(head, body))
                .await;
            let mut error = match sent {
                Ok(response) => {
                    self.speaks_http2.set(true);
                    return Ok((response, Lease::Stream(connection)));
                }
                Err(error) => error,
            };
            let (unsent, error) = (error.take_message(), error.into_error());
            let cause = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>());
            let is_turned_away = cause.and_then(h2::Error::reason).is_some_and(|reason| {
                [h2::Reason::NO_ERROR, h2::Reason::REFUSED_STREAM].contains(&reason)
            });
            if unsent.is_none() && !is_turned_away {
                return Err(if self.speaks_http2.get() {
                    failed(error)
                } else {
                    Failure::Dropped(error)
                });
            }
            self.multiplexed.lock().await.retain(|open| !Rc::ptr_eq(open, &connection));
            tries_left -= 1;
            let again = unsent.or(copy.map(|head| Request::from_parts(head, Upload::default())));
            request = again.filter(|_| tries_left > 0).ok_or(Failure::Dropped(error))?;
        }
    }

    fn take_idle(&self) -> Option<SendRequest<Upload>> {
        let mut idle = self.idle.borrow_mut();
        while idle.pop_if(|(sender, _)| sender.is_closed()).is_some() {}
        let ready = idle.iter().rposition(|(sender, _)| sender.is_ready())?;
        Some(idle.remove(ready).0)
    }

    async fn connect(&self) -> Result<SendRequest<Upload>, Failure> {
        let handshake = http1::Builder::new()
            .max_buf_size(BUFFER_BYTES)
            .handshake(self.dial("http/1.1").await?);
        let (sender, connection) = handshake.await.map_err(Failure::Broken)?;
        spawn_local(connection.with_upgrades());
        Ok(sender)
    }

    async fn find_stream(&self) -> Result<Rc<http2::SendRequest<Upload>>, Failure> {
        let mut open = tokio::time::timeout(self.connect_timeout, self.multiplexed.lock())
            .await
            .map_err(|_| Failure::Silent)?;
        open.retain(|sender| !sender.is_closed());
        if let Some(roomy) =
            open.iter().find(|sender| Rc::strong_count(sender) <= STREAMS_IN_A_CONNECTION)
        {
            return Ok(roomy.clone());
        }
        let (sender, connection) = http2::Builder::new(OnThisThread)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(STREAM_WINDOW * (STREAMS_IN_A_CONNECTION as u32 + 1))
            .handshake(self.dial("h2").await?)
            .await
            .map_err(Failure::Dropped)?;
        spawn_local(connection);
        Ok(open.push_mut(Rc::new(sender)).clone())
    }

    async fn dial(&self, protocol: &str) -> Result<TokioIo<Gathering>, Failure> {
        let connected =
            tokio::time::timeout(self.connect_timeout, self.upstream.connect(protocol)).await;
        let stream = connected.map_err(|_| Failure::Silent)?.map_err(Failure::Unreachable)?;
        Ok(TokioIo::new(Gathering(stream)))
    }

    async fn close_idle(self: Rc<Self>) {
        let mut seconds = every(Duration::from_secs(1));
        loop {
            seconds.tick().await;
            let now = clock::now();
            self.idle
                .borrow_mut()
                .retain(|(sender, used)| !sender.is_closed() && now - *used < IDLE_FOR);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Self::Connection(pool, sender) = self {
            pool.idle.borrow_mut().extend(sender.take().map(|sender| (sender, clock::now())));
        }
    }
}
