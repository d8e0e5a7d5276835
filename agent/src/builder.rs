//! An agent's settings, and their checks.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tidegate_shared::protocol::{self, Hello};
use tidegate_shared::rule::check_name;

use crate::background::Background;
use crate::background::cluster::KeeperClient;
use crate::background::link::{Link, Token};
use crate::background::probe::{ProbeTarget, Probes};
use crate::http::{WebOptions, WebSettings};
use crate::net::endpoint::Endpoint;
use crate::state::core::{Core, Supplied};
use crate::state::counts::CountsFile;
use crate::state::first_rules::{FirstRules, Meanwhile};
use crate::state::notices::BlindSpot;
use crate::state::state_dir::StateDir;
use crate::{Guard, StartError};

/// Describes an agent. `console`, `app` and `token` are required.
#[derive(Default)]
#[must_use]
pub struct Builder {
    console: String,
    app: String,
    token: String,
    token_file: Option<PathBuf>,
    console_ca: Option<PathBuf>,
    machine: Option<String>,
    labels: BTreeMap<String, String>,
    state_dir: Option<PathBuf>,
    #[cfg(feature = "redis")]
    cluster_store: Vec<String>,
    cluster_timeout: Option<Duration>,
    pub(crate) probe_target: ProbeTarget,
    /// How many CPUs the target may use, if the agent is not to find that out.
    pub(crate) probe_cpus: Option<f64>,
    pub(crate) supplied: Supplied,
    pub(crate) stores: Vec<(String, String)>,
    pub(crate) web: WebOptions,
    /// Whether web calls reach the agent only through the check API, which marks stress itself.
    pub(crate) checks_only: bool,
    /// Whether its rules come from a file, so that it has no console.
    pub(crate) stands_alone: bool,
    pub(crate) before_rules: Meanwhile,
}

impl Guard {
    /// Describes an agent, to [`start`](Builder::start) it.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// The console's URL, such as `http://127.0.0.1:8700`.
    pub fn console(self, url: impl Into<String>) -> Self {
        Self { console: url.into(), ..self }
    }

    /// The app whose rules to run.
    pub fn app(self, name: impl Into<String>) -> Self {
        Self { app: name.into(), ..self }
    }

