//! Users and API tokens.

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
use crate::model::secret::NewToken;
use crate::model::{Access, Account, Role, Scope};

pub(super) fn routes() -> OpenApiRouter<Console> {
    OpenApiRouter::new()
        .routes(routes!(list_users, add_user))
        .routes(routes!(change_user, remove_user))
        .routes(routes!(set_password))
        .routes(routes!(list_api_tokens, add_api_token))
        .routes(routes!(change_api_token, remove_api_token))
}

#[derive(Serialize, ToSchema)]
struct UserList {
    users: Vec<Account>,
}

/// List the users whose apps are all among the caller's
#[utoipa::path(get, path = "/users", responses((status = OK, body = UserList)))]
async fn list_users(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    _: NoQuery,
) -> Result<Json<UserList>> {
    Ok(Json(UserList { users: console.accounts.users(&admin).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewUser {
    name: String,
    password: String,
    role: Role,
    #[serde(default)]
    apps: Scope,
}

/// Add a user
#[utoipa::path(post, path = "/users", request_body = NewUser,
    responses((status = CREATED, body = Account)))]
async fn add_user(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    _: NoQuery,
    Body(NewUser { name, password, role, apps }): Body<NewUser>,
) -> Result<(StatusCode, Json<Account>)> {
    let user = console.accounts.add_user(&admin, &name, &password, Access { role, apps }).await?;
    Ok((StatusCode::CREATED, Json(user)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewAccess {
    role: Role,
    /// Without it the apps stay, so that a change of role never widens them. Null means all.
    #[serde(default, deserialize_with = "given")]
    apps: Option<Scope>,
}

impl NewAccess {
    fn over(self, old: Account) -> Access {
        Access { role: self.role, apps: self.apps.unwrap_or(old.access.apps) }
    }
}

fn given<'de, D: serde::Deserializer<'de>>(
    field: D,
) -> std::result::Result<Option<Scope>, D::Error> {
    Scope::deserialize(field).map(Some)
}

/// Change a user's role and apps
#[utoipa::path(put, path = "/users/{name}", params(("name" = String, Path)),
    request_body = NewAccess, responses((status = OK, body = Account)))]
async fn change_user(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    Path(name): Path<String>,
    Body(new): Body<NewAccess>,
) -> Result<Json<Account>> {
    let access = new.over(console.accounts.user(&admin, &name).await?);
    Ok(Json(console.accounts.change_user(&admin, &name, access).await?))
}

/// Remove a user, and end the user's sessions
#[utoipa::path(delete, path = "/users/{name}", params(("name" = String, Path)),
    responses((status = OK, body = Deleted)))]
async fn remove_user(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    Path(name): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<Deleted>> {
    console.accounts.remove_user(&admin, &name).await?;
    Ok(Json(Deleted { deleted: name }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPassword {
    password: String,
}

/// Set a user's password, and end the user's sessions
#[utoipa::path(put, path = "/users/{name}/password", params(("name" = String, Path)),
    request_body = NewPassword, responses((status = OK, body = Account)))]
async fn set_password(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    Path(name): Path<String>,
    Body(NewPassword { password }): Body<NewPassword>,
) -> Result<Json<Account>> {
    console.accounts.set_password(&admin, &name, &password).await?;
    Ok(Json(console.accounts.user(&admin, &name).await?))
}

#[derive(Serialize, ToSchema)]
struct ApiTokenList {
    tokens: Vec<Account>,
}

/// List the API tokens whose apps are all among the caller's
#[utoipa::path(get, path = "/tokens", responses((status = OK, body = ApiTokenList)))]
async fn list_api_tokens(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    _: NoQuery,
) -> Result<Json<ApiTokenList>> {
    Ok(Json(ApiTokenList { tokens: console.accounts.api_tokens(&admin).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewApiToken {
    name: String,
    role: Role,
    #[serde(default)]
    apps: Scope,
}

#[derive(Serialize, ToSchema)]
struct AddedApiToken {
    id: String,
    /// Shown only once.
    token: String,
}

/// Add an API token
#[utoipa::path(post, path = "/tokens", request_body = NewApiToken,
    responses((status = CREATED, body = AddedApiToken)))]
async fn add_api_token(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    _: NoQuery,
    Body(NewApiToken { name, role, apps }): Body<NewApiToken>,
) -> Result<(StatusCode, Json<AddedApiToken>)> {
    let NewToken { id, token } =
        console.accounts.add_api_token(&admin, &name, Access { role, apps }).await?;
    Ok((StatusCode::CREATED, Json(AddedApiToken { id, token })))
}

/// Change an API token's role and apps
#[utoipa::path(put, path = "/tokens/{id}", params(("id" = String, Path)),
    request_body = NewAccess, responses((status = OK, body = Account)))]
async fn change_api_token(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    Path(id): Path<String>,
    Body(new): Body<NewAccess>,
) -> Result<Json<Account>> {
    let access = new.over(console.accounts.api_token(&admin, &id).await?);
    Ok(Json(console.accounts.change_api_token(&admin, &id, access).await?))
}

/// Revoke an API token
#[utoipa::path(delete, path = "/tokens/{id}", params(("id" = String, Path)),
    responses((status = OK, body = Deleted)))]
async fn remove_api_token(
    State(console): State<Console>,
    Extension(admin): Extension<User>,
    Path(id): Path<String>,
    _: Body<Nothing>,
) -> Result<Json<Deleted>> {
    console.accounts.remove_api_token(&admin, &id).await?;
    Ok(Json(Deleted { deleted: id }))
}
