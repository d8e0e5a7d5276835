//! Stored rules and their switches.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_shared::rule::Rule;
use utoipa::ToSchema;

use super::error::{ApiError, Result};
use super::extract::{ApiRequest, Body, Nothing, WithQuery, present};
use super::shapes::{Machines, Stored, Written};
use super::window::Window;
use crate::apps::commands::{self, RuleRef};
use crate::apps::queries;
use crate::model::{CanaryLimits, GuardSettings};

#[derive(Serialize, ToSchema)]
pub struct RuleList {
    rules: Vec<Stored>,
    /// With a search or paging: how many match, on all pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<usize>,
}

/// List an app's rules, in name order
#[utoipa::path(get, path = "/apps/{app}/rules", params(Window),
    responses((status = OK, body = RuleList)))]
pub async fn list_rules(WithQuery(request, window): WithQuery<Window>) -> Result<Json<RuleList>> {
    let (rules, total) = window.cut(queries::stored_rules(&request.hub()?), |rule| rule.words());
    Ok(Json(RuleList { rules: rules.iter().map(|it| Stored::from(&**it)).collect(), total }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRule {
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
    guard: Option<GuardSettings>,
}

/// Submit a new rule, or push it as a canary
#[utoipa::path(post, path = "/apps/{app}/rules",
    request_body = NewRule, responses((status = CREATED, body = Written)))]
pub async fn add_rule(
    request: ApiRequest,
    Body(new): Body<NewRule>,
) -> Result<(StatusCode, Json<Written>)> {
    let (rule, actor) = (Rule::from_input(&new.rule)?, request.actor());
    let limits = CanaryLimits { ttl_ms: new.ttl_ms, guard: new.guard };
    let outcome = match new.machines.map(Machines::choice).transpose()? {
        None if limits != CanaryLimits::default() => {
            let field = if limits.ttl_ms.is_some() { "ttl_ms" } else { "guard" };
            return Err(ApiError::invalid(field, "is only for a canary; give machines too"));
        }
        None => commands::submit(&request.hub()?, actor, RuleRef::New, rule, new.enabled).await?,
        Some(_) if new.enabled => {
            let why = "cannot go with machines: a canary runs whether or not it is enabled";
            return Err(ApiError::invalid("enabled", why));
        }
        Some(choice) => {
            let hub = request.hub()?;
            commands::push_canary(&hub, actor, RuleRef::New, rule, &choice, limits).await?
        }
    };
    Ok((StatusCode::CREATED, Json(outcome.into())))
}

/// Get a rule
#[utoipa::path(get, path = "/apps/{app}/rules/{id}", responses((status = OK, body = Stored)))]
pub async fn get_rule(request: ApiRequest) -> Result<Json<Stored>> {
    Ok(Json(Stored::from(&*queries::stored_rule(&request.hub()?, &request.id)?)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EditedRule {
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
    request_body = EditedRule, responses((status = OK, body = Written)))]
pub async fn submit_rule(
    request: ApiRequest,
    Body(edit): Body<EditedRule>,
) -> Result<Json<Written>> {
    let subject = RuleRef::Existing { id: &request.id, revision: &edit.revision };
    let (rule, hub) = (Rule::from_input(&edit.rule)?, request.hub()?);
    Ok(Json(commands::submit(&hub, request.actor(), subject, rule, edit.enable).await?.into()))
}

/// Delete a rule that is enabled nowhere
#[utoipa::path(delete, path = "/apps/{app}/rules/{id}", responses((status = OK, body = Written)))]
pub async fn delete_rule(request: ApiRequest, _: Body<Nothing>) -> Result<Json<Written>> {
    Ok(Json(commands::delete_rule(&request.hub()?, request.actor(), &request.id).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    /// Labels alone are stored as a label setting, which also holds for machines that come later.
    /// Without it, the switch is for all machines, and clears their own and the label settings.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Machines, required = false)]
    machines: Option<Value>,
}

/// Enable a rule
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/enable",
    request_body = Switch, responses((status = OK, body = Written)))]
pub async fn enable_rule(request: ApiRequest, Body(switch): Body<Switch>) -> Result<Json<Written>> {
    set_enabled(request, switch, true).await
}

/// Disable a rule, and end its canaries there
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/disable",
    request_body = Switch, responses((status = OK, body = Written)))]
pub async fn disable_rule(
    request: ApiRequest,
    Body(switch): Body<Switch>,
) -> Result<Json<Written>> {
    set_enabled(request, switch, false).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Clearing {
    /// Names, for those machines' own settings, or exactly the labels of a label setting. Without
    /// it, all settings of both kinds.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Machines, required = false)]
    machines: Option<Value>,
}

/// Clear a rule's label settings, or machines' own settings
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/clear",
    request_body = Clearing, responses((status = OK, body = Written)))]
pub async fn clear_settings(
    request: ApiRequest,
    Body(it): Body<Clearing>,
) -> Result<Json<Written>> {
    let choice = it.machines.map(Machines::choice).transpose()?;
    let (hub, actor) = (request.hub()?, request.actor());
    Ok(Json(commands::clear_settings(&hub, actor, &request.id, choice.as_ref()).await?.into()))
}

async fn set_enabled(request: ApiRequest, switch: Switch, to: bool) -> Result<Json<Written>> {
    let choice = switch.machines.map(Machines::choice).transpose()?;
    let (hub, actor) = (request.hub()?, request.actor());
    Ok(Json(commands::set_enabled(&hub, actor, &request.id, to, choice.as_ref()).await?.into()))
}