    /// One of the app's agent tokens.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: token.into(), ..self }
    }

    /// A file that holds the token, in place of [`token`](Self::token). It is read at each connect.
    pub fn token_file(self, file: impl Into<PathBuf>) -> Self {
        Self { token_file: Some(file.into()), ..self }
    }

    /// A PEM file of the authorities to trust for the console, in place of the system's.
    #[cfg(feature = "tls")]
    pub fn console_ca(self, file: impl Into<PathBuf>) -> Self {
        Self { console_ca: Some(file.into()), ..self }
    }

    /// This machine's name in the console. The default is the host name.
    pub fn machine(self, name: impl Into<String>) -> Self {
        Self { machine: Some(name.into()), ..self }
    }

    /// Describes this machine, so that it can be chosen by label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Where to keep stored rules and their counts, so that a restart needs no console and forgets
    /// nothing.
    pub fn state_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { state_dir: Some(dir.into()), ..self }
    }

    /// Believes the `X-Forwarded-For` of peers in this network, such as `10.0.0.0/8`.
    pub fn trusted_proxy(mut self, network: impl Into<String>) -> Self {
        self.web.trusted_proxies.push(network.into());
        self
    }

    /// Takes requests with this header for load-test traffic. Any client can send a header, so
    /// choose a secret value.
    pub fn stress_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.web.stress_headers.push((name.into(), value.into()));
        self
    }

    /// The header that names a request's `caller`, if not `x-caller`. Clients can forge it.
    pub fn caller_header(mut self, name: impl Into<String>) -> Self {
        self.web.caller_header = Some(name.into());
        self
    }

    /// The header that names a request's `entry`, if not `x-entry`. Clients can forge it.
    pub fn entry_header(mut self, name: impl Into<String>) -> Self {
        self.web.entry_header = Some(name.into());
        self
    }

    /// Keeps the rule's name out of web refusals.
    pub fn hide_rule_header(mut self) -> Self {
        self.web.hide_rule_header = true;
        self
    }

    /// Has `heap` limits go by [`Guard::record_heap`], not by this process's resident memory.
    pub fn supplies_heap(mut self) -> Self {
        self.supplied.heap = true;
        self
    }

    /// Has `cpu` limits go by [`Guard::record_cpu`], not by the agent's measure of this process.
    pub fn supplies_cpu(mut self) -> Self {
        self.supplied.cpu = true;
        self
    }

    /// Gives `storage` limits the Redis server at `url`, under `name`.
    #[cfg(feature = "redis")]
    pub fn store(mut self, name: impl Into<String>, url: impl Into<String>) -> Self {
        self.stores.push((name.into(), url.into()));
        self
    }

    /// Has the Redis or Valkey at `url` keep cluster limits, in place of the console. All of an
    /// app's machines need the same one. For a Redis Cluster, give several nodes: call it for each,
    /// or put commas between their URLs.
    #[cfg(feature = "redis")]
    pub fn cluster_store(mut self, url: impl Into<String>) -> Self {
        self.cluster_store.push(url.into());
        self
    }

    /// The longest that a call waits for the keeper of a cluster limit. The default is 100 ms.
    pub fn cluster_timeout(self, timeout: Duration) -> Self {
        Self { cluster_timeout: Some(timeout), ..self }
    }

    /// Loads any cached rules, and starts the agent's thread. It does not wait for the console:
    /// [`Guard::wait_for_rules`] does.
    pub fn start(self) -> Result<Guard, StartError> {
        let hello = self.hello()?;
        let dir =
            self.state_dir.as_ref().map(|dir| StateDir::open(dir, &hello.process)).transpose()?;
        let link =
            (!self.stands_alone).then(|| self.link(hello.clone(), dir.clone())).transpose()?;
        let keeper = self.keeper(&hello)?;
        let web = WebSettings::new(&self.web)?;
        let first_rules = FirstRules { meanwhile: self.before_rules, ..FirstRules::default() };
        let core = Arc::new(Core { supplied: self.supplied, first_rules, ..Core::default() });
        if let Some(timeout) = self.cluster_timeout {
            core.engine.load().host().set_keeper_timeout(timeout.into());
        }
        if self.web.stress_headers.is_empty() && !self.checks_only {
            core.notices.note(BlindSpot::Stress);
        }
        let probes = Probes::new(&core, self.probe_target, self.probe_cpus, &self.stores)?;
        if let Some(dir) = dir {
            core.counts.get_or_init(|| CountsFile::open(dir, core.engine.load().host()));
        }
        link.as_ref().and_then(|link| link.cache.as_ref()).inspect(|cache| cache.load(&core));
        if core.rule_set.lock().console_keeps {
            keeper.resume_stand_in();
        }
        let background =
            Background::start(core.clone(), link, keeper, probes).map_err(|error| {
                StartError::new("agent", format!("cannot start its thread: {error}"))
            })?;
        Ok(Guard::new(core, web, background))
    }

    fn link(&self, hello: Hello, dir: Option<StateDir>) -> Result<Link, StartError> {
        let app = required("app", &self.app)?;
        let url = required("console", &self.console)?;
        let console = Endpoint::new("console", url, self.console_ca.as_deref())?;
        let token = match &self.token_file {
            Some(file) => Token::File(file.clone()),
            None => Token::Given(required("token", &self.token)?.to_owned()),
        };
        Link::new(console, app, token, hello, dir)
    }

    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    fn keeper(&self, hello: &Hello) -> Result<KeeperClient, StartError> {
        let keeper = KeeperClient::new(!self.stands_alone);
        #[cfg(feature = "redis")]
        if !self.cluster_store.is_empty() {
            use crate::background::cluster::redis_keeper::RedisKeeper;
            let why = "is required, to tell its budgets from others in the store";
            let app = required("app", &self.app).map_err(|_| StartError::new("app", why))?;
            return Ok(keeper.with_store(RedisKeeper::new(&self.cluster_store, app, hello)?));
        }
        Ok(keeper)
    }

    fn hello(&self) -> Result<Hello, StartError> {
        let host_name = || gethostname::gethostname().to_string_lossy().into_owned();
        let machine = self.machine.clone().unwrap_or_else(host_name);
        let machine = check_name(&machine).map_err(|why| StartError::new("machine", why))?;
        Ok(Hello {
            protocol: protocol::VERSION,
            machine: machine.to_owned(),
            process: format!("{:032x}", fastrand::u128(..)),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            labels: self.labels.clone(),
            headers: self.web.for_console(),
            #[cfg(feature = "redis")]
            awaits_keeper: !self.cluster_store.is_empty(),
            #[cfg(not(feature = "redis"))]
            awaits_keeper: false,
            uptime_ms: None,
            knows_keys: true,
        })
    }
}

fn required<'a>(setting: &'static str, value: &'a str) -> Result<&'a str, StartError> {
    let given = Some(value.trim()).filter(|value| !value.is_empty());
    given.ok_or_else(|| StartError::new(setting, "is required"))
}
