//! Forward auth, for nginx, Caddy and Traefik.

use http::header::HOST;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Request, StatusCode};
use tidegate_shared::call::parse_uri;
use tidegate_shared::time::Nanos;

use super::admin::{Answer, Rejection};
use super::{Shared, gateway};
use crate::web::{Dialect, own_answer, web_answer};
use crate::{Action, Refusal};

/// The wait in milliseconds, a space, and the rule's id.
const X_TIDEGATE_REFUSAL: HeaderName = HeaderName::from_static("x-tidegate-refusal");

/// `/v1/auth`: 200, or the rule's action.
pub(super) async fn decide(shared: &Shared, asked: &Parts) -> Result<Answer, Rejection> {
    let (deny_status, original) = (deny_status(asked)?, original_request(asked)?);
    let (refusal, quota) = gateway::decide(shared, gateway::describe(shared, &original)).await;
    let mut answer = own_answer(StatusCode::OK, None, "");
    if let Some(refusal) = refusal {
        answer = shared.guard.core().web.refuse(&refusal, Dialect::Web);
        // A gateway would take any 2xx for permission.
        let status = deny_status.or(Some(answer.status()).filter(|status| !status.is_success()));
        *answer.status_mut() = status.unwrap_or(StatusCode::TOO_MANY_REQUESTS);
        let wait = refusal.retry_after().unwrap_or_default().as_nanos().div_ceil(1_000_000);
        let reference = HeaderValue::try_from(format!("{wait} {}", refusal.rule_id())).ok();
        answer
            .headers_mut()
            .extend(deny_status.and(reference).map(|reference| (X_TIDEGATE_REFUSAL, reference)));
    }
    answer.headers_mut().extend(quota);
    Ok(answer)
}

/// `/v1/refusal`: the answer that a `deny_status` stood for. nginx throws the first one's body away.
pub(super) fn refusal(shared: &Shared, asked: &Parts) -> Answer {
    let core = shared.guard.core();
    let reference = asked
        .headers
        .get(X_TIDEGATE_REFUSAL)
        .and_then(|reference| reference.to_str().ok()?.split_once(' '));
    let refusal = reference.and_then(|(wait, id)| {
        let wait = Nanos::millis(wait.parse().ok()?);
        Some(Refusal::new(core.engine.load().by_id(id)?.active(), Some(wait)))
    });
    refusal.map_or_else(
        || web_answer(&Action::default()),
        |refusal| core.web.refuse(&refusal, Dialect::Web),
    )
}

/// Caddy adds the client's query to this route, so only the first parameter is the gateway's own.
fn deny_status(asked: &Parts) -> Result<Option<StatusCode>, Rejection> {
    let first = asked.uri.query().and_then(|query| query.split('&').next());
    let Some(status) = first.and_then(|first| first.strip_prefix("deny_status=")) else {
        return Ok(None);
    };
    let status = status
        .parse()
        .ok()
        .filter(|status: &StatusCode| status.is_client_error() || status.is_server_error());
    status
        .map(Some)
        .ok_or_else(|| Rejection::invalid("deny_status", "must be a status from 400 to 599"))
}

fn original_request(asked: &Parts) -> Result<Parts, Rejection> {
    let header =
        |name| asked.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let (mut head, ()) = Request::new(()).into_parts();
    head.uri = (header("x-forwarded-uri").and_then(|uri| parse_uri(&uri))).ok_or_else(|| {
        Rejection::invalid("X-Forwarded-Uri", "must hold the request's path and query")
    })?;
    head.method = (header("x-forwarded-method")
        .map_or(Ok(asked.method.clone()), |method| method.parse::<Method>()))
    .map_err(|_| Rejection::invalid("X-Forwarded-Method", "must be an HTTP method"))?;
    head.headers = asked.headers.clone();
    if let Some(host) = asked.headers.get("x-forwarded-host") {
        head.headers.insert(HOST, host.clone());
    }
    Ok(head)
}
