//! Forward auth, for nginx, Caddy and Traefik.

use std::io;

use http::header::HOST;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Request, StatusCode};
use tidegate_shared::call::Fault;
use tidegate_shared::rule::Action;
use tidegate_shared::time::Nanos;

use crate::Refusal;
use crate::http::RequestKind;
use crate::http::refusal::{add_reference, web_answer};
use crate::http::response::{TEXT, own_answer};
use crate::server::OpenCall;
use crate::sidecar::api::{ApiAnswer, ApiError};
use crate::sidecar::context::SidecarContext;
use crate::sidecar::first_rules::{self, NoRules};
use crate::sidecar::gateway;
use crate::sidecar::route::Route;

/// The wait in milliseconds, the position of the request's kind, any fault's code or `-`, the
/// reference and the rule's id, between spaces.
const X_TIDEGATE_REFUSAL: HeaderName = HeaderName::from_static("x-tidegate-refusal");
/// In its place, for a call that `--require-rules` refused.
const NO_RULES: &str = "no-rules";
const KINDS: [RequestKind; 5] = [
    RequestKind::Web,
    RequestKind::Grpc,
    RequestKind::GrpcWeb,
    RequestKind::GrpcWebText,
    RequestKind::Triple,
];

/// `/v1/auth`: 200, or the rule's action.
pub(crate) async fn decide(
    context: &SidecarContext,
    asked: &Parts,
    open: &OpenCall,
) -> io::Result<Result<ApiAnswer, ApiError>> {
    let (deny_status, original) = match (deny_status(asked), original_request(asked)) {
        (Ok(deny_status), Ok(Some(original))) => (deny_status, original),
        (Ok(deny_status), Ok(None)) => {
            let status = deny_status.unwrap_or(StatusCode::URI_TOO_LONG);
            return Ok(Ok(own_answer(status, TEXT, "The request's target is too long.\n")));
        }
        (Err(error), _) | (_, Err(error)) => return Ok(Err(error)),
    };
    let Ok(timeout) = first_rules::wait(context, context.options.admin.gateway_timeout).await
    else {
        let mut answer: ApiAnswer = NoRules.answer(RequestKind::Web);
        // nginx would take a 503 for a dead agent, and admit the call.
        if let Some(status) = deny_status {
            *answer.status_mut() = status;
            answer.headers_mut().insert(X_TIDEGATE_REFUSAL, HeaderValue::from_static(NO_RULES));
        }
        return Ok(Ok(answer));
    };
    let route = Route::at_gateway(context, &original);
    let call = gateway::describe(context, &original, &route);
    let (refusal, quota) = gateway::decide(context, call, open, timeout).await?;
    let mut answer: ApiAnswer = own_answer(StatusCode::OK, None, "");
    if let Some(refusal) = refusal {
        answer = context.guard.response(&refusal);
        // A gateway would take any 2xx for permission.
        let status = deny_status.or(Some(answer.status()).filter(|status| !status.is_success()));
        *answer.status_mut() = status.unwrap_or(StatusCode::TOO_MANY_REQUESTS);
        let summary = deny_status.and_then(|_| summary(&refusal));
        answer.headers_mut().extend(summary.map(|summary| (X_TIDEGATE_REFUSAL, summary)));
    }
    answer.headers_mut().extend(quota);
    Ok(Ok(answer))
}

fn summary(refusal: &Refusal) -> Option<HeaderValue> {
    let wait = refusal.retry_after().unwrap_or_default().as_nanos().div_ceil(1_000_000);
    let kind = KINDS.iter().position(|known| *known == refusal.kind).unwrap_or(0);
    let fault = refusal.fault.map_or("-", Fault::code);
    format!("{wait} {kind} {fault} {} {}", refusal.reference, refusal.rule.id).try_into().ok()
}

/// `/v1/refusal`: the answer that a `deny_status` stood for. nginx throws the first one's body away.
pub(crate) fn refusal(context: &SidecarContext, asked: &Parts) -> ApiAnswer {
    let answer = asked.headers.get(X_TIDEGATE_REFUSAL).and_then(|summary| {
        if summary == NO_RULES {
            return Some(NoRules.answer(RequestKind::Web));
        }
        let mut parts = str::from_utf8(summary.as_bytes()).ok()?.splitn(5, ' ');
        let wait = Some(Nanos::millis(parts.next()?.parse().ok()?)).filter(|it| *it > Nanos::ZERO);
        let kind = KINDS.get(parts.next()?.parse::<usize>().ok()?)?;
        let code = parts.next()?;
        let fault = Fault::ALL.into_iter().find(|fault| fault.code() == code);
        let reference = parts.next()?.parse().ok()?;
        let Some(refusal) = context.guard.refusal(parts.next()?, wait, fault, *kind, reference)
        else {
            let mut answer: ApiAnswer = web_answer(&Action::default());
            add_reference(answer.headers_mut(), reference);
            return Some(answer);
        };
        Some(context.guard.response(&refusal))
    });
    answer.unwrap_or_else(|| web_answer(&Action::default()))
}

/// Caddy adds the client's query to this route, so only the first parameter is the gateway's own.
fn deny_status(asked: &Parts) -> Result<Option<StatusCode>, ApiError> {
    let first = asked.uri.query().and_then(|query| query.split('&').next());
    let Some(status) = first.and_then(|first| first.strip_prefix("deny_status=")) else {
        return Ok(None);
    };
    match status.parse::<StatusCode>() {
        Ok(status) if status.is_client_error() || status.is_server_error() => Ok(Some(status)),
        _ => Err(ApiError::invalid("deny_status", "must be a status from 400 to 599")),
    }
}

/// `None` if its target is too long to be judged.
fn original_request(asked: &Parts) -> Result<Option<Parts>, ApiError> {
    let header = |name| asked.headers.get(name).map(HeaderValue::as_bytes);
    let (mut head, ()) = Request::new(()).into_parts();
    let missing = || ApiError::invalid("X-Forwarded-Uri", "must hold the request's path and query");
    let target = header("x-forwarded-uri").ok_or_else(missing)?;
    head.method = (header("x-forwarded-method")
        .map_or(Ok(asked.method.clone()), Method::from_bytes))
    .map_err(|_| ApiError::invalid("X-Forwarded-Method", "must be an HTTP method"))?;
    head.headers = asked.headers.clone();
    if let Some(host) = asked.headers.get("x-forwarded-host") {
        head.headers.insert(HOST, host.clone());
    }
    let Some(uri) = gateway::target(target) else { return Ok(None) };
    head.uri = uri;
    Ok(Some(head))
}
