//! Machines, and what they report.

use axum::Json;
use axum::response::Response;
use serde::Serialize;
use serde_json::Value;
use tidegate_shared::protocol::BreakerState;
use utoipa::ToSchema;

use super::error::Result;
use super::extract::{ApiRequest, Body, Nothing, WithQuery};
use super::list::{self, List};
use super::shapes::Deleted;
use super::window::Window;
use crate::apps::commands;
use crate::apps::queries::{self, MachineView, RuleOnMachine, Runs};
use crate::fleet::Hub;
use crate::model::error::Error;

#[derive(Serialize, ToSchema)]
struct MachineList {
    machines: Vec<Machine>,
    /// With a search or paging: how many match, on all pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Machine {
    #[serde(flatten)]
    machine: MachineView,
    /// Its version, for forgetting it.
    etag: String,
    /// As the agent reports them, so empty while it is offline.
    rules: Vec<HeldRule>,
}

#[derive(Serialize, ToSchema)]
struct HeldRule {
    id: String,
    name: String,
    /// `stored` or `canary`.
    source: &'static str,
    /// Whether the machine runs it. It does not while the app's switch is off.
    enabled: bool,
    /// Present if it would, were the rule not past its `expires_at` by the agent's clock.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    expired: bool,
    /// The canary's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    canary: Option<String>,
    /// The older revision that the machine holds in place of the stored one.
    #[serde(skip_serializing_if = "Option::is_none")]
    kept: Option<String>,
    /// Why it cannot run the stored one.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// What keeps the rule from doing all that it says on this machine.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notices: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    breakers: Vec<Breaker>,
    /// Present if one of its cluster limits has lost its keeper.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    fallback: bool,
    /// The calls at once that its adaptive limit allows, while one is in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    adaptive_limit: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Breaker {
    /// Its position among the rule's limits.
    limit: usize,
    /// `state` is `closed`, `open`, or `recovering` with `phase` and `phases`.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    state: BreakerState,
}

impl From<RuleOnMachine> for HeldRule {
    fn from(rule: RuleOnMachine) -> Self {
        let (enabled, adaptive_limit) = (rule.is_enforced(), rule.adaptive_limit());
        let (source, canary, kept) = match rule.runs {
            Runs::Canary { token } => ("canary", Some(token), None),
            Runs::Older { revision } => ("stored", None, Some(revision)),
            Runs::Stored | Runs::Nothing | Runs::Unknown => ("stored", None, None),
        };
        let breakers = rule.breakers.iter().map(|it| Breaker { limit: it.limit, state: it.state });
        Self {
            id: rule.id,
            name: rule.name,
            source,
            enabled,
            expired: rule.expired,
            canary,
            kept,
            error: rule.error,
            notices: rule.notices,
            breakers: breakers.collect(),
            fallback: rule.is_on_fallback,
            adaptive_limit,
        }
    }
}

/// List an app's machines, with the rules that each one reports
#[utoipa::path(get, path = "/apps/{app}/machines", params(Window),
    responses((status = OK, body = MachineList)))]
pub async fn list_machines(WithQuery(request, window): WithQuery<Window>) -> Result<Response> {
    let hub = request.hub()?;
    let (machines, total) = window.cut(queries::machines(&hub), MachineView::words);
    Ok(list::answer("machines", Fleet { hub, machines: machines.into_iter(), total }).await?)
}

/// Every rule of every machine can be a million entries.
struct Fleet {
    hub: Hub,
    machines: std::vec::IntoIter<MachineView>,
    total: Option<usize>,
}

impl List for Fleet {
    type Item = Machine;

    async fn next(&mut self) -> Result<Option<Machine>, Error> {
        let with_rules = |listed| queries::machines_with_rules(&self.hub, vec![listed]).pop();
        Ok(self.machines.find_map(with_rules).map(|(machine, rules)| Machine {
            etag: self.hub.app().machine_version(&machine.name),
            machine,
            rules: rules.into_iter().map(HeldRule::from).collect(),
        }))
    }

    fn last_field(&self) -> Option<(&'static str, Value)> {
        Some(("total", self.total?.into()))
    }
}

/// Forget an offline machine and its own settings
#[utoipa::path(delete, path = "/apps/{app}/machines/{name}",
    responses((status = OK, body = Deleted)))]
pub async fn forget_machine(request: ApiRequest, _: Body<Nothing>) -> Result<Json<Deleted>> {
    commands::forget_machine(&request.hub()?, request.actor(), &request.id).await?;
    Ok(Json(Deleted { deleted: request.id }))
}
