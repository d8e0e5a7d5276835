//! `tidegate serve`.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::Args;
use ipnet::IpNet;
use tidegate_agent::server::Certificate;
use tidegate_agent::signals::{ignore_sighups, stop_signal};
use tidegate_shared::forwarded::TrustedProxies;
use tokio::net::TcpListener;

use super::output::Result;
use crate::accounts::sessions::ADMIN;
use crate::server::{Server, Settings};
use crate::web::client_ip::{Transport, network};

const MIN_TOKEN_CHARS: usize = 16;

#[derive(Args)]
pub(super) struct Serve {
    /// The address for browsers, the API and agents
    #[arg(long, env = "TIDEGATE_LISTEN", default_value = "127.0.0.1:8700", value_name = "ADDR")]
    listen: SocketAddr,
    /// The SQLite file, which is created if it is missing
    #[arg(long, env = "TIDEGATE_DATABASE", default_value = "tidegate.db", value_name = "FILE")]
    database: PathBuf,
    /// Forget a machine that has been offline this long, unless it has a setting of its own
    #[arg(long, env = "TIDEGATE_FORGET_AFTER", value_name = "SECONDS",
        default_value_t = crate::apps::jobs::absent::FORGET_AFTER.as_secs(),
        value_parser = clap::value_parser!(u64).range(1..))]
    forget_after: u64,
    /// The most that charts and records of refusals may take, in their own file beside the database
    #[arg(long, env = "TIDEGATE_HISTORY_MB", value_name = "MIB",
        default_value_t = crate::apps::history::DEFAULT_CAP_MB,
        value_parser = clap::value_parser!(u32).range(1..))]
    history_mb: u32,
    /// Keep only this many of each app's audit events, and the revisions that they name, not all
    #[arg(long, env = "TIDEGATE_KEEP_EVENTS", value_name = "COUNT")]
    keep_events: Option<NonZeroU32>,
    /// Serve HTTPS, with the certificate chain in this PEM file
    #[arg(long, env = "TIDEGATE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, env = "TIDEGATE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A proxy whose X-Forwarded-For is believed, to tell whose logins fail. Repeatable
    #[arg(long, env = "TIDEGATE_TRUSTED_PROXY", value_name = "CIDR", value_delimiter = ',',
        value_parser = network)]
    trusted_proxy: Vec<IpNet>,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let (password, token) =
            (secret("TIDEGATE_ADMIN_PASSWORD")?, secret("TIDEGATE_ADMIN_TOKEN")?);
        if let Some(token) = &token
            && (token.len() < MIN_TOKEN_CHARS || !token.bytes().all(|it| it.is_ascii_graphic()))
        {
            let why = "TIDEGATE_ADMIN_TOKEN must be 16 or more ASCII characters, with no spaces";
            return Err(why.into());
        }
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let opened = files.map(|(cert, key)| Certificate::open(cert, key)).transpose()?;
        let (certificate, renewals) = opened.unzip();
        match renewals {
            Some(renewals) => drop(tokio::spawn(renewals)),
            None => ignore_sighups("SIGHUP reloads only --tls-cert, and this console has none")?,
        }
        let transport =
            Transport { certificate, trusted_proxies: TrustedProxies(self.trusted_proxy) };
        let stop = stop_signal()?;
        let listener = listen(self.listen).await?;
        let url = format!("{}://{}", transport.scheme(), listener.local_addr()?);
        let settings = Settings {
            transport,
            history_mb: self.history_mb,
            keep_events: self.keep_events,
            database: &self.database,
            admin_password: password.as_deref(),
            admin_token: token.as_deref(),
            forget_after: std::time::Duration::from_secs(self.forget_after),
        };
        let server = Server::start(listener, settings).await?;
        if server.is_new {
            let path = std::path::absolute(&self.database).unwrap_or(self.database);
            let path = path.display();
            tracing::warn!(
                "started a new, empty database at {path}; if you have one already, stop and \
                 check --database"
            );
        }
        if let Some(password) = &server.generated_password {
            // Not a log line, so that no log level can hide it.
            eprintln!("Log in as {ADMIN} with this password, which is shown only once: {password}");
        }
        tracing::info!("listening on {url}");
        stop.await;
        tracing::info!("stopping");
        server.stop().await;
        Ok(())
    }
}

pub(super) async fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    Ok(bound.map_err(|why| format!("cannot listen on {address}: {why}"))?)
}

/// An empty variable counts as unset, since that is what deployment templates leave behind.
pub(super) fn secret(variable: &str) -> Result<Option<String>> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty());
    let value = value.map(|value| value.into_string()).transpose();
    Ok(value.map_err(|_| format!("{variable} must be valid UTF-8"))?)
}
