//! Starting, serving and draining a console.

#[cfg(test)]
mod tests;

use std::io;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::service::Service;
use hyper_util::rt::TokioExecutor;
use hyper_util::service::TowerToHyperService;
use tidegate_agent::server::{
    self, Accepted, Cap, Listener, OpenCall, Preamble, RequestBody, ResourceBudget,
};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::Console;
use crate::accounts::Accounts;
use crate::accounts::sessions::Sessions;
use crate::apps::Apps;
use crate::apps::history::TrafficHistory;
use crate::database::{Database, FileError};
use crate::fleet;
use crate::model::error::Error;
use crate::model::{AppScope, Kind};
use crate::web::body::{self, RequestError};
use crate::web::client_ip::Transport;
use crate::web::{api, pages, push};
use crate::webhooks::Webhooks;

const CONNECTIONS: server::Settings = server::Settings {
    head_timeout: Duration::from_secs(30),
    handshake_timeout: Duration::from_secs(10),
    stream_timeout: Duration::from_secs(30),
    drain_timeout: Duration::from_secs(10),
    keeps_header_case: false,
};
/// For the databases, webhooks and the runtime.
const OWN_FILES: usize = 96;

pub(crate) struct Settings<'a> {
    pub database: &'a Path,
    /// Used only when the database has no user yet. Without it, one is made up.
    pub admin_password: Option<&'a str>,
    pub admin_token: Option<&'a str>,
    /// How long a machine with no setting of its own may stay offline.
    pub forget_after: Duration,
    /// The most that the history file may take.
    pub history_mb: u32,
    /// How many of each app's audit events stay. Without it, all do.
    pub keep_events: Option<NonZeroU32>,
    pub transport: Transport,
}

/// A console that is serving, until [`Server::stop`].
pub(crate) struct Server {
    pub console: Console,
    /// Whether the database had not been used before.
    pub is_new: bool,
    /// The admin's password, if this start made one up.
    pub generated_password: Option<String>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Server {
    /// The listener comes ready-made, so that a taken port fails before a password is made up.
    pub async fn start(listener: TcpListener, settings: Settings<'_>) -> Result<Self, String> {
        let path = settings.database;
        let unusable =
            |why: FileError| format!("cannot use the database {}: {why}", path.display());
        let database = Database::open(path, settings.keep_events).await.map_err(unusable)?;
        let webhooks = Arc::new(Webhooks::default());
        for hook in database.webhooks().await.map_err(|error| unusable(error.into()))? {
            webhooks.start(hook);
        }
        let history = Arc::new(TrafficHistory::beside(path, settings.history_mb).await);
        let apps =
            Apps::start(database.clone(), webhooks.clone(), history.clone(), settings.forget_after);
        let apps = apps.await.map_err(|error| unusable(error.into()))?;
        let accounts =
            Arc::new(Accounts { database: database.clone(), apps: apps.clone(), webhooks });
        let sessions = Arc::new(Sessions::new(database.clone(), settings.admin_token));
        let users = database.accounts(Kind::User).await.map_err(|error| unusable(error.into()))?;
        let (is_new, mut generated_password) = (users.is_empty(), None);
        if is_new {
            let added = accounts.add_first_user(settings.admin_password).await;
            generated_password = added.map_err(|error| match error {
                Error::Invalid(faults) => {
                    format!("TIDEGATE_ADMIN_PASSWORD {}", faults.first().message)
                }
                _ => "cannot add the first user".to_owned(),
            })?;
        }
        let console =
            Console { apps, accounts, sessions, history, refusals: Arc::default(), database };
        let stop = CancellationToken::new();
        let task = tokio::spawn(run(console.clone(), listener, settings.transport, stop.clone()));
        Ok(Self { console, is_new, generated_password, stop, task })
    }

    /// Lets requests in progress finish, disconnects the agents and closes the database.
    pub async fn stop(self) {
        self.stop.cancel();
        let _ = self.task.await;
        self.console.database.close().await;
    }
}

fn router(console: Console) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .merge(api::router(&console))
        .merge(push::router())
        .merge(pages::router(&console))
        .with_state(console)
}

async fn run(
    console: Console,
    listener: TcpListener,
    transport: Transport,
    stop: CancellationToken,
) {
    let (transport, drained) = (Arc::new(transport), CancellationToken::new());
    let router = router(console.clone());
    let server = server::Server::new(CONNECTIONS, ResourceBudget::new(None, OWN_FILES));
    let accepting = Listener::new(&server, "console", Cap::Connections(usize::MAX));
    tokio::spawn(accepting.run(listener, move |accepted| {
        tokio::spawn(serve(accepted, transport.clone(), router.clone()));
    }));
    let Console { apps, history, .. } = console.clone();
    let stop_history = drained.clone().drop_guard();
    let hubs = move || apps.hubs(&AppScope::default());
    let history = tokio::spawn(async move { history.run(hubs, &drained).await });
    stop.cancelled().await;
    server.finish_open_calls().await;
    server.close().await;
    // Agents stay connected until now, so that the last writes still reach them.
    console.apps.stop().await;
    drop(stop_history);
    let _ = history.await;
}

async fn serve(accepted: Accepted, transport: Arc<Transport>, router: Router) {
    let liveness = Arc::<fleet::Liveness>::default();
    let preamble = Preamble { certificate: transport.certificate.clone(), has_proxy_header: false };
    let watch = |socket| liveness.clone().watch(socket);
    let (router, liveness) = (TowerToHyperService::new(router), liveness.clone());
    let handler = move |peer: IpAddr| {
        move |mut request: Request<RequestBody>, call| {
            transport.annotate(&mut request, peer);
            request.extensions_mut().insert(liveness.clone());
            Box::pin(answer(router.clone(), request, call))
        }
    };
    server::serve(accepted, preamble, TokioExecutor::new(), watch, handler).await;
}

async fn answer(
    router: TowerToHyperService<Router>,
    request: Request<RequestBody>,
    call: Arc<OpenCall>,
) -> io::Result<Response> {
    let is_api = request.uri().path().starts_with("/api/");
    if request.uri().path() != "/healthz" && !call.admit().await {
        return Ok(turn_away(RequestError::Overloaded, is_api));
    }
    let error = Arc::new(OnceLock::new());
    let Ok(response) = router.call(request.map(|it| body::bounded(it, call, error.clone()))).await;
    let error = error.get().or(response.extensions().get()).copied();
    Ok(error.map_or(response, |error| turn_away(error, is_api)))
}

fn turn_away(error: RequestError, is_api: bool) -> Response {
    let (status, code, again) = match error {
        RequestError::Overloaded => (StatusCode::SERVICE_UNAVAILABLE, "overloaded", Some("1")),
        RequestError::Late => (StatusCode::REQUEST_TIMEOUT, "timeout", None),
        RequestError::Failed => (StatusCode::INTERNAL_SERVER_ERROR, "internal", None),
    };
    let answer = match is_api {
        true => api::error(status, code, error.to_string()),
        false => (status, error.to_string()).into_response(),
    };
    (again.map(|seconds| [(header::RETRY_AFTER, seconds)]), answer).into_response()
}
