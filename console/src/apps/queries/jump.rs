//! What changed when an app's traffic jumped: where, from whom, and from what level.

mod detect;
mod levels;
mod remedy;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use tidegate_shared::rule::{CallType, Key, Limit, Place, Rule};
use tidegate_shared::traffic::name_client;

use self::detect::largest_rise;
use self::levels::{Levels, Step, bursts};
pub(crate) use self::remedy::Reach;
use super::calls::{Calls, Source, SourceKind};
use super::filter::{TargetFilter, machines_called};
use super::proxies::is_internal;
use super::rule_status::RuleStatus;
use crate::fleet::Hub;
use crate::model::StoredRule;
use crate::traffic::{Heard, Lists, Series};

/// Figures older than this do not say what is happening now.
const STALE_SECONDS: i64 = 10;
/// More machines that each report about the same traffic are no jump.
const LEAST_RISE_ON_A_MACHINE: f64 = 1.5;
/// An app that has had no call for this long has no jump.
const ENDED_SECONDS: i64 = 2;
/// A longer pause is no level of traffic, and counts only this long.
const LONGEST_PAUSE_SECONDS: i64 = 9;
/// A jump comes through a balancer that carries this much of the rise, since there may be many.
const THROUGH_A_BALANCER: f64 = 0.05;
/// A machine that gets more of the calls than this is named.
const ON_ONE_MACHINE: f64 = 0.75;

/// Rates are calls a second on all machines, admitted or refused.
pub(crate) struct Jump {
    /// The route or method, with no source.
    pub calls: Calls,
    pub place: Place,
    /// The second in which it began.
    pub since: i64,
    /// The calls to `place`.
    pub before: f64,
    pub now: f64,
    pub refused: f64,
    /// What tells its sources apart.
    pub kind: SourceKind,
    /// The sources that make the flood, each with its rate now, busiest first. Those of a flood
    /// from very many look like anyone else, and are not here.
    pub flooders: Vec<(String, f64)>,
    /// Addresses that stand for many clients, and must never be limited.
    pub balancers: BTreeSet<String>,
    pub earlier: Levels,
    pub present: Levels,
    /// The most calls that each earlier source made at once.
    bursts: BTreeMap<String, f64>,
    /// The one of several machines that gets most of the calls.
    pub main_machine: Option<String>,
    /// How many machines get such calls: from anyone, from the first flooder, and from the busiest
    /// earlier source.
    machines: f64,
    flooder_machines: f64,
    usual_machines: f64,
}

/// The largest jump of the last hour that has not ended.
pub(crate) fn jump(hub: &Hub) -> Option<Jump> {
    let traffic = hub.traffic();
    let heard = traffic.heard(None);
    let end = present(&heard)?;
    let find = |series: &Series<Lists>| {
        let steps = heard_steps(series, &heard, 0..end);
        steps.last().filter(|last| end - last.at - (last.seconds as i64) < ENDED_SECONDS)?;
        Jump::find(&steps)
    };
    let (mut jump, calm) = traffic.with_lists(None, find)??;
    let (mut then, mut now) = (0.0, 0.0);
    traffic.each_machine(|_, machine| {
        then += f64::from(machine.was_heard(calm.clone()));
        now += f64::from(machine.was_heard(end - STALE_SECONDS..end));
    });
    if jump.now * then < jump.before * now * LEAST_RISE_ON_A_MACHINE && then > 0.0 {
        return None;
    }
    jump.settle(forwarders(hub), |calls| {
        let rule = Rule::from_json(&calls.rule(1, 1_000, None));
        rule.map(|rule| machines_called(hub, &rule)).unwrap_or_default()
    });
    jump.main_machine.take_if(|_| now <= 1.0);
    Some(jump)
}

/// The second after the last that was heard, unless that is too long ago.
pub(super) fn present(heard: &Heard) -> Option<i64> {
    heard.end().filter(|end| crate::clock::now().as_second() - end < STALE_SECONDS)
}

/// The addresses that stand for many clients, in a `jump` or without one.
pub(crate) fn balancers(hub: &Hub, jump: Option<&Jump>) -> BTreeSet<String> {
    if let Some(jump) = jump {
        return jump.balancers.clone();
    }
    let (heard, mut found) = (hub.traffic().heard(None), forwarders(hub));
    // The latest seconds may be those of a flood that is too young to show as a jump.
    let end = heard.end().unwrap_or_default() - STALE_SECONDS;
    let main = |series: &Series<Lists>| {
        let earlier = Levels::of(&heard_steps(series, &heard, end - STALE_SECONDS..end));
        earlier.main_client().map(str::to_owned)
    };
    found.extend(hub.traffic().with_lists(None, main).flatten());
    found
}

/// Internal peers that forward for others. Anyone outside could forge the header to be spared.
fn forwarders(hub: &Hub) -> BTreeSet<String> {
    let peers = hub.read(|live| {
        BTreeSet::from_iter(live.machines.values().flat_map(|it| it.untrusted_proxies()))
    });
    peers.into_iter().filter(|peer| is_internal(*peer)).map(name_client).collect()
}

fn heard_steps<'a>(series: &'a Series<Lists>, heard: &Heard, within: Range<i64>) -> Vec<Step<'a>> {
    let mut spans = series.spans().filter(|(span, _)| within.contains(&span.start)).peekable();
    let steps = std::iter::from_fn(|| {
        let (span, lists) = spans.next()?;
        // A series has no step for an idle second.
        let idle = spans.peek().map_or(0, |(next, _)| heard.count(span.end..next.start));
        let (at, own) = (span.start, span.end - span.start);
        let step = Step { at, seconds: (own + idle.min(LONGEST_PAUSE_SECONDS)) as f64, lists };
        Some((heard.count(span) == own).then_some(step))
    });
    steps.flatten().collect()
}

