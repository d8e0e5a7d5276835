//! Apps and their agent tokens.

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
use crate::Console;
use crate::accounts::sessions::User;
use crate::apps::commands;
use crate::apps::queries::{self, AppSummary, TokenView};
use crate::model::secret::NewToken;

pub(super) fn routes() -> OpenApiRouter<Console> {
    OpenApiRouter::new()
        .routes(routes!(list_apps, add_app))
        .routes(routes!(get_app, remove_app))
        .routes(routes!(list_agent_tokens, add_agent_token))
        .routes(routes!(delete_agent_token))
}

#[derive(Serialize, ToSchema)]
struct AppList {
    apps: Vec<AppSummary>,
}

/// List the apps that the caller may see
#[utoipa::path(get, path = "/apps", responses((status = OK, body = AppList)))]
async fn list_apps(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    _: NoQuery,
) -> Json<AppList> {
    Json(AppList { apps: console.apps.hubs(&user.access.apps).iter().map(queries::app).collect() })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewApp {
    name: String,
}

#[derive(Serialize, ToSchema)]
struct AddedApp {
    name: String,
    /// Shown only once.
    agent_token: String,
    agent_token_id: String,
}

/// Add an app
#[utoipa::path(post, path = "/apps", request_body = NewApp,
    responses((status = CREATED, body = AddedApp)))]
async fn add_app(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    _: NoQuery,
    Body(NewApp { name }): Body<NewApp>,
) -> Result<(StatusCode, Json<AddedApp>)> {
    let NewToken { id, token } = console.apps.add(&user.name, &name).await?;
    Ok((StatusCode::CREATED, Json(AddedApp { name, agent_token: token, agent_token_id: id })))
}

/// Get an app
#[utoipa::path(get, path = "/apps/{app}", params(("app" = String, Path)),
    responses((status = OK, body = AppSummary)))]
async fn get_app(
    State(console): State<Console>,
    Path(app): Path<String>,
) -> Result<Json<AppSummary>> {
    Ok(Json(queries::app(&console.apps.hub(&app)?)))
}

/// Remove an app that has no enabled rule and no canary
#[utoipa::path(delete, path = "/apps/{app}", params(("app" = String, Path)),
    responses((status = OK, body = Deleted)))]
async fn remove_app(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path(app): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<Deleted>> {
    console.apps.remove(&user.name, &app).await?;
    Ok(Json(Deleted { deleted: app }))
}

#[derive(Serialize, ToSchema)]
struct TokenList {
    tokens: Vec<TokenView>,
}

/// List an app's agent tokens
#[utoipa::path(get, path = "/apps/{app}/agent-tokens", params(("app" = String, Path)),
    responses((status = OK, body = TokenList)))]
async fn list_agent_tokens(
    State(console): State<Console>,
    Path(app): Path<String>,
) -> Result<Json<TokenList>> {
    Ok(Json(TokenList { tokens: queries::agent_tokens(&console.apps.hub(&app)?) }))
}

#[derive(Serialize, ToSchema)]
struct AddedToken {
    id: String,
    /// Shown only once.
    token: String,
}

/// Add an agent token
#[utoipa::path(post, path = "/apps/{app}/agent-tokens", params(("app" = String, Path)),
    responses((status = CREATED, body = AddedToken)))]
async fn add_agent_token(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path(app): Path<String>,
    _: Body<Nothing>,
) -> Result<(StatusCode, Json<AddedToken>)> {
    let NewToken { id, token } =
        commands::add_agent_token(&console.apps.hub(&app)?, &user.name).await?;
    Ok((StatusCode::CREATED, Json(AddedToken { id, token })))
}

/// Delete an agent token, and disconnect its agents
#[utoipa::path(delete, path = "/apps/{app}/agent-tokens/{id}",
    params(("app" = String, Path), ("id" = String, Path)),
    responses((status = OK, body = Deleted)))]
async fn delete_agent_token(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path((app, id)): Path<(String, String)>,
    _: Body<Nothing>,
) -> Result<Json<Deleted>> {
    commands::delete_agent_token(&console.apps.hub(&app)?, &user.name, &id).await?;
    Ok(Json(Deleted { deleted: id }))
}
