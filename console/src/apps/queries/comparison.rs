//! A canary's machines beside the rest.

use std::collections::BTreeSet;

use super::LiveCanary;
use crate::clock;
use crate::fleet::Hub;
use crate::model::{Sample, StoredRule};

const WINDOW_SECONDS: i64 = 30;

pub(crate) struct Comparison {
    /// How far back the figures go: half a minute, or since the canary took hold.
    pub seconds: usize,
    pub canary: Group,
    /// The online machines that run no canary of the rule.
    pub rest: Group,
}

#[derive(Default)]
pub(crate) struct Group {
    pub machines: usize,
    /// How many of them run some version of the rule.
    pub running: usize,
    /// Whether any of them has reported one of the seconds.
    pub is_heard: bool,
    /// Whether some monitor with an adaptive limit, whose refusals `would_refuse` cannot count.
    pub may_refuse_more: bool,
    /// The calls that the rule matched.
    pub matched: Sample,
    /// All calls on these machines.
    pub whole: Sample,
}

pub(crate) fn compare(hub: &Hub, stored: &StoredRule, canary: &LiveCanary) -> Comparison {
    let id = stored.id.as_str();
    let now = clock::now().as_second();
    // The first seconds after a push still hold calls from before it.
    let settled = canary.started_at.map_or(0, |at| at.as_second() + 2);
    let from = settled.max(now - WINDOW_SECONDS).max(hub.traffic().started());
    // A machine that has only just left a canary would bring its refusals along.
    let just_left: BTreeSet<&String> = (stored.canaries.iter())
        .filter(|(_, record)| record.ended.is_some_and(|(_, at)| at.as_second() + 2 > from))
        .map(|(key, _)| &key.machine)
        .collect();
    let mut rest = Vec::new();
    hub.read(|live| {
        for (name, machine) in live.machines.iter().filter(|(_, it)| it.is_online()) {
            if machine.canaries(id).next().is_none() && !just_left.contains(name) {
                let has_expired = machine.processes.iter().any(|it| it.has_expired(id));
                let runs =
                    stored.rule.is_some() && stored.enabled_on(&machine.record) && !has_expired;
                rest.push((name.clone(), runs));
            }
        }
    });
    let group = |machines: Vec<(String, bool)>| {
        let mut group = Group::default();
        for (name, runs) in machines {
            group.machines += 1;
            group.running += usize::from(runs);
            group.may_refuse_more |=
                runs && hub.read(|live| live.adaptive_modes(stored, Some(&name)).monitors);
            group.is_heard =
                group.is_heard || hub.traffic().reported(Some(&name)).end() > Some(from);
            hub.traffic().with_machine(&name, |machine| {
                group.matched.merge(&machine.sum_from(Some(id), from));
                group.whole.merge(&machine.sum_from(None, from));
            });
        }
        group
    };
    Comparison {
        seconds: usize::try_from(now - from).unwrap_or(0),
        canary: group(canary.machines.iter().map(|name| (name.clone(), true)).collect()),
        rest: group(rest),
    }
}
