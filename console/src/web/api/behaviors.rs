//! Behaviours.

use axum::extract::State;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_shared::rule::Action;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::Result;
use super::extract::{Body, Nothing, Path};
use super::shapes::Answers;
use crate::Console;
use crate::accounts::sessions::User;
use crate::apps::commands;
use crate::apps::queries::{self, BehaviorView};

pub(super) fn routes() -> OpenApiRouter<Console> {
    OpenApiRouter::new().routes(routes!(list_behaviors)).routes(routes!(
        get_behavior,
        put_behavior,
        delete_behavior
    ))
}

#[derive(Serialize, ToSchema)]
struct BehaviorList {
    behaviors: Vec<BehaviorView>,
}

/// List an app's behaviours
#[utoipa::path(get, path = "/apps/{app}/behaviors", params(("app" = String, Path)),
    responses((status = OK, body = BehaviorList)))]
async fn list_behaviors(
    State(console): State<Console>,
    Path(app): Path<String>,
) -> Result<Json<BehaviorList>> {
    Ok(Json(BehaviorList { behaviors: queries::behaviors(&console.apps.hub(&app)?) }))
}

/// Get a behaviour
#[utoipa::path(get, path = "/apps/{app}/behaviors/{name}",
    params(("app" = String, Path), ("name" = String, Path)),
    responses((status = OK, body = BehaviorView)))]
async fn get_behavior(
    State(console): State<Console>,
    Path((app, name)): Path<(String, String)>,
) -> Result<Json<BehaviorView>> {
    Ok(Json(queries::behavior(&console.apps.hub(&app)?, &name)?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewBehavior {
    #[schema(value_type = crate::schema::Action)]
    action: Value,
}

#[derive(Serialize, ToSchema)]
struct WrittenBehavior {
    name: String,
    #[schema(value_type = crate::schema::Action)]
    action: Action,
    #[serde(flatten)]
    answers: Answers,
}

/// Save a behaviour, which changes every rule that uses it
#[utoipa::path(put, path = "/apps/{app}/behaviors/{name}",
    params(("app" = String, Path), ("name" = String, Path)),
    request_body = NewBehavior, responses((status = OK, body = WrittenBehavior)))]
async fn put_behavior(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path((app, name)): Path<(String, String)>,
    Body(new): Body<NewBehavior>,
) -> Result<Json<WrittenBehavior>> {
    let action = Action::from_json(&new.action)?;
    let answers =
        commands::put_behavior(&console.apps.hub(&app)?, &user.name, &name, action.clone())
            .await?
            .into();
    Ok(Json(WrittenBehavior { name, action, answers }))
}

/// Delete a behaviour that no rule or canary uses
#[utoipa::path(delete, path = "/apps/{app}/behaviors/{name}",
    params(("app" = String, Path), ("name" = String, Path)),
    responses((status = OK, body = Answers)))]
async fn delete_behavior(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path((app, name)): Path<(String, String)>,
    _: Body<Nothing>,
) -> Result<Json<Answers>> {
    Ok(Json(commands::delete_behavior(&console.apps.hub(&app)?, &user.name, &name).await?.into()))
}
