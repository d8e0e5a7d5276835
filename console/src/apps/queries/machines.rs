//! Machines, and what each one runs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use tidegate_shared::file::LabelSetting;
use tidegate_shared::protocol::cluster::Usage;
use tidegate_shared::protocol::{BreakerReport, Switch};

use super::proxies::{ProxyAdvice, reads_ip};
use crate::fleet::{Activity, Hub, Live, Machine, Process};
use crate::model::{AdaptationSums, StoredRule};

/// More offline machines than this are counted, and not named: a deploy leaves every old pod behind.
pub(crate) const FEW_OFFLINE: usize = 3;

#[derive(serde::Serialize, utoipa::ToSchema)]
pub(crate) struct MachineView {
    pub name: String,
    pub online: bool,
    /// Present if it is offline because its agent was shut down. Otherwise it may still be running.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub stopped: bool,
    /// Whether every live process of this name holds the latest snapshot and rejects none of it.
    pub in_sync: bool,
    /// Present if it is offline, and the console is refusing the token of a client with its name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub refused: bool,
    /// Whether several live processes use this name.
    pub name_clash: bool,
    /// The app's switch as the machine reports it, `on`, `monitor` or `off`. Null if unknown.
    #[schema(value_type = Option<crate::schema::SwitchState>, required)]
    pub switch: Option<Switch>,
    /// Present if a store keeps its cluster limits, in place of the console.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub cluster_store: bool,
    /// Peers that forward most of its calls for other clients, and that it does not trust.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schema(value_type = Vec<String>, required = false)]
    pub untrusted_proxies: BTreeSet<IpAddr>,
    /// The client that sends nearly all of its calls.
    #[serde(skip)]
    pub sole_client: Option<IpNet>,
    pub labels: BTreeMap<String, String>,
    /// The agent's release.
    pub version: String,
    #[schema(value_type = String, format = DateTime)]
    pub last_seen: Timestamp,
}

/// One rule on one machine.
pub(crate) struct RuleOnMachine {
    pub id: String,
    pub name: String,
    /// The version that the agent reports.
    pub runs: Runs,
    /// Whether the agent enforces that version. A canary needs no switch for that.
    pub active: bool,
    /// The app's switch as the agent reports it, which overrules `active`.
    pub switch: Switch,
    /// Whether it would, were that version not past its `expires_at` by the agent's clock.
    pub expired: bool,
    /// The stored switch for this machine, whether or not it has arrived.
    pub enabled: bool,
    /// Whether `enabled` is the machine's own setting, not the rule's.
    pub own_setting: bool,
    /// The label setting that holds for it, unless its own does.
    pub label_setting: Option<LabelSetting>,
    /// Whether the machine is online and holds this rule as it is stored.
    pub in_sync: bool,
    /// Why the agent cannot run the stored rule.
    pub error: Option<String>,
    pub notices: Vec<String>,
    pub breakers: Vec<BreakerReport>,
    /// Whether one of its cluster limits has lost its keeper.
    pub is_on_fallback: bool,
    pub usage: Vec<Usage>,
    /// What its adaptive limit did in the latest second, if that was reported.
    pub adaptation: Option<AdaptationSums>,
    pub serves_gateway: bool,
    pub activity: Activity,
}

/// The version of a rule that a machine holds.
#[derive(PartialEq, Eq)]
pub(crate) enum Runs {
    /// It is offline, or has not yet reported a snapshot of this console.
    Unknown,
    /// It has no version: the rule is only a canary elsewhere, has not arrived, or was rejected.
    Nothing,
    Stored,
    Canary {
        token: String,
    },
    /// It rejected the stored revision and kept this one, or has yet to get the stored one.
    Older {
        revision: String,
    },
}

/// An app's machines, in name order.
pub(crate) fn machines(hub: &Hub) -> Vec<MachineView> {
    hub.read(|live| live.machines.values().map(|machine| MachineView::of(live, machine)).collect())
}

/// Removes a list's offline machines unless they are few, and returns how many it removed.
pub(crate) fn take_many_offline<T>(list: &mut Vec<T>, is_offline: impl Fn(&T) -> bool) -> usize {
    let all = list.len();
    if list.iter().filter(|it| is_offline(it)).count() > FEW_OFFLINE {
        list.retain(|it| !is_offline(it));
    }
    all - list.len()
}

/// Some of an app's machines, each with the rules that it holds or has rejected, in name order.
pub(crate) fn machines_with_rules(
    hub: &Hub,
    machines: Vec<MachineView>,
) -> Vec<(MachineView, Vec<RuleOnMachine>)> {
    let with_rules = |listed: MachineView, live: &Live| {
        let machine = live.machines.get(&listed.name)?;
        let mut rules: Vec<_> = (live.app.rules.values())
            .map(|stored| RuleOnMachine::of(live, machine, stored))
            .filter(|it| it.error.is_some() || !matches!(it.runs, Runs::Unknown | Runs::Nothing))
            .collect();
        rules.sort_by(|a, b| a.name.cmp(&b.name));
        Some((MachineView::of(live, machine), rules))
    };
    // One machine at a time, so that a large fleet holds up no push.
    machines.into_iter().filter_map(|it| hub.read(|live| with_rules(it, live))).collect()
}

