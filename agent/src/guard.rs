//! The library's main handle.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::core::Core;
use crate::upkeep::Upkeep;
use crate::{Builder, GuardLayer, Method, MethodCall};

/// An agent inside this process. Clones are cheap and share it.
///
/// The agent stops when the last clone is dropped, along with every layer and method made from one.
#[derive(Clone)]
pub struct Guard(Arc<Agent>);

struct Agent {
    core: Arc<Core>,
    _upkeep: Upkeep,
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
    /// Describes an agent, to [`start`](Builder::start) it.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A tower layer that applies web rules to each request.
    pub fn layer(&self) -> GuardLayer {
        GuardLayer::new(self.clone())
    }

    /// A handle that applies method rules. Keep it: it follows rule changes.
    ///
    /// `method` may carry a signature, as in `place(java.lang.String,int)`.
    pub fn method(&self, interface: &str, method: &str) -> Method {
        Method::new(self.clone(), interface, method)
    }

    /// One call of a method that is named only now, such as by a request.
    #[inline]
    pub fn call<'a>(&'a self, interface: &'a str, method: &'a str) -> MethodCall<'a> {
        MethodCall::new(self.core(), interface, method)
    }

    /// Whether the agent has had its rules, from the console or from its cache.
    pub fn holds_rules(&self) -> bool {
        self.core().holds_rules.load(Relaxed)
    }

    /// How the agent is doing.
    pub fn health(&self) -> Health {
        let Core { is_connected, supervisor, .. } = self.core();
        Health {
            is_connected: is_connected.load(Relaxed),
            restarting: supervisor.down(),
            restarts: supervisor.restarts(),
        }
    }

    pub(crate) fn new(core: Arc<Core>, upkeep: Upkeep) -> Self {
        Self(Arc::new(Agent { core, _upkeep: upkeep }))
    }

    #[inline]
    pub(crate) fn core(&self) -> &Core {
        &self.0.core
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Guard").field("holds_rules", &self.holds_rules()).finish_non_exhaustive()
    }
}
