//! Webhooks.

use std::collections::BTreeSet;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::Result;
use super::extract::{ApiRequest, Body, Nothing};
use super::shapes::Deleted;
use crate::accounts;
use crate::model::{AppScope, Topic};
use crate::webhooks::WebhookView;

#[derive(Serialize, ToSchema)]
pub struct WebhookList {
    webhooks: Vec<WebhookView>,
}

/// List the webhooks whose apps are all among the caller's, each with its last delivery
#[utoipa::path(get, path = "/webhooks", responses((status = OK, body = WebhookList)))]
pub async fn list_webhooks(request: ApiRequest) -> Json<WebhookList> {
    Json(WebhookList { webhooks: request.console.accounts.webhooks(&request.user) })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    url: String,
    /// By default, the URL's host.
    name: Option<String>,
    /// By default, all.
    events: Option<BTreeSet<Topic>>,
    #[serde(default)]
    apps: AppScope,
}

#[derive(Serialize, ToSchema)]
pub struct AddedWebhook {
    id: String,
    /// The key of its signatures. Shown only once.
    secret: String,
}

/// Add a webhook
#[utoipa::path(post, path = "/webhooks", request_body = NewWebhook,
    responses((status = CREATED, body = AddedWebhook)))]
pub async fn add_webhook(
    request: ApiRequest,
    Body(NewWebhook { url, name, events, apps }): Body<NewWebhook>,
) -> Result<(StatusCode, Json<AddedWebhook>)> {
    let topics = events.unwrap_or_else(|| Topic::ALL.into());
    let new = accounts::NewWebhook { name: name.as_deref(), url: &url, topics, apps };
    let hook = request.console.accounts.add_webhook(&request.user, new).await?;
    Ok((StatusCode::CREATED, Json(AddedWebhook { id: hook.id, secret: hook.secret })))
}

/// Delete a webhook
#[utoipa::path(delete, path = "/webhooks/{id}", responses((status = OK, body = Deleted)))]
pub async fn remove_webhook(request: ApiRequest, _: Body<Nothing>) -> Result<Json<Deleted>> {
    request.console.accounts.remove_webhook(&request.user, &request.id, request.intent()).await?;
    Ok(Json(Deleted { deleted: request.id }))
}

/// Queue a test, whose result becomes the webhook's last delivery
#[utoipa::path(post, path = "/webhooks/{id}/test", responses((status = OK, body = WebhookView)))]
pub async fn test_webhook(request: ApiRequest, _: Body<Nothing>) -> Result<Json<WebhookView>> {
    Ok(Json(request.console.accounts.test_webhook(&request.user, &request.id)?))
}
