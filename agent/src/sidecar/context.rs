//! What a sidecar's threads share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use prost_reflect::DescriptorPool;
use tokio_util::sync::CancellationToken;

use super::config::Options;
use super::cors::CorsCache;
use super::tickets::Tickets;
use super::upstream::Upstream;
use crate::Guard;
use crate::server::{Certificate, Server};

pub(super) struct SidecarContext {
    pub guard: Guard,
    pub options: Options,
    pub server: Arc<Server>,
    pub upstream: Option<Arc<Upstream>>,
    pub certificate: Option<Arc<Certificate>>,
    pub descriptors: DescriptorPool,
    pub cors: CorsCache,
    pub tickets: Tickets,
    pub upstream_failures: AtomicU64,
    pub overloads: AtomicU64,
    pub started: Instant,
    pub rules_awaited_until: OnceLock<Instant>,
    pub stopped: CancellationToken,
}

impl SidecarContext {
    /// Runs a task, if there is one, until the sidecar stops.
    pub fn spawn(&self, task: Option<impl Future<Output = ()> + Send + 'static>) {
        if let Some(task) = task {
            tokio::spawn(self.stopped.clone().run_until_cancelled_owned(task));
        }
    }

    /// Counts a call that the budgets have no room for, and returns what to tell it.
    pub fn note_overload(&self) -> &'static str {
        if self.overloads.fetch_add(1, Relaxed).wrapping_add(1).is_power_of_two() {
            let ((used, memory), (open, files)) =
                (self.server.budget.memory(), self.server.budget.files());
            tracing::warn!(
                calls = self.overloads.load(Relaxed),
                "answering 503 for lack of room: {} of {} MiB (--max-memory-mb) and {open} of \
                 {files} files (ulimit -n) are in use",
                used >> 20,
                memory >> 20,
            );
        }
        "The proxy is overloaded. Please try again shortly.\n"
    }
}
