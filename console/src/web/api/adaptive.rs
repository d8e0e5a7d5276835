//! What adaptive limits do: how one stands now, and its part of a rule's series.

use axum::Json;
use serde::Serialize;
use tidegate_shared::protocol::ByPriority;
use utoipa::ToSchema;

use super::error::Result;
use super::extract::ApiRequest;
use crate::apps::queries::{self, AdaptiveStatus};
use crate::model::AdaptationSums;

#[derive(Serialize, ToSchema)]
pub struct AdaptiveVersions {
    /// The stored rule and then each canary, if it has an adaptive limit and a machine should run it.
    adaptive: Vec<AdaptiveStatus>,
}

/// Each machine finds its own limit, so limits and calls in flight are means for one machine.
#[derive(Serialize, ToSchema)]
pub(super) struct AdaptiveMeasures {
    /// The seconds in which a machine had a limit in force, summed over machines.
    limited_seconds: u64,
    /// The mean limit in those seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<f64>,
    /// The mean calls in flight in those seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    limited_in_flight: Option<f64>,
    /// The seconds in which a machine had none, summed over machines.
    unlimited_seconds: u64,
    /// The mean calls in flight in those seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    unlimited_in_flight: Option<f64>,
    admitted: PriorityCounts,
    lost: PriorityCounts,
}

#[derive(Serialize, ToSchema)]
struct PriorityCounts {
    critical: u64,
    high: u64,
    normal: u64,
    low: u64,
}

impl From<&AdaptationSums> for AdaptiveMeasures {
    fn from(sums: &AdaptationSums) -> Self {
        let counts = |ByPriority { critical, high, normal, low }| PriorityCounts {
            critical,
            high,
            normal,
            low,
        };
        Self {
            limited_seconds: sums.limited.seconds,
            limit: sums.limit(),
            limited_in_flight: sums.limited.mean(),
            unlimited_seconds: sums.unlimited.seconds,
            unlimited_in_flight: sums.unlimited.mean(),
            admitted: counts(sums.admitted),
            lost: counts(sums.lost),
        }
    }
}

/// Say how a rule's adaptive limit stands now
#[utoipa::path(get, path = "/apps/{app}/rules/{id}/adaptive",
    responses((status = OK, body = AdaptiveVersions)))]
pub async fn get_adaptive(request: ApiRequest) -> Result<Json<AdaptiveVersions>> {
    let view = queries::rule(&request.hub()?, &request.id)?;
    Ok(Json(AdaptiveVersions { adaptive: queries::adaptive_status(&view, None) }))
}
