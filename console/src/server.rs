//! Starting, serving and draining a console.

#[cfg(test)]
mod tests;

use std::io;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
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
use crate::apps::history::History;
use crate::fleet::{self};
use crate::model::Scope;
use crate::store::{FileError, Store};
use crate::web::body;
use crate::web::body::Trouble;
use crate::web::client_ip::Front;
use crate::web::push;
use crate::web::{api, pages};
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
    pub front: Front,
}

/// A console that is serving, until [`Server::stop`].
pub(crate) struct Server {
    pub console: Console,
    /// The admin's password, if this start made one up.
    pub generated_password: Option<String>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error("cannot use the database {}: {cause}", path.display())]
    Database { path: PathBuf, cause: FileError },
    #[error("cannot add the first user")]
    FirstUser,
}

impl Server {
    /// The listener comes ready-made, so that a taken port fails before a password is made up.
    pub async fn start(listener: TcpListener, settings: Settings<'_>) -> Result<Self, StartError> {
        let unusable = |cause| StartError::Database { path: settings.database.to_owned(), cause };
        let store = Store::open(settings.database, settings.keep_events).await.map_err(unusable)?;
        let webhooks = Arc::new(Webhooks::default());
        for hook in store.webhooks().await.map_err(|error| unusable(error.into()))? {
            webhooks.start(hook);
        }
        let history = Arc::new(History::beside(settings.database, settings.history_mb).await);
        let apps =
            Apps::start(store.clone(), webhooks.clone(), history.clone(), settings.forget_after);
        let apps = apps.await.map_err(|error| unusable(error.into()))?;
        let accounts = Arc::new(Accounts::new(store.clone(), apps.clone(), webhooks));
        let sessions = Arc::new(Sessions::new(store.clone(), settings.admin_token));
        let generated_password = accounts
            .add_first_user(settings.admin_password)
            .await
            .or(Err(StartError::FirstUser))?;
        let console = Console { apps, accounts, sessions, history, store };
        let stop = CancellationToken::new();
        let task = tokio::spawn(run(console.clone(), listener, settings.front, stop.clone()));
        Ok(Self { console, generated_password, stop, task })
    }

    /// Lets requests in progress finish, disconnects the agents and closes the database.
    pub async fn stop(self) {
        self.stop.cancel();
        let _ = self.task.await;
        self.console.store.close().await;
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

async fn run(console: Console, listener: TcpListener, front: Front, stop: CancellationToken) {
    let (front, drained) = (Arc::new(front), CancellationToken::new());
    let (router, server) = (
        router(console.clone()),
        server::Server::new(CONNECTIONS, ResourceBudget::new(None, OWN_FILES)),
    );
    let accepting = Listener::new(&server, "console", Cap::Connections(usize::MAX));
    tokio::spawn(accepting.run(listener, move |accepted| {
        tokio::spawn(serve(accepted, front.clone(), router.clone()));
    }));
    let drain = async {
        stop.cancelled().await;
        server.finish_open_calls().await;
        server.close().await;
        // Agents stay connected until now, so that the last writes still reach them.
        console.apps.stop().await;
        drained.cancel();
    };
    tokio::join!(drain, console.history.run(|| console.apps.hubs(&Scope::default()), &drained));
}

async fn serve(accepted: Accepted, front: Arc<Front>, router: Router) {
    let pulses = Arc::<fleet::Pulses>::default();
    let preamble = Preamble { certificate: front.certificate.clone(), has_proxy_header: false };
    let watch = |socket| fleet::Watched::new(socket, pulses.clone());
    let (router, pulses) = (TowerToHyperService::new(router), pulses.clone());
    let handler = move |peer: IpAddr| {
        move |mut request: Request<RequestBody>, call| {
            front.introduce(&mut request, peer);
            request.extensions_mut().insert(pulses.clone());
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
        return Ok(turn_away(Trouble::Overloaded, is_api));
    }
    let trouble = Arc::new(OnceLock::new());
    let Ok(response) =
        router.call(request.map(|it| body::bounded(it, call, trouble.clone()))).await;
    Ok(trouble.get().map_or(response, |trouble| turn_away(*trouble, is_api)))
}

fn turn_away(trouble: Trouble, is_api: bool) -> Response {
    let (status, code, again) = match trouble {
        Trouble::Overloaded => (StatusCode::SERVICE_UNAVAILABLE, "overloaded", Some("1")),
        Trouble::Late => (StatusCode::REQUEST_TIMEOUT, "timeout", None),
    };
    let answer = match is_api {
        true => api::error(status, code, trouble.to_string()),
        false => (status, trouble.to_string()).into_response(),
    };
    (again.map(|seconds| [(header::RETRY_AFTER, seconds)]), answer).into_response()
}
