//! Worker threads. Each has its own runtime and its own connections to the service, so a request
//! never crosses threads.

use std::convert::identity;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::runtime::Builder;
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio_util::task::TaskTracker;

use super::admin;
use super::context::SidecarContext;
use super::gateway::rls;
use super::listener_kind::ListenerKind;
use super::proxy::{ClientConnection, Proxy};
use crate::server::{Accepted, Preamble, serve};
use crate::task::start_thread;

type Arrival = (ListenerKind, Accepted);

pub(super) struct Workers {
    inboxes: Vec<mpsc::UnboundedSender<Arrival>>,
    next: AtomicUsize,
    pub running: TaskTracker,
}

/// Runs HTTP/2's tasks on the worker's own thread.
#[derive(Clone, Copy)]
struct OnThisThread;

impl Workers {
    pub fn start(context: &Arc<SidecarContext>) -> io::Result<Self> {
        let mut workers = Self { inboxes: Vec::new(), next: 0.into(), running: TaskTracker::new() };
        for number in 0..context.options.workers() {
            let (sender, inbox) = mpsc::unbounded_channel();
            let (context, token) = (context.clone(), workers.running.token());
            let name = format!("worker-{number}");
            start_thread(name, &mut Builder::new_current_thread(), |runtime| {
                LocalSet::new().block_on(&runtime, work(context, inbox));
                drop(token);
            })?;
            workers.inboxes.push(sender);
        }
        workers.running.close();
        Ok(workers)
    }

    pub fn hand_over(&self, kind: ListenerKind, accepted: Accepted) {
        let inbox = &self.inboxes[self.next.fetch_add(1, Relaxed) % self.inboxes.len()];
        let _closed_once_stopped = inbox.send((kind, accepted));
    }
}

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}

async fn work(context: Arc<SidecarContext>, mut inbox: mpsc::UnboundedReceiver<Arrival>) {
    let proxy = Proxy::start(&context);
    while let Some(Some((kind, accepted))) = context.stopped.run_until_cancelled(inbox.recv()).await
    {
        let (context, mut preamble) = (context.clone(), Preamble::default());
        // Each handler's future is built where it will stay, or hyper would copy its kilobytes.
        match (kind, proxy.clone()) {
            (ListenerKind::Proxy, Some(proxy)) => {
                let is_trusted = context.guard.proxies().contains(accepted.peer.ip());
                preamble.has_proxy_header = context.options.proxy.proxy_protocol && is_trusted;
                preamble.certificate = context.certificate.clone();
                spawn_local(serve(accepted, preamble, OnThisThread, identity, |ip| {
                    let client = ClientConnection::new(proxy, ip);
                    move |request, call| Box::pin(client.clone().handle(request, call))
                }))
            }
            (ListenerKind::Rls, _) => {
                let handle =
                    move |request, call| Box::pin(rls::handle(context.clone(), request, call));
                spawn_local(serve(accepted, preamble, OnThisThread, identity, |_| handle))
            }
            _ => {
                let handle = move |request, call| {
                    Box::pin(admin::handle(context.clone(), kind, request, call))
                };
                spawn_local(serve(accepted, preamble, OnThisThread, identity, |_| handle))
            }
        };
    }
}
