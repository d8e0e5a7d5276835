//! The reverse proxy: decides a request, then forwards it or answers in the service's place.

use std::cell::Cell;
use std::io;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{Either, select};
use http::header::{HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body::Body;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tidegate_shared::engine::Permit;
use tidegate_shared::time::Nanos;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::task::TaskTracker;

use super::forward::{self, Peer};
use super::inspect::Inspection;
use super::pool::{Failure, Pool};
use super::socket::ClientSocket;
use super::stream::{Download, Progress, Upload};
use super::worker::BUFFER_BYTES;
use super::{Shared, quota};
use crate::core::Entry;
use crate::endpoint::Stream;
use crate::web::{Dialect, Exchange, TEXT, grpc_status, own_answer};
use crate::{GuardBody, Refusal, clock};

const DEADLINE_EXCEEDED: u16 = 4;
const UNAVAILABLE: u16 = 14;
const LAST_WORDS: Duration = Duration::from_secs(2);

type Answer = Response<GuardBody<Download>>;

/// One worker's proxy.
pub(super) struct Proxy {
    shared: Arc<Shared>,
    pool: Rc<Pool>,
    /// The worker's connections, which an upgraded one must stay among.
    connections: TaskTracker,
    /// A failing service is logged once in a while, not once a request.
    quiet_until: Cell<Nanos>,
}

/// One client's connection to the proxy.
pub(super) struct Client {
    proxy: Rc<Proxy>,
    socket: ClientSocket,
    peer: Peer,
    /// The last request's. Putting a timer off costs less than setting one.
    timer: Cell<Option<Pin<Box<Sleep>>>>,
}

/// An admitted request on its way. However it ends, time spent waiting for the client's upload is
/// not held against the service, or a slow client could open a breaker for everyone.
struct Attempt {
    exchange: Exchange,
    progress: Option<Rc<Progress>>,
}

impl Proxy {
    pub fn start(shared: &Arc<Shared>, connections: &TaskTracker) -> Option<Rc<Self>> {
        let pool = Pool::start(
            shared.upstream.clone()?,
            shared.options.connect_timeout,
            shared.options.upstream_http2,
        );
        Some(Rc::new(Self {
            shared: shared.clone(),
            pool,
            connections: connections.clone(),
            quiet_until: Cell::default(),
        }))
    }

    /// Joins the two connections of a WebSocket. The call holds its places until one closes.
    fn tunnel(
        &self,
        client: OnUpgrade,
        mut response: Response<Download>,
        exchange: Exchange,
    ) -> Answer {
        let service = hyper::upgrade::on(&mut response);
        let (head, held) = exchange.answer(response, Dialect::Web).into_parts();
        self.connections.spawn_local(async move {
            if let (Ok(client), Ok(service)) = (client.await, service.await) {
                splice(TokioIo::new(client), TokioIo::new(service)).await;
            }
            drop(held);
        });
        Response::from_parts(head, GuardBody::default())
    }

    fn fail(&self, failure: &Failure, exchange: Exchange, dialect: Dialect) -> Answer {
        let (status, code, text) = match failure {
            Failure::BadUpload => {
                return own_answer(
                    StatusCode::BAD_REQUEST,
                    TEXT,
                    "The request's body broke off.\n",
                );
            }
            Failure::StalledUpload => {
                return own_answer(
                    StatusCode::REQUEST_TIMEOUT,
                    TEXT,
                    "The request's body stalled.\n",
                );
            }
            Failure::Silent => (
                StatusCode::GATEWAY_TIMEOUT,
                DEADLINE_EXCEEDED,
                "The service did not answer in time.\n",
            ),
            Failure::Unreachable(_) | Failure::Broken(_) | Failure::Dropped(_) => {
                (StatusCode::BAD_GATEWAY, UNAVAILABLE, "The service is not available.\n")
            }
        };
        if !matches!(failure, Failure::Dropped(_)) {
            exchange.fail(Some(status.as_u16()));
        }
        self.shared.upstream_failures.fetch_add(1, Relaxed);
        let now = clock::now();
        if now >= self.quiet_until.get() {
            self.quiet_until.set(now + Nanos::seconds(10));
            let upstream = &self.pool.upstream;
            let advice = match &failure {
                Failure::Broken(error) if error.is_parse() => upstream.tls_advice(),
                _ => String::new(),
            };
            tracing::warn!("the service at {} {failure}{advice}", upstream.url);
        }
        if dialect == Dialect::Grpc {
            grpc_status(code, text)
        } else {
            own_answer(status, TEXT, text)
        }
    }
}

impl Client {
    pub fn new(proxy: Rc<Proxy>, socket: ClientSocket, ip: IpAddr) -> Self {
        let peer =
            Peer::new(ip, proxy.shared.guard.core().web.trusts(ip), proxy.shared.tls.is_some());
        Self { proxy, socket, peer, timer: Cell::default() }
    }

    /// An error ends the request without an answer, which is right once the client has gone.
    pub async fn handle(self: Rc<Self>, request: Request<Incoming>) -> io::Result<Answer> {
        let (mut head, body) = request.into_parts();
        if let Some((status, why)) = flaw(&head) {
            return Ok(own_answer(status, TEXT, why));
        }
        // Rules must see the headers that the service will.
        forward::remove_named_in_connection(&mut head.headers);
        let Shared { guard, options, .. } = &*self.proxy.shared;
        let dialect = Dialect::of(&head, guard.core(), options.triple, options.upstream_http2);
        if dialect.is_misspelt(&head, guard.core()) {
            return Ok(own_answer(
                StatusCode::BAD_REQUEST,
                TEXT,
                "Spell the path plainly, as /interface/method.\n",
            ));
        }
        let mut upload = Upload::new(body);
        let (decided, quota) = self.decide(&head, dialect, &mut upload).await?;
        let mut answer = match decided {
            Ok(permit) => self.forward(head, dialect, upload, Exchange(permit)).await,
            Err(refusal) => self.proxy.shared.guard.core().web.refuse(&refusal, dialect),
        };
        if let Some(quota) = quota {
            answer.headers_mut().extend(*quota);
        }
        Ok(answer)
    }

    async fn decide(
        &self,
        head: &Parts,
        dialect: Dialect,
        upload: &mut Upload,
    ) -> io::Result<(Result<Permit, Refusal>, Option<Box<HeaderMap>>)> {
        let shared = &*self.proxy.shared;
        let inspection;
        let core = shared.guard.core();
        let mut call = core.web.describe(head, Some(self.peer.ip), dialect);
        if core.engine.load().reads_body(&call) {
            inspection = Box::pin(Inspection::of(shared, head, dialect, upload)).await;
            inspection.complete(&mut call);
        }
        let decided = match core.decide(&mut call) {
            Entry::Decided(decided) => decided,
            Entry::Queued(waiting) => {
                Box::pin(self.socket.unless_hung_up(core.wait(waiting, &call))).await?
            }
        };
        Ok((decided, quota::headers(shared, &call).map(Box::new)))
    }

    async fn forward(
        &self,
        mut head: Parts,
        dialect: Dialect,
        upload: Upload,
        exchange: Exchange,
    ) -> Answer {
        let Proxy { shared, pool, .. } = &*self.proxy;
        let upgrade = forward::asks_for_websocket(&head)
            .then(|| head.extensions.remove::<OnUpgrade>())
            .flatten();
        let uses_http2 =
            upgrade.is_none() && (dialect == Dialect::Grpc || shared.options.upstream_http2);
        forward::prepare_request(
            &mut head,
            &self.peer,
            &pool.upstream.url,
            uses_http2,
            upgrade.is_some(),
        );
        if !uses_http2 && upload.size_hint().exact().is_none() {
            // Without this, hyper would drop the body of a GET that came over HTTP/2.
            head.headers.entry(TRANSFER_ENCODING).or_insert(HeaderValue::from_static("chunked"));
        }
        let attempt = Attempt { exchange, progress: upload.progress() };
        // A gRPC stream may rightly be silent before its first message, and has its own deadline.
        let patience = if dialect == Dialect::Grpc {
            shared.options.stream_timeout
        } else {
            shared.options.upstream_timeout
        };
        let mut timer = self.timer.take().unwrap_or_else(|| Box::pin(sleep(patience)));
        let sent = tokio::select! {
            biased;
            sent = pool.send(head, upload) => sent,
            failure = Progress::silence(attempt.progress.as_deref(), patience, timer.as_mut()) => Err(failure),
        };
        self.timer.set(Some(timer));
        let (response, lease) = match sent {
            Ok(sent) => sent,
            Err(failure) => return self.proxy.fail(&failure, attempt.finish(), dialect),
        };
        let (mut head, body) = response.into_parts();
        forward::prepare_response(&mut head);
        let body =
            Download::new(body, lease, attempt.progress.clone(), shared.options.stream_timeout);
        let response = Response::from_parts(head, body);
        match upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            Some(client) => self.proxy.tunnel(client, response, attempt.finish()),
            None => {
                let broke_off = attempt.progress.as_ref().map(|upload| upload.broke_off.clone());
                let mut answer = attempt.finish().answer(response, dialect);
                answer.body_mut().blame_client_if(broke_off);
                answer
            }
        }
    }
}

