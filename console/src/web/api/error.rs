//! The one shape of every error.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tidegate_shared::rule::Problems;
use utoipa::ToSchema;

use crate::model::error::Error;

pub(super) type Result<T, E = ApiError> = std::result::Result<T, E>;

const TOO_MANY_SEARCHES: &str = "too_many_searches";

pub(super) struct ApiError {
    status: StatusCode,
    detail: ErrorDetail,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ErrorBody {
    error: ErrorDetail,
}

#[derive(Serialize, ToSchema)]
struct ErrorDetail {
    /// A word for programs, such as `invalid` or `stale_revision`.
    code: &'static str,
    /// For people. It lists every fault of an invalid rule.
    message: String,
    /// The first field at fault, such as `limits[0].period_ms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, detail: ErrorDetail { code, message: message.into(), field: None } }
    }

    pub fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Error::invalid(field, message).into()
    }

    pub fn about(mut self, field: Option<String>) -> Self {
        self.detail.field = field;
        self
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (code, field) = match &error {
            Error::NotFound { .. } => ("not_found", None),
            Error::Stale(_) => ("stale_revision", Some("revision")),
            Error::Changed(_) => ("stale_version", None),
            Error::NameTaken { .. } => ("name_taken", Some("name")),
            Error::InUse(_) => ("in_use", None),
            Error::Conflict(_) => ("conflict", None),
            Error::Invalid(problems) => ("invalid", Some(problems.first().field.as_str())),
            Error::WrongLogin | Error::TooManyLogins => ("unauthorized", None),
            Error::TooManySearches => (TOO_MANY_SEARCHES, None),
            Error::Forbidden(_) => ("forbidden", None),
            Error::Unavailable(_) => ("unavailable", None),
            Error::Internal => ("internal", None),
        };
        let mut message = error.to_string();
        if let Error::Stale(current) = &error {
            message += &format!(" It is at revision {}.", current.revision);
        }
        let is_precondition = matches!(error, Error::Changed(_));
        let status = if is_precondition { StatusCode::PRECONDITION_FAILED } else { error.status() };
        Self::new(status, code, message).about(field.map(str::to_owned))
    }
}

impl From<Problems> for ApiError {
    fn from(problems: Problems) -> Self {
        Error::Invalid(problems).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let again = (self.detail.code == TOO_MANY_SEARCHES).then_some([(RETRY_AFTER, "1")]);
        (self.status, again, Json(ErrorBody { error: self.detail })).into_response()
    }
}
