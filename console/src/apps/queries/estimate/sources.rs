//! How many calls of each client or caller a limit would have refused.

use std::collections::HashMap;
use std::ops::Range;

use tidegate_shared::rule::{CallType, Rate, Scope};

use super::super::calls::SourceKind;
use super::super::filter::{TargetFilter, is_full};
use super::super::jump::Jump;
use super::budget::refusals;
use crate::traffic::{Heard, Lists, Series};

/// What the lists tell of a limit's keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keys {
    /// It has one budget for all of the calls.
    One,
    /// Every key that could pass the limit is listed.
    All,
    /// Others could too.
    Busiest,
    Unknown,
}

pub(super) struct SourceReplay<'a> {
    rate: &'a Rate,
    kind: SourceKind,
    keys: Keys,
    /// The most calls in a second that a source may have made without being listed.
    unlisted: u64,
    seconds: Range<i64>,
    heard: &'a Heard,
    /// The calls that share their budgets and are yet to be replayed, by source and second.
    pending: HashMap<String, Vec<(i64, u64)>>,
    /// Each source's calls, and those that its own budget refused.
    replayed: HashMap<String, (u64, u64)>,
}

pub(super) struct Outcome {
    pub kind: SourceKind,
    pub keys: Keys,
    pub refused: u64,
    /// The sources that would have lost calls, and how many.
    pub by_source: Vec<(String, f64)>,
}

impl<'a> SourceReplay<'a> {
    pub fn new(
        filter: &TargetFilter,
        rate: &'a Rate,
        flood: Option<&Jump>,
        seconds: Range<i64>,
        heard: &'a Heard,
    ) -> Self {
        let per = rate.per.as_ref().map(|per| match &per.key[..] {
            [key] if per.overrides.is_empty() && !per.ignore_case => SourceKind::of_key(key),
            _ => None,
        });
        let usual = match filter.rule.call_type {
            CallType::Web => SourceKind::Client,
            CallType::Method => SourceKind::Caller,
        };
        let named = filter.source.as_ref().map(|source| source.kind);
        let kind = named.or(per.flatten()).or(flood.map(|jump| jump.kind)).unwrap_or(usual);
        let keys = match per {
            None => Keys::One,
            Some(per) if per == Some(kind) => Keys::All,
            Some(_) => Keys::Unknown,
        };
        let (pending, replayed) = Default::default();
        Self { rate, kind, keys, unlisted: 0, seconds, heard, pending, replayed }
    }

    /// Takes in one machine.
    pub fn add(&mut self, filter: &mut TargetFilter, series: &Series<Lists>) {
        for (at, lists) in series.within(self.seconds.clone()).filter(|it| self.heard.has(it.0)) {
            let mut listed = 0u64;
            for (source, calls) in filter.flows(lists, self.kind) {
                listed = listed.saturating_add(calls);
                match self.pending.get_mut(source) {
                    Some(pending) => pending.push((*at, calls)),
                    None => drop(self.pending.insert(source.to_owned(), vec![(*at, calls)])),
                }
            }
            let list = &lists.flows[self.kind as usize];
            if self.keys == Keys::All
                && filter.source.is_none()
                && listed < filter.of_all_sources(lists)
            {
                let quietest = list.all().iter().map(|busy| busy.calls).min().unwrap_or_default();
                self.unlisted = self.unlisted.max(quietest);
                if !is_full(list) {
                    // They have no such key, or their agent is too old to say.
                    self.keys = Keys::Unknown;
                }
            }
        }
        if self.rate.scope == Scope::Machine {
            self.replay();
        }
    }

    fn replay(&mut self) {
        for (source, seconds) in self.pending.drain() {
            let calls = seconds.iter().map(|(_, calls)| *calls).fold(0, u64::saturating_add);
            // Most sources stay within the limit even if all of their calls came at once.
            let refused = if self.keys == Keys::One
                || refusals(self.rate, self.seconds.start, &[calls]) == 0
            {
                0
            } else {
                let mut each = vec![0u64; (self.seconds.end - self.seconds.start) as usize];
                for (at, calls) in seconds {
                    let slot = &mut each[(at - self.seconds.start) as usize];
                    *slot = slot.saturating_add(calls);
                }
                refusals(self.rate, self.seconds.start, &each)
            };
            let sum = self.replayed.entry(source).or_default();
            *sum = (sum.0.saturating_add(calls), sum.1.saturating_add(refused));
        }
    }

    /// `shared` is how many of the `calls` one budget for all sources would have refused.
    pub fn finish(mut self, calls: u64, shared: u64) -> Outcome {
        self.replay();
        let unlisted = vec![self.unlisted; (self.seconds.end - self.seconds.start) as usize];
        if self.keys == Keys::All && refusals(self.rate, self.seconds.start, &unlisted) > 0 {
            self.keys = Keys::Busiest;
        }
        let has_own = matches!(self.keys, Keys::All | Keys::Busiest);
        let own = self.replayed.values().map(|(_, own)| *own).fold(0, u64::saturating_add);
        let share = shared as f64 / calls.max(1) as f64;
        let by_source = self.replayed.into_iter().map(|(source, (calls, own))| {
            (source, if has_own { own as f64 } else { calls as f64 * share })
        });
        Outcome {
            kind: self.kind,
            keys: self.keys,
            refused: if has_own { own } else { shared },
            by_source: by_source.filter(|(_, refused)| *refused > 0.0).collect(),
        }
    }
}
