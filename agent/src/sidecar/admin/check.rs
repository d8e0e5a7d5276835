//! `/v1/check` and `/v1/done`: decisions for a service in any language.

use std::future::pending;
use std::io;
use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use tidegate_shared::description::Description;
use tidegate_shared::engine::Outcome;
use tidegate_shared::time::Nanos;

use crate::http::body::seconds;
use crate::server::OpenCall;
use crate::sidecar::api::{ApiAnswer, ApiError, json_answer};
use crate::sidecar::context::SidecarContext;
use crate::sidecar::decision::{self, Unserved};
use crate::sidecar::first_rules;

const DEFAULT_TTL_MS: u64 = 60_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Done {
    ticket: Option<String>,
    error: Option<bool>,
    status: Option<u16>,
    retry_interval_seconds: Option<f64>,
}

pub(super) async fn check(
    context: &SidecarContext,
    json: serde_json::Value,
    open: &OpenCall,
) -> io::Result<Result<ApiAnswer, ApiError>> {
    let description = match Description::from_json(&json) {
        Ok(description) => description,
        Err(all) => return Ok(Err(ApiError::invalid(&all.first().field, &all.first().message))),
    };
    // It can be many times the size of its text, and the call may wait.
    drop(json);
    if first_rules::wait(context, Duration::MAX).await.is_err() {
        let why = "the agent has no rules yet, and --require-rules admits no call without them";
        return Ok(Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "no_rules", why)));
    }
    let mut call = context.guard.described(&description);
    let decided = match decision::decide(&mut call, open, pending()).await {
        Ok(decided) => decided,
        Err(Unserved::Full) => return Ok(Err(ApiError::overloaded(context))),
        Err(Unserved::HungUp) => return Err(io::ErrorKind::ConnectionAborted.into()),
    };
    let mut answer = json!({"allowed": decided.is_ok()});
    match decided {
        Ok(permit) => {
            let ttl = Nanos::millis(description.ttl_ms.unwrap_or(DEFAULT_TTL_MS));
            if let Some(ticket) = context.tickets.issue(permit, ttl) {
                answer["ticket"] = ticket.into();
            }
        }
        Err(refusal) => {
            answer["rule"] = refusal.rule().into();
            answer["ref"] = refusal.reference().to_string().into();
            answer["action"] = json!(refusal.action());
            if let Some(fault) = refusal.fault() {
                let (status, message) = (fault.status().as_u16(), fault.message());
                answer["fault"] = json!({"code": fault.code(), "message": message});
                if call.facts.request().is_some() {
                    answer["action"] = json!({"kind": "text", "status": status, "body": message});
                }
            }
            if let Some(wait) = refusal.retry_after() {
                answer["retry_after_ms"] = (wait.as_nanos().div_ceil(1_000_000) as u64).into();
            }
        }
    }
    Ok(Ok(json_answer(StatusCode::OK, &answer)))
}

pub(super) fn done(context: &SidecarContext, done: Done) -> Result<ApiAnswer, ApiError> {
    let ticket = done.ticket.ok_or_else(|| ApiError::invalid("ticket", "is required"))?;
    if done.status.is_some_and(|status| !(100..=599).contains(&status)) {
        return Err(ApiError::invalid("status", "must be an HTTP status, from 100 to 599"));
    }
    let negative = || ApiError::invalid("retry_interval_seconds", "must be 0 or more");
    let pause =
        done.retry_interval_seconds.map(|asked| seconds(asked).ok_or_else(negative)).transpose()?;
    if let Some(permit) = context.tickets.redeem(&ticket) {
        let outcome = Outcome { status: done.status, failed: done.error.unwrap_or(false) };
        permit.finish_and_pause(outcome, pause.unwrap_or_default().into());
    }
    let mut answer = ApiAnswer::default();
    *answer.status_mut() = StatusCode::NO_CONTENT;
    Ok(answer)
}
