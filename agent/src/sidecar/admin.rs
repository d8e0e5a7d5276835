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

use super::api::{ApiAnswer, ApiError, collect, json_answer};
use super::context::SidecarContext;
use super::gateway::auth;
use super::listener_kind::ListenerKind;
use crate::server::{OpenCall, RequestBody};

/// After this long an agent is ready without rules, so that a dead console never blocks a deploy.
const WAIT_FOR_RULES: Duration = Duration::from_secs(5);

/// An error ends the request without an answer, which is right once the client has gone.
pub(super) async fn handle(
    context: Arc<SidecarContext>,
    kind: ListenerKind,
    request: Request<RequestBody>,
    open: Arc<OpenCall>,
) -> io::Result<ApiAnswer> {
    let (head, body) = request.into_parts();
    let not_found = |message| Err(ApiError::new(StatusCode::NOT_FOUND, "not_found", message));
    let answer = match (head.uri.path(), &head.method) {
        ("/healthz", &Method::GET | &Method::HEAD) => Ok(health(&context)),
        ("/readyz", &Method::GET | &Method::HEAD) => Ok(readiness(&context)),
        ("/metrics", &Method::GET | &Method::HEAD) => Ok(metrics::page(&context)),
        ("/healthz" | "/readyz" | "/metrics", _) => Ok(wrong_method("GET, HEAD")),
        _ if kind == ListenerKind::Health => {
            not_found("there is no such route; there are /healthz, /readyz and /metrics")
        }
        // Only new calls need room. The other routes finish earlier ones.
        ("/v1/check" | "/v1/auth", _) if !open.admit().await => Err(ApiError::overloaded(&context)),
        ("/v1/check", &Method::POST) => match read(&context, body, &open).await {
            Ok(json) => check::check(&context, json, &open).await?,
            Err(error) => Err(error),
        },
        ("/v1/done", &Method::POST) => {
            read(&context, body, &open).await.and_then(|done| check::done(&context, done))
        }
        ("/v1/check" | "/v1/done", _) => Ok(wrong_method("POST")),
        ("/v1/auth" | "/v1/refusal", &Method::CONNECT) => Ok(wrong_method("GET, HEAD, POST")),
        ("/v1/auth", _) => {
            drop(body);
            auth::decide(&context, &head, &open).await?
        }
        ("/v1/refusal", _) => Ok(auth::refusal(&context, &head)),
        _ => not_found(
            "there is no such route; there are /v1/check, /v1/done, /v1/auth, /healthz, /readyz and /metrics",
        ),
    };
    Ok(answer.unwrap_or_else(ApiError::into_answer))
}

/// Always 200, since calls are still decided, and a liveness probe that failed would cut them.
fn health(context: &SidecarContext) -> ApiAnswer {
    let json = match &context.guard.health().restarting[..] {
        [] => json!({"status": "ok"}),
        jobs => json!({"status": "degraded", "restarting": jobs}),
    };
    json_answer(StatusCode::OK, &json)
}

fn readiness(context: &SidecarContext) -> ApiAnswer {
    let holds_rules = context.guard.holds_rules();
    let has_waited =
        !context.options.admin.require_rules && context.started.elapsed() >= WAIT_FOR_RULES;
    let is_ready = (holds_rules || has_waited) && !context.server.is_draining();
    let status = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    json_answer(status, &json!({"ready": is_ready, "holds_rules": holds_rules}))
}

async fn read<T: DeserializeOwned>(
    context: &SidecarContext,
    body: RequestBody,
    open: &OpenCall,
) -> Result<T, ApiError> {
    let bytes = collect(context, body, open).await?;
    // Windows tools put a byte-order mark before UTF-8, which JSON lets a reader ignore.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let not_json = |error| {
        let message = format!("the body is not JSON in UTF-8: {error}");
        ApiError::new(StatusCode::BAD_REQUEST, "not_json", message)
    };
    let json: Value = serde_json::from_slice(bytes).map_err(not_json)?;
    if !json.is_object() {
        return Err(ApiError::invalid("body", "must be a JSON object"));
    }
    serde_path_to_error::deserialize(json)
        .map_err(|error| ApiError::invalid(&error.path().to_string(), error.inner()))
}

fn wrong_method(allowed: &'static str) -> ApiAnswer {
    let message = format!("this route takes {allowed}");
    let mut answer =
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message).into_answer();
    answer.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    answer
}
