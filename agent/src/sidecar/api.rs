//! What the sidecar's own routes share: reading a whole body, and answering in JSON.

use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};

use super::context::SidecarContext;
use crate::http::response::own_answer;
use crate::server::{OpenCall, RequestBody};

const MAX_BODY_BYTES: u64 = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type ApiAnswer = Response<Full<Bytes>>;

/// A request that cannot be served, in the same shape as the console's errors.
pub(super) struct ApiError {
    pub status: StatusCode,
    code: &'static str,
    pub message: String,
    field: Option<String>,
}

/// A whole body, which stays charged to its call.
pub(super) async fn collect(
    context: &SidecarContext,
    mut body: RequestBody,
    open: &OpenCall,
) -> Result<Vec<u8>, ApiError> {
    let broken =
        || ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body broke off or stalled");
    let (_wait, mut bytes) = (open.wait(), Vec::new());
    let reading = async {
        while (bytes.len() as u64).saturating_add(body.size_hint().lower()) <= MAX_BODY_BYTES {
            let Some(frame) = body.frame().await else { return Ok(()) };
            let data = frame.map_err(|_| broken())?.into_data().unwrap_or_default();
            bytes.extend_from_slice(&data);
            if !open.can_keep(bytes.capacity()) {
                return Err(ApiError::overloaded(context));
            }
        }
        Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", "the body is over 1 MiB"))
    };
    tokio::time::timeout(BODY_TIMEOUT, reading).await.map_err(|_| broken())??;
    Ok(bytes)
}

pub(super) fn json_answer(status: StatusCode, json: &Value) -> ApiAnswer {
    own_answer(status, Some("application/json"), json.to_string())
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), field: None }
    }

    pub fn invalid(field: &str, why: impl std::fmt::Display) -> Self {
        let error =
            Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", format!("{field}: {why}"));
        Self { field: Some(field.to_owned()), ..error }
    }

    pub fn overloaded(context: &SidecarContext) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", context.note_overload().trim_end())
    }

    pub fn into_answer(self) -> ApiAnswer {
        let mut error = json!({"code": self.code, "message": self.message});
        if let Some(field) = self.field {
            error["field"] = field.into();
        }
        let mut answer = json_answer(self.status, &json!({ "error": error }));
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            answer.headers_mut().insert(RETRY_AFTER, 1.into());
        }
        answer
    }
}
