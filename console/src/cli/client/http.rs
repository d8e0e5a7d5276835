//! The client for a console's API.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::{HeaderValue, Method, Response, StatusCode, header};
use clap::Args;
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;
use serde_json::Value;
use tidegate_agent::sidecar::Endpoint;

use crate::cli::exit::Failure;
use crate::cli::output::warn;
use crate::http_client::{self, root_cause};

/// Room for 1,000 machines that each report 1,000 rules.
const MAX_ANSWER_BYTES: usize = 512 << 20;
/// Connecting is given up this much sooner, so that it is known that nothing was sent.
const CONNECT_MARGIN: Duration = Duration::from_millis(50);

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

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClientError {
    /// An error in the API's own shape.
    #[error("{message}")]
    Refused { status: u16, code: String, message: String, body: Value },
    #[error("cannot reach the console at {url}: {why}")]
    Unreachable { url: String, why: String },
    #[error("the console at {url} gave no answer: {why}{}", caveat(*.is_write))]
    Unanswered { url: String, why: String, is_write: bool },
    /// An answer from something else, such as a proxy.
    #[error("{url} answered {what}, which is not from Tidegate's API; {advice}")]
    Foreign { url: String, what: String, advice: String },
    #[error("nothing can be called . or ..")]
    DotName,
}

impl Remote {
    pub fn client(&self) -> Result<Client, Failure> {
        self.client_waiting(30)
    }

    /// A client for requests that carry a whole rules file.
    pub fn patient_client(&self) -> Result<Client, Failure> {
        self.client_waiting(300)
    }

    fn client_waiting(&self, default_seconds: u64) -> Result<Client, Failure> {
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
    pub async fn get(&self, path: &str) -> Result<Value, ClientError> {
        self.json(self.exchange(Method::GET, path, Vec::new()).await?)
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Value, ClientError> {
        self.json(self.exchange(method, path, body.to_string().into()).await?)
    }

    /// Posts a file as it is.
    pub async fn upload(&self, path: &str, file: Vec<u8>) -> Result<Value, ClientError> {
        self.json(self.exchange(Method::POST, path, file).await?)
    }

    /// The body of a successful answer to a `path` under `/api/v1`.
    pub async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Bytes, ClientError> {
        // A URL resolves these, and would then name something else.
        if path.split(['/', '?']).any(|segment| matches!(segment, "." | "..")) {
            return Err(ClientError::DotName);
        }
        let (url, is_write, started) = (self.url.clone(), !method.is_safe(), Instant::now());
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
            Ok(Ok(answer)) if answer.status().is_success() => return Ok(answer.into_body()),
            Ok(Ok(answer)) => return Err(self.refusal(&answer, is_write)),
            Ok(Err(error)) => error,
            Err(_) => late().into(),
        };
        let cause = root_cause(&*error);
        let why = match cause.downcast_ref().and_then(|it| self.endpoint.explain_tls(it)) {
            Some(advice) => advice,
            None if started.elapsed() + CONNECT_MARGIN >= self.timeout => late(),
            None => cause.to_string(),
        };
        match error.downcast_ref::<reqwest::Error>() {
            Some(it) if it.is_connect() || it.is_builder() => {
                Err(ClientError::Unreachable { url, why })
            }
            _ => Err(ClientError::Unanswered { url, why, is_write }),
        }
    }

    /// The console's address may be an agent's, with `ws://` or `wss://`.
    fn api_url(&self, path: &str) -> String {
        let url = &self.endpoint.url;
        let scheme = url.scheme_str().unwrap_or_default().replace("ws", "http");
        let host = url.authority().map_or("", |it| it.as_str());
        format!("{scheme}://{host}{}/api/v1{path}", url.path().trim_end_matches('/'))
    }

    fn json(&self, body: Bytes) -> Result<Value, ClientError> {
        serde_json::from_slice(&body).map_err(|_| ClientError::Foreign {
            url: self.url.clone(),
            what: "with something other than JSON".to_owned(),
            advice: "check the console's address".to_owned(),
        })
    }

    fn refusal(&self, answer: &Response<Bytes>, is_write: bool) -> ClientError {
        #[derive(Deserialize)]
        struct Detail {
            code: String,
            message: String,
        }
        let (status, url) = (answer.status(), self.url.clone());
        let body: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        if let Ok(Detail { code, mut message }) = Detail::deserialize(&body["error"]) {
            if status == StatusCode::UNAUTHORIZED {
                // The API's own words are about a header, which the user never sees.
                message =
                    format!("the console at {url} knows no such API token; check TIDEGATE_TOKEN");
            }
            return ClientError::Refused { status: status.as_u16(), code, message, body };
        }
        let advice = match answer.headers().get(header::LOCATION).and_then(|it| it.to_str().ok()) {
            Some(location) => format!("it points to {location}, so check the console's address"),
            None if status.is_server_error() => format!(
                "is the console running?{}",
                match is_write {
                    true => " Look before you try again, since a change may have been made",
                    false => "",
                }
            ),
            None => "check the console's address, and any proxy in front of it".to_owned(),
        };
        ClientError::Foreign { url, what: status.to_string(), advice }
    }
}

fn caveat(is_write: bool) -> &'static str {
    if is_write { ". Look before you try again, since a change may have been made" } else { "" }
}
