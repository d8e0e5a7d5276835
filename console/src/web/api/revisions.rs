//! A rule's revisions.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::Serialize;
use tidegate_shared::rule::Rule;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::Result;
use super::extract::Path;
use crate::apps::queries;
use crate::{Console, model};

pub(super) fn routes() -> OpenApiRouter<Console> {
    OpenApiRouter::new().routes(routes!(list_revisions))
}

#[derive(Serialize, ToSchema)]
struct RevisionList {
    revisions: Vec<Revision>,
}

#[derive(Serialize, ToSchema)]
struct Revision {
    revision: String,
    author: String,
    #[schema(value_type = String, format = DateTime)]
    at: Timestamp,
    #[schema(value_type = crate::schema::Rule)]
    rule: Rule,
}

/// List a rule's latest 100 revisions, newest first, also after its deletion
#[utoipa::path(get, path = "/apps/{app}/rules/{id}/revisions",
    params(("app" = String, Path), ("id" = String, Path)),
    responses((status = OK, body = RevisionList)))]
async fn list_revisions(
    State(console): State<Console>,
    Path((app, id)): Path<(String, String)>,
) -> Result<Json<RevisionList>> {
    let revisions = (queries::revisions(&console.apps.hub(&app)?, &console.database, &id)
        .await?
        .into_iter())
    .map(|model::Revision { revision, rule, author, at }| Revision { revision, author, at, rule });
    Ok(Json(RevisionList { revisions: revisions.collect() }))
}
