//! An app as a whole, its agent tokens and its behaviours.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::Action;

use super::FEW_OFFLINE;
use crate::fleet::{Hub, Live, Machine};
use crate::model::behavior_version;
use crate::model::error::{Error, Result};

#[derive(serde::Serialize, utoipa::ToSchema)]
pub(crate) struct AppSummary {
    pub name: String,
    /// How many machines the console knows.
    pub machines: usize,
    /// How many of them are connected.
    pub online: usize,
    /// How many may be running, for pages: all but the many that a deploy has shut down.
    #[serde(skip)]
    pub running: usize,
    pub rules: usize,
    /// How many rules are enabled on any machine, and have not expired.
    pub enabled: usize,
    /// `on`, `monitor` or `off`.
    #[schema(value_type = crate::schema::SwitchState)]
    pub switch: Switch,
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub(crate) struct TokenView {
    pub id: String,
    pub author: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// How many agents are connected with it.
    pub agents: usize,
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub(crate) struct BehaviorView {
    pub name: String,
    #[schema(value_type = crate::schema::Action)]
    pub action: Action,
    /// The names of the stored rules that answer with it.
    pub used_by: Vec<String>,
    /// The names of the rules that have a canary which does.
    pub used_by_canaries: BTreeSet<String>,
    #[serde(rename = "etag")]
    pub version: String,
}

impl BehaviorView {
    /// Its rules and canaries, as a page names them.
    pub fn users(&self) -> Vec<String> {
        let canaries = self.used_by_canaries.iter().map(|rule| format!("a canary of {rule}"));
        self.used_by.iter().cloned().chain(canaries).collect()
    }
}

pub(crate) fn app(hub: &Hub) -> AppSummary {
    let running = |live: &Live| {
        let stopped = live.machines.values().filter(|machine| machine.has_stopped()).count();
        let is_deploy = (FEW_OFFLINE + 1..live.machines.len()).contains(&stopped);
        live.machines.len() - if is_deploy { stopped } else { 0 }
    };
    hub.read(|live| AppSummary {
        running: running(live),
        name: hub.name().to_owned(),
        machines: live.machines.len(),
        online: live.machines.values().filter(|machine| machine.is_online()).count(),
        rules: live.app.rules.len(),
        switch: live.app.switch,
        enabled: live.app.rules.values().filter(|stored| stored.is_in_force()).count(),
    })
}

/// An app's agent tokens, oldest first.
pub(crate) fn agent_tokens(hub: &Hub) -> Vec<TokenView> {
    hub.read(|live| {
        let mut agents = BTreeMap::<&str, usize>::new();
        for process in live.machines.values().flat_map(|machine| &machine.processes) {
            *agents.entry(&process.token_id).or_default() += 1;
        }
        let mut tokens = Vec::from_iter(live.app.tokens.values().map(|token| TokenView {
            id: token.id.clone(),
            author: token.author.clone(),
            created_at: token.created_at,
            agents: agents.get(token.id.as_str()).copied().unwrap_or(0),
        }));
        tokens.sort_by_key(|token| token.created_at);
        tokens
    })
}

impl TokenView {
    /// The machines that would lose the console with it, each with its state in words.
    pub fn machines(&self, hub: &Hub) -> Vec<(String, &'static str)> {
        let id = self.id.as_str();
        let state = |machine: &Machine| match machine.record.token_id.as_str() {
            _ if machine.is_online() => {
                machine.processes.iter().any(|it| it.token_id == id).then_some("online")
            }
            "" => Some("offline, and may use it"),
            last => (last == id).then_some("offline"),
        };
        hub.read(|live| {
            live.machines.iter().filter_map(|(name, it)| Some((name.clone(), state(it)?))).collect()
        })
    }
}

/// An app's behaviours, in name order.
pub(crate) fn behaviors(hub: &Hub) -> Vec<BehaviorView> {
    let app = hub.app();
    let mut users = BTreeMap::<&str, Vec<String>>::new();
    for rule in app.rules.values().filter_map(|stored| stored.rule.as_ref()) {
        if let Some(name) = rule.behavior() {
            users.entry(name).or_default().push(rule.name.clone());
        }
    }
    let (canaries, mut tried) =
        (hub.read(Live::canary_contents), BTreeMap::<_, BTreeSet<_>>::new());
    for (name, rule) in canaries.iter().filter_map(|rule| Some((rule.behavior()?, rule))) {
        tried.entry(name).or_default().insert(rule.name.clone());
    }
    let view = |(name, action): (&String, &Arc<Action>)| BehaviorView {
        name: name.clone(),
        action: Action::clone(action),
        used_by: users.remove(name.as_str()).unwrap_or_default(),
        used_by_canaries: tried.remove(name.as_str()).unwrap_or_default(),
        version: behavior_version(action),
    };
    app.behaviors.iter().map(view).collect()
}

pub(crate) fn behavior(hub: &Hub, name: &str) -> Result<BehaviorView> {
    let found = behaviors(hub).into_iter().find(|behavior| behavior.name == name);
    found.ok_or_else(|| Error::not_found("behaviour", name))
}
