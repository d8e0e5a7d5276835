//! The audit trail.

use axum::response::Response;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::{IntoParams, ToSchema};

use super::error::{ApiError, Result};
use super::extract::{ApiRequest, FromQuery, WithQuery, unknown_parameter};
use super::list::{self, List};
use crate::database::{Database, EventFilter};
use crate::model::Event;
use crate::model::error::Error;
use crate::web::answer::PIECE_BYTES;

/// One event can hold two versions of the largest rule.
const EVENTS_AT_ONCE: u32 = 5;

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
pub async fn list_app_events(WithQuery(request, query): WithQuery<AuditQuery>) -> Result<Response> {
    query.list(&request, Some(request.hub()?.name())).await
}

/// List the changes to users, API tokens, webhooks and removed apps, newest first
#[utoipa::path(get, path = "/audit", params(AuditQuery), responses((status = OK, body = EventList)))]
pub async fn list_account_events(
    WithQuery(request, query): WithQuery<AuditQuery>,
) -> Result<Response> {
    query.list(&request, None).await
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
    async fn list(self, request: &ApiRequest, app: Option<&str>) -> Result<Response> {
        let (database, app) = (request.console.database.clone(), app.map(str::to_owned));
        let (left, read) = (self.limit.unwrap_or(100), Vec::new().into_iter());
        let reads_digests = request.user.access.reads_digests();
        let events =
            Events { database, app, reads_digests, query: self, left, read, has_more: true };
        Ok(list::answer("events", events).await?)
    }
}

struct Events {
    database: Database,
    app: Option<String>,
    reads_digests: bool,
    /// Its `before` moves on with each event.
    query: AuditQuery,
    /// How many may still be read.
    left: u32,
    /// With their ids. They wait as text, and only up to one piece of it, for a client may stall.
    read: std::vec::IntoIter<(i64, Box<RawValue>)>,
    has_more: bool,
}

impl List for Events {
    type Item = Box<RawValue>;

    async fn next(&mut self) -> Result<Option<Self::Item>, Error> {
        if self.read.len() == 0 && self.left > 0 && self.has_more {
            let AuditQuery { q, rule_id, before, .. } = &self.query;
            let (app, rule_id) = (self.app.as_deref(), rule_id.as_deref());
            let (search, wanted) =
                (q.as_deref().unwrap_or_default(), self.left.min(EVENTS_AT_ONCE));
            let filter = EventFilter {
                app,
                rule_id,
                search,
                reads_digests: self.reads_digests,
                before: *before,
            };
            let (mut count, mut bytes, mut has_more) = (0, 0, false);
            let keep = |id, event| {
                has_more = count == wanted || bytes > PIECE_BYTES;
                if has_more {
                    return None;
                }
                let text = to_raw_value(&NumberedEvent { id, event }).unwrap_or_default();
                (count, bytes) = (count + 1, bytes + text.get().len());
                Some((id, text))
            };
            self.read = self.database.events(&filter, 0, wanted + 1, keep).await?.into_iter();
            (self.has_more, self.left) = (has_more, self.left - count);
        }
        let next = self.read.next().inspect(|(id, _)| self.query.before = Some(*id));
        Ok(next.map(|(_, text)| text))
    }

    fn last_field(&self) -> Option<(&'static str, Value)> {
        Some(("next", self.query.before.filter(|_| self.has_more).into()))
    }
}