impl MachineView {
    /// What a search looks through: its name, labels, release and state.
    pub fn words(&self) -> String {
        let labels =
            Vec::from_iter(self.labels.iter().map(|(key, value)| format!("{key}={value}")));
        let state = match (self.online, self.in_sync) {
            (false, _) if self.stopped => "offline stopped",
            (false, _) if self.refused => "offline token refused",
            (false, _) => "offline",
            (true, false) => "online out of sync",
            (true, true) => "online",
        };
        let clash = if self.name_clash { "name clash" } else { "" };
        format!("{} {} {} {state} {clash}", self.name, labels.join(" "), self.version)
    }

    pub(super) fn of(live: &Live, machine: &Machine) -> Self {
        Self {
            name: machine.record.name.clone(),
            online: machine.is_online(),
            stopped: machine.has_stopped(),
            in_sync: machine.is_in_sync(live.sequence()),
            refused: machine.is_refused(),
            name_clash: machine.processes.len() > 1,
            switch: machine.switch(),
            cluster_store: machine.reports().any(|report| report.has_cluster_store),
            untrusted_proxies: machine.untrusted_proxies(),
            sole_client: machine.sole_client(),
            labels: machine.record.labels.clone(),
            version: machine.record.version.clone(),
            last_seen: machine.record.last_seen,
        }
    }
}

/// For a page about a rule that reads `ip`. What headers prove comes before what is only likely.
pub(crate) fn proxy_advice<'a>(
    machines: impl Iterator<Item = &'a MachineView> + Clone,
) -> Option<ProxyAdvice> {
    ProxyAdvice::of_proxies(
        machines.clone().flat_map(|it| &it.untrusted_proxies).copied().collect(),
    )
    .or_else(|| ProxyAdvice::of_sole_clients(machines.filter_map(|it| it.sole_client)))
}

impl RuleOnMachine {
    pub(super) fn of(live: &Live, machine: &Machine, stored: &StoredRule) -> Self {
        let (id, name) = (&stored.id, &machine.record.name);
        // Of processes that share a name, show the one that most needs attention.
        let process = (machine.processes.iter())
            .max_by_key(|process| (process.canary(id).is_some(), !process.holds(stored)));
        let (runs, active) = process.map_or((Runs::Unknown, false), |it| runs(it, stored));
        let record = process.map_or(&machine.record, |process| &process.record);
        let expired = process.is_some_and(|process| process.has_expired(id));
        let report = process.and_then(|process| process.report.as_ref());
        let rejection = machine.processes.iter().find_map(|process| process.rejection(id));
        let mut notices = report.and_then(|it| it.notices.get(id)).cloned().unwrap_or_default();
        notices.extend(
            ProxyAdvice::of_proxies(proxies_that_mislead(machine, stored)).map(|it| it.to_string()),
        );
        Self {
            id: id.clone(),
            name: stored.name.clone(),
            runs,
            active: active && !expired,
            switch: (process.and_then(|it| it.applied.as_ref()))
                .map_or(live.app.switch, |applied| applied.app.switch),
            expired,
            enabled: stored.enabled_on(record),
            own_setting: stored.settings.machines.contains_key(name),
            label_setting: stored.settings.by_label.for_machine(&record.labels).cloned(),
            in_sync: machine.holds(stored),
            error: rejection.map(|rejection| rejection.error.clone()),
            notices,
            breakers: report.and_then(|it| it.breakers.get(id)).cloned().unwrap_or_default(),
            is_on_fallback: report.is_some_and(|it| it.fallbacks.contains(id)),
            usage: process.map_or(Vec::new(), |process| process.usage(id).to_vec()),
            adaptation: process.and_then(|process| process.adaptation.of_rule(id)),
            serves_gateway: process.is_some_and(|process| process.adaptation.serves_gateway),
            activity: live.activity(stored, Some(name)),
        }
    }

    /// The calls at once that its adaptive limit allows, while one is in force.
    pub fn adaptive_limit(&self) -> Option<u64> {
        Some(self.adaptation?.limit()? as u64)
    }

    /// Whether it at least counts calls.
    pub fn is_enforced(&self) -> bool {
        self.active && self.switch != Switch::Off
    }
}

/// A machine's untrusted proxies, if it runs a version of the rule that reads `ip`.
pub(super) fn proxies_that_mislead(machine: &Machine, stored: &StoredRule) -> BTreeSet<IpAddr> {
    let mut peers = machine.untrusted_proxies();
    let running = || match machine.canaries(&stored.id).next() {
        Some(canary) => canary.rule.as_ref(),
        None => stored.rule.as_ref().filter(|_| stored.enabled_on(&machine.record)),
    };
    if !peers.is_empty() && !running().is_some_and(reads_ip) {
        peers.clear();
    }
    peers
}

/// The version that a process holds, and whether it enforces it.
fn runs(process: &Process, stored: &StoredRule) -> (Runs, bool) {
    if let Some(canary) = process.canary(&stored.id) {
        return (Runs::Canary { token: canary.token.clone() }, true);
    }
    let Some(applied) = &process.applied else { return (Runs::Unknown, false) };
    let Some(held) = applied.app.rules.get(&stored.id).filter(|held| held.rule.is_some()) else {
        return (Runs::Nothing, false);
    };
    let runs = match process.rejection(&stored.id).map(|rejection| rejection.kept.clone()) {
        Some(None) => return (Runs::Nothing, false),
        Some(Some(revision)) => Runs::Older { revision },
        None if held.revision == stored.revision => Runs::Stored,
        None => Runs::Older { revision: held.revision.clone() },
    };
    (runs, held.enabled_on(&process.record))
}
