//! The routes of the admin and health listeners.

mod check;
mod metrics;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::header::ALLOW;
use http::{HeaderValue, Method, Request, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Answer, Rejection, collect, json_answer};
use super::context::Shared;
use super::gateway::auth;
use super::listener_kind::Door;
use crate::server::{OpenCall, RequestBody};

/// After this long an agent is ready without rules, so that a dead console never blocks a deploy.
const WAIT_FOR_RULES: Duration = Duration::from_secs(5);

/// An error ends the request without an answer, which is right once the client has gone.
pub(super) async fn handle(
    shared: Arc<Shared>,
    door: Door,
    request: Request<RequestBody>,
    open: Arc<OpenCall>,
) -> io::Result<Answer> {
    let (head, body) = request.into_parts();
    let not_found = |message| Err(Rejection::new(StatusCode::NOT_FOUND, "not_found", message));
    let answer = match (head.uri.path(), &head.method) {
        ("/healthz", &Method::GET | &Method::HEAD) => Ok(health(&shared)),
        ("/readyz", &Method::GET | &Method::HEAD) => Ok(readiness(&shared)),
        ("/metrics", &Method::GET | &Method::HEAD) => Ok(metrics::page(&shared)),
        ("/healthz" | "/readyz" | "/metrics", _) => Ok(wrong_method("GET, HEAD")),
        _ if door == Door::Health => {
            not_found("there is no such route; there are /healthz, /readyz and /metrics")
        }
        // Only new calls need room. The other routes finish earlier ones.
        ("/v1/check" | "/v1/auth", _) if !open.admit().await => Err(Rejection::overloaded(&shared)),
        ("/v1/check", &Method::POST) => match read(&shared, body, &open).await {
            Ok(json) => check::check(&shared, json, &open).await?,
            Err(rejection) => Err(rejection),
        },
        ("/v1/done", &Method::POST) => {
            read(&shared, body, &open).await.and_then(|done| check::done(&shared, done))
        }
        ("/v1/check" | "/v1/done", _) => Ok(wrong_method("POST")),
        ("/v1/auth" | "/v1/refusal", &Method::CONNECT) => Ok(wrong_method("GET, HEAD, POST")),
        ("/v1/auth", _) => {
            drop(body);
            auth::decide(&shared, &head, &open).await?
        }
        ("/v1/refusal", _) => Ok(auth::refusal(&shared, &head)),
        _ => not_found(
            "there is no such route; there are /v1/check, /v1/done, /v1/auth, /healthz, /readyz and /metrics",
        ),
    };
    Ok(answer.unwrap_or_else(Rejection::into_answer))
}

/// Always 200, since calls are still decided, and a liveness probe that failed would cut them.
fn health(shared: &Shared) -> Answer {
    let json = match &shared.guard.health().restarting[..] {
        [] => json!({"status": "ok"}),
        jobs => json!({"status": "degraded", "restarting": jobs}),
    };
    json_answer(StatusCode::OK, &json)
}

fn readiness(shared: &Shared) -> Answer {
    let holds_rules = shared.guard.holds_rules();
    let has_waited = !shared.options.require_rules && shared.started.elapsed() >= WAIT_FOR_RULES;
    let is_ready = (holds_rules || has_waited) && !shared.server.is_draining();
    let status = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    json_answer(status, &json!({"ready": is_ready, "holds_rules": holds_rules}))
}

async fn read<T: DeserializeOwned>(
    shared: &Shared,
    body: RequestBody,
    open: &OpenCall,
) -> Result<T, Rejection> {
    let bytes = collect(shared, body, open).await?;
    // Windows tools put a byte-order mark before UTF-8, which JSON lets a reader ignore.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let not_json = |error| {
        Rejection::new(
            StatusCode::BAD_REQUEST,
            "not_json",
            format!("the body is not JSON in UTF-8: {error}"),
        )
    };
    let json: Value = serde_json::from_slice(bytes).map_err(not_json)?;
    if !json.is_object() {
        return Err(Rejection::invalid("body", "must be a JSON object"));
    }
    serde_path_to_error::deserialize(json)
        .map_err(|error| Rejection::invalid(&error.path().to_string(), error.inner()))
}

fn wrong_method(allowed: &'static str) -> Answer {
    let message = format!("this route takes {allowed}");
    let mut answer =
        Rejection::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message).into_answer();
    answer.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    answer
}