/// Once one side has closed, the other gets a moment to do the same.
async fn splice(client: impl Stream, service: impl Stream) {
    async fn pass(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
        let _closed_or_broken = (tokio::io::copy(&mut from, &mut to).await, to.shutdown().await);
    }
    let ((from_client, to_client), (from_service, to_service)) =
        (tokio::io::split(client), tokio::io::split(service));
    let (up, down) = (pin!(pass(from_client, to_service)), pin!(pass(from_service, to_client)));
    match select(up, down).await {
        Either::Left(((), other)) => timeout(LAST_WORDS, other).await.ok(),
        Either::Right(((), other)) => timeout(LAST_WORDS, other).await.ok(),
    };
}

fn flaw(head: &Parts) -> Option<(StatusCode, &'static str)> {
    // hyper's buffer stops a far larger head, but may have grown somewhat past its limit.
    let size: usize =
        head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    if size > BUFFER_BYTES {
        Some((
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            "The request's headers are over 64 KiB.\n",
        ))
    } else if head.method == Method::CONNECT {
        Some((StatusCode::METHOD_NOT_ALLOWED, "This proxy opens no tunnels.\n"))
    } else if head.version == Version::HTTP_11 && head.headers.get_all(HOST).iter().count() != 1 {
        Some((StatusCode::BAD_REQUEST, "A request needs exactly one Host header.\n"))
    } else {
        None
    }
}

impl Attempt {
    fn finish(mut self) -> Exchange {
        self.excuse_upload();
        std::mem::take(&mut self.exchange)
    }

    fn excuse_upload(&mut self) {
        if let Some(progress) = self.progress.take() {
            self.exchange.0.excuse(progress.waited_for_client().into());
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.excuse_upload();
    }
}
