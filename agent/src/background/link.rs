//! The link to the console: connects, and connects again for ever.

mod backlog;
mod cache;
mod lookups;
mod meter;
mod read_timeout;
mod replica;
mod session;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backlog::Backlog;
use cache::Cache;
use futures_util::future::OptionFuture;
use http::header::AUTHORIZATION;
use http::{HeaderValue, StatusCode, Uri};
use meter::Meter;
use percent_encoding::utf8_percent_encode;
use read_timeout::ReadTimeout;
use replica::Replica;
use session::{Connected, PushSocket, Session};
use tidegate_shared::protocol::{
    Hello, MACHINE_HEADER, MAX_MESSAGE_BYTES, PUSH_PATH, READ_BUFFER_BYTES,
};
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::tungstenite::Error;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_util::sync::CancellationToken;

use super::cluster::KeeperClient;
use crate::StartError;
use crate::logging::log;
use crate::net::endpoint::{Endpoint, RESERVED};
use crate::state::core::Core;
use crate::state::state_dir::StateDir;
use crate::task::{Offloaded, Reload, Reloaded};

/// For TCP alone. A name may take as long as the resolver allows, and a handshake for as long as its
/// bytes keep coming, or a slow link would never connect.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Each pause is random up to a bound, which doubles from the first to the longest. Even the first
/// is a whole second, so that a restarted console does not meet all of its agents at once.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct Link {
    console: Endpoint,
    app: String,
    url: Uri,
    authorization: Reloaded<Result<HeaderValue, String>>,
    hello: Hello,
    pub cache: Option<Arc<Cache>>,
}

pub(crate) enum Token {
    Given(String),
    File(PathBuf),
}

impl Link {
    pub fn new(
        console: Endpoint,
        app: &str,
        token: Token,
        hello: Hello,
        state_dir: Option<StateDir>,
    ) -> Result<Self, StartError> {
        let host = console.url.authority().map_or("", |host| host.as_str());
        let base = console.url.path().trim_end_matches('/');
        let url = format!("ws://{host}{base}{PUSH_PATH}/{}", utf8_percent_encode(app, RESERVED));
        let url = url.parse().map_err(|_| StartError::new("app", "is too long"))?;
        let setting = if matches!(token, Token::File(_)) { "token-file" } else { "token" };
        let first = token.authorization().map_err(|why| StartError::new(setting, why))?;
        let reload: Reload<_> = Box::new(move || Some(token.authorization()));
        let authorization = Reloaded::new(Ok(first), Some(reload));
        if console.is_in_the_clear() {
            let url = &console.url;
            tracing::warn!("the token will cross the network in the clear, to {url}; use https://");
        }
        let cache = state_dir.map(|dir| Cache::new(dir, app));
        Ok(Self { console, app: app.to_owned(), url, authorization, hello, cache })
    }

    /// Runs until the agent stops.
    pub async fn run(
        &self,
        core: &Arc<Core>,
        keeper: &Arc<KeeperClient>,
        stop: &CancellationToken,
    ) {
        let supervisor = &core.supervisor;
        let backlog = Arc::new(Backlog::new());
        let meter = &Offloaded::new(Meter::new(core.clone(), backlog.clone()));
        let replica = &Offloaded::new(Replica::new(core.clone(), keeper.clone()));
        let (hello, cache, backlog) = (&self.hello, self.cache.as_ref(), &*backlog);
        let cached = cache.map(|it| &**it);
        let session = Session { core, keeper, hello, replica, meter, backlog, cache: cached, stop };
        let saving = cache.map(|cache| supervisor.run("cache", async || cache.run(core).await));
        tokio::select! {
            () = supervisor.run("link", async || _ = self.stay_connected(&session).await) => {}
            () = supervisor.run("stats", async || meter::run(meter).await) => {}
            Some(()) = OptionFuture::from(saving) => {}
        }
    }

