//! Worker threads. Each has its own runtime and its own connections to the service, so a request
//! never crosses threads.

use std::error::Error;
use std::io;
use std::net::{IpAddr, TcpStream};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::LocalSet;
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::gather::Gathering;
use super::proxy::{Client, Proxy};
use super::socket::ClientSocket;
use super::watchdog::{Verdict, Watchdog};
use super::{Shared, admin, rls};
use crate::endpoint::Stream;

/// Bounds a request's head, and what is buffered of any body.
pub(super) const BUFFER_BYTES: usize = 64 * 1024;
const MAX_STREAMS: u32 = 200;
/// A connection's window is many times a stream's, so that unread streams do not stall the others.
pub(super) const STREAM_WINDOW: u32 = 256 << 10;
const CLIENT_WINDOW: u32 = 64 * STREAM_WINDOW;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

/// The listener that a connection came in by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Door {
    Proxy,
    Admin,
    Health,
    Rls,
}

pub(super) struct Arrival {
    pub socket: TcpStream,
    pub peer: IpAddr,
    pub door: Door,
    pub slot: OwnedSemaphorePermit,
}

pub(super) struct Workers {
    inboxes: Vec<mpsc::UnboundedSender<Arrival>>,
    next: AtomicUsize,
    running: TaskTracker,
}

/// Runs HTTP/2's tasks on the worker's own thread.
#[derive(Clone, Copy)]
pub(super) struct OnThisThread;

impl Door {
    pub fn name(self) -> &'static str {
        match self {
            Self::Proxy => "proxy",
            Self::Admin => "admin",
            Self::Health => "health",
            Self::Rls => "rls",
        }
    }

    pub fn flag(self) -> &'static str {
        match self {
            Self::Proxy => "listen",
            Self::Admin => "admin-listen",
            Self::Health => "health-listen",
            Self::Rls => "rls-listen",
        }
    }
}

impl Workers {
    pub fn start(shared: &Arc<Shared>) -> io::Result<Self> {
        let count = shared.options.workers.map_or_else(std::thread::available_parallelism, Ok)?;
        let mut workers = Self { inboxes: Vec::new(), next: 0.into(), running: TaskTracker::new() };
        for number in 0..count.get() {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let (inbox, arrivals) = mpsc::unbounded_channel();
            let (shared, token) = (shared.clone(), workers.running.token());
            std::thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
                LocalSet::new().block_on(&runtime, work(shared, arrivals));
                drop(token);
            })?;
            workers.inboxes.push(inbox);
        }
        workers.running.close();
        Ok(workers)
    }

    pub fn hand_over(&self, arrival: Arrival) {
        let inbox = &self.inboxes[self.next.fetch_add(1, Relaxed) % self.inboxes.len()];
        let _closed_while_draining = inbox.send(arrival);
    }

    pub async fn finished(&self) {
        self.running.wait().await;
    }
}

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}

async fn work(shared: Arc<Shared>, mut arrivals: mpsc::UnboundedReceiver<Arrival>) {
    let connections = TaskTracker::new();
    let proxy = Proxy::start(&shared, &connections);
    while let Some(Some(Arrival { socket, peer, door, slot })) =
        shared.draining.run_until_cancelled(arrivals.recv()).await
    {
        let Ok(socket) = tokio::net::TcpStream::from_std(socket) else { continue };
        let (socket, shared) = (ClientSocket::new(socket, slot), shared.clone());
        let (own_socket, own_shared) = (socket.clone(), shared.clone());
        match (door, &proxy) {
            (Door::Proxy, Some(proxy)) => {
                let client = Rc::new(Client::new(proxy.clone(), own_socket, peer));
                connections.spawn_local(serve(shared, door, socket, move |request| {
                    client.clone().handle(request)
                }))
            }
            (Door::Rls, _) => {
                connections.spawn_local(serve(shared, door, socket, move |request| {
                    rls::handle(own_shared.clone(), request)
                }))
            }
            _ => {
                let handle = move |request| {
                    admin::handle(own_shared.clone(), door, own_socket.clone(), request)
                };
                connections.spawn_local(serve(shared, door, socket, handle))
            }
        };
    }
    connections.close();
    if timeout(DRAIN_TIMEOUT, connections.wait()).await.is_err() {
        tracing::warn!(
            connections = connections.len(),
            "cutting connections that did not finish in time"
        );
    }
}

async fn serve<F, B>(
    shared: Arc<Shared>,
    door: Door,
    socket: ClientSocket,
    handle: impl Fn(Request<Incoming>) -> F + 'static,
) where
    F: Future<Output = io::Result<Response<B>>> + 'static,
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
{
    let (draining, patience) = (shared.draining.clone(), shared.options.head_timeout);
    let stream: Box<dyn Stream> = match shared.tls.as_ref().filter(|_| door == Door::Proxy) {
        None => Box::new(socket),
        Some(tls) => match draining
            .run_until_cancelled(timeout(patience, Box::pin(tls.accept(socket))))
            .await
        {
            Some(Ok(Ok(stream))) => Box::new(stream),
            _ => return,
        },
    };
    let mut settings = auto::Builder::new(OnThisThread);
    settings
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_buf_size(BUFFER_BYTES);
    settings
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(patience)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CLIENT_WINDOW)
        .max_header_list_size(BUFFER_BYTES as u32);
    let (watchdog, handle) = (Rc::new(Watchdog::default()), Rc::new(handle));
    let service = service_fn(|request: Request<Incoming>| {
        let (watch, handle) = (watchdog.open(request.version()), handle.clone());
        // Built where it will stay, since hyper would copy its kilobytes for each request.
        Box::pin(async move { io::Result::Ok(handle(request).await?.map(|body| watch.over(body))) })
    });
    let stream = TokioIo::new(Gathering(stream));
    let mut connection = pin!(settings.serve_connection_with_upgrades(stream, service));
    // A task of its own, so that it is not polled at every request.
    let (watchdog, stuck_for) = (watchdog.clone(), shared.options.stream_timeout);
    let verdict = AbortOnDropHandle::new(tokio::task::spawn_local(async move {
        draining.run_until_cancelled(watchdog.verdict(patience, stuck_for)).await
    }));
    tokio::select! {
        biased;
        _ended_or_broken = connection.as_mut() => return,
        verdict = verdict => if let Ok(Some(Verdict::Stuck)) = verdict {
            return;
        },
    }
    connection.as_mut().graceful_shutdown();
    let _ended_or_broken = timeout(DRAIN_TIMEOUT, connection).await;
}
