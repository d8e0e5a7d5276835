//! What a rate limit would have done to the last few minutes of traffic, and to whom.

mod budget;
mod caveats;
mod sources;
mod victims;

use tidegate_shared::rule::{Rate, Rule, Scope};

use self::budget::{Budget, refusals};
pub(crate) use self::caveats::{Bias, Caveat};
use self::sources::SourceReplay;
pub(crate) use self::victims::Victims;
use super::filter::TargetFilter;
use super::jump::jump;
use crate::fleet::Hub;

const WINDOW_SECONDS: i64 = 300;

pub(crate) struct Estimate {
    /// The second at which the lists begin, which is the first with a call.
    pub from: i64,
    /// For each second that was heard, the target's calls on the machine that had most.
    pub busiest: Vec<Option<u64>>,
    /// For each such second, its calls on all machines.
    pub total: Vec<Option<u64>>,
    /// How many machines had any.
    pub machines: usize,
    /// Whether those are the target's calls alone. If not, they include others to its routes.
    pub is_only_the_target: bool,
    /// The rest is about the last so many heard seconds: those of a flood on the target, or else all.
    pub seconds: usize,
    pub calls: u64,
    pub refused: u64,
    pub victims: Victims,
    /// What the traffic cannot tell.
    pub caveats: Vec<Caveat>,
}

/// None if no machine has reported a call to the rule's targets.
pub(crate) fn estimate(hub: &Hub, rule: &Rule, rate: &Rate) -> Option<Estimate> {
    let heard = hub.traffic().heard(None);
    let to = heard.end()?;
    let mut filter = TargetFilter::new(rule);
    let flood = jump(hub).filter(|jump| filter.meets(&jump.calls));
    // The calm before a flood would water its figures down, and its first second is seldom whole.
    let since = flood.as_ref().map_or(0, |jump| jump.since + 1);
    let window = to - WINDOW_SECONDS..to;
    let (mut known, mut machines) = (window.start, Vec::new());
    hub.traffic().each_machine(|_, machine| {
        let calls = filter.calls(&machine.lists, window.clone(), since);
        if calls.iter().any(|calls| *calls > 0) {
            known = known.max(machine.lists.complete_since(1));
            machines.push(calls);
        }
    });
    let slot = |second: i64| (second - window.start) as usize;
    let from =
        (known..to).find(|at| heard.has(*at) && machines.iter().any(|it| it[slot(*at)] > 0))?;
    let each_second = |fold: fn(u64, u64) -> u64| {
        let sum = |at| machines.iter().map(|calls| calls[slot(at)]).fold(0, fold);
        Vec::from_iter((from..to).map(|at| heard.has(at).then(|| sum(at))))
    };
    let judged = from.max(since).min(to - 1)..to;
    // A second that was not heard from every machine is left out of all of them.
    let judge = |calls: &[u64]| {
        Vec::from_iter(judged.clone().map(|at| if heard.has(at) { calls[slot(at)] } else { 0 }))
    };
    let total = each_second(u64::saturating_add);
    let all = total[(judged.start - from) as usize..].iter().map(|it| it.unwrap_or_default());
    let all = Vec::from_iter(all);
    let calls = all.iter().copied().fold(0, u64::saturating_add);
    let budget = |calls: &[u64]| Budget {
        calls: calls.iter().copied().fold(0, u64::saturating_add),
        refused: refusals(rate, judged.start, calls),
    };
    let budgets = match rate.scope {
        Scope::Cluster => vec![budget(&all)],
        Scope::Machine => Vec::from_iter(machines.iter().map(|calls| budget(&judge(calls)))),
    };
    let shared = budgets.iter().map(|it| it.refused).fold(0, u64::saturating_add);
    let mut replay = SourceReplay::new(&filter, rate, flood.as_ref(), judged.clone(), &heard);
    hub.traffic().each_machine(|_, machine| replay.add(&mut filter, &machine.lists));
    let outcome = replay.finish(calls, shared);
    let seconds = heard.count(judged) as usize;
    Some(Estimate {
        from,
        busiest: each_second(u64::max),
        total,
        machines: machines.len(),
        is_only_the_target: !filter.is_partial && !filter.has_unknown_conditions(),
        seconds,
        calls,
        refused: outcome.refused,
        victims: Victims::of(&filter, &outcome, flood.as_ref(), &budgets, seconds),
        caveats: caveats::about(&filter, rate, outcome.keys, seconds),
    })
}
