//! Which of the reported calls a rule would match.

use std::collections::HashMap;

use tidegate_shared::rule::{CallType, Key, Operator, Rule};
use tidegate_shared::traffic::Coverage;

use crate::traffic::{BusiestLists, LONGEST_FROM_AN_AGENT, Ranking};

pub(super) const WINDOW_SECONDS: i64 = 300;

/// Picks a rule's calls out of the busiest lists.
pub(super) struct TargetFilter<'a> {
    pub rule: &'a Rule,
    /// The one caller or client that the rule is about: the index of its list, and its name.
    pub source: Option<(usize, String)>,
    /// Whether a route or method counts. Machines mostly share names, so each is judged once.
    judged: HashMap<String, bool>,
    pub is_partial: bool,
    pub is_cut_short: bool,
}

impl<'a> TargetFilter<'a> {
    pub fn new(rule: &'a Rule) -> Self {
        let source = sole_source(rule);
        Self { rule, source, judged: HashMap::new(), is_partial: false, is_cut_short: false }
    }

    /// One machine's calls in each second of the window that ends before `to`.
    pub fn calls(&mut self, lists: &BusiestLists, to: i64) -> Vec<u64> {
        let slot = |at: i64| usize::try_from(at - (to - WINDOW_SECONDS)).ok().filter(|_| at < to);
        let mut calls = vec![0; WINDOW_SECONDS as usize];
        let mut sourced = calls.clone();
        if let Some((list, name)) = &self.source {
            for (at, sources) in lists.sources.steps() {
                let Some(slot) = slot(*at) else { continue };
                let own = sources[*list].all().iter().find(|busy| busy.name == *name);
                sourced[slot] = own.map_or(0, |busy| busy.calls);
            }
        }
        for (at, endpoints) in lists.endpoints.steps() {
            let Some(slot) = slot(*at) else { continue };
            let (covered, is_all) =
                self.covered(&endpoints[usize::from(self.rule.call_type == CallType::Method)]);
            calls[slot] = if self.source.is_some() { covered.min(sourced[slot]) } else { covered };
            // The lists do not say which of a client's calls went where.
            self.is_partial |= self.source.is_some() && calls[slot] > 0 && !is_all;
        }
        calls
    }

    /// The calls to the rule's routes or methods, and whether those are all the calls.
    fn covered(&mut self, endpoints: &Ranking) -> (u64, bool) {
        self.is_cut_short |= endpoints.all().len() >= LONGEST_FROM_AN_AGENT;
        let (mut calls, mut is_all) = (0u64, true);
        for busy in endpoints.all() {
            let counts =
                self.judged.get(&busy.name).copied().unwrap_or_else(|| self.judge(&busy.name));
            calls = calls.saturating_add(if counts { busy.calls } else { 0 });
            is_all &= counts;
        }
        (calls, is_all)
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

fn sole_source(rule: &Rule) -> Option<(usize, String)> {
    let [target] = &rule.targets[..] else { return None };
    let [only] = &target.conditions[..] else { return None };
    let value = match only.value.as_array().map(Vec::as_slice) {
        Some([one]) => one.as_str()?,
        _ => only.value.as_str()?,
    };
    let list = match (&only.key, only.op) {
        (Key::Caller, Operator::Eq) => 0,
        (Key::Ip, Operator::Eq) if !value.contains(':') => 1,
        (Key::Ip, Operator::Cidr) if value.ends_with("::/64") => 1,
        _ => return None,
    };
    Some((list, value.to_owned()))
}
