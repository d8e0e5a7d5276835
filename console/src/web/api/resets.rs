//! Resetting one value of a rule's `per` key.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::error::Result;
use super::extract::{ApiRequest, Body};
use super::keys::Customer;
use super::shapes::Answers;
use crate::apps::commands::{self, ResetKey};

#[derive(Serialize, ToSchema)]
pub struct KeyReset {
    /// What stands for the value in the audit trail.
    tag: String,
    #[serde(flatten)]
    answers: Answers,
}

/// Give one value a whole budget again, and end its ban, on every machine
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/keys/reset",
    request_body = Customer, responses((status = OK, body = KeyReset)))]
pub async fn reset_key(request: ApiRequest, Body(who): Body<Customer>) -> Result<Json<KeyReset>> {
    let (subject, hub) = (who.subject(&request).await?, request.hub()?);
    let (database, actor) = (&request.console.database, request.actor());
    let ResetKey { tag, delivery, .. } =
        commands::reset_key(&hub, database, actor, &request.id, &subject).await?;
    Ok(Json(KeyReset { tag, answers: delivery.into() }))
}
