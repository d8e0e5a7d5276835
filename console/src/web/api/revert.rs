//! Undoing an event of an app's audit trail.

use std::collections::BTreeSet;

use axum::Json;
use serde::Serialize;
use serde_json::{Value, json};
use tidegate_shared::protocol::Switch;
use utoipa::ToSchema;

use super::error::Result;
use super::extract::{ApiRequest, Body, Nothing};
use super::shapes::Answers;
use crate::apps::commands::{self, Obstacle, RuleStep, Undoing, Verb, verb_of};
use crate::model::{Actor, Intent};

/// What undoing an event does.
#[derive(Serialize, ToSchema)]
pub struct UndoPlan {
    /// Stands for exactly these changes. Send it as `If-Match`.
    etag: String,
    /// Why nothing can be undone, if that is so.
    refusal: Option<String>,
    /// The later changes that stand in the way.
    obstacles: Vec<Obstacle>,
    rules: Vec<UndoneRule>,
    behaviors: Vec<UndoneBehavior>,
    /// The state that the app's switch returns to, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<crate::schema::SwitchState>)]
    switch: Option<Switch>,
}

#[derive(Serialize, ToSchema)]
struct UndoneRule {
    id: String,
    name: String,
    verb: Verb,
    /// Whether it will have expired, and so will not be enforced.
    expired: bool,
    /// The machines on which its canary ends.
    ends_canaries_on: BTreeSet<String>,
    /// If it is removed: the rules that stay, and depend on it.
    dependents: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct UndoneBehavior {
    name: String,
    verb: Verb,
    /// As it will be.
    #[schema(value_type = Option<Object>, required)]
    action: Value,
}

#[derive(Serialize, ToSchema)]
pub struct Undone {
    #[serde(flatten)]
    plan: UndoPlan,
    #[serde(flatten)]
    answers: Answers,
}

/// See what undoing an event would do, and what stands in its way
#[utoipa::path(get, path = "/apps/{app}/audit/{id}/undo", responses((status = OK, body = UndoPlan)))]
pub async fn preview_undo(request: ApiRequest) -> Result<Json<UndoPlan>> {
    let actor = Actor { name: &request.user.name, intent: Intent::DryRun };
    let (hub, database) = (request.hub()?, &request.console.database);
    Ok(Json(commands::undo(&hub, database, actor, &request.id).await?.into()))
}

/// Undo an event, or all the changes of a rules file, in one transaction and one push
#[utoipa::path(post, path = "/apps/{app}/audit/{id}/undo", responses((status = OK, body = Undone)))]
pub async fn undo_event(request: ApiRequest, _: Body<Nothing>) -> Result<Json<Undone>> {
    let (hub, database) = (request.hub()?, &request.console.database);
    let mut undone = commands::undo(&hub, database, request.actor(), &request.id).await?;
    let answers = std::mem::take(&mut undone.delivery).into();
    Ok(Json(Undone { plan: undone.into(), answers }))
}

impl From<Undoing> for UndoPlan {
    fn from(undoing: Undoing) -> Self {
        let (refusal, now) = (undoing.refusal(), std::time::SystemTime::now());
        let Undoing { mut rules, mut behaviors, switch, obstacles, version, .. } = undoing;
        if refusal.is_some() {
            (rules, behaviors) = Default::default();
        }
        let rule = |RuleStep { id, name, sides, canary_ended_on, dependents }| {
            let content = sides[1].as_ref().and_then(|stored| stored.rule.as_ref());
            let (verb, expired) = (verb_of(&sides), content.is_some_and(|it| it.has_expired(now)));
            UndoneRule { id, name, verb, expired, ends_canaries_on: canary_ended_on, dependents }
        };
        let behaviors = behaviors.into_iter().map(|(name, sides)| UndoneBehavior {
            name,
            verb: verb_of(&sides),
            action: json!(sides[1]),
        });
        Self {
            etag: version,
            refusal,
            obstacles,
            rules: rules.into_iter().map(rule).collect(),
            behaviors: behaviors.collect(),
            switch: switch.map(|[_, then]| then),
        }
    }
}
