//! One rule at work: its limiters and its counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Counters, Host, Permit};
use crate::call::{Call, RuleFilter};
use crate::limit::{BuildContext, Limiter};
use crate::protocol::cluster::Usage;
use crate::protocol::{BreakerState, Counts};
use crate::rule::{Action, Key, Limit, Mode, Place, Rule};
use crate::time::Nanos;

/// A rule that a machine should run.
#[derive(Debug, Clone)]
pub struct Active {
    /// The rule's id, under which its counts outlive edits.
    pub id: String,
    /// The stored rule or a canary.
    pub rule: Rule,
    /// The canary's token, if it is one.
    pub canary: Option<String>,
    /// The rule's action, or the behaviour that it names.
    pub action: Action,
    /// Whether it only counts, whatever its own mode says.
    pub monitors: bool,
    /// Where its decisions are counted.
    pub counters: Arc<Counters>,
}

pub struct Running {
    active: Arc<Active>,
    pub(super) limiters: Box<[Limiter]>,
    pub(super) blocks: bool,
    /// Whether the rule can make a call wait in a queue, and whether for a keeper.
    pub(super) delays: bool,
    pub(super) asks: bool,
    pub(super) reads_body: bool,
}

impl Running {
    pub(super) fn start(
        active: Active,
        earlier: Option<&Arc<Self>>,
        host: &Arc<Host>,
        now: Nanos,
    ) -> Arc<Self> {
        if let Some(earlier) = earlier.filter(|earlier| earlier.active.is_same(&active)) {
            return earlier.clone();
        }
        let blocks = active.rule.mode == Mode::Block && !active.monitors;
        let (id, canary, place) =
            (&active.id, active.canary.as_deref(), &active.rule.targets[0].place);
        let context = BuildContext { host, id, canary, blocks, place, now };
        let mut unclaimed: Vec<_> = earlier
            .iter()
            .flat_map(|earlier| earlier.rule().limits.iter().zip(&earlier.limiters))
            .collect();
        // Unchanged limits choose first, so that an added one cannot take their counts.
        let limits = &active.rule.limits;
        let mut order = Vec::from_iter(0..limits.len());
        order.sort_by_key(|index| !unclaimed.iter().any(|(old, _)| **old == limits[*index]));
        let build = |index| (index, Limiter::new(limits, index, &mut unclaimed, &context));
        let by_index: BTreeMap<_, _> = order.into_iter().map(build).collect();
        let limiters: Box<[Limiter]> = by_index.into_values().collect();
        let asks = blocks && limiters.iter().any(|limiter| limiter.cluster().is_some());
        let delays = blocks && limiters.iter().any(|limiter| limiter.queue().is_some());
        let reads_body = active.rule.keys().any(Key::is_in_body);
        Arc::new(Self { active: Arc::new(active), limiters, blocks, delays, asks, reads_body })
    }

    /// The rule without its limiters, which is all that a refusal needs to keep.
    #[inline]
    pub fn active(&self) -> &Arc<Active> {
        &self.active
    }

    pub fn id(&self) -> &str {
        &self.active.id
    }

    pub fn rule(&self) -> &Rule {
        &self.active.rule
    }

    pub fn counts(&self) -> Counts {
        self.active.counters.read()
    }

    /// Each breaker's position among the limits, and its state.
    pub fn breakers(&self, now: Nanos) -> impl Iterator<Item = (usize, BreakerState)> {
        let limiters = self.limiters.iter().enumerate();
        limiters.filter_map(move |(index, limiter)| Some((index, limiter.breaker_state(now)?)))
    }

    /// Whether one of its cluster limits has lost its keeper.
    pub fn is_on_fallback(&self) -> bool {
        self.limiters.iter().filter_map(Limiter::member).any(|it| it.membership().is_on_fallback())
    }

    /// Whether one of them has never had its keeper.
    pub fn is_unheard(&self) -> bool {
        self.limiters.iter().filter_map(Limiter::member).any(|it| it.membership().is_unheard())
    }

    /// How each of its cluster rate limits stands.
    pub fn usage(&self, now: Nanos) -> impl Iterator<Item = Usage> {
        self.limiters.iter().enumerate().filter_map(move |(limit, limiter)| {
            let (own, all) = limiter.cluster()?.usage(now);
            Some(Usage { limit, own, all })
        })
    }

    pub(super) fn passes(&self, filter: RuleFilter) -> bool {
        filter == RuleFilter::All
            || (self.reads_body && !self.blocks) == (filter == RuleFilter::OfBody)
    }

    /// Counts a call that goes ahead, whether or not this rule, as a monitor, `objects` to it.
    #[inline]
    pub(super) fn count_passed(
        &self,
        objects: bool,
        call: &Call,
        place: &Place,
        permit: &mut Permit,
    ) {
        let counters = &self.active.counters;
        let Counters { admitted, would_refuse, .. } = &**counters;
        if objects { would_refuse } else { admitted }.fetch_add(1, Relaxed);
        if call.weight > 0 {
            permit.report_to(counters);
            self.count_key(call, place, objects);
        }
    }

    /// Counts a call that this rule refused, or would have if another had not.
    #[inline]
    pub(super) fn count_refused(&self, seen: Option<(&Call, &Place)>) {
        let Counters { refused, would_refuse, .. } = &*self.active.counters;
        if self.blocks { refused } else { would_refuse }.fetch_add(1, Relaxed);
        if let Some((call, place)) = seen.filter(|(call, _)| call.weight > 0) {
            self.count_key(call, place, true);
        }
    }

    fn count_key(&self, call: &Call, place: &Place, refused: bool) {
        if let Some(per) = self.rule().limits.iter().find_map(Limit::per) {
            self.active.counters.count_key(per, call, place, refused);
        }
    }
}

impl Active {
    fn is_same(&self, other: &Self) -> bool {
        self.monitors == other.monitors
            && self.rule == other.rule
            && self.canary == other.canary
            && self.action == other.action
            && Arc::ptr_eq(&self.counters, &other.counters)
    }
}
