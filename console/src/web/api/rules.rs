//! Stored rules and their switches.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_shared::rule::Rule;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::{ApiError, Result};
use super::extract::{Body, Nothing, Path, present};
use super::shapes::{Machines, Stored, Written};
use super::window::{PathAndWindow, Window};
use crate::Console;
use crate::accounts::sessions::User;
use crate::apps::commands::{self, RuleRef};
use crate::apps::queries;
use crate::model::{CanaryLimits, Guard};

pub(super) fn routes() -> OpenApiRouter<Console> {
    OpenApiRouter::new()
        .routes(routes!(list_rules, add_rule))
        .routes(routes!(get_rule, submit_rule, delete_rule))
        .routes(routes!(enable_rule))
        .routes(routes!(disable_rule))
}

#[derive(Serialize, ToSchema)]
struct RuleList {
    rules: Vec<Stored>,
    /// With a search or paging: how many match, on all pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<usize>,
}

/// List an app's rules, in name order
#[utoipa::path(get, path = "/apps/{app}/rules", params(("app" = String, Path), Window),
    responses((status = OK, body = RuleList)))]
async fn list_rules(
    State(console): State<Console>,
    PathAndWindow(app, window): PathAndWindow<String>,
) -> Result<Json<RuleList>> {
    let (rules, total) =
        window.cut(queries::stored_rules(&console.apps.hub(&app)?), |stored| stored.words());
    Ok(Json(RuleList { rules: rules.iter().map(|it| Stored::from(&**it)).collect(), total }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewRule {
    #[schema(value_type = crate::schema::Rule)]
    rule: Value,
    #[serde(default)]
    enabled: bool,
    /// Makes the rule a canary on these machines, and stores only its name.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Machines, required = false)]
    machines: Option<Value>,
    /// Each agent ends the canary this long after it arrives.
    ttl_ms: Option<u64>,
    guard: Option<Guard>,
}

/// Submit a new rule, or push it as a canary
#[utoipa::path(post, path = "/apps/{app}/rules", params(("app" = String, Path)),
    request_body = NewRule, responses((status = CREATED, body = Written)))]
async fn add_rule(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path(app): Path<String>,
    Body(new): Body<NewRule>,
) -> Result<(StatusCode, Json<Written>)> {
    let rule = Rule::from_json(&new.rule)?;
    let limits = CanaryLimits { ttl_ms: new.ttl_ms, guard: new.guard };
    let outcome = match new.machines.map(Machines::choice).transpose()? {
        None if limits != CanaryLimits::default() => {
            let field = if limits.ttl_ms.is_some() { "ttl_ms" } else { "guard" };
            return Err(ApiError::invalid(field, "is only for a canary; give machines too"));
        }
        None => {
            commands::submit(&console.apps.hub(&app)?, &user.name, RuleRef::New, rule, new.enabled)
                .await?
        }
        Some(_) if new.enabled => {
            let why = "cannot go with machines: a canary runs whether or not it is enabled";
            return Err(ApiError::invalid("enabled", why));
        }
        Some(choice) => {
            commands::push_canary(
                &console.apps.hub(&app)?,
                &user.name,
                RuleRef::New,
                rule,
                &choice,
                limits,
            )
            .await?
        }
    };
    Ok((StatusCode::CREATED, Json(outcome.into())))
}

/// Get a rule
#[utoipa::path(get, path = "/apps/{app}/rules/{id}",
    params(("app" = String, Path), ("id" = String, Path)),
    responses((status = OK, body = Stored)))]
async fn get_rule(
    State(console): State<Console>,
    Path((app, id)): Path<(String, String)>,
) -> Result<Json<Stored>> {
    Ok(Json(Stored::from(&*queries::stored_rule(&console.apps.hub(&app)?, &id)?)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct EditedRule {
    #[schema(value_type = crate::schema::Rule)]
    rule: Value,
    /// The revision that the edit started from.
    revision: String,
    /// Also enables the rule for all machines.
    #[serde(default)]
    enable: bool,
}

/// Submit a new revision to every machine
#[utoipa::path(put, path = "/apps/{app}/rules/{id}",
    params(("app" = String, Path), ("id" = String, Path)),
    request_body = EditedRule, responses((status = OK, body = Written)))]
async fn submit_rule(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path((app, id)): Path<(String, String)>,
    Body(edit): Body<EditedRule>,
) -> Result<Json<Written>> {
    let subject = RuleRef::Existing { id: &id, revision: &edit.revision };
    let rule = Rule::from_json(&edit.rule)?;
    Ok(Json(
        commands::submit(&console.apps.hub(&app)?, &user.name, subject, rule, edit.enable)
            .await?
            .into(),
    ))
}

/// Delete a rule that is enabled nowhere
#[utoipa::path(delete, path = "/apps/{app}/rules/{id}",
    params(("app" = String, Path), ("id" = String, Path)),
    responses((status = OK, body = Written)))]
async fn delete_rule(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path((app, id)): Path<(String, String)>,
    _: Body<Nothing>,
) -> Result<Json<Written>> {
    Ok(Json(commands::delete_rule(&console.apps.hub(&app)?, &user.name, &id).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Switch {
    /// Without it, the switch is for all machines, and clears their own settings.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Machines, required = false)]
    machines: Option<Value>,
}

/// Enable a rule
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/enable",
    params(("app" = String, Path), ("id" = String, Path)),
    request_body = Switch, responses((status = OK, body = Written)))]
async fn enable_rule(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path((app, id)): Path<(String, String)>,
    Body(switch): Body<Switch>,
) -> Result<Json<Written>> {
    let choice = switch.machines.map(Machines::choice).transpose()?;
    Ok(Json(
        commands::set_enabled(&console.apps.hub(&app)?, &user.name, &id, true, choice.as_ref())
            .await?
            .into(),
    ))
}

/// Disable a rule, and end its canaries there
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/disable",
    params(("app" = String, Path), ("id" = String, Path)),
    request_body = Switch, responses((status = OK, body = Written)))]
async fn disable_rule(
    State(console): State<Console>,
    Extension(user): Extension<User>,
    Path((app, id)): Path<(String, String)>,
    Body(switch): Body<Switch>,
) -> Result<Json<Written>> {
    let choice = switch.machines.map(Machines::choice).transpose()?;
    Ok(Json(
        commands::set_enabled(&console.apps.hub(&app)?, &user.name, &id, false, choice.as_ref())
            .await?
            .into(),
    ))
}
