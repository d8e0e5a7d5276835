//! A rule's revisions, rolling back to one, and an app's switch.

use axum::Json;
use axum::response::Response;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::Rule;
use utoipa::ToSchema;

use super::error::Result;
use super::extract::{ApiRequest, Body};
use super::list::{self, List};
use super::shapes::{Answers, Written};
use crate::apps::commands;
use crate::model;
use crate::model::error::Error;

#[derive(Serialize, ToSchema)]
pub struct RevisionList {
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
    responses((status = OK, body = RevisionList)))]
pub async fn list_revisions(request: ApiRequest) -> Result<Response> {
    let (hub, database) = (request.hub()?, &request.console.database);
    let names = database.revision_names(hub.name(), &request.id).await.map_err(Error::from)?;
    if names.is_empty() {
        hub.app().rule(&request.id)?;
    }
    Ok(list::answer("revisions", Revisions { request, names: names.into_iter() }).await?)
}

/// Each may compile to megabytes.
struct Revisions {
    request: ApiRequest,
    names: std::vec::IntoIter<String>,
}

impl List for Revisions {
    type Item = Revision;

    async fn next(&mut self) -> Result<Option<Revision>, Error> {
        let ApiRequest { console, app, id, .. } = &self.request;
        let Some(name) = self.names.next() else { return Ok(None) };
        // If this one was trimmed meanwhile, so were all that are older.
        let found = console.database.revision(app, id, &name).await?;
        Ok(found.map(|model::Revision { revision, rule, author, at }| Revision {
            revision,
            author,
            at,
            rule,
        }))
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// The revision to return to.
    to: String,
    /// The current revision. A deleted rule needs none.
    revision: Option<String>,
}

/// Submit an earlier revision again. A deleted rule returns, disabled
#[utoipa::path(post, path = "/apps/{app}/rules/{id}/rollback",
    request_body = Rollback, responses((status = OK, body = Written)))]
pub async fn roll_back(request: ApiRequest, Body(back): Body<Rollback>) -> Result<Json<Written>> {
    let (hub, database, revision) =
        (request.hub()?, &request.console.database, back.revision.as_deref());
    let outcome =
        commands::roll_back(&hub, database, request.actor(), &request.id, &back.to, revision);
    Ok(Json(outcome.await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AppSwitch {
    /// `on`, `monitor` or `off`.
    #[schema(value_type = crate::schema::SwitchState)]
    state: Switch,
}

#[derive(Serialize, ToSchema)]
pub struct Switched {
    #[schema(value_type = crate::schema::SwitchState)]
    state: Switch,
    /// The switch's version.
    etag: String,
    #[serde(flatten)]
    answers: Answers,
}

/// Set the switch over all of an app's rules and canaries
#[utoipa::path(put, path = "/apps/{app}/switch",
    request_body = AppSwitch, responses((status = OK, body = Switched)))]
pub async fn set_switch(
    request: ApiRequest,
    Body(switch): Body<AppSwitch>,
) -> Result<Json<Switched>> {
    let sent = commands::set_switch(&request.hub()?, request.actor(), switch.state).await?;
    Ok(Json(Switched {
        state: switch.state,
        etag: model::switch_version(switch.state),
        answers: sent.into(),
    }))
}
