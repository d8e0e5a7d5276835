//! The reverse proxy: decides a request, then forwards it or answers in the service's place.

mod connection;
mod download;
mod failure;
mod headers;
pub(super) mod inspect;
mod pool;
mod stall;
mod tunnel;
mod upload;
mod upstream_call;

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use download::Download;
use failure::ForwardError;
use futures_util::future::select;
use headers::Peer;
use http::header::{ALLOW, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;
use hyper::upgrade::OnUpgrade;
use inspect::ReadPlan;
use pool::ConnectionPool;
use stall::StallDoubt;
use tidegate_shared::rule::Mode;
use tokio::time::{Sleep, sleep};
use upload::Upload;
use upstream_call::{Deadline, Outliving, UpstreamCall};

use super::context::SidecarContext;
use super::decision::Unserved;
use super::route::Route;
use super::{decision, first_rules, ratelimit_headers};
use crate::http::RequestKind;
use crate::http::response::{TEXT, own_answer};
use crate::server::{LogThrottle, OpenCall, RequestBody};
use crate::{Permit, clock};

const DEADLINE_EXCEEDED: u16 = 4;
const INTERNAL: u16 = 13;
const UNAVAILABLE: u16 = 14;

type Answer = Response<Download>;

/// One worker's proxy.
pub(super) struct Proxy {
    context: Arc<SidecarContext>,
    pool: Rc<ConnectionPool>,
    failures: LogThrottle,
    stall_doubt: StallDoubt,
}

/// One client's connection to the proxy.
pub(super) struct ClientConnection {
    proxy: Rc<Proxy>,
    peer: Peer,
    /// Its own connections to the service, once it has begun to log one in, and whose they are.
    private_pool: RefCell<Option<(IpAddr, Rc<ConnectionPool>)>>,
    /// The last request's. Putting a timer off costs less than setting one.
    timer: Cell<Option<Pin<Box<Sleep>>>>,
}

impl Proxy {
    pub fn start(context: &Arc<SidecarContext>) -> Option<Rc<Self>> {
        let pool = ConnectionPool::for_worker(context)?;
        let (failures, stall_doubt) = Default::default();
        Some(Rc::new(Self { context: context.clone(), pool, failures, stall_doubt }))
    }

    fn fail(&self, failure: &ForwardError, kind: RequestKind) -> Answer {
        let (code, text) = match failure {
            ForwardError::Full => return self.overloaded(kind),
            ForwardError::BadUpload => (INTERNAL, "The request's body broke off.\n"),
            ForwardError::StalledUpload => (DEADLINE_EXCEEDED, "The request's body stalled.\n"),
            ForwardError::Silent => (DEADLINE_EXCEEDED, "The service did not answer in time.\n"),
            _ => (UNAVAILABLE, "The service is not available.\n"),
        };
        if failure.status().is_server_error() {
            self.context.upstream_failures.fetch_add(1, Relaxed);
            self.log(failure);
        }
        kind.error(failure.status(), code, text)
    }

    fn log(&self, failure: &ForwardError) {
        if self.failures.may_log() {
            let upstream = &self.pool.to.endpoint;
            let advice = match failure {
                ForwardError::Broken(error) if error.is_parse() => upstream.tls_advice(),
                _ => String::new(),
            };
            tracing::warn!("the service at {upstream} {failure}{advice}");
        }
    }

    fn overloaded(&self, kind: RequestKind) -> Answer {
        let text = self.context.note_overload();
        let mut answer: Answer = kind.error(StatusCode::SERVICE_UNAVAILABLE, UNAVAILABLE, text);
        answer.headers_mut().insert(RETRY_AFTER, 1.into());
        answer
    }
}

impl ClientConnection {
    pub fn new(proxy: Rc<Proxy>, ip: IpAddr) -> Rc<Self> {
        let SidecarContext { guard, certificate, .. } = &*proxy.context;
        let peer = Peer::new(ip, guard.proxies().contains(ip), certificate.is_some());
        Rc::new(Self { proxy, peer, private_pool: RefCell::default(), timer: Cell::default() })
    }

    /// An error ends the request without an answer, which is right once the client has gone.
    pub async fn handle(
        self: Rc<Self>,
        request: Request<RequestBody>,
        open: Arc<OpenCall>,
    ) -> io::Result<Answer> {
        let (mut head, body) = request.into_parts();
        if let Some(answer) = flaw(&head) {
            return Ok(answer);
        }
        // Rules must see the headers that the service will.
        headers::remove_named_in_connection(&mut head.headers);
        let cors = &self.proxy.context.cors;
        let requester = cors.requester_of(&head);
        let answer = self.answer(head, body, open).await?;
        if answer.body().is_own {
            return Ok(cors.let_read(requester.as_deref(), answer));
        }
        requester.inspect(|requester| cors.learn(requester, answer.status(), answer.headers()));
        Ok(answer)
    }

    async fn answer(
        self: &Rc<Self>,
        mut head: Parts,
        body: RequestBody,
        open: Arc<OpenCall>,
    ) -> io::Result<Answer> {
        let context = &self.proxy.context;
        let guard = &context.guard;
        // Even the kind of a request depends on the rules.
        let waited = first_rules::wait(context, Duration::MAX).await;
        let mut route = Route::at_proxy(context, &head);
        let kind = route.kind;
        if let Err(no_rules) = waited {
            return Ok(no_rules.answer(kind));
        }
        let overloaded = || Ok(self.proxy.overloaded(kind));
        if !open.admit().await {
            return overloaded();
        }
        let (upload, deadline) = (Upload::new(body, &open), Deadline::of(&head, kind));
        let mut whole_body = None;
        if let Some(callee) = &mut route.callee
            && callee.is_generic
            && guard.has_interface(&callee.interface)
        {
            let reading = Box::pin(inspect::read_whole(context, &upload));
            let Some(read) = reading.await else { return overloaded() };
            read.iter().for_each(|body| callee.read_name(context, &head, body));
            whole_body = Some(read);
        }
        let (decided, quota, monitors) = {
            let inspection = std::cell::OnceCell::new();
            let mut call = route.describe(context, &head, Some(self.peer.ip));
            call.facts.request_mut().into_iter().for_each(|web| web.has_body = !upload.is_empty());
            let reader = call.body_is_read_in();
            let reading =
                reader.map(|_| ReadPlan::new(context, &head, &route, &upload, whole_body));
            let mut copy = None;
            match reading {
                Some(plan) if reader == Some(Mode::Monitor) && plan.must_wait() => {
                    call.defer_body_monitors();
                    copy = Some(plan);
                }
                Some(plan) => match Box::pin(plan.read_ahead(&upload, &open)).await {
                    Some(read) => call = inspection.get_or_init(|| read).complete(call),
                    None => return overloaded(),
                },
                None => {}
            }
            call.max_wait = deadline.map(|deadline| deadline.at - clock::now());
            let decided = match decision::decide(&mut call, &open, upload.absorb()).await {
                Ok(decided) => decided.map(Permit::into_http),
                Err(Unserved::Full) => return overloaded(),
                Err(Unserved::HungUp) => return Err(io::ErrorKind::ConnectionAborted.into()),
            };
            let (ip, weight) = (self.peer.ip, call.facts.weight);
            let later = |plan: ReadPlan| {
                plan.run_monitors_later(context, head.clone(), ip, weight, &upload)
            };
            let monitors = copy.filter(|_| decided.is_ok()).map(later);
            (decided, ratelimit_headers::quota(context, &call), monitors)
        };
        let mut answer = match decided {
            Err(refusal) => guard.response(&refusal),
            Ok(permit) => {
                // Closing an HTTP/1.1 connection does not stop the service's work on its request.
                let outlives = permit.0.holds_place() && !self.uses_http2(&head, kind);
                deadline.inspect(|deadline| deadline.shorten(&mut head.headers));
                // Any web service can be sent gRPC-Web's type, and would not stop at the deadline.
                let deadline = deadline.filter(|_| kind == RequestKind::Grpc);
                let call = UpstreamCall::new(permit, monitors, upload, deadline);
                if outlives {
                    let client = self.clone();
                    Outliving::new(async move |has_left| {
                        client.forward(head, kind, call, open, Some(&has_left)).await
                    })
                    .await
                } else {
                    self.forward(head, kind, call, open, None).await
                }
            }
        };
        answer.headers_mut().extend(quota);
        Ok(answer)
    }

    fn uses_http2(&self, head: &Parts, kind: RequestKind) -> bool {
        (kind == RequestKind::Grpc || self.proxy.context.options.proxy.upstream_http2)
            && !headers::asks_for_upgrade(head)
    }

    /// `has_left` is there for a call that goes on without its client.
    async fn forward(
        &self,
        mut head: Parts,
        kind: RequestKind,
        mut call: UpstreamCall,
        open: Arc<OpenCall>,
        has_left: Option<&Cell<bool>>,
    ) -> Answer {
        let options = &self.proxy.context.options.proxy;
        let (pool, uses_http2) = (self.pool_for(&head), self.uses_http2(&head, kind));
        let is_upgrade = headers::asks_for_upgrade(&head);
        let upgrade = if is_upgrade { head.extensions.remove::<OnUpgrade>() } else { None };
        let (upload, is_safe) = (call.blame.upload.clone(), head.method.is_safe());
        headers::prepare_request(&mut head, &self.peer, &pool.to.endpoint.url, uses_http2, &upload);
        // A gRPC stream may rightly be silent before its first message, and has its own deadline.
        let is_grpc = kind == RequestKind::Grpc;
        let time_limit = if is_grpc { options.stream_timeout } else { options.upstream_timeout };
        let mut timer = self.timer.take().unwrap_or_else(|| Box::pin(sleep(time_limit)));
        let sending = pool.send(head, &upload, has_left);
        let (doubt, leaving) = (&self.proxy.stall_doubt, client_leaves(has_left, &open));
        let sent = call.wait_for(sending, time_limit, timer.as_mut(), doubt, leaving).await;
        self.timer.set(Some(timer));
        let checked = sent.and_then(|(response, checkout)| match response.status() {
            StatusCode::SWITCHING_PROTOCOLS if upgrade.is_none() => Err(ForwardError::Unasked),
            // Calls that began together can all have been admitted before any answer was charged.
            _ if is_safe && !open.can_download(&response.size_hint()) => Err(ForwardError::Full),
            _ => Ok((response, checkout)),
        });
        let (response, checkout) = match checked {
            Ok(sent) => sent,
            Err(failure) => {
                call.fail(&failure);
                return self.proxy.fail(&failure, kind);
            }
        };
        let (mut head, body) = response.into_parts();
        self.proxy.stall_doubt.learn(&upload, head.status);
        headers::prepare_response(&mut head);
        let (response, blame) = call.answer(Response::from_parts(head, body), kind);
        let response =
            response.map(|body| Download::relayed(body, checkout, blame, options.stream_timeout));
        match upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            Some(client) => tunnel::start(client, response, open),
            None => response,
        }
    }

    /// NTLM and Negotiate log in a connection, not a request. So from the first such request on, a
    /// client has connections of its own, which close with its own.
    fn pool_for(&self, head: &Parts) -> Rc<ConnectionPool> {
        let mut private = self.private_pool.borrow_mut();
        let logs_in = headers::logs_in_its_connection(&head.headers);
        if logs_in || private.is_some() {
            // A load balancer can send many clients' requests over one connection.
            let client = self.proxy.context.guard.proxies().client(self.peer.ip, &head.headers);
            match &*private {
                Some((owner, pool)) if *owner == client => return pool.clone(),
                _ if logs_in => {
                    return private.insert((client, self.proxy.pool.private())).1.clone();
                }
                _ => {}
            }
        }
        self.proxy.pool.clone()
    }
}

/// `has_left` needs no waker, since a call is polled anew as it goes on without its client.
async fn client_leaves(has_left: Option<&Cell<bool>>, open: &OpenCall) {
    let is_dropped =
        poll_fn(|_| if has_left.is_some_and(Cell::get) { Poll::Ready(()) } else { Poll::Pending });
    select(pin!(is_dropped), pin!(open.late_hang_up())).await;
}

fn flaw(head: &Parts) -> Option<Answer> {
    if head.method == Method::CONNECT {
        let text = "This proxy opens no tunnels.\n";
        let mut answer = own_answer(StatusCode::METHOD_NOT_ALLOWED, TEXT, text);
        let others = HeaderValue::from_static("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS");
        answer.headers_mut().insert(ALLOW, others);
        return Some(answer);
    }
    headers::flaw(head).map(|why| own_answer(StatusCode::BAD_REQUEST, TEXT, why))
}
