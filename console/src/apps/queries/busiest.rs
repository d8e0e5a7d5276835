//! Who and what is busiest just now, with or without a rule.

use serde::Serialize;
use tidegate_shared::protocol::Busy;
use utoipa::ToSchema;

use super::stats::check_scope;
use crate::clock;
use crate::fleet::Hub;
use crate::model::error::Result;
use crate::traffic::{Heard, Lists, Ranking, Series, TrafficScope, VALUE_SECONDS};

/// Short, so that a flood tops its list within seconds.
const WINDOW_SECONDS: i64 = 10;
const LISTED: usize = 20;
/// A rule starts partway through a second, and machines' seconds are up to one apart.
const PARTIAL_SECONDS: i64 = 2;

/// Each list is busiest first.
#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Busiest {
    /// How many of the last 10 seconds were heard. With 0, the traffic is unknown.
    pub heard_seconds: i64,
    pub routes: Vec<Ranked>,
    pub methods: Vec<Ranked>,
    pub callers: Vec<Ranked>,
    pub clients: Vec<Ranked>,
}

/// The values of a per-key rule.
#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Values {
    /// How many seconds the lists are of: up to 60, from when the rule first had a value.
    pub heard_seconds: i64,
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
    /// Over the seconds that were heard.
    pub calls_per_second: f64,
}

/// Over the last 10 seconds, on one machine or all.
pub(crate) fn busiest(hub: &Hub, machine: Option<&str>) -> Result<Busiest> {
    check_scope(hub, TrafficScope { rule: None, machine })?;
    let heard = latest(hub, machine, WINDOW_SECONDS);
    let read = |series: &Series<Lists>| {
        let heard = heard.within(series.complete_since(1)..i64::MAX);
        let rank = |list: fn(&Lists) -> &Ranking| {
            let recent = series.steps().filter(|(at, _)| heard.has(*at));
            ranked(&Ranking::sum(recent.map(|(_, lists)| list(lists))), |it| it.calls, &heard)
        };
        Busiest {
            heard_seconds: heard.count(0..i64::MAX),
            routes: rank(|lists| &lists.endpoints[0]),
            methods: rank(|lists| &lists.endpoints[1]),
            callers: rank(|lists| &lists.sources[0]),
            clients: rank(|lists| &lists.sources[1]),
        }
    };
    Ok(hub.traffic().with_lists(machine, read).unwrap_or_default())
}

/// Over the last minute, on all machines.
pub(crate) fn values(hub: &Hub, id: &str) -> Result<Values> {
    check_scope(hub, TrafficScope { rule: Some(id), machine: None })?;
    let heard = latest(hub, None, VALUE_SECONDS);
    let read = |series: &Series<Ranking>, began: i64| {
        let sum_from = |from: i64| {
            let heard = heard.within(from.max(series.complete_since(1))..i64::MAX);
            let steps = series.steps().filter(|(at, _)| heard.has(*at));
            (Ranking::sum(steps.map(|(_, values)| values)), heard)
        };
        let ((all, heard), (whole, whole_seconds)) =
            (sum_from(began), sum_from(began + PARTIAL_SECONDS));
        let list = |by| {
            let mut list = ranked(&all, by, &heard);
            // The partial seconds can only make a rate too low.
            for row in &mut list {
                let calls = whole.all().iter().find(|it| it.name == row.name).map(|it| it.calls);
                let steady = rate(calls.unwrap_or(0), &whole_seconds);
                row.calls_per_second = row.calls_per_second.max(steady);
            }
            list
        };
        let (busiest, most_refused) = (list(|it| it.calls), list(|it| it.refused));
        Values { heard_seconds: heard.count(0..i64::MAX), busiest, most_refused }
    };
    Ok(hub.traffic().with_values(id, read).unwrap_or_default())
}

/// Those that were heard of the latest seconds that can be complete.
fn latest(hub: &Hub, machine: Option<&str>, seconds: i64) -> Heard {
    let end = clock::now().as_second() - 1;
    hub.traffic().heard(machine).within(end - seconds..end)
}

fn ranked(ranking: &Ranking, by: fn(&Busy) -> u64, heard: &Heard) -> Vec<Ranked> {
    let with_rate = |Busy { name, calls, refused }| Ranked {
        name,
        calls,
        refused,
        calls_per_second: rate(calls, heard),
    };
    ranking.top(LISTED, by).into_iter().map(with_rate).collect()
}

fn rate(calls: u64, heard: &Heard) -> f64 {
    (calls as f64 / heard.count(0..i64::MAX).max(1) as f64 * 100.0).round() / 100.0
}
