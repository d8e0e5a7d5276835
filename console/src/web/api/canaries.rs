//! Canaries.

use axum::extract::State;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_shared::rule::Rule;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::Result;
use super::extract::{Body, Nothing, Path, PathAndMachines};
use super::shapes::{Machines, Written};
use crate::Console;
use crate::accounts::sessions::User;
use crate::apps::commands::{self, Choice, RuleRef};
use crate::apps::queries::{self, EndedCanary, LiveCanary, RuleView};
use crate::model::{CanaryLimits, Guard};

pub(super) fn routes() -> OpenApiRouter<Console> {
    OpenApiRouter::new()
        .routes(routes!(list_canaries, push_canary, withdraw_canary))
        .routes(routes!(promote_canary))
        .routes(routes!(list_app_canaries))
}

#[derive(Serialize, ToSchema)]
struct AppCanaries {
    canaries: Vec<CanaryOfRule>,
}

#[derive(Serialize, ToSchema)]
struct CanaryOfRule {
    rule_id: String,
    #[serde(flatten)]
    canary: LiveCanary,
}

/// List the canaries of all of an app's rules
#[utoipa::path(get, path = "/apps/{app}/canaries", params(("app" = String, Path)),
    responses((status = OK, body = AppCanaries)))]
async fn list_app_canaries(
    State(console): State<Console>,
    Path(app): Path<String>,
) -> Result<Json<AppCanaries>> {
    let mut canaries = Vec::new();
    for summary in queries::summaries(
        &console.apps.hub(&app)?,
        &queries::stored_rules(&console.apps.hub(&app)?),
    ) {
        let of_rule = |canary| CanaryOfRule { rule_id: summary.stored.id.clone(), canary };
        canaries.extend(summary.canaries.into_iter().map(of_rule));
    }
    Ok(Json(AppCanaries { canaries }))
}

#[derive(Serialize, ToSchema)]
struct CanaryList {
    canaries: Vec<LiveCanary>,
    ended: Vec<EndedCanary>,
}

/// List a rule's canaries, and those that ended lately
#[utoipa::path(get, path = "/apps/{app}/rules/{id}/canary",
    params(("app" = String, Path), ("id" = String, Path)),
    responses((status = OK, body = CanaryList)))]
async fn list_canaries(
    State(console): State<Console>,
    Path((app, id)): Path<(String, String)>,
) -> Result<Json<CanaryList>> {
    let RuleView { canaries, ended, .. } = queries::rule(&console.apps.hub(&app)?, &id)?;
    Ok(Json(CanaryList { canaries, ended }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewCanary {
    #[schema(value_type = crate::schema::Rule)]
    rule: Value,
    /// The stored revision that the canary was made from.
    revision: String,
    #[schema(value_type = Machines)]
    machines: Value,
    /// Each agent ends the canary this long after it arrives.
    ttl_ms: Option<u64>,
    guard: Option<Guard>,
}

/// Have chosen machines run another version of a rule
#[utoipa::path(put, path = "/apps/{app}/rules/{id}/canary",
    params(("app" = String, Path), ("id" = String, Path)),
    request_body = NewCanary, responses((status = OK, body = Written)))]
async fn push_canary(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path((app, id)): Path<(String, String)>,
    Body(new): Body<NewCanary>,
) -> Result<Json<Written>> {
    let subject = RuleRef::Existing { id: &id, revision: &new.revision };
    let (rule, choice) = (Rule::from_json(&new.rule)?, Machines::choice(new.machines)?);
    let limits = CanaryLimits { ttl_ms: new.ttl_ms, guard: new.guard };
    Ok(Json(
        commands::push_canary(&console.apps.hub(&app)?, &user.name, subject, rule, &choice, limits)
            .await?
            .into(),
    ))
}

/// End a rule's canaries
#[utoipa::path(delete, path = "/apps/{app}/rules/{id}/canary",
    params(("app" = String, Path), ("id" = String, Path),
        ("machine" = Option<Vec<String>>, Query, description = "Only on these machines")),
    responses((status = OK, body = Written)))]
async fn withdraw_canary(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    PathAndMachines((app, id), machines): PathAndMachines<(String, String)>,
    _: Body<Nothing>,
) -> Result<Json<Written>> {
    let choice = (!machines.is_empty()).then_some(Choice::Names(machines));
    Ok(Json(
        commands::withdraw(&console.apps.hub(&app)?, &user.name, &id, choice.as_ref())
            .await?
            .into(),
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Promotion {
    /// The stored revision that the canary is to replace.
    revision: String,
    /// The canary's token, needed if the rule's canaries differ.
    canary: Option<String>,
}

/// Submit a canary to every machine, and enable the rule if it was disabled
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/canary/promote",
    params(("app" = String, Path), ("id" = String, Path)),
    request_body = Promotion, responses((status = OK, body = Written)))]
async fn promote_canary(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path((app, id)): Path<(String, String)>,
    Body(Promotion { revision, canary }): Body<Promotion>,
) -> Result<Json<Written>> {
    Ok(Json(
        commands::promote(&console.apps.hub(&app)?, &user.name, &id, &revision, canary.as_deref())
            .await?
            .into(),
    ))
}
