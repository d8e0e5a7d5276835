//! What a rate limit would have done to the last few minutes of traffic.

mod budget;
mod caveats;
mod filter;

use jiff::Timestamp;
use tidegate_shared::rule::{Rate, Rule, Scope};

use self::budget::refusals;
pub(crate) use self::caveats::{Bias, Caveat};
use self::filter::{TargetFilter, WINDOW_SECONDS};
use crate::fleet::Hub;
use crate::traffic::BusiestLists;

pub(crate) struct Estimate {
    /// The second at which the lists begin, which is the first with a call.
    pub from: i64,
    /// For each second, the target's calls on the machine that had most.
    pub busiest: Vec<u64>,
    /// For each second, its calls on all machines.
    pub total: Vec<u64>,
    /// How many machines had any.
    pub machines: usize,
    pub refused: u64,
    /// What the traffic cannot tell.
    pub caveats: Vec<Caveat>,
}

/// None if no machine has reported a call to the rule's targets.
pub(crate) fn estimate(hub: &Hub, rule: &Rule, rate: &Rate) -> Option<Estimate> {
    // Messages for later seconds are still on their way.
    let to = (Timestamp::now().as_millisecond() - 500).div_euclid(1_000);
    let (mut from, mut filter) = (to - WINDOW_SECONDS, TargetFilter::new(rule));
    let mut machines = Vec::new();
    hub.traffic().each_machine(|machine| {
        let BusiestLists { endpoints, sources, .. } = &machine.lists;
        let calls = filter.calls(&machine.lists, to);
        if calls.iter().any(|calls| *calls > 0) {
            let sources_since = filter.source.as_ref().map_or(0, |_| sources.complete_since(1));
            from = from.max(endpoints.complete_since(1)).max(sources_since);
            machines.push(calls);
        }
    });
    let known = (from - (to - WINDOW_SECONDS)) as usize..WINDOW_SECONDS as usize;
    let first = known.into_iter().find(|at| machines.iter().any(|it| it[*at] > 0))?;
    let each_second = |fold: fn(u64, u64) -> u64| {
        let sum = |at: usize| machines.iter().map(|calls| calls[at]).fold(0, fold);
        Vec::from_iter((first..WINDOW_SECONDS as usize).map(sum))
    };
    let total = each_second(u64::saturating_add);
    Some(Estimate {
        from: to - total.len() as i64,
        busiest: each_second(u64::max),
        machines: machines.len(),
        refused: match rate.scope {
            Scope::Cluster => refusals(rate, &total),
            Scope::Machine => (machines.iter().map(|calls| refusals(rate, &calls[first..])))
                .fold(0, u64::saturating_add),
        },
        caveats: caveats::about(&filter, rate, total.len()),
        total,
    })
}
