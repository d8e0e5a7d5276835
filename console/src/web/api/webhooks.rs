//! Webhooks.

use std::collections::BTreeSet;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::Result;
use super::extract::{Body, NoQuery, Nothing, Path};
use super::shapes::Deleted;
use crate::accounts::sessions::User;
use crate::model::{Scope, Topic};
use crate::webhooks::WebhookView;
use crate::{Console, accounts};

pub(super) fn routes() -> OpenApiRouter<Console> {
    OpenApiRouter::new()
        .routes(routes!(list_webhooks, add_webhook))
        .routes(routes!(remove_webhook))
        .routes(routes!(test_webhook))
}

#[derive(Serialize, ToSchema)]
struct WebhookList {
    webhooks: Vec<WebhookView>,
}

/// List the webhooks whose apps are all among the caller's, each with its last delivery
#[utoipa::path(get, path = "/webhooks", responses((status = OK, body = WebhookList)))]
async fn list_webhooks(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    _: NoQuery,
) -> Json<WebhookList> {
    Json(WebhookList { webhooks: console.accounts.webhooks(&admin) })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewWebhook {
    url: String,
    /// By default, the URL's host.
    name: Option<String>,
    /// By default, all.
    events: Option<BTreeSet<Topic>>,
    #[serde(default)]
    apps: Scope,
}

#[derive(Serialize, ToSchema)]
struct AddedWebhook {
    id: String,
    /// The key of its signatures. Shown only once.
    secret: String,
}

/// Add a webhook
#[utoipa::path(post, path = "/webhooks", request_body = NewWebhook,
    responses((status = CREATED, body = AddedWebhook)))]
async fn add_webhook(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    _: NoQuery,
    Body(NewWebhook { url, name, events, apps }): Body<NewWebhook>,
) -> Result<(StatusCode, Json<AddedWebhook>)> {
    let topics = events.unwrap_or_else(|| Topic::ALL.into());
    let new = accounts::NewWebhook { name: name.as_deref(), url: &url, topics, apps };
    let hook = console.accounts.add_webhook(&admin, new).await?;
    Ok((StatusCode::CREATED, Json(AddedWebhook { id: hook.id, secret: hook.secret })))
}

/// Delete a webhook
#[utoipa::path(delete, path = "/webhooks/{id}", params(("id" = String, Path)),
    responses((status = OK, body = Deleted)))]
async fn remove_webhook(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    Path(id): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<Deleted>> {
    console.accounts.remove_webhook(&admin, &id).await?;
    Ok(Json(Deleted { deleted: id }))
}

/// Queue a test, whose result becomes the webhook's last delivery
#[utoipa::path(post, path = "/webhooks/{id}/test", params(("id" = String, Path)),
    responses((status = OK, body = WebhookView)))]
async fn test_webhook(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    Path(id): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<WebhookView>> {
    Ok(Json(console.accounts.test_webhook(&admin, &id)?))
}
