//! Connections to the service that are kept for later requests: one worker's, or one client's.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use tidegate_shared::time::Nanos;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::sync::Mutex;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::connection::{Http1, Http2, InUse, STREAMS_IN_A_CONNECTION};
use super::failure::ForwardError;
use super::upload::Upload;
use crate::clock;
use crate::sidecar::context::SidecarContext;
use crate::sidecar::upstream::Upstream;
use crate::task::every;

/// Shorter than the five seconds after which many servers close an idle connection.
const IDLE_FOR: Nanos = Nanos::seconds(3);
/// Some close after one or two. A request that cannot be sent twice must not meet that.
const SURELY_OPEN_FOR: Nanos = Nanos::millis(800);
/// So much of an answer, within this time of a hang-up, may have been written before it.
const BYTES_UNDER_WAY: u64 = 16 << 20;
const TIME_UNDER_WAY: Duration = Duration::from_secs(1);

pub(super) struct ConnectionPool {
    context: Arc<SidecarContext>,
    pub to: Arc<Upstream>,
    /// A client that has logged its connection in must get that one, however long it was idle.
    is_private: bool,
    /// With when each was last used. The latest is last, so that spare ones grow old and close.
    idle: RefCell<Vec<(Http1, Nanos)>>,
    /// Locked while one connects, so that the requests of that moment share it.
    multiplexed: Mutex<Vec<Rc<Http2>>>,
}

/// A connection in use, or a stream of one. Dropping it gives that back.
pub(super) struct Checkout {
    pool: Rc<ConnectionPool>,
    connection: Option<Http1>,
    /// Its clones are counted.
    stream: Option<Rc<Http2>>,
    /// The connection is closed afterwards, not kept.
    is_spoilt: bool,
    _in_use: InUse,
}

type Sent = Result<(Response<Incoming>, Checkout), ForwardError>;

impl ForwardError {
    fn of(error: hyper::Error, upload: &Upload, should_have_worked: bool) -> Self {
        if upload.broke_off() {
            Self::BadUpload
        } else if upload.is_complete() && should_have_worked {
            Self::Broken(error)
        } else {
            Self::Dropped(error)
        }
    }
}

impl ConnectionPool {
    /// A worker's pool, if there is a service.
    pub fn for_worker(context: &Arc<SidecarContext>) -> Option<Rc<Self>> {
        let pool = Self::new(context.clone(), context.upstream.clone()?, false);
        spawn_local(pool.clone().close_idle());
        Some(pool)
    }

    /// An empty pool for one client alone.
    pub fn private(&self) -> Rc<Self> {
        Self::new(self.context.clone(), self.to.clone(), true)
    }

