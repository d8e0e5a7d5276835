//! Connections to the service that are kept for later requests: one worker's, or one client's.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use tidegate_shared::time::Nanos;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio::task::spawn_local;

use super::link::{Http1, Http2, InUse, STREAMS_IN_A_CONNECTION};
use super::upload::Upload;
use crate::clock;
use crate::endpoint::Endpoint;
use crate::server::Room;
use crate::sidecar::Shared;
use crate::upkeep::every;

/// Shorter than the five seconds after which many servers close an idle connection.
const IDLE_FOR: Nanos = Nanos::seconds(3);
/// Some close after one or two. A request that cannot be sent twice must not meet that.
const SURELY_OPEN_FOR: Nanos = Nanos::millis(800);

pub(super) struct Pool {
    shared: Arc<Shared>,
    to: (Endpoint, Room),
    /// A client that has logged its connection in must get that one, however long it was idle.
    is_private: bool,
    /// With when each was last used. The latest is last, so that spare ones grow old and close.
    idle: RefCell<Vec<(Http1, Nanos)>>,
    /// Locked while one connects, so that the requests of that moment share it.
    multiplexed: Mutex<Vec<Rc<Http2>>>,
    /// Until it is known to, a failure to speak HTTP/2 may be only a client's false claim of gRPC.
    speaks_http2: Cell<bool>,
}

/// A connection in use, or a stream of one. Dropping it gives that back.
pub(super) struct Lease {
    connection: Option<(Rc<Pool>, Http1)>,
    /// Its clones are counted.
    _stream: Option<Rc<Http2>>,
    _in_use: InUse,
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
    #[error("switched protocols unasked")]
    Unasked,
    #[error("did not answer in time")]
    Silent,
    #[error("got a request whose body broke off")]
    BadUpload,
    #[error("got a request whose body stalled")]
    StalledUpload,
    #[error("was not asked, since the client had left")]
    Unwanted,
    #[error("was not asked, for lack of files or memory")]
    Full,
}

type Sent = Result<(Response<Incoming>, Lease), Failure>;

impl Failure {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::BadUpload | Self::Unwanted => StatusCode::BAD_REQUEST,
            Self::StalledUpload => StatusCode::REQUEST_TIMEOUT,
            Self::Full => StatusCode::SERVICE_UNAVAILABLE,
            Self::Silent => StatusCode::GATEWAY_TIMEOUT,
            Self::Unreachable(_) | Self::Broken(_) | Self::Dropped(_) | Self::Unasked => {
                StatusCode::BAD_GATEWAY
            }
        }
    }

    /// Whether a breaker counts it as an error.
    pub fn is_the_service_s(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Broken(_) | Self::Unasked | Self::Silent)
    }

    fn of(error: hyper::Error, upload: &Upload) -> Self {
        if upload.broke_off() {
            Self::BadUpload
        } else if upload.is_complete() {
            Self::Broken(error)
        } else {
            Self::Dropped(error)
        }
    }
}

impl Pool {
    /// A worker's pool, if there is a service.
    pub fn shared(shared: &Arc<Shared>) -> Option<Rc<Self>> {
        let pool = Self::new(shared.clone(), shared.upstream.clone()?, false);
        spawn_local(pool.clone().close_idle());
        Some(pool)
    }

    /// An empty pool for one client alone.
    pub fn private(&self) -> Rc<Self> {
        Self::new(self.shared.clone(), self.to.clone(), true)
    }

    fn new(shared: Arc<Shared>, to: (Endpoint, Room), is_private: bool) -> Rc<Self> {
        let speaks_http2 = shared.options.upstream_http2.into();
        let (idle, multiplexed) = Default::default();
        Rc::new(Self { shared, to, is_private, idle, multiplexed, speaks_http2 })
    }

    pub fn upstream(&self) -> &Endpoint {
        &self.to.0
    }

