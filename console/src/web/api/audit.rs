//! The audit trail.

use axum::Json;
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use super::error::{ApiError, Result};
use super::extract::{FromQuery, WithQuery, unknown_parameter};
use crate::Console;
use crate::database::EventFilter;
use crate::model::Event;
use crate::model::error::Error;

#[derive(Default, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// Words that must all occur in an event.
    q: Option<String>,
    rule_id: Option<String>,
    /// The `next` of the previous page.
    before: Option<i64>,
    /// 1 to 1,000. By default, 100.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct EventList {
    /// Newest first.
    events: Vec<NumberedEvent>,
    /// The `before` of the next page, or null on the last.
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct NumberedEvent {
    id: i64,
    #[serde(flatten)]
    event: Event,
}

/// List an app's changes, newest first
#[utoipa::path(get, path = "/apps/{app}/audit", params(AuditQuery),
    responses((status = OK, body = EventList)))]
pub async fn list_app_events(
    WithQuery(request, query): WithQuery<AuditQuery>,
) -> Result<Json<EventList>> {
    query.list(&request.console, Some(request.hub()?.name())).await
}

/// List the changes to users, API tokens, webhooks and removed apps, newest first
#[utoipa::path(get, path = "/audit", params(AuditQuery), responses((status = OK, body = EventList)))]
pub async fn list_account_events(
    WithQuery(request, query): WithQuery<AuditQuery>,
) -> Result<Json<EventList>> {
    query.list(&request.console, None).await
}

impl FromQuery for AuditQuery {
    fn from_query(pairs: form_urlencoded::Parse) -> Result<Self> {
        let mut query = Self::default();
        for (name, value) in pairs {
            let refuse = |why| ApiError::invalid(&*name, why);
            match &*name {
                "q" => query.q = Some(value.into()),
                "rule_id" => query.rule_id = Some(value.into()),
                "before" => {
                    let id = value.parse().ok();
                    query.before = Some(id.ok_or_else(|| refuse("must be an event's id"))?);
                }
                "limit" => {
                    let limit = value.parse().ok().filter(|limit| (1..=1_000).contains(limit));
                    query.limit = Some(limit.ok_or_else(|| refuse("must be from 1 to 1,000"))?);
                }
                _ => return Err(unknown_parameter(&name)),
            }
        }
        Ok(query)
    }
}

impl AuditQuery {
    async fn list(self, console: &Console, app: Option<&str>) -> Result<Json<EventList>> {
        let (rule_id, search) = (self.rule_id.as_deref(), self.q.as_deref().unwrap_or_default());
        let filter = EventFilter { app, rule_id, search, before: self.before };
        let limit = self.limit.unwrap_or(100);
        let mut events =
            console.database.events(&filter, 0, limit + 1).await.map_err(Error::from)?;
        let has_more = events.len() > limit as usize;
        events.truncate(limit as usize);
        let next = events.last().filter(|_| has_more).map(|(id, _)| *id);
        let events = events.into_iter().map(|(id, event)| NumberedEvent { id, event }).collect();
        Ok(Json(EventList { events, next }))
    }
}
