//! One rule at work: its limiters and its counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Counters, Host, Permit};
use crate::call::{Call, RuleFilter};
use crate::digest::AppKey;
use crate::limit::{BuildContext, Earlier, Limiter, measure};
use crate::protocol::cluster::Usage;
use crate::protocol::{Adaptation, BreakerState, Counts, Resets};
use crate::rule::{Action, Key, Limit, Mode, Place, Rule};
use crate::time::Nanos;

/// A version of a rule on a machine: the stored one, or a canary.
#[derive(Debug, Clone)]
pub struct Active {
    /// The rule's id, under which its counts outlive edits.
    pub id: String,
    /// The stored rule or a canary.
    pub rule: Rule,
    /// That of a stored rule from the console.
    pub revision: Option<String>,
    /// The canary's token, if it is one.
    pub canary: Option<String>,
    /// The rule's action, or the behaviour that it names.
    pub action: Action,
    /// Whether it only counts, whatever its own mode says.
    pub monitors: bool,
    /// Where its decisions are counted.
    pub counters: Arc<Counters>,
    pub standing: Standing,
    /// When it grows, the rule was disabled meanwhile, and its counts start again.
    pub disabled_at: u64,
    /// The same for all machines at once, which also lifts the bans that they share.
    pub lifted_at: u64,
    /// Its app's secret, which a rule from a file lacks.
    pub key: Option<AppKey>,
    pub resets: Arc<Resets>,
}

/// Whether a version decides calls. A stored one never does while its canary is in force.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Standing {
    InForce,
    /// The app's switch is off. It keeps its counts for when that changes.
    Resting,
    /// It is off on this machine, and is here only for its canary to share a cluster's budget with.
    Disabled,
}

pub struct Running {
    active: Arc<Active>,
    /// One for each limit. A canary's are followed by those in `held`.
    pub(super) limiters: Box<[Limiter]>,
    /// The stored rule's cluster limits that its canary has nothing like. They go on holding, or the
    /// canary's machines would add a budget to the others'.
    held: Box<[Limit]>,
    pub(super) blocks: bool,
    /// Whether the rule can make a call wait in a queue, and whether for a keeper.
    pub(super) delays: bool,
    pub(super) asks: bool,
    pub(super) reads_body: bool,
}

impl Running {
    /// What follows a rule's `earlier` versions, given its stored one and its canary. If either has
    /// changed both are built again, since they share some of their state.
    pub(super) fn follow(
        both: [Option<Active>; 2],
        earlier: Earlier<&Arc<Self>>,
        host: &Arc<Host>,
        now: Nanos,
    ) -> [Option<Arc<Self>>; 2] {
        let before = [earlier.stored, earlier.canary];
        let is_same =
            |(active, earlier): (&Option<Active>, Option<&Arc<Self>>)| match (active, earlier) {
                (Some(active), Some(earlier)) => active.is_same(&earlier.active),
                (active, earlier) => active.is_none() && earlier.is_none(),
            };
        if both.iter().zip(before).all(is_same) {
            return before.map(Option::<&_>::cloned);
        }
        let was_disabled = |earlier: &Active| {
            let mut same_rule = both.iter().flatten().filter(|active| active.id == earlier.id);
            same_rule.any(|active| active.disabled_at > earlier.disabled_at)
        };
        let [old, ran] =
            before.map(|earlier| earlier.map(Arc::as_ref).filter(|it| !was_disabled(&it.active)));
        let [stored, canary] = both;
        // A canary that goes on keeps its counts to itself.
        let earlier = Earlier { stored: old, canary: ran.filter(|_| canary.is_none()) };
        let stored = stored.map(|active| Self::start(active, earlier, host, now));
        let earlier = Earlier { stored: stored.as_deref(), canary: ran };
        let canary = canary.map(|active| Self::start(active, earlier, host, now));
        [stored, canary]
    }

    fn start(active: Active, earlier: Earlier<&Self>, host: &Arc<Host>, now: Nanos) -> Arc<Self> {
        let blocks = active.rule.mode == Mode::Block && !active.monitors;
        let (id, canary, place) =
            (&active.id, active.canary.as_deref(), &active.rule.targets[0].place);
        let canary_goes_on = earlier.canary.is_some_and(|ran| match canary {
            Some(_) => ran.active.canary == active.canary,
            None => {
                *ran.rule() == active.rule
                    && earlier.stored.is_none_or(|it| it.rule() != ran.rule())
            }
        });
        let context = BuildContext {
            host,
            id,
            canary,
            canary_goes_on,
            blocks,
            key: active.key,
            resets: Some(&active.resets),
            lifted_at: active.lifted_at,
            place,
            threshold: 0,
            now,
        };
        let limits = &active.rule.limits;
        let [mut of_stored, mut of_canary] = [earlier.stored, earlier.canary].map(Unclaimed::of);
        // Unchanged limits choose first, so that an added one cannot take their counts.
        let mut order = Vec::from_iter(0..limits.len());
        order.sort_by_key(|index| {
            !of_stored.has(&limits[*index]) && !of_canary.has(&limits[*index])
        });
        let build = |index| {
            let [stored, canary] =
                [&mut of_stored, &mut of_canary].map(|it| it.claim(&limits[index]));
            (index, Limiter::new(limits, index, Earlier { stored, canary }, &context))
        };
        let by_index: BTreeMap<_, _> = order.into_iter().map(build).collect();
        let mut limiters = Vec::from_iter(by_index.into_values());
        let binds = |stored: &Self| stored.blocks && stored.active.standing != Standing::Disabled;
        let mut held = Vec::new();
        if canary.is_some() && blocks && earlier.stored.is_some_and(binds) {
            let shared =
                of_stored.0.iter().filter_map(|(limit, it)| Some((*limit, it.beside_canary()?)));
            for (limit, limiter) in shared {
                held.push(limit.clone());
                limiters.push(limiter);
            }
        }
        let asks = blocks && limiters.iter().any(|limiter| limiter.cluster().is_some());
        let delays = blocks && limiters.iter().any(|limiter| limiter.queue().is_some());
        let (active, limiters, held) = (Arc::new(active), limiters.into(), held.into());
        let running = Self { active, limiters, held, blocks, delays, asks, reads_body: false };
        let reads_body = running.keys().any(Key::is_in_body);
        Arc::new(Self { reads_body, ..running })
    }

