//! The client for a console's API.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::{HeaderValue, Method, Response, StatusCode, header};
use clap::Args;
use http_body_util::{BodyExt, Limited};
use serde_json::Value;
use tidegate_agent::sidecar::Endpoint;

use crate::cli::output::{Failure, Result, warn};
use crate::http_client::{self, root_cause};

/// Room for 1,000 machines that each report 1,000 rules.
const MAX_ANSWER_BYTES: usize = 512 << 20;
/// Connecting is given up this much sooner, so that it is known that nothing was sent.
const CONNECT_MARGIN: Duration = Duration::from_millis(50);
const CAVEAT: &str = "Look before you try again, since a change may have been made";

#[derive(Args)]
pub(crate) struct Remote {
    /// The console's address
    #[arg(
        long,
        env = "TIDEGATE_CONSOLE",
        value_name = "URL",
        help_heading = "Console",
        default_value = "http://127.0.0.1:8700"
    )]
    console: String,
    /// An API token. Prefer the variable: other users can read a command line
    #[arg(long, env = "TIDEGATE_TOKEN", hide_env_values = true, help_heading = "Console")]
    token: Option<String>,
    /// The authorities to trust for an https:// console, as PEM [default: the system's]
    #[arg(long, env = "TIDEGATE_CONSOLE_CA", value_name = "FILE", help_heading = "Console")]
    console_ca: Option<PathBuf>,
    /// How long to wait for each answer [default: 30, or 300 for a rules file]
    #[arg(long, env = "TIDEGATE_TIMEOUT", value_name = "SECONDS", help_heading = "Console",
        value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: Option<u64>,
}

pub(crate) struct Client {
    http: reqwest::Client,
    endpoint: Endpoint,
    /// The console's address, without a final slash.
    url: String,
    authorization: HeaderValue,
    timeout: Duration,
}

type Reply = Result<Value, ClientError>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ClientError {
    /// Only of an error in the API's own shape, and not of a proxy's.
    pub status: Option<u16>,
    pub message: String,
}

impl From<String> for ClientError {
    fn from(message: String) -> Self {
        Self { status: None, message }
    }
}

impl Remote {
    pub fn client(&self) -> Result<Client> {
        self.client_waiting(30)
    }

    /// A client for requests that carry a whole rules file.
    pub fn patient_client(&self) -> Result<Client> {
        self.client_waiting(300)
    }

    fn client_waiting(&self, default_seconds: u64) -> Result<Client> {
        let endpoint = Endpoint::new("console", &self.console, self.console_ca.as_deref())?;
        let token = self.token.as_deref().map(str::trim).filter(|token| !token.is_empty());
        let token = token.ok_or("set TIDEGATE_TOKEN to an API token; an admin can add one")?;
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("TIDEGATE_TOKEN must be ASCII with no spaces; copy it again".into());
        }
        if endpoint.is_in_the_clear() {
            warn("warning: the token crosses the network unencrypted; use an https:// console");
        }
        let timeout = Duration::from_secs(self.timeout.unwrap_or(default_seconds));
        let tls = endpoint.tls_config().map_or_else(|| http_client::trusting(Vec::new()), Ok)?;
        // A write on a kept connection that has just died would be left in doubt.
        let http = http_client::builder(tls).pool_max_idle_per_host(0);
        Ok(Client {
            http: http.connect_timeout(timeout - CONNECT_MARGIN).build()?,
            url: self.console.trim().trim_end_matches('/').to_owned(),
            authorization: format!("Bearer {token}").try_into()?,
            timeout,
            endpoint,
        })
    }
}

impl Client {
    pub async fn get(&self, path: &str) -> Reply {
        self.exchange(Method::GET, path, String::new()).await
    }

    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Reply {
        self.exchange(method, path, body.to_string()).await
    }

    /// `path` is under `/api/v1`.
    async fn exchange(&self, method: Method, path: &str, body: String) -> Reply {
        // A URL resolves these, and would then name something else.
        if path.split(['/', '?']).any(|segment| matches!(segment, "." | "..")) {
            return Err("nothing can be called . or ..".to_owned().into());
        }
        let (url, is_write, started) = (&self.url, !method.is_safe(), Instant::now());
        let late = || format!("{} s passed", self.timeout.as_secs());
        let request = self
            .http
            .request(method, self.api_url(path))
            .header(header::AUTHORIZATION, &self.authorization)
            .header(header::CONTENT_TYPE, "application/json");
        let talk = async {
            let (head, body) = Response::from(request.body(body).send().await?).into_parts();
            let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes();
            Ok::<_, Failure>(Response::from_parts(head, body))
        };
        let error = match tokio::time::timeout(self.timeout, talk).await {
            Ok(Ok(answer)) => return self.read(&answer, is_write),
            Ok(Err(error)) => error,
            Err(_) => late().into(),
        };
        let cause = root_cause(&*error);
        let why = match cause.downcast_ref().and_then(|it| self.endpoint.explain_tls(it)) {
            Some(advice) => advice,
            None if started.elapsed() + CONNECT_MARGIN >= self.timeout => late(),
            None => cause.to_string(),
        };
        let message = match error.downcast_ref::<reqwest::Error>() {
            Some(it) if it.is_connect() || it.is_builder() => {
                format!("cannot reach the console at {url}: {why}")
            }
            _ if is_write => format!("the console at {url} gave no answer: {why}. {CAVEAT}"),
            _ => format!("the console at {url} gave no answer: {why}"),
        };
        Err(message.into())
    }

    /// The console's address may be an agent's, with `ws://` or `wss://`.
    fn api_url(&self, path: &str) -> String {
        let url = &self.endpoint.url;
        let scheme = url.scheme_str().unwrap_or_default().replace("ws", "http");
        let host = url.authority().map_or("", |it| it.as_str());
        format!("{scheme}://{host}{}/api/v1{path}", url.path().trim_end_matches('/'))
    }

    fn read(&self, answer: &Response<Bytes>, is_write: bool) -> Reply {
        let (status, url) = (answer.status(), &self.url);
        let foreign = |what: &str, advice: &str| {
            format!("{url} answered {what}, which is not from Tidegate's API; {advice}").into()
        };
        let body = serde_json::from_slice::<Value>(answer.body());
        if status.is_success() {
            let what = "with something other than JSON";
            return body.map_err(|_| foreign(what, "check the console's address"));
        }
        let error = &body.unwrap_or_default()["error"];
        if let (Value::String(_), Value::String(message)) = (&error["code"], &error["message"]) {
            let message = match status {
                // The API's own words are about a header, which the user never sees.
                StatusCode::UNAUTHORIZED => {
                    format!("the console at {url} knows no such API token; check TIDEGATE_TOKEN")
                }
                _ => message.clone(),
            };
            return Err(ClientError { status: Some(status.as_u16()), message });
        }
        let advice = match answer.headers().get(header::LOCATION).and_then(|it| it.to_str().ok()) {
            Some(location) => &format!("it points to {location}, so check the console's address"),
            None if status.is_server_error() && is_write => {
                &format!("is the console running? {CAVEAT}")
            }
            None if status.is_server_error() => "is the console running?",
            None => "check the console's address, and any proxy in front of it",
        };
        Err(foreign(&status.to_string(), advice))
    }
}
