//! The library's main handle. Only this module and its children can reach an agent's state, so the
//! layer, methods, the proxy, the check API and gateways all decide through [`Call`].

mod call;
mod readings;
#[cfg(feature = "sidecar")]
mod sidecar;
mod status;
mod wait;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use bytes::Bytes;
pub(crate) use call::split_method;
pub use call::{Call, Decision, Waiting};
use http::Response;
pub use status::RuleStatus;
use tidegate_shared::engine::Active;
use tidegate_shared::time::Nanos;

use crate::background::Background;
use crate::http::WebSettings;
use crate::state::core::Core;
use crate::state::notices::BlindSpot;
use crate::state::rule_set::RuleSet;
use crate::{Refusal, clock};

/// An agent inside this process. Clones are cheap and share it.
///
/// The agent stops when the last clone is dropped, along with every layer and method made from one.
#[derive(Clone)]
pub struct Guard(Arc<Agent>);

struct Agent {
    core: Arc<Core>,
    web: WebSettings,
    background: Background,
}

/// How an agent is doing, from [`Guard::health`]. It decides calls whatever this says.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Health {
    /// Whether it has a connection to the console, and has had its rules over that.
    pub is_connected: bool,
    /// The jobs of the agent's thread that have panicked, and have not yet started again.
    pub restarting: Vec<&'static str>,
    /// How many times a job has panicked.
    pub restarts: u64,
}

impl Guard {
    /// Whether the agent has had its rules, from the console or from its cache.
    pub fn holds_rules(&self) -> bool {
        self.rules_version() > 0
    }

    /// Grows whenever the rules may have changed. What [`Call::keys`] said holds until then.
    #[inline]
    pub fn rules_version(&self) -> u64 {
        self.0.core.version.load(Acquire)
    }

    /// How the agent is doing.
    pub fn health(&self) -> Health {
        let Core { is_connected, supervisor, .. } = &*self.0.core;
        let (restarting, restarts) = (supervisor.down(), supervisor.restarts.load(Relaxed));
        Health { is_connected: is_connected.load(Relaxed), restarting, restarts }
    }

    /// Stops the agent now, as the last drop would, and frees its rules. Calls that are waiting are
    /// refused, and every later one is admitted.
    pub fn stop(&self) {
        let Agent { core, background, .. } = &*self.0;
        self.stop_waiting_after(Nanos::ZERO);
        background.stop();
        core.change(|rule_set| *rule_set = RuleSet::default());
        core.rule_set.lock().stopped.clear();
    }

    /// What the client of a refused [`request`](Self::request) is to get.
    pub fn response<B: From<Bytes>>(&self, refusal: &Refusal) -> Response<B> {
        let Refusal { rule, fault, kind, reference, .. } = refusal;
        self.0.web.refuse(rule, refusal.retry_after(), *fault, *kind, *reference)
    }

    /// `check` gives further notices for a rule. Only for Tidegate's own programs.
    #[doc(hidden)]
    pub fn check_rules(&self, check: impl Fn(&Active) -> Vec<String> + Send + Sync + 'static) {
        self.0.core.notices.rule_check.get_or_init(|| Box::new(check));
    }

    pub(crate) fn new(core: Arc<Core>, web: WebSettings, background: Background) -> Self {
        Self(Arc::new(Agent { core, web, background }))
    }

    /// Whether any rule is about a method of this interface.
    pub(crate) fn has_interface(&self, interface: &str) -> bool {
        self.0.core.engine.load().has_interface(interface)
    }

    /// Has the calls refused that would still be waiting when the process stops.
    pub(crate) fn stop_waiting_after(&self, time: Nanos) {
        self.0.core.stops_at.get_or_init(|| clock::now() + time);
        self.0.core.changes.send_replace(());
    }

    /// A new call's weight in the sample of traffic, which is 0 if it is left out.
    #[inline]
    pub(crate) fn draw(&self) -> u32 {
        self.0.core.sampler.draw(clock::now())
    }

    /// Has the console warn of the rules that need what some calls lack.
    #[inline]
    pub(crate) fn note(&self, spot: BlindSpot) {
        self.0.core.notices.note(spot);
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Guard").field("holds_rules", &self.holds_rules()).finish_non_exhaustive()
    }
}
