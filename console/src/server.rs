//! Starting, serving and draining a console.

mod front;

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::request::Parts;
use axum::routing::get;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::front::{Front, network};
use crate::auth::Auth;
use crate::fleet::Fleet;
use crate::history::{self, History};
use crate::store::{FileError, Store};
use crate::webhooks::Webhooks;
use crate::{Console, api, budgets, fleet, pages, rollout};

/// Also how long an idle connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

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
        let fleet = Arc::new(Fleet::default());
        for (app, machines) in store.apps().await.map_err(|error| unusable(error.into()))? {
            fleet.add(app, machines);
        }
        budgets::restore(&store, &fleet).await.map_err(|error| unusable(error.into()))?;
        let webhooks = Arc::new(Webhooks::default());
        for hook in store.webhooks().await.map_err(|error| unusable(error.into()))? {
            webhooks.start(hook);
        }
        let history = Arc::new(History::beside(settings.database, settings.history_mb).await);
        let console = Console {
            store,
            history,
            webhooks,
            fleet,
            auth: Arc::new(Auth::new(settings.admin_token)),
        };
        let generated_password =
            console.add_first_user(settings.admin_password).await.or(Err(StartError::FirstUser))?;
        let stop = CancellationToken::new();
        let sweep = rollout::keep_forgetting(console.clone(), settings.forget_after);
        tokio::spawn(stop.clone().run_until_cancelled_owned(sweep));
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

/// Raises one request's limit on the size of its body.
pub(crate) fn allow_body(head: Parts, bytes: usize) -> Parts {
    let mut request = Request::from_parts(head, ());
    DefaultBodyLimit::max(bytes).apply(&mut request);
    request.into_parts().0
}

fn router(console: Console) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .merge(api::router(&console))
        .merge(fleet::router())
        .merge(pages::router(&console))
        .with_state(console)
}

async fn run(console: Console, mut listener: TcpListener, front: Front, stop: CancellationToken) {
    let (front, drained) = (Arc::new(front), CancellationToken::new());
    let records = tokio::spawn(rollout::keep_records(console.clone(), drained.clone()));
    let history = tokio::spawn(history::keep(console.clone(), drained.clone()));
    let budgets = tokio::spawn(budgets::keep(console.clone(), drained.clone()));
    let (router, connections) = (router(console.clone()), TaskTracker::new());
    // axum's `accept` waits out errors such as running out of file descriptors.
    while let Some((stream, peer)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await
    {
        connections.spawn(serve(stream, peer, front.clone(), router.clone(), stop.clone()));
    }
    drop(listener);
    connections.close();
    // Agents stay connected until now, so that the last writes still reach them.
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, connections.wait()).await;
    console.fleet.close();
    drained.cancel();
    let _ = tokio::join!(records, history, budgets);
}

/// `axum::serve` sets no timeout for reading a request's headers, so this uses hyper directly.
async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    front: Arc<Front>,
    router: Router,
    stop: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let stream = fleet::Watched::new(stream);
    let pulses = stream.pulses.clone();
    let Some(Some(stream)) = stop.run_until_cancelled(front.open(stream)).await else { return };
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        front.introduce(&mut request, peer);
        request.extensions_mut().insert(pulses.clone());
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let mut connection = std::pin::pin!(connection);
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
