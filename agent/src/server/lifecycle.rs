//! What a program's listeners share, and how they drain.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tidegate_shared::time::Nanos;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{LogThrottle, ResourceBudget};
use crate::clock;

/// What calls that came during a drain get, once the ports are shut.
const LAST_CALLS: Duration = Duration::from_secs(3);

/// What differs between the two programs.
pub struct Settings {
    /// For a request's head, and between requests.
    pub head_timeout: Duration,
    /// For a PROXY protocol header and a TLS handshake.
    pub handshake_timeout: Duration,
    /// For an HTTP/2 client to take more of an answer.
    pub stream_timeout: Duration,
    /// For the calls that are open when a drain begins.
    pub drain_timeout: Duration,
    /// Whether HTTP/1.1 header names keep their letter case.
    pub keeps_header_case: bool,
}

pub struct Server {
    pub(super) settings: Settings,
    pub(crate) budget: Arc<ResourceBudget>,
    /// When the drain began.
    pub(super) draining: OnceLock<Nanos>,
    /// When it gave up on the calls that were open then.
    pub(super) gave_up: OnceLock<Nanos>,
    /// Shuts the ports.
    pub(super) closing: CancellationToken,
    /// Open calls that came before the drain, and during it.
    pub(super) calls: [AtomicUsize; 2],
    /// About the PROXY protocol.
    pub(super) mismatches: LogThrottle,
    /// Listeners and connections.
    pub(super) tasks: TaskTracker,
}

impl Server {
    pub fn new(settings: Settings, budget: ResourceBudget) -> Arc<Self> {
        Arc::new(Self {
            settings,
            budget: Arc::new(budget),
            draining: OnceLock::new(),
            gave_up: OnceLock::new(),
            closing: CancellationToken::new(),
            calls: Default::default(),
            mismatches: LogThrottle::default(),
            tasks: TaskTracker::new(),
        })
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.get().is_some()
    }

    /// The first half of a drain: serves on, but keeps no connection, until the calls that are open
    /// now have ended. Were the ports shut first, one long stream would keep a successor from them.
    /// Returns whether they ended in time.
    pub async fn finish_open_calls(&self) -> bool {
        self.draining.get_or_init(clock::now);
        self.budget.alert_all();
        let [earlier, _] = &self.calls;
        if timeout(self.settings.drain_timeout, until_none(earlier)).await.is_err() {
            tracing::warn!(calls = earlier.load(SeqCst), "cutting calls that did not end in time");
            self.gave_up.get_or_init(clock::now);
        }
        self.gave_up.get().is_none()
    }

    /// The second half: shuts the ports, and waits a little for the calls that came meanwhile.
    pub async fn close(&self) {
        self.closing.cancel();
        self.budget.alert_all();
        self.tasks.close();
        let [_, later] = &self.calls;
        let ended = async {
            self.tasks.wait().await;
            until_none(later).await;
        };
        if timeout(LAST_CALLS, ended).await.is_err() {
            tracing::warn!(calls = later.load(SeqCst), "cutting calls that came during the drain");
        }
    }
}

async fn until_none(calls: &AtomicUsize) {
    while calls.load(SeqCst) > 0 {
        sleep(Duration::from_millis(5)).await;
    }
}
