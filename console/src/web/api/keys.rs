//! One value of a rule's `per` key: what it has left.

use axum::Json;
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::error::{ApiError, ErrorBody, Result};
use super::extract::{ApiRequest, Body};
use crate::apps::queries::{self, Lookup, Subject};

/// Whose budgets a request is about.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Customer {
    /// A value of the limit's `per` key, as an override names it. `|` joins a combination.
    // Any JSON, since serde's own error would quote it.
    #[schema(value_type = Option<String>)]
    value: Option<Value>,
    /// In place of `value`: the reference of a refusal by one of the rule's cluster limits.
    #[serde(rename = "ref")]
    #[schema(value_type = Option<String>)]
    reference: Option<Value>,
}

impl Customer {
    pub async fn subject(self, request: &ApiRequest) -> Result<Subject> {
        let not_text = |field| Err(ApiError::invalid(field, "must be text; put it in quotes"));
        match (self.value, self.reference) {
            (Some(Value::String(value)), None) => Ok(Subject::Value(value)),
            (None, Some(Value::String(reference))) => {
                let (history, hub) = (&request.console.history, request.hub()?);
                Ok(queries::referent(history, &hub, &request.id, &reference).await?)
            }
            (Some(_), None) => not_text("value"),
            (None, Some(_)) => not_text("ref"),
            (Some(_), Some(_)) => Err(ApiError::invalid("ref", "cannot go with value; give one")),
            (None, None) => Err(ApiError::invalid("value", "is required")),
        }
    }
}

/// Say what one value has used of a rule's budgets, and spend nothing
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/keys/lookup", request_body = Customer,
    responses((status = OK, body = Lookup),
        (status = TOO_MANY_REQUESTS, body = ErrorBody, description = "The account asks too quickly."),
        (status = SERVICE_UNAVAILABLE, body = ErrorBody, description = "The keeper did not answer.")))]
pub async fn look_up_key(
    request: ApiRequest,
    Body(customer): Body<Customer>,
) -> Result<Json<Lookup>> {
    let (subject, hub) = (customer.subject(&request).await?, request.hub()?);
    request.console.sessions.lookup_pace.admit(&request.user.name)?;
    Ok(Json(queries::lookup(&hub, &request.console.database, &request.id, &subject).await?))
}
