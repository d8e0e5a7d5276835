//! The sidecar: an agent with a proxy and an admin listener. This module serves the binary and the
//! console, and is no part of the library's interface.

mod admin;
mod check;
mod forward;
mod forward_auth;
mod gateway;
mod gather;
mod inspect;
mod listener;
mod metrics;
mod options;
mod pool;
mod proxy;
mod quota;
mod rls;
mod rules_file;
mod scrape;
mod socket;
mod spelling;
mod stream;
mod tickets;
mod watchdog;
mod worker;

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use listener::Listener;
use options::LogFormat;
pub use options::Options;
use prost_reflect::DescriptorPool;
use tickets::Tickets;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use worker::{Door, Workers};

pub use crate::endpoint::Endpoint;
pub use crate::tls::tls_acceptor;
use crate::{Guard, StartError};

/// A running sidecar. Dropping it starts a drain, but does not wait for it.
pub struct Sidecar {
    /// Where the proxy listens.
    pub proxy: Option<SocketAddr>,
    workers: Arc<Workers>,
    draining: CancellationToken,
}

/// What every worker needs.
struct Shared {
    guard: Guard,
    options: Options,
    upstream: Option<Endpoint>,
    tls: Option<TlsAcceptor>,
    descriptors: DescriptorPool,
    tickets: Tickets,
    upstream_failures: AtomicU64,
    started: Instant,
    draining: CancellationToken,
}

/// Runs the `tidegate-agent` command.
pub fn main() -> ExitCode {
    let options = Options::from_command_line();
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    // A line that cannot be written would be reported with `eprintln!`, which then panics.
    let log = log.log_internal_errors(false);
    match options.log_format {
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime
        .map_err(|error| error.to_string())
        .and_then(|runtime| runtime.block_on(run(options)))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> Result<(), String> {
    let stop = stop_signal().map_err(|error| format!("cannot listen for signals: {error}"))?;
    if options.rules.is_none() {
        let ignore = rules_file::ignore_hangups();
        tokio::spawn(ignore.map_err(|error| format!("cannot listen for signals: {error}"))?);
    }
    let needs_cache = options.state_dir.is_none() && options.rules.is_none();
    let sidecar = Sidecar::start(options).await.map_err(|error| format!("--{error}"))?;
    if needs_cache {
        tracing::warn!(
            "there is no --state-dir, so a restart while the console is down starts without rules"
        );
    }
    stop.await;
    tracing::info!("draining");
    sidecar.drain().await;
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { tokio::signal::ctrl_c().await.unwrap_or(()) })
}

impl Sidecar {
    /// Binds the listeners, starts the agent and its workers, and accepts on the calling runtime.
    pub async fn start(options: Options) -> Result<Self, StartError> {
        let listeners = options
            .doors()
            .map(|(door, address)| Listener::bind(door, address))
            .collect::<Result<Vec<_>, _>>()?;
        let proxy = listeners
            .iter()
            .find(|listener| listener.door == Door::Proxy)
            .map(|listener| listener.address);
        let identity = options.tls_cert.as_ref().zip(options.tls_key.as_ref());
        let (metrics_page, draining) = (options.metrics_page()?, CancellationToken::new());
        let connections = listener::connections_allowed(options.max_connections.get());
        let file = options.rules.as_deref().map(rules_file::Source::open).transpose()?;
        let shared = Arc::new(Shared {
            upstream: proxy.map(|own| options.upstream(own)).transpose()?,
            tls: identity
                .map(|(cert, key)| tls_acceptor(cert, key, &["h2", "http/1.1"]))
                .transpose()?,
            descriptors: inspect::load_descriptors(&options.descriptor_set)?,
            guard: options.agent()?.start()?,
            options,
            tickets: Tickets::default(),
            upstream_failures: 0.into(),
            started: Instant::now(),
            draining: draining.clone(),
        });
        let descriptors = shared.descriptors.clone();
        shared.guard.core().notices.proofread_with(move |rule| spelling::slips(&descriptors, rule));
        // A queue on one route must leave connections for the others.
        shared.guard.core().engine.load().host().cap_waiting_calls(connections.div_ceil(2) as u64);
        if let Some(file) = file {
            tokio::spawn(
                draining.clone().run_until_cancelled_owned(file.run(shared.guard.clone())),
            );
        }
        let workers = Arc::new(
            Workers::start(&shared)
                .map_err(|error| StartError::new("workers", error.to_string()))?,
        );
        for listener in listeners {
            let scheme =
                if listener.door == Door::Proxy && shared.tls.is_some() { "https" } else { "http" };
            tracing::info!("{} listening on {scheme}://{}", listener.door.name(), listener.address);
            if listener.door == Door::Admin {
                let shared = shared.clone();
                tokio::spawn(
                    draining
                        .clone()
                        .run_until_cancelled_owned(async move { shared.tickets.lapse().await }),
                );
            }
            tokio::spawn(
                draining
                    .clone()
                    .run_until_cancelled_owned(listener.accept(connections, workers.clone())),
            );
        }
        if let Some((page, reads_cpu)) = metrics_page {
            tokio::spawn(draining.clone().run_until_cancelled_owned(scrape::watch(
                shared.guard.clone(),
                page,
                reads_cpu,
            )));
        }
        Ok(Self { proxy, workers, draining })
    }

    /// Stops accepting, and waits for the requests in flight.
    pub async fn drain(self) {
        self.draining.cancel();
        self.workers.finished().await;
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        self.draining.cancel();
    }
}
