//! Who and what is busiest just now, with or without a rule.

use jiff::Timestamp;
use serde::Serialize;
use tidegate_shared::protocol::Busy;
use utoipa::ToSchema;

use super::stats::check_scope;
use crate::fleet::Hub;
use crate::model::error::Result;
use crate::traffic::{BusiestLists, Ranking, Series, TrafficScope, VALUE_SECONDS};

/// Short, so that a flood tops its list within seconds.
const WINDOW_SECONDS: i64 = 10;
const LISTED: usize = 20;

/// Each list is busiest first.
#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Busiest {
    pub routes: Vec<Ranked>,
    pub methods: Vec<Ranked>,
    pub callers: Vec<Ranked>,
    pub clients: Vec<Ranked>,
}

/// The values of a per-key rule.
#[derive(Serialize, ToSchema)]
pub(crate) struct Values {
    pub busiest: Vec<Ranked>,
    /// For a monitor, by what it would have refused.
    pub most_refused: Vec<Ranked>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Ranked {
    /// It comes from clients, so it is only ever text.
    pub name: String,
    pub calls: u64,
    pub refused: u64,
    pub calls_per_second: f64,
}

/// Over the last 10 seconds, on one machine or all.
pub(crate) fn busiest(hub: &Hub, machine: Option<&str>) -> Result<Busiest> {
    check_scope(hub, TrafficScope { rule: None, machine })?;
    let now = Timestamp::now();
    let start = (now.as_second() - WINDOW_SECONDS).max(hub.traffic().started);
    let rank = |series: &Series<[Ranking; 2]>| {
        let from = start.max(series.complete_since(1));
        [0, 1].map(|list| {
            let recent = series.steps().filter(|(at, _)| *at >= from);
            let sum = Ranking::sum(recent.map(|(_, lists)| &lists[list]));
            ranked(&sum, |busy| busy.calls, from, now)
        })
    };
    let read = |lists: &BusiestLists| {
        let [routes, methods] = rank(&lists.endpoints);
        let [callers, clients] = rank(&lists.sources);
        Busiest { routes, methods, callers, clients }
    };
    Ok(hub.traffic().with_lists(machine, read).unwrap_or_default())
}

/// Over the last minute, on all machines.
pub(crate) fn values(hub: &Hub, id: &str) -> Result<Values> {
    check_scope(hub, TrafficScope { rule: Some(id), machine: None })?;
    let now = Timestamp::now();
    let start = (now.as_second() - VALUE_SECONDS).max(hub.traffic().started);
    let (values, from) = hub.traffic().values(id, start);
    Ok(Values {
        busiest: ranked(&values, |busy| busy.calls, from, now),
        most_refused: ranked(&values, |busy| busy.refused, from, now),
    })
}

fn ranked(ranking: &Ranking, by: fn(&Busy) -> u64, from: i64, now: Timestamp) -> Vec<Ranked> {
    let seconds = (now.as_millisecond() as f64 / 1e3 - from as f64).max(1.0);
    let with_rate = |Busy { name, calls, refused }| Ranked {
        name,
        calls,
        refused,
        calls_per_second: (calls as f64 / seconds * 100.0).round() / 100.0,
    };
    ranking.top(LISTED, by).into_iter().map(with_rate).collect()
}