    /// The service may close a kept connection just as it is used. The request then goes again on
    /// a new one, if it never left or is safe to repeat. `has_left` is for a call that holds a place.
    pub async fn send(
        self: &Rc<Self>,
        mut head: Parts,
        upload: &Upload,
        has_left: Option<&Cell<bool>>,
    ) -> Sent {
        if head.version == Version::HTTP_2 {
            return Box::pin(self.send_http2(head, upload)).await;
        }
        let can_repeat = head.method.is_idempotent() && upload.is_empty();
        let mut kept = self.take_idle(can_repeat);
        loop {
            let is_kept = kept.is_some();
            let (mut link, in_use) = match kept.take() {
                Some(kept) => kept,
                None => Box::pin(Http1::connect(&self.shared, &self.to)).await?,
            };
            if has_left.is_some_and(Cell::get) {
                return Err(Failure::Unwanted);
            }
            let stream =
                (has_left.is_some() && !upload.is_complete()).then(|| link.inherit_stream());
            let copy = (is_kept && can_repeat).then(|| head.clone());
            let request = Request::from_parts(head, upload.send());
            let mut error = match link.sender.try_send_request(request).await {
                Ok(response) => {
                    let connection = Some((self.clone(), link));
                    return Ok((response, Lease { connection, _stream: None, _in_use: in_use }));
                }
                Err(error) => error,
            };
            let unsent = error.take_message().filter(|_| is_kept).map(|it| it.into_parts().0);
            if let Some(again) = unsent.or(copy.filter(|_| !error.error().is_parse())) {
                head = again;
                continue;
            }
            // The service may be at work on the part that it got, so the call keeps its place.
            if let Some(stream) = stream.filter(|_| upload.broke_off())
                && let Ok(mut stream) = stream.await
            {
                let _answered_or_closed = (stream.shutdown().await, stream.read(&mut [0]).await);
            }
            return Err(Failure::of(error.into_error(), upload));
        }
    }

    /// HTTP/2 says when the service has not begun on a request, so any can then go again.
    async fn send_http2(&self, head: Parts, upload: &Upload) -> Sent {
        upload.keep_for_retry();
        let (mut tries_left, mut turned_away) = (3, None);
        loop {
            let (link, in_use) = self.find_stream().await?;
            if let Some(error) = turned_away.take().filter(|_| !upload.can_be_sent_again()) {
                return Err(Failure::Dropped(error));
            }
            let request = Request::from_parts(head.clone(), upload.send());
            let mut error = match link.sender.clone().try_send_request(request).await {
                Ok(response) => {
                    self.speaks_http2.set(true);
                    let lease = Lease { connection: None, _stream: Some(link), _in_use: in_use };
                    return Ok((response, lease));
                }
                Err(error) => error,
            };
            let (is_unsent, error) = (error.take_message().is_some(), error.into_error());
            let cause = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>());
            let is_turned_away = cause.is_some_and(|cause| match cause.reason() {
                Some(h2::Reason::NO_ERROR) => cause.is_go_away(),
                reason => reason == Some(h2::Reason::REFUSED_STREAM),
            });
            if !is_unsent && !is_turned_away {
                let was_reset = cause.and_then(h2::Error::reason) == Some(h2::Reason::NO_ERROR);
                return Err(match self.speaks_http2.get() && !was_reset {
                    true => Failure::of(error, upload),
                    false => Failure::Dropped(error),
                });
            }
            self.multiplexed.lock().await.retain(|open| !Rc::ptr_eq(open, &link));
            tries_left -= 1;
            if tries_left == 0 {
                return Err(Failure::Dropped(error));
            }
            turned_away = Some(error);
        }
    }

    fn take_idle(&self, can_repeat: bool) -> Option<(Http1, InUse)> {
        let mut idle = self.idle.borrow_mut();
        loop {
            while idle.pop_if(|(link, _)| link.sender.is_closed()).is_some() {}
            let ready = idle.iter().rposition(|(link, _)| link.sender.is_ready())?;
            if !can_repeat && !self.is_private && clock::now() - idle[ready].1 > SURELY_OPEN_FOR {
                return None;
            }
            let (link, _) = idle.remove(ready);
            if let Some(in_use) = link.begin() {
                return Some((link, in_use));
            }
        }
    }

    async fn find_stream(&self) -> Result<(Rc<Http2>, InUse), Failure> {
        let patience = self.shared.options.connect_timeout;
        let locked = tokio::time::timeout(patience, self.multiplexed.lock()).await;
        let mut open = locked.map_err(|_| Failure::Silent)?;
        open.retain(|link| !link.sender.is_closed());
        let mut roomy =
            open.iter().filter(|link| Rc::strong_count(link) <= STREAMS_IN_A_CONNECTION);
        if let Some(found) = roomy.find_map(|link| Some((link.clone(), link.begin()?))) {
            return Ok(found);
        }
        let (link, in_use) = Http2::connect(&self.shared, &self.to).await?;
        Ok((open.push_mut(Rc::new(link)).clone(), in_use))
    }

    async fn close_idle(self: Rc<Self>) {
        let mut seconds = every(Duration::from_secs(1));
        loop {
            seconds.tick().await;
            let now = clock::now();
            self.idle
                .borrow_mut()
                .retain(|(link, used)| !link.sender.is_closed() && now - *used < IDLE_FOR);
        }
    }
}

impl Lease {
    /// Closes the connection, if stray bytes on it could be taken for the next client's answer.
    pub fn spoilt_if(mut self, is_spoilt: bool) -> Self {
        self.connection.take_if(|_| is_spoilt);
        self
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((pool, link)) = self.connection.take() {
            pool.idle.borrow_mut().push((link, clock::now()));
        }
    }
}
