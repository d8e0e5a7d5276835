//! What was measured: series, the busiest lists, and which rules a call would meet.

use axum::Json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tidegate_shared::description::Description;
use utoipa::{IntoParams, ToSchema};

use super::adaptive::AdaptiveMeasures;
use super::error::Result;
use super::extract::{ApiRequest, Body, WithQuery, parse};
use crate::apps::queries::{self, Busiest, Explanation, TimeRange, Values, timestamp};
use crate::model::Sample;
use crate::traffic::TrafficScope;
use crate::web::digests::label_values;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// An RFC 3339 time. By default, an hour before `to`.
    from: Option<String>,
    /// An RFC 3339 time. By default, now.
    to: Option<String>,
    /// Only this machine's calls, which are kept for at most an hour.
    machine: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Where {
    /// Only this machine's calls.
    machine: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Stats {
    #[serde(flatten)]
    totals: Measures,
    /// The range in whole steps, as far as it is kept.
    #[schema(value_type = String, format = DateTime)]
    from: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    to: Timestamp,
    step_ms: i64,
    /// Reports for this moment and later ones may still be on their way.
    #[schema(value_type = String, format = DateTime)]
    complete_until: Timestamp,
    /// Those that have lately fallen silent without stopping. Their calls are added once they are back.
    silent_machines: Vec<String>,
    /// Oldest first. A step that is left out is unknown, and one without calls has zeros.
    series: Vec<Step>,
}

#[derive(Serialize, ToSchema)]
struct Step {
    #[schema(value_type = String, format = DateTime)]
    at: Timestamp,
    #[serde(flatten)]
    measures: Measures,
}

#[derive(Serialize, ToSchema)]
struct Measures {
    /// How many seconds agents have reported. A rate is a count over this.
    heard_seconds: i64,
    admitted: u64,
    refused: u64,
    /// What monitors would have refused. They cannot tell that of an adaptive limit, so a rule with
    /// one has null in place of 0.
    #[schema(required)]
    would_refuse: Option<u64>,
    /// The calls whose end an agent saw.
    answered: u64,
    /// Those of them that failed.
    errors: u64,
    /// Their mean time.
    #[serde(skip_serializing_if = "Option::is_none")]
    latency_ms: Option<f64>,
    /// The highest reading on any machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    heap_mb: Option<f32>,
    /// The highest reading on any machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_percent: Option<f32>,
    /// Of a rule, while a machine ran it with an adaptive limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    adaptive: Option<AdaptiveMeasures>,
}

impl Measures {
    fn new(sample: &Sample, heard_seconds: i64) -> Self {
        Self {
            heard_seconds,
            admitted: sample.counts.admitted,
            refused: sample.counts.refused,
            would_refuse: Some(sample.counts.would_refuse)
                .filter(|calls| *calls > 0 || sample.adaptation.is_none()),
            answered: sample.answers.calls,
            errors: sample.answers.errors,
            latency_ms: sample.latency_ms(),
            heap_mb: sample.heap_mb,
            cpu_percent: sample.cpu_percent,
            adaptive: sample.adaptation.as_deref().map(AdaptiveMeasures::from),
        }
    }
}

/// Get the series of all of an app's calls, or of one machine's
#[utoipa::path(get, path = "/apps/{app}/stats", params(Which),
    responses((status = OK, body = Stats)))]
pub async fn get_app_stats(WithQuery(request, which): WithQuery<Which>) -> Result<Json<Stats>> {
    stats(&request, None, which).await
}

/// Get the series of the calls that a rule matched
#[utoipa::path(get, path = "/apps/{app}/rules/{id}/stats", params(Which),
    responses((status = OK, body = Stats)))]
pub async fn get_rule_stats(WithQuery(request, which): WithQuery<Which>) -> Result<Json<Stats>> {
    stats(&request, Some(&request.id), which).await
}

async fn stats(request: &ApiRequest, rule: Option<&str>, which: Which) -> Result<Json<Stats>> {
    let range = TimeRange::parse(which.from.as_deref(), which.to.as_deref())?;
    let scope = TrafficScope { rule, machine: which.machine.as_deref() };
    let hub = request.hub()?;
    let steps = queries::steps(&hub, &request.console.history, scope, range).await?;
    let mut totals = Sample::default();
    steps.points.values().for_each(|sample| totals.merge(sample));
    let step = |(at, sample): (&i64, &Sample)| Step {
        at: timestamp(*at),
        measures: Measures::new(sample, steps.heard.get(at).copied().unwrap_or(0)),
    };
    let silent = hub.silent_machines(scope.machine, range.to);
    Ok(Json(Stats {
        totals: Measures::new(&totals, steps.heard.values().sum()),
        complete_until: timestamp(hub.traffic().settled(scope.machine).min(steps.seconds.end)),
        silent_machines: silent.into_keys().collect(),
        from: timestamp(steps.seconds.start),
        to: timestamp(steps.seconds.end),
        step_ms: steps.step * 1_000,
        series: steps.points.iter().map(step).collect(),
    }))
}

/// List the busiest routes, methods, callers and clients of the last 10 seconds
#[utoipa::path(get, path = "/apps/{app}/busiest", params(Where),
    responses((status = OK, body = Busiest)))]
pub async fn get_busiest(WithQuery(request, query): WithQuery<Where>) -> Result<Json<Busiest>> {
    Ok(Json(queries::busiest(&request.hub()?, query.machine.as_deref())?))
}

/// List a per-key rule's busiest and most refused values of the last minute
#[utoipa::path(get, path = "/apps/{app}/rules/{id}/values",
    responses((status = OK, body = Values)))]
pub async fn get_values(request: ApiRequest) -> Result<Json<Values>> {
    let values = queries::values(&request.hub()?, &request.id)?;
    Ok(Json(label_values(values, &request.id, &request.user.access)))
}

/// Say which rules match a described call, and why the others do not
#[utoipa::path(post, path = "/apps/{app}/explain",
    request_body(content = crate::schema::Call, description = "A call as for `/v1/check`, and optionally `machine`"),
    responses((status = OK, body = Explanation)))]
pub async fn explain(
    request: ApiRequest,
    Body(mut call): Body<Map<String, Value>>,
) -> Result<Json<Explanation>> {
    let machine: Option<String> = parse(call.remove("machine").unwrap_or_default(), "machine")?;
    let (call, hub) = (Description::from_json(&call.into())?, request.hub()?);
    Ok(Json(queries::explain(&hub, &request.console.database, &call, machine.as_deref()).await?))
}
