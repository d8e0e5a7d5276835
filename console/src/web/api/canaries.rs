//! Canaries.

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidegate_shared::rule::Rule;
use utoipa::ToSchema;

use super::error::Result;
use super::extract::{ApiRequest, Body, FromQuery, Nothing, WithQuery, unknown_parameter};
use super::shapes::{Machines, Written};
use crate::apps::commands::{self, Choice, RuleRef};
use crate::apps::queries::{self, EndedCanary, LiveCanary, RuleView};
use crate::model::{CanaryLimits, GuardSettings};

#[derive(Serialize, ToSchema)]
pub struct AppCanaries {
    canaries: Vec<CanaryOfRule>,
}

#[derive(Serialize, ToSchema)]
struct CanaryOfRule {
    rule_id: String,
    #[serde(flatten)]
    canary: LiveCanary,
}

/// List the canaries of all of an app's rules
#[utoipa::path(get, path = "/apps/{app}/canaries", responses((status = OK, body = AppCanaries)))]
pub async fn list_app_canaries(request: ApiRequest) -> Result<Json<AppCanaries>> {
    let hub = request.hub()?;
    let mut canaries = Vec::new();
    for summary in queries::summaries(&hub, &queries::stored_rules(&hub)) {
        let of_rule = |canary| CanaryOfRule { rule_id: summary.stored.id.clone(), canary };
        canaries.extend(summary.canaries.into_iter().map(of_rule));
    }
    Ok(Json(AppCanaries { canaries }))
}

#[derive(Serialize, ToSchema)]
pub struct CanaryList {
    canaries: Vec<LiveCanary>,
    ended: Vec<EndedCanary>,
}

/// List a rule's canaries, and those that ended lately
#[utoipa::path(get, path = "/apps/{app}/rules/{id}/canary",
    responses((status = OK, body = CanaryList)))]
pub async fn list_canaries(request: ApiRequest) -> Result<Json<CanaryList>> {
    let RuleView { canaries, ended, .. } = queries::rule(&request.hub()?, &request.id)?;
    Ok(Json(CanaryList { canaries, ended }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCanary {
    #[schema(value_type = crate::schema::Rule)]
    rule: Value,
    /// The stored revision that the canary was made from.
    revision: String,
    #[schema(value_type = Machines)]
    machines: Value,
    /// Each agent ends the canary this long after it arrives.
    ttl_ms: Option<u64>,
    guard: Option<GuardSettings>,
}

/// Have chosen machines run another version of a rule
#[utoipa::path(put, path = "/apps/{app}/rules/{id}/canary",
    request_body = NewCanary, responses((status = OK, body = Written)))]
pub async fn push_canary(request: ApiRequest, Body(new): Body<NewCanary>) -> Result<Json<Written>> {
    let subject = RuleRef::Existing { id: &request.id, revision: &new.revision };
    let (rule, choice) = (Rule::from_input(&new.rule)?, Machines::choice(new.machines)?);
    let limits = CanaryLimits { ttl_ms: new.ttl_ms, guard: new.guard };
    let (hub, actor) = (request.hub()?, request.actor());
    Ok(Json(commands::push_canary(&hub, actor, subject, rule, &choice, limits).await?.into()))
}

/// The values of `?machine=`.
pub struct MachineNames(Vec<String>);

impl FromQuery for MachineNames {
    fn from_query(pairs: form_urlencoded::Parse) -> Result<Self> {
        let names = pairs.map(|(name, value)| match &*name {
            "machine" => Ok(value.into_owned()),
            _ => Err(unknown_parameter(&name)),
        });
        names.collect::<Result<_>>().map(Self)
    }
}

/// End a rule's canaries
#[utoipa::path(delete, path = "/apps/{app}/rules/{id}/canary",
    params(("machine" = Option<Vec<String>>, Query, description = "Only on these machines")),
    responses((status = OK, body = Written)))]
pub async fn withdraw_canary(
    WithQuery(request, MachineNames(names)): WithQuery<MachineNames>,
    _: Body<Nothing>,
) -> Result<Json<Written>> {
    let choice = (!names.is_empty()).then_some(Choice::Names(names));
    let (hub, actor) = (request.hub()?, request.actor());
    Ok(Json(commands::withdraw(&hub, actor, &request.id, choice.as_ref()).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Promotion {
    /// The stored revision that the canary is to replace.
    revision: String,
    /// The canary's token, needed if the rule's canaries differ.
    canary: Option<String>,
}

/// Submit a canary to every machine, and enable the rule if it was disabled
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/canary/promote",
    request_body = Promotion, responses((status = OK, body = Written)))]
pub async fn promote_canary(
    request: ApiRequest,
    Body(new): Body<Promotion>,
) -> Result<Json<Written>> {
    let (hub, actor, canary) = (request.hub()?, request.actor(), new.canary.as_deref());
    Ok(Json(commands::promote(&hub, actor, &request.id, &new.revision, canary).await?.into()))
}