    /// `None` means that the agent stops.
    async fn stay_connected(&self, session: &Session<'_>) -> Option<()> {
        let Session { core, stop, .. } = *session;
        let (mut bound, mut last_trouble) = (FIRST_PAUSE, String::new());
        loop {
            let connected = Connected(session);
            let trouble = match stop.run_until_cancelled(self.connect()).await? {
                Ok(socket) => {
                    let since = Instant::now();
                    let why =
                        session.run(socket, connected, |it| self.log_synced(it)).await.err()?;
                    if since.elapsed() > FIRST_PAUSE {
                        (bound, last_trouble) = (FIRST_PAUSE, String::new());
                    }
                    format!("lost the console: {why}")
                }
                Err(trouble) => {
                    drop(connected);
                    trouble
                }
            };
            if !core.first_rules.are_late.swap(true, Relaxed) {
                core.changes.send_replace(());
            }
            if std::mem::replace(&mut last_trouble, trouble.clone()) != trouble {
                let meanwhile = match core.version.load(Relaxed) {
                    0 => core.first_rules.meanwhile.in_words(),
                    _ => "the rules in force stay",
                };
                log!(warn, "{trouble}; trying again, and {meanwhile}");
            }
            stop.run_until_cancelled(sleep(bound.mul_f64(fastrand::f64()))).await?;
            bound = (bound * 2).min(LONGEST_PAUSE);
        }
    }

    fn log_synced(&self, rules: usize) {
        let (app, machine) = (self.app.clone(), self.hello.machine.clone());
        let url = self.console.url.clone();
        log!(info, ?app, ?machine, rules, "connected to {url}");
    }

    async fn connect(&self) -> Result<PushSocket, String> {
        let (console, app) = (&self.console.url, &self.app);
        let authorization = self.authorization.get().await?;
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_message_size(Some(MAX_MESSAGE_BYTES))
            .max_frame_size(Some(MAX_MESSAGE_BYTES));
        let attempt = async {
            let mut request = (&self.url).into_client_request()?;
            request.headers_mut().insert(AUTHORIZATION, authorization);
            let machine = utf8_percent_encode(&self.hello.machine, RESERVED).to_string();
            request.headers_mut().insert(MACHINE_HEADER, machine.try_into()?);
            let addresses = self.console.resolve().await?;
            let socket = timeout(CONNECT_TIMEOUT, Endpoint::dial(&addresses)).await;
            let (reader, writer) = socket.map_err(io::Error::from)??.into_split();
            let socket = tokio::io::join(ReadTimeout::new(reader), writer);
            let stream = self.console.handshake(socket, "http/1.1").await?;
            tokio_tungstenite::client_async_with_config(request, stream, Some(config)).await
        };
        let (socket, _) = attempt.await.map_err(|error| match error {
            Error::Http(response) => match response.status() {
                StatusCode::UNAUTHORIZED => format!(
                    "the console refused the token: it is not an agent token of the app {app:?}"
                ),
                status => {
                    format!("{console} answered {status}; check that it is the console's address")
                }
            },
            Error::Io(error) if error.kind() == ErrorKind::TimedOut => {
                format!("cannot reach the console at {console}: no answer")
            }
            Error::Io(error) if error.kind() != ErrorKind::ConnectionReset => {
                format!("cannot reach the console at {console}: {error}")
            }
            error => {
                format!("{console} gave no valid answer: {error}{}", self.console.tls_advice())
            }
        })?;
        Ok(socket)
    }
}

impl Token {
    fn authorization(&self) -> Result<HeaderValue, String> {
        let token = match self {
            Self::Given(token) => token.clone(),
            Self::File(file) => std::fs::read_to_string(file)
                .map_err(|error| format!("cannot read {}: {error}", file.display()))?,
        };
        let token = Some(token.trim_start_matches('\u{feff}').trim())
            .filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()));
        let header = token.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
        let mut header = header
            .ok_or("the token is empty, or holds characters that no token has; copy it again")?;
        header.set_sensitive(true);
        Ok(header)
    }
}