impl Jump {
    /// Also gives the seconds of the earlier level.
    fn find(steps: &[Step]) -> Option<(Self, Range<i64>)> {
        let rise = largest_rise(steps)?;
        let endpoint = rise.endpoint.map(str::to_owned);
        let calls = Calls { call_type: rise.call_type, endpoint, source: None };
        let place =
            Rule::from_json(&calls.rule(1, 1_000, None)).ok()?.targets.first()?.place.clone();
        let (earlier, present) = (Levels::of(&rise.calm), Levels::of(&steps[rise.recent]));
        let has = |kind| !present.by_source(&place, kind).is_empty();
        let is_by_caller = match rise.call_type {
            CallType::Web => !has(SourceKind::Client),
            CallType::Method => has(SourceKind::Caller) || !has(SourceKind::Client),
        };
        // A route such as `/{id}` also takes in others, which its rule would limit too.
        let beside = match rise.endpoint {
            Some(name) => earlier.beside(&place, name),
            None => 0.0,
        };
        let kind = if is_by_caller { SourceKind::Caller } else { SourceKind::Client };
        let jump = Self {
            since: rise.since,
            before: rise.before + beside,
            now: rise.now + beside,
            refused: present.refused(&place),
            kind,
            bursts: bursts(&rise.calm, &place, kind),
            flooders: Vec::new(),
            balancers: earlier.main_client().map(str::to_owned).into_iter().collect(),
            machines: 1.0,
            flooder_machines: 1.0,
            usual_machines: 1.0,
            main_machine: None,
            calls,
            place,
            earlier,
            present,
        };
        Some((jump, rise.calm.last()?.at..rise.calm.first()?.at + 1))
    }

    /// Adds what only each machine knows.
    fn settle(&mut self, proxies: BTreeSet<String>, called: impl Fn(&Calls) -> Vec<(String, u64)>) {
        self.balancers.extend(proxies);
        self.flooders = self.find_flooders();
        let all = called(&self.calls);
        self.machines = all.len().max(1) as f64;
        let most = all.iter().map(|it| it.1 as f64).sum::<f64>() * ON_ONE_MACHINE;
        self.main_machine = all.into_iter().find(|it| it.1 as f64 > most).map(|it| it.0);
        let machines = |(name, _): (&str, f64)| {
            let source = Some(Source { kind: self.kind, name: name.to_owned() });
            called(&Calls { source, ..self.calls.clone() }).len().max(1) as f64
        };
        let flooder = self.flooders.first().map(|(name, now)| (&**name, *now));
        // Only a limit for each of several needs it.
        let usual = self.busiest_earlier_source().filter(|_| self.flooders.len() > 1);
        [self.flooder_machines, self.usual_machines] =
            [flooder, usual].map(|source| source.map_or(1.0, machines));
    }

    /// A rule that refuses these calls now, and has one budget for the flood and everyone else.
    pub fn blunt_rule(&self, hub: &Hub) -> Option<Arc<StoredRule>> {
        if self.refused <= self.earlier.refused(&self.place) {
            return None;
        }
        let is_through_a_balancer = self.comes_through().is_some();
        let is_blunt = |rule: &Rule| {
            // Fairness cannot tell a flood from very many sources from anyone else.
            let fair_by = rule.adaptive().filter(|_| !self.flooders.is_empty());
            let keys = rule.limits.iter().filter_map(Limit::per).flat_map(|per| &per.key);
            let mut keys = keys.chain(fair_by.and_then(|it| it.fair_by.as_ref()));
            rule.targets.iter().all(|target| target.conditions.is_empty())
                && keys.all(|key| is_through_a_balancer && *key == Key::Ip)
                && TargetFilter::new(rule).meets(&self.calls)
        };
        let refuses = |id| hub.read(|live| live.counts.of_rule(id).per_second.refused > 0.0);
        let app = hub.app();
        let mut rules = app.rules.values();
        rules.find(|it| it.rule.as_ref().is_some_and(is_blunt) && refuses(&it.id)).cloned()
    }

    /// A rule for these calls whose adaptive limit is in force on some machine.
    pub fn shedding_rule(&self, hub: &Hub) -> Option<Arc<StoredRule>> {
        let meets =
            |rule: &Rule| rule.adaptive().is_some() && TargetFilter::new(rule).meets(&self.calls);
        let app = hub.app();
        let mut rules = app.rules.values().filter(|it| it.rule.as_ref().is_some_and(meets));
        rules.find(|it| hub.read(|live| RuleStatus::of(live, it).limited > 0)).cloned()
    }

    pub fn rise(&self) -> f64 {
        self.now - self.before
    }

    /// Whether rules already refuse enough of it.
    pub fn is_held(&self) -> bool {
        self.restores(self.refused - self.earlier.refused(&self.place))
    }

    pub fn is_balancer(&self, name: &str) -> bool {
        self.kind == SourceKind::Client && self.balancers.contains(name)
    }

    /// The balancer that the jump's calls come through.
    pub fn comes_through(&self) -> Option<&str> {
        let [before, now] =
            [&self.earlier, &self.present].map(|it| it.by_source(&self.place, self.kind));
        let has_risen = |name: &str, now: f64| {
            now - before.get(name).unwrap_or(&0.0) >= self.rise() * THROUGH_A_BALANCER
        };
        now.into_iter().find(|it| self.is_balancer(it.0) && has_risen(it.0, it.1)).map(|it| it.0)
    }
}
