//! Behaviours.

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_shared::rule::Action;
use utoipa::ToSchema;

use super::error::Result;
use super::extract::{ApiRequest, Body, Nothing};
use super::shapes::Answers;
use crate::apps::commands;
use crate::apps::queries::{self, BehaviorView};
use crate::model::behavior_version;

#[derive(Serialize, ToSchema)]
pub struct BehaviorList {
    behaviors: Vec<BehaviorView>,
}

/// List an app's behaviours
#[utoipa::path(get, path = "/apps/{app}/behaviors", responses((status = OK, body = BehaviorList)))]
pub async fn list_behaviors(request: ApiRequest) -> Result<Json<BehaviorList>> {
    Ok(Json(BehaviorList { behaviors: queries::behaviors(&request.hub()?) }))
}

/// Get a behaviour
#[utoipa::path(get, path = "/apps/{app}/behaviors/{name}",
    responses((status = OK, body = BehaviorView)))]
pub async fn get_behavior(request: ApiRequest) -> Result<Json<BehaviorView>> {
    Ok(Json(queries::behavior(&request.hub()?, &request.id)?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBehavior {
    #[schema(value_type = crate::schema::Action)]
    action: Value,
}

#[derive(Serialize, ToSchema)]
pub struct WrittenBehavior {
    name: String,
    #[schema(value_type = crate::schema::Action)]
    action: Action,
    /// Its version.
    etag: String,
    #[serde(flatten)]
    answers: Answers,
}

/// Save a behaviour, which changes every rule that uses it
#[utoipa::path(put, path = "/apps/{app}/behaviors/{name}",
    request_body = NewBehavior, responses((status = OK, body = WrittenBehavior)))]
pub async fn put_behavior(
    request: ApiRequest,
    Body(new): Body<NewBehavior>,
) -> Result<Json<WrittenBehavior>> {
    let (action, hub) = (Action::from_input(&new.action)?, request.hub()?);
    let sent = commands::put_behavior(&hub, request.actor(), &request.id, action.clone()).await?;
    Ok(Json(WrittenBehavior {
        name: request.id,
        etag: behavior_version(&action),
        action,
        answers: sent.into(),
    }))
}

/// Delete a behaviour that no rule or canary uses
#[utoipa::path(delete, path = "/apps/{app}/behaviors/{name}",
    responses((status = OK, body = Answers)))]
pub async fn delete_behavior(request: ApiRequest, _: Body<Nothing>) -> Result<Json<Answers>> {
    Ok(Json(commands::delete_behavior(&request.hub()?, request.actor(), &request.id).await?.into()))
}