    /// The stored limit behind one of its limiters, if that is not one of its own.
    pub(super) fn held_limit(&self, limiter: usize) -> Option<&Limit> {
        self.held.get(limiter.checked_sub(self.rule().limits.len())?)
    }

    /// What it reads from calls.
    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.rule().keys().chain(self.held.iter().flat_map(|limit| limit.mentions().keys))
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

    /// How its adaptive limit stands, and what it has done since this was last called.
    pub fn take_adaptation(&self, now: Nanos) -> Option<Adaptation> {
        self.limiters.iter().find_map(Limiter::adaptive).map(|it| it.take_adaptation(now))
    }

    /// The same with the calls in flight now, and with totals since the limit began.
    pub fn adaptation(&self) -> Option<Adaptation> {
        self.limiters.iter().find_map(Limiter::adaptive).map(|it| it.adaptation())
    }

    /// Whether one of its cluster limits has lost its keeper.
    pub fn is_on_fallback(&self) -> bool {
        self.limiters.iter().flat_map(Limiter::members).any(|it| it.membership().is_on_fallback())
    }

    /// Whether the keeper of one of them knows nothing of this machine.
    pub fn is_unheard(&self) -> bool {
        self.limiters.iter().flat_map(Limiter::members).any(|it| it.membership().is_unheard())
    }

    /// How each of its cluster rate limits stands.
    pub fn usage(&self, now: Nanos) -> impl Iterator<Item = Usage> {
        let own = self.limiters.iter().take(self.rule().limits.len());
        own.enumerate().filter_map(move |(limit, limiter)| {
            let (own, all) = limiter.cluster()?.usage(now);
            Some(Usage { limit, own, all, is_behind_canary: false })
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
        self.count_unreadable(call, place);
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
        seen.inspect(|(call, place)| self.count_unreadable(call, place));
        if let Some((call, place)) = seen.filter(|(call, _)| call.weight > 0) {
            self.count_key(call, place, true);
        }
    }

    #[inline]
    fn count_unreadable(&self, call: &Call, place: &Place) {
        if self.reads_body && self.rule().cannot_read(call, place) {
            self.active.counters.unreadable.fetch_add(1, Relaxed);
        }
    }

    fn count_key(&self, call: &Call, place: &Place, refused: bool) {
        if let Some(per) = self.rule().limits.iter().find_map(Limit::per) {
            self.active.counters.count_key(per, call, place, refused);
        }
    }
}

/// The limiters of an earlier version whose counts no new limit has taken yet.
struct Unclaimed<'a>(Vec<(&'a Limit, &'a Limiter)>);

impl<'a> Unclaimed<'a> {
    fn of(earlier: Option<&'a Running>) -> Self {
        Self(earlier.iter().flat_map(|it| it.rule().limits.iter().zip(&it.limiters)).collect())
    }

    fn has(&self, limit: &Limit) -> bool {
        self.0.iter().any(|(earlier, _)| *earlier == limit)
    }

    /// Takes that of the same limit, or else the first that counts the same thing.
    fn claim(&mut self, limit: &Limit) -> Option<&'a Limiter> {
        let same = self.0.iter().position(|(earlier, _)| *earlier == limit);
        let alike = || self.0.iter().position(|(earlier, _)| measure(earlier) == measure(limit));
        same.or_else(alike).map(|index| self.0.remove(index).1)
    }
}

impl Active {
    /// A stored rule that is in force, with its own action.
    pub fn new(id: impl Into<String>, rule: Rule) -> Self {
        Self {
            id: id.into(),
            action: rule.action.clone(),
            rule,
            revision: None,
            canary: None,
            monitors: false,
            counters: Arc::default(),
            standing: Standing::InForce,
            disabled_at: 0,
            lifted_at: 0,
            key: None,
            resets: Arc::default(),
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.id == other.id
            && (self.standing, self.disabled_at) == (other.standing, other.disabled_at)
            && (self.lifted_at, self.key, &self.resets)
                == (other.lifted_at, other.key, &other.resets)
            && self.monitors == other.monitors
            && self.rule == other.rule
            && (&self.revision, &self.canary) == (&other.revision, &other.canary)
            && self.action == other.action
            && Arc::ptr_eq(&self.counters, &other.counters)
    }
}
