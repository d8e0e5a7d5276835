//! A rule's canaries: agents say what runs, and the records say who began it and why it ended.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use tidegate_shared::rule::Rule;
use utoipa::ToSchema;

use crate::fleet::Live;
use crate::model::{CanaryLimits, Ending, Judged, StoredRule};

/// One push that is still in force somewhere.
#[derive(Clone, Default, Serialize, ToSchema)]
pub(crate) struct LiveCanary {
    pub token: String,
    /// The content as agents report it. Absent if none has since the console started.
    #[schema(value_type = Option<crate::schema::Rule>)]
    pub rule: Option<Rule>,
    /// The online machines that report it.
    pub machines: BTreeSet<String>,
    /// The machines that had it when they went offline, and may still run it.
    pub away: BTreeSet<String>,
    /// Absent if the database has no record of the push, as after a restore.
    pub author: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[serde(flatten)]
    pub limits: CanaryLimits,
}

/// One push that ended, for one reason, on some machines.
#[derive(Serialize, ToSchema)]
pub(crate) struct EndedCanary {
    pub token: String,
    pub machines: BTreeSet<String>,
    pub author: String,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub ended_at: Timestamp,
    pub reason: Ending,
    /// Why an agent rejected it, for as long as that agent still reports so.
    pub error: Option<String>,
    #[serde(flatten)]
    pub limits: CanaryLimits,
    /// By machine: the calls on which its guard fired.
    pub judged: BTreeMap<String, Judged>,
}

pub(super) fn live_canaries(live: &Live, stored: &StoredRule) -> Vec<LiveCanary> {
    let mut by_token = BTreeMap::<&str, LiveCanary>::new();
    for (name, machine) in &live.machines {
        for reported in machine.canaries(&stored.id) {
            let canary = by_token.entry(&reported.token).or_default();
            canary.machines.insert(name.clone());
            canary.limits = reported.limits;
            canary.rule = canary.rule.take().or_else(|| reported.rule.clone());
        }
    }
    for (key, record) in stored.open_canaries() {
        if let Some(machine) = live.machines.get(&key.machine).filter(|it| !it.is_online()) {
            let canary = by_token.entry(&key.token).or_default();
            canary.away.insert(key.machine.clone());
            canary.limits = record.limits;
            let last = machine.parting_canaries.get(&stored.id).filter(|it| it.token == key.token);
            canary.rule = canary.rule.take().or_else(|| last?.rule.clone());
        }
    }
    for (key, record) in &stored.canaries {
        if let Some(canary) = by_token.get_mut(key.token.as_str()) {
            canary.author.get_or_insert_with(|| record.author.clone());
            canary.started_at = Some(record.started_at);
        }
    }
    let named = |(token, canary): (&str, _)| LiveCanary { token: token.to_owned(), ..canary };
    let mut canaries: Vec<_> = by_token.into_iter().map(named).collect();
    canaries.sort_by_key(|canary| Reverse(canary.started_at));
    canaries
}

pub(super) fn ended_canaries(live: &Live, stored: &StoredRule) -> Vec<EndedCanary> {
    let mut ended = Vec::<EndedCanary>::new();
    for (key, record) in &stored.canaries {
        let Some((reason, ended_at)) = record.ended else { continue };
        let machine = live.machines.get(&key.machine);
        if machine.is_some_and(|it| it.canaries(&stored.id).any(|it| it.token == key.token)) {
            continue;
        }
        let group = match ended.iter_mut().find(|it| it.token == key.token && it.reason == reason) {
            Some(group) => group,
            None => ended.push_mut(EndedCanary {
                token: key.token.clone(),
                machines: BTreeSet::new(),
                author: record.author.clone(),
                started_at: record.started_at,
                ended_at,
                reason,
                error: None,
                limits: record.limits,
                judged: BTreeMap::new(),
            }),
        };
        let error = || machine?.reports().find_map(|it| it.ending_of(&key.token)?.error.clone());
        group.error = group.error.take().or_else(error);
        group.machines.insert(key.machine.clone());
        group.ended_at = group.ended_at.max(ended_at);
        group.judged.extend(record.judged.map(|judged| (key.machine.clone(), judged)));
    }
    ended.sort_by_key(|canary| Reverse(canary.ended_at));
    ended
}
