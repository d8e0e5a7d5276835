//! Users and API tokens.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::Result;
use super::extract::{ApiRequest, Body, Nothing, present};
use super::shapes::Deleted;
use crate::accounts::Kind;
use crate::model::secret::NewToken;
use crate::model::{Access, Account, AppScope, Role};

/// A user or an API token.
#[derive(Serialize, ToSchema)]
pub struct VersionedAccount {
    #[serde(flatten)]
    account: Account,
    /// Its version.
    etag: String,
}

impl From<Account> for VersionedAccount {
    fn from(account: Account) -> Self {
        Self { etag: account.version(), account }
    }
}

async fn list(request: &ApiRequest, kind: Kind) -> Result<Vec<VersionedAccount>> {
    let accounts = request.console.accounts.list(&request.user, kind).await?;
    Ok(accounts.into_iter().map(Into::into).collect())
}

#[derive(Serialize, ToSchema)]
pub struct UserList {
    users: Vec<VersionedAccount>,
}

/// List the users whose apps are all among the caller's
#[utoipa::path(get, path = "/users", responses((status = OK, body = UserList)))]
pub async fn list_users(request: ApiRequest) -> Result<Json<UserList>> {
    Ok(Json(UserList { users: list(&request, Kind::User).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    name: String,
    password: String,
    role: Role,
    #[serde(default)]
    apps: AppScope,
}

/// Add a user
#[utoipa::path(post, path = "/users", request_body = NewUser,
    responses((status = CREATED, body = VersionedAccount)))]
pub async fn add_user(
    request: ApiRequest,
    Body(NewUser { name, password, role, apps }): Body<NewUser>,
) -> Result<(StatusCode, Json<VersionedAccount>)> {
    let access = Access { role, apps };
    let user = request.console.accounts.add_user(&request.user, &name, &password, access).await?;
    Ok((StatusCode::CREATED, Json(user.into())))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAccess {
    role: Role,
    /// Without it the apps stay, so that a change of role never widens them. Null means all.
    #[serde(default, deserialize_with = "present")]
    apps: Option<AppScope>,
}

async fn change(request: ApiRequest, kind: Kind, new: NewAccess) -> Result<Json<VersionedAccount>> {
    let ApiRequest { console, user, id, .. } = &request;
    let old = console.accounts.find(user, kind, id).await?;
    let access = Access { role: new.role, apps: new.apps.unwrap_or(old.access.apps) };
    Ok(Json(console.accounts.change(user, kind, id, access, request.intent()).await?.into()))
}

/// Change a user's role and apps
#[utoipa::path(put, path = "/users/{name}",
    request_body = NewAccess, responses((status = OK, body = VersionedAccount)))]
pub async fn change_user(
    request: ApiRequest,
    Body(new): Body<NewAccess>,
) -> Result<Json<VersionedAccount>> {
    change(request, Kind::User, new).await
}

/// Remove a user, and end the user's sessions
#[utoipa::path(delete, path = "/users/{name}", responses((status = OK, body = Deleted)))]
pub async fn remove_user(request: ApiRequest, _: Body<Nothing>) -> Result<Json<Deleted>> {
    request
        .console
        .accounts
        .remove(&request.user, Kind::User, &request.id, request.intent())
        .await?;
    Ok(Json(Deleted { deleted: request.id }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPassword {
    password: String,
}

/// Set a user's password, and end the user's sessions
#[utoipa::path(put, path = "/users/{name}/password",
    request_body = NewPassword, responses((status = OK, body = VersionedAccount)))]
pub async fn set_password(
    request: ApiRequest,
    Body(new): Body<NewPassword>,
) -> Result<Json<VersionedAccount>> {
    let ApiRequest { console, user, id, .. } = &request;
    Ok(Json(console.accounts.set_password(user, id, &new.password, request.intent()).await?.into()))
}

#[derive(Serialize, ToSchema)]
pub struct ApiTokenList {
    tokens: Vec<VersionedAccount>,
}

/// List the API tokens whose apps are all among the caller's
#[utoipa::path(get, path = "/tokens", responses((status = OK, body = ApiTokenList)))]
pub async fn list_api_tokens(request: ApiRequest) -> Result<Json<ApiTokenList>> {
    let tokens = list(&request, Kind::Token).await?;
    Ok(Json(ApiTokenList { tokens }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewApiToken {
    name: String,
    role: Role,
    #[serde(default)]
    apps: AppScope,
}

#[derive(Serialize, ToSchema)]
pub struct AddedApiToken {
    id: String,
    /// Shown only once.
    token: String,
}

/// Add an API token
#[utoipa::path(post, path = "/tokens", request_body = NewApiToken,
    responses((status = CREATED, body = AddedApiToken)))]
pub async fn add_api_token(
    request: ApiRequest,
    Body(NewApiToken { name, role, apps }): Body<NewApiToken>,
) -> Result<(StatusCode, Json<AddedApiToken>)> {
    let NewToken { id, token } =
        request.console.accounts.add_api_token(&request.user, &name, Access { role, apps }).await?;
    Ok((StatusCode::CREATED, Json(AddedApiToken { id, token })))
}

/// Change an API token's role and apps
#[utoipa::path(put, path = "/tokens/{id}",
    request_body = NewAccess, responses((status = OK, body = VersionedAccount)))]
pub async fn change_api_token(
    request: ApiRequest,
    Body(new): Body<NewAccess>,
) -> Result<Json<VersionedAccount>> {
    change(request, Kind::Token, new).await
}

/// Revoke an API token
#[utoipa::path(delete, path = "/tokens/{id}", responses((status = OK, body = Deleted)))]
pub async fn remove_api_token(request: ApiRequest, _: Body<Nothing>) -> Result<Json<Deleted>> {
    request
        .console
        .accounts
        .remove(&request.user, Kind::Token, &request.id, request.intent())
        .await?;
    Ok(Json(Deleted { deleted: request.id }))
}