    fn new(context: Arc<SidecarContext>, to: Arc<Upstream>, is_private: bool) -> Rc<Self> {
        let (idle, multiplexed) = Default::default();
        Rc::new(Self { context, to, is_private, idle, multiplexed })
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
        let (mut kept, is_head) = (self.take_idle(can_repeat), head.method == Method::HEAD);
        loop {
            let is_kept = kept.is_some();
            let (mut conn, in_use) = match kept.take() {
                Some(kept) => kept,
                None => Box::pin(Http1::connect(&self.context, &self.to)).await?,
            };
            if has_left.is_some_and(Cell::get) {
                return Err(ForwardError::Unwanted);
            }
            let stream = (has_left.is_some() && !upload.is_complete()).then(|| conn.take_stream());
            let copy = (is_kept && can_repeat).then(|| head.clone());
            let request = Request::from_parts(head, upload.send());
            let mut error = match conn.sender.try_send_request(request).await {
                Ok(response) => {
                    self.to.note_answer(Version::HTTP_11);
                    let is_spoilt = !self.is_private && may_stray(&response, is_head);
                    let (pool, connection) = (self.clone(), Some(conn));
                    let checkout =
                        Checkout { pool, connection, stream: None, is_spoilt, _in_use: in_use };
                    return Ok((response, checkout));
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
            let should_have_worked = self.to.should_speak(Version::HTTP_11);
            return Err(ForwardError::of(error.into_error(), upload, should_have_worked));
        }
    }

    /// HTTP/2 says when the service has not begun on a request, so any can then go again.
    async fn send_http2(self: &Rc<Self>, head: Parts, upload: &Upload) -> Sent {
        upload.keep_for_retry();
        let (mut tries_left, mut turned_away) = (3, None);
        loop {
            let (conn, in_use) = self.find_stream().await?;
            if let Some(error) = turned_away.take().filter(|_| !upload.can_be_sent_again()) {
                return Err(ForwardError::Dropped(error));
            }
            let request = Request::from_parts(head.clone(), upload.send());
            let mut error = match conn.sender.clone().try_send_request(request).await {
                Ok(response) => {
                    self.to.note_answer(Version::HTTP_2);
                    let (pool, stream, is_spoilt) = (self.clone(), Some(conn), false);
                    let checkout =
                        Checkout { pool, connection: None, stream, is_spoilt, _in_use: in_use };
                    return Ok((response, checkout));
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
                let should_have_worked = self.to.should_speak(Version::HTTP_2) && !was_reset;
                return Err(ForwardError::of(error, upload, should_have_worked));
            }
            self.retire(&conn).await;
            tries_left -= 1;
            if tries_left == 0 {
                return Err(ForwardError::Dropped(error));
            }
            turned_away = Some(error);
        }
    }

    fn take_idle(&self, can_repeat: bool) -> Option<(Http1, InUse)> {
        let mut idle = self.idle.borrow_mut();
        loop {
            while idle.pop_if(|(conn, _)| conn.sender.is_closed()).is_some() {}
            let ready = idle.iter().rposition(|(conn, _)| conn.sender.is_ready())?;
            if !can_repeat && !self.is_private && clock::now() - idle[ready].1 > SURELY_OPEN_FOR {
                return None;
            }
            let (conn, _) = idle.remove(ready);
            if let Some(in_use) = conn.begin() {
                return Some((conn, in_use));
            }
        }
    }

    async fn find_stream(&self) -> Result<(Rc<Http2>, InUse), ForwardError> {
        let time_limit = self.context.options.proxy.connect_timeout;
        let locked = timeout(time_limit, self.multiplexed.lock()).await;
        let mut open = locked.map_err(|_| ForwardError::Silent)?;
        open.retain(|conn| !conn.sender.is_closed());
        let mut roomy =
            open.iter().filter(|conn| Rc::strong_count(conn) <= STREAMS_IN_A_CONNECTION);
        if let Some(found) = roomy.find_map(|conn| Some((conn.clone(), conn.begin()?))) {
            return Ok(found);
        }
        let (conn, in_use) = Http2::connect(&self.context, &self.to).await?;
        Ok((open.push_mut(Rc::new(conn)).clone(), in_use))
    }

    /// It gets no further streams, and closes with its last.
    async fn retire(&self, conn: &Rc<Http2>) {
        self.multiplexed.lock().await.retain(|open| !Rc::ptr_eq(open, conn));
    }

    async fn close_idle(self: Rc<Self>) {
        let mut seconds = every(Duration::from_secs(1));
        loop {
            seconds.tick().await;
            let (now, mut idle) = (clock::now(), self.idle.borrow_mut());
            idle.retain(|(conn, used)| !conn.sender.is_closed() && now - *used < IDLE_FOR);
        }
    }
}

/// Whether an answer declares a body that it must not have. Should the service send one after all,
/// those bytes could be taken for the next client's answer.
fn may_stray(response: &Response<Incoming>, is_head: bool) -> bool {
    let headers = response.headers();
    (is_head || matches!(response.status(), StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED))
        && (headers.contains_key(TRANSFER_ENCODING)
            || headers.get(CONTENT_LENGTH).is_some_and(|length| length != "0"))
}

impl Checkout {
    pub fn is_http1(&self) -> bool {
        self.connection.is_some()
    }

    /// Leaves an answer that has begun, and waits for the service to know of that. One that watches
    /// its socket closes it at once. Others, such as a servlet, work on until they next write.
    pub async fn hang_up(mut self, time_limit: Duration) {
        let Some(stream) = self.connection.take().map(|conn| conn.take_stream()) else { return };
        let Ok(mut stream) = stream.await else { return };
        let earlier_writes = async {
            stream.shutdown().await?;
            copy(&mut (&mut stream).take(BYTES_UNDER_WAY), &mut sink()).await
        };
        if timeout(TIME_UNDER_WAY, earlier_writes).await.is_err() {
            let _wrote_closed_or_silent = timeout(time_limit, stream.read(&mut [0])).await;
        }
    }

    /// Has the connection closed. hyper has no other way to end an upload that the service does not
    /// read.
    pub async fn retire(mut self) {
        self.connection = None;
        if let Some(conn) = &self.stream {
            self.pool.retire(conn).await;
        }
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        if let Some(conn) = self.connection.take().filter(|_| !self.is_spoilt) {
            self.pool.idle.borrow_mut().push((conn, clock::now()));
        }
    }
}
