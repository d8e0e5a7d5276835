//! Worker threads. Each has its own runtime and its own connections to the service, so a request
//! never crosses threads.

use std::convert::identity;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio_util::task::TaskTracker;

use super::admin;
use super::context::Shared;
use super::gateway::rls;
use super::listener_kind::Door;
use super::proxy::{Client, Proxy};
use crate::server::{Arrival, Preamble, serve};

pub(super) struct Workers {
    inboxes: Vec<mpsc::UnboundedSender<(Door, Arrival)>>,
    next: AtomicUsize,
    running: TaskTracker,
}

/// Runs HTTP/2's tasks on the worker's own thread.
#[derive(Clone, Copy)]
struct OnThisThread;

impl Workers {
    pub fn start(shared: &Arc<Shared>) -> io::Result<Self> {
        let mut workers = Self { inboxes: Vec::new(), next: 0.into(), running: TaskTracker::new() };
        for number in 0..shared.options.workers() {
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

    pub fn hand_over(&self, door: Door, arrival: Arrival) {
        let inbox = &self.inboxes[self.next.fetch_add(1, Relaxed) % self.inboxes.len()];
        let _closed_once_stopped = inbox.send((door, arrival));
    }

    pub async fn finished(&self) {
        self.running.wait().await;
    }
}

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}

async fn work(shared: Arc<Shared>, mut arrivals: mpsc::UnboundedReceiver<(Door, Arrival)>) {
    let proxy = Proxy::start(&shared);
    while let Some(Some((door, arrival))) =
        shared.stopped.run_until_cancelled(arrivals.recv()).await
    {
        let shared = shared.clone();
        // Each handler's future is built where it will stay, or hyper would copy its kilobytes.
        match (door, proxy.clone()) {
            (Door::Proxy, Some(proxy)) => {
                let is_trusted = shared.guard.proxies().contains(arrival.peer.ip());
                let preamble = Preamble {
                    has_proxy_header: shared.options.proxy_protocol && is_trusted,
                    certificate: shared.certificate.clone(),
                };
                spawn_local(serve(arrival, preamble, OnThisThread, identity, |ip| {
                    let client = Client::new(proxy, ip);
                    move |request, call| Box::pin(client.clone().handle(request, call))
                }))
            }
            (Door::Rls, _) => {
                spawn_local(serve(arrival, Preamble::default(), OnThisThread, identity, |_| {
                    move |request, call| Box::pin(rls::handle(shared.clone(), request, call))
                }))
            }
            _ => spawn_local(serve(
                arrival,
                Preamble::default(),
                OnThisThread,
                identity,
                move |_| {
                    move |request, call| {
                        Box::pin(admin::handle(shared.clone(), door, request, call))
                    }
                },
            )),
        };
    }
}
