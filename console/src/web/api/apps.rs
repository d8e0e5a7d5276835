//! Apps and their agent tokens.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::Result;
use super::extract::{ApiRequest, Body, Nothing};
use super::shapes::Deleted;
use crate::apps::commands;
use crate::apps::queries::{self, AppSummary, TokenView};
use crate::model::secret::NewToken;
use crate::model::switch_version;

#[derive(Serialize, ToSchema)]
pub struct AppList {
    apps: Vec<AppSummary>,
}

/// List the apps that the caller may see
#[utoipa::path(get, path = "/apps", responses((status = OK, body = AppList)))]
pub async fn list_apps(request: ApiRequest) -> Json<AppList> {
    let hubs = request.console.apps.hubs(&request.user.access.apps);
    Json(AppList { apps: hubs.iter().map(queries::app).collect() })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewApp {
    name: String,
}

#[derive(Serialize, ToSchema)]
pub struct AddedApp {
    name: String,
    /// Shown only once.
    agent_token: String,
    agent_token_id: String,
}

/// Add an app
#[utoipa::path(post, path = "/apps", request_body = NewApp,
    responses((status = CREATED, body = AddedApp)))]
pub async fn add_app(
    request: ApiRequest,
    Body(NewApp { name }): Body<NewApp>,
) -> Result<(StatusCode, Json<AddedApp>)> {
    let NewToken { id, token } = request.console.apps.add(&request.user.name, &name).await?;
    Ok((StatusCode::CREATED, Json(AddedApp { name, agent_token: token, agent_token_id: id })))
}

#[derive(Serialize, ToSchema)]
pub struct VersionedApp {
    #[serde(flatten)]
    app: AppSummary,
    /// The version of all that would go with the app.
    etag: String,
    /// The version of its switch.
    switch_etag: String,
}

/// Get an app
#[utoipa::path(get, path = "/apps/{app}", responses((status = OK, body = VersionedApp)))]
pub async fn get_app(request: ApiRequest) -> Result<Json<VersionedApp>> {
    let hub = request.hub()?;
    let etag = request.console.apps.holdings(hub.app()).await?.version();
    let app = queries::app(&hub);
    Ok(Json(VersionedApp { etag, switch_etag: switch_version(app.switch), app }))
}

/// Remove an app that has no enabled rule and no canary
#[utoipa::path(delete, path = "/apps/{app}", responses((status = OK, body = Deleted)))]
pub async fn remove_app(request: ApiRequest, _: Body<Nothing>) -> Result<Json<Deleted>> {
    request.console.apps.remove(request.actor(), &request.app).await?;
    Ok(Json(Deleted { deleted: request.app }))
}

#[derive(Serialize, ToSchema)]
pub struct TokenList {
    tokens: Vec<TokenView>,
}

/// List an app's agent tokens
#[utoipa::path(get, path = "/apps/{app}/agent-tokens", responses((status = OK, body = TokenList)))]
pub async fn list_agent_tokens(request: ApiRequest) -> Result<Json<TokenList>> {
    Ok(Json(TokenList { tokens: queries::agent_tokens(&request.hub()?) }))
}

#[derive(Serialize, ToSchema)]
pub struct AddedToken {
    id: String,
    /// Shown only once.
    token: String,
}

/// Add an agent token
#[utoipa::path(post, path = "/apps/{app}/agent-tokens",
    responses((status = CREATED, body = AddedToken)))]
pub async fn add_agent_token(
    request: ApiRequest,
    _: Body<Nothing>,
) -> Result<(StatusCode, Json<AddedToken>)> {
    let NewToken { id, token } =
        commands::add_agent_token(&request.hub()?, request.actor()).await?;
    Ok((StatusCode::CREATED, Json(AddedToken { id, token })))
}

/// Delete an agent token, and disconnect its agents
#[utoipa::path(delete, path = "/apps/{app}/agent-tokens/{id}",
    responses((status = OK, body = Deleted)))]
pub async fn delete_agent_token(request: ApiRequest, _: Body<Nothing>) -> Result<Json<Deleted>> {
    commands::delete_agent_token(&request.hub()?, request.actor(), &request.id).await?;
    Ok(Json(Deleted { deleted: request.id }))
}
