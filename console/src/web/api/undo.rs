//! Rolling a rule back, and an app's switch.

use axum::extract::State;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use tidegate_shared::protocol::Switch;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::Result;
use super::extract::{Body, Path};
use super::shapes::{Answers, Written};
use crate::Console;
use crate::accounts::sessions::User;
use crate::apps::commands;

pub(super) fn routes() -> OpenApiRouter<Console> {
    OpenApiRouter::new().routes(routes!(roll_back)).routes(routes!(set_switch))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Rollback {
    /// The revision to return to.
    to: String,
    /// The current revision. A deleted rule needs none.
    revision: Option<String>,
}

/// Submit an earlier revision again. A deleted rule returns, disabled
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/rollback",
    params(("app" = String, Path), ("id" = String, Path)),
    request_body = Rollback, responses((status = OK, body = Written)))]
async fn roll_back(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path((app, id)): Path<(String, String)>,
    Body(Rollback { to, revision }): Body<Rollback>,
) -> Result<Json<Written>> {
    Ok(Json(
        commands::roll_back(
            &console.apps.hub(&app)?,
            &console.database,
            &user.name,
            &id,
            &to,
            revision.as_deref(),
        )
        .await?
        .into(),
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AppSwitch {
    /// `on`, `monitor` or `off`.
    #[schema(value_type = crate::schema::SwitchState)]
    state: Switch,
}

#[derive(Serialize, ToSchema)]
struct Switched {
    #[schema(value_type = crate::schema::SwitchState)]
    state: Switch,
    #[serde(flatten)]
    answers: Answers,
}

/// Set the switch over all of an app's rules and canaries
#[utoipa::path(put, path = "/apps/{app}/switch", params(("app" = String, Path)),
    request_body = AppSwitch, responses((status = OK, body = Switched)))]
async fn set_switch(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path(app): Path<String>,
    Body(switch): Body<AppSwitch>,
) -> Result<Json<Switched>> {
    let answers =
        commands::set_switch(&console.apps.hub(&app)?, &user.name, switch.state).await?.into();
    Ok(Json(Switched { state: switch.state, answers }))
}
