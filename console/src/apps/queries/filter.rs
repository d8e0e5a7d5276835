//! Which of the reported calls a rule would match.

use std::collections::HashMap;
use std::ops::Range;

use tidegate_shared::rule::{CallType, Rule};
use tidegate_shared::traffic::{Coverage, split_flow};

use super::calls::{Calls, Source, SourceKind};
use crate::fleet::Hub;
use crate::traffic::{LONGEST_FROM_AN_AGENT, Lists, Ranking, Series};

/// What counts as the present, in which a machine gets a rule's calls or does not.
const RECENT_SECONDS: i64 = 5;

/// Picks a rule's calls out of the busiest lists.
pub(super) struct TargetFilter<'a> {
    pub rule: &'a Rule,
    /// The one caller or client that the rule is about.
    pub source: Option<Source>,
    /// Whether a route or method counts. Machines mostly share names, so each is judged once.
    judged: HashMap<String, bool>,
    pub is_partial: bool,
    pub is_cut_short: bool,
}

impl<'a> TargetFilter<'a> {
    pub fn new(rule: &'a Rule) -> Self {
        let source = Source::of_rule(rule);
        Self { rule, source, judged: HashMap::new(), is_partial: false, is_cut_short: false }
    }

    pub fn has_unknown_conditions(&self) -> bool {
        self.source.is_none() && self.rule.targets.iter().any(|it| !it.conditions.is_empty())
    }

    /// Whether the rule is about the route or method of these calls.
    pub fn meets(&mut self, calls: &Calls) -> bool {
        let endpoint = calls.endpoint.as_deref();
        self.rule.call_type == calls.call_type && endpoint.is_none_or(|it| self.counts(it))
    }

    /// One machine's calls in each of some seconds. From `since` on, it notes what the lists lack.
    pub fn calls(&mut self, series: &Series<Lists>, seconds: Range<i64>, since: i64) -> Vec<u64> {
        let mut calls = vec![0; (seconds.end - seconds.start) as usize];
        for (at, lists) in series.within(seconds.clone()) {
            let (list, own) = match self.source.as_ref().map(|it| it.kind) {
                Some(kind) => {
                    let flows = self.flows(lists, kind).map(|(_, calls)| calls);
                    (&lists.flows[kind as usize], flows.fold(0, u64::saturating_add))
                }
                None => (self.endpoints(lists), self.of_all_sources(lists)),
            };
            calls[(at - seconds.start) as usize] = own;
            let is_found = self.source.is_some() && own > 0;
            self.is_cut_short |= *at >= since && is_full(list) && !is_found;
        }
        calls
    }

    fn endpoints<'l>(&self, lists: &'l Lists) -> &'l Ranking {
        &lists.endpoints[usize::from(self.rule.call_type == CallType::Method)]
    }

    /// The calls to the rule's routes or methods.
    pub fn of_all_sources(&mut self, lists: &Lists) -> u64 {
        let counted = self.endpoints(lists).all().iter().filter(|busy| self.counts(&busy.name));
        counted.map(|busy| busy.calls).fold(0, u64::saturating_add)
    }

    /// The rule's calls from each source of a kind. One that calls several routes comes as often.
    pub fn flows<'l>(
        &mut self,
        lists: &'l Lists,
        kind: SourceKind,
    ) -> impl Iterator<Item = (&'l str, u64)> {
        lists.flows[kind as usize].all().iter().filter_map(|busy| {
            let (source, endpoint) = split_flow(&busy.name)?;
            let is_meant = self.source.as_ref().is_none_or(|it| it.name == source);
            (is_meant && self.counts(endpoint)).then_some((source, busy.calls))
        })
    }

    fn counts(&mut self, name: &str) -> bool {
        self.judged.get(name).copied().unwrap_or_else(|| self.judge(name))
    }

    fn judge(&mut self, name: &str) -> bool {
        let targeted = self.rule.targets.iter().map(|it| it.place.covers(name)).max();
        let excepted = self.rule.except.iter().map(|it| match it.place.covers(name) {
            coverage if it.conditions.is_empty() => coverage,
            coverage => coverage.min(Coverage::Part),
        });
        let excepted = excepted.max().unwrap_or(Coverage::Nothing);
        let counts = targeted > Some(Coverage::Nothing) && excepted < Coverage::Whole;
        self.is_partial |=
            counts && (targeted == Some(Coverage::Part) || excepted == Coverage::Part);
        self.judged.insert(name.to_owned(), counts);
        counts
    }
}

pub(super) fn is_full(list: &Ranking) -> bool {
    list.all().len() >= LONGEST_FROM_AN_AGENT
}

/// The machines that got a rule's calls just now, each with the most in one second.
pub(crate) fn machines_called(hub: &Hub, rule: &Rule) -> Vec<(String, u64)> {
    let Some(to) = hub.traffic().heard(None).end() else { return Vec::new() };
    let (recent, mut filter) = (to - RECENT_SECONDS..to, TargetFilter::new(rule));
    let mut called = Vec::new();
    hub.traffic().each_machine(|name, machine| {
        let peak = filter.calls(&machine.lists, recent.clone(), to).into_iter().max();
        called.extend(peak.filter(|peak| *peak > 0).map(|peak| (name.to_owned(), peak)));
    });
    called
}
