//! Limits at work, one kind to a file.
//!
//! A limiter is a limit's numbers, which never change, and an `Arc` of what it has counted. An edit
//! makes a new limiter around the same `Arc`, so the counts stay and the new numbers apply at once.
//!
//! Each limiter names every field of its limit in a pattern, so that a new one is not ignored.

mod adaptive;
mod breaker;
mod cluster;
mod concurrency;
mod dependencies;
mod gauge;
mod hint;
mod host;
mod load;
mod offer;
mod per;
mod rate;
mod saved;
mod signal;
mod table;

use std::cell::RefCell;
use std::sync::Arc;

use adaptive::AdaptiveLimiter;
pub(crate) use adaptive::{Place, Turn as RankedTurn};
use breaker::BreakerLimiter;
use cluster::PoolName;
pub(crate) use cluster::{Claim, ClusterLimiter, HeldClaim};
pub use cluster::{KeyedBudget, KeyedLimit, Member, Membership, SharedMember, count_calls};
use concurrency::ConcurrencyLimiter;
pub(crate) use gauge::Gauge;
use hint::HintLimiter;
pub use host::{Host, KEEPER_TIMEOUT, MAX_TRACKED_KEYS, MAX_WAITING_CALLS};
use load::{Gate, LoadLimiter};
pub(crate) use offer::{BudgetKey, BuildContext, Denied, Earlier, Intent, MatchedCall, Verdict};
pub use offer::{Outcome, Remaining, Trouble};
pub(crate) use per::KeyResolver;
pub use per::reset_digests;
pub(crate) use rate::{RateLimiter, Reservation, Turn};
pub(crate) use saved::{Reader, Writer};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::protocol::{BreakerState, Evidence};
use crate::rule::{Dependencies, Limit, Period, Rate};
use crate::time::Nanos;

/// One limit of one rule, on one machine.
pub(crate) enum Limiter {
    Rate(Arc<RateLimiter>),
    Cluster(Arc<ClusterLimiter>),
    Concurrency(ConcurrencyLimiter),
    Adaptive(Box<AdaptiveLimiter>),
    Load(LoadLimiter),
    Breaker(Arc<BreakerLimiter>),
    Hint(Arc<HintLimiter>),
    Dependencies(Box<Dependencies>),
}

/// What an admitted call keeps until it ends. Dropping it gives back whatever it holds.
pub(crate) enum Hold {
    InFlight(#[expect(dead_code, reason = "held for its drop")] concurrency::InFlight),
    Place(Place),
    DeferredCharge(rate::DeferredCharge),
    Claim(Box<HeldClaim>),
    ObservedCall(breaker::ObservedCall),
    PauseHook(hint::PauseHook),
}

#[deny(clippy::wildcard_enum_match_arm)]
impl Limiter {
    /// A limiter for one of a rule's `limits`. `earlier` are those that counted the same thing.
    pub fn new(
        limits: &[Limit],
        index: usize,
        earlier: Earlier<&Limiter>,
        context: &BuildContext,
    ) -> Self {
        let limit = &limits[index];
        let (threshold, resets) =
            (limit.calls_allowed().unwrap_or(0), limit.rate().and(context.resets));
        let context = &BuildContext { threshold, resets, ..*context };
        let pool = limit
            .is_shared()
            .then(|| PoolName::new(pool_name(context.id, context.canary, limits, index), context));
        // Limits that count alike have the same kind of limiter.
        macro_rules! both {
            ($variant:ident) => {
                earlier.and_then(|it| {
                    if let Self::$variant(limiter) = it { Some(limiter) } else { None }
                })
            };
        }
        // The stored rule and its canary share what is not a count: calls in flight, for one.
        macro_rules! inherit {
            ($variant:ident) => {{
                let Earlier { stored, canary } = both!($variant);
                stored.or(canary)
            }};
        }
        let load = |gate| Self::Load(LoadLimiter::new(gate, inherit!(Load), context));
        match limit {
            Limit::Rate(rate) => match (&*rate.as_counted(), pool) {
                (rate, Some(pool)) => {
                    let earlier = both!(Cluster).and_then(|it| Some(it.as_ref()));
                    Self::Cluster(Arc::new(ClusterLimiter::new(rate, pool, earlier, context)))
                }
                (rate, None) => Self::Rate(RateLimiter::new(rate, both!(Rate), context)),
            },
            Limit::Concurrency(limit) => {
                Self::Concurrency(ConcurrencyLimiter::new(limit, inherit!(Concurrency), context))
            }
            Limit::Adaptive(limit) => {
                let earlier = inherit!(Adaptive).map(Box::as_ref);
                Self::Adaptive(Box::new(AdaptiveLimiter::new(limit, earlier, context)))
            }
            Limit::Heap(heap) => load(Gate::heap(heap)),
            Limit::Cpu(cpu) => load(Gate::cpu(cpu)),
            Limit::Storage(storage) => load(Gate::storage(storage)),
            Limit::Breaker(breaker) => {
                Self::Breaker(BreakerLimiter::new(breaker, both!(Breaker), context))
            }
            Limit::Hint(hint) => Self::Hint(HintLimiter::new(hint, pool, both!(Hint), context)),
            Limit::Dependencies(dependencies) => Self::Dependencies(dependencies.clone()),
        }
    }

    /// What finds a call's budgets, if the limit has more than one.
    #[inline]
    pub fn resolver(&self) -> Option<&KeyResolver> {
        let resolver = match self {
            Self::Rate(limiter) => &limiter.resolver,
            Self::Cluster(limiter) => &limiter.resolver,
            Self::Concurrency(limiter) => &limiter.resolver,
            Self::Hint(limiter) => &limiter.resolver,
            Self::Adaptive(_) | Self::Load(_) | Self::Breaker(_) | Self::Dependencies(_) => {
                return None;
            }
        };
        resolver.is_keyed().then_some(resolver)
    }

    #[inline]
    pub fn offer(
        &self,
        matched: &MatchedCall,
        intent: Intent,
        turns: &RefCell<Vec<RankedTurn>>,
    ) -> Verdict<Hold> {
        Ok(match self {
            Self::Rate(limiter) if intent.takes() && limiter.holds_places() => {
                Some(Hold::DeferredCharge(limiter.hold_place(matched)?))
            }
            Self::Rate(limiter) => limiter.offer(matched, intent).map(|()| None)?,
            Self::Cluster(limiter) => limiter.offer(matched, intent)?.map(Hold::Claim),
            Self::Concurrency(limiter) => limiter.offer(matched, intent)?.map(Hold::InFlight),
            Self::Adaptive(limiter) => limiter.offer(matched, intent, turns)?.map(Hold::Place),
            Self::Load(limiter) => limiter.offer(matched.now, intent).map(|()| None)?,
            Self::Breaker(limiter) => limiter.offer(matched.now, intent)?.map(Hold::ObservedCall),
            Self::Hint(limiter) => limiter.offer(matched, intent)?.map(Hold::PauseHook),
            Self::Dependencies(limit) => dependencies::offer(limit, matched).map(|()| None)?,
        })
    }

    /// Undoes a take that left no [`Hold`], after another limit was lost in a race.
    pub fn give_back(&self, matched: &MatchedCall) {
        match self {
            Self::Rate(limiter) => limiter.give_back(matched),
            Self::Cluster(_) | Self::Concurrency(_) | Self::Load(_) => {}
            Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) | Self::Dependencies(_) => {}
        }
    }

    /// Counts an admitted call to the limit's `watch` target.
    pub fn count_watched(&self, matched: &MatchedCall) -> Option<Hold> {
        match self {
            Self::Rate(limiter) => limiter.count_watched(matched).map(Hold::DeferredCharge),
            Self::Concurrency(limiter) => limiter.count_watched(matched).map(Hold::InFlight),
            Self::Cluster(_) | Self::Load(_) | Self::Breaker(_) => None,
            Self::Adaptive(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    pub fn queue(&self) -> Option<&Arc<RateLimiter>> {
        match self {
            Self::Rate(limiter) => limiter.is_queue().then_some(limiter),
            Self::Cluster(_) | Self::Concurrency(_) | Self::Load(_) => None,
            Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    /// The limiter, if calls in flight hold places in it that others may wait for.
    pub fn with_places(&self) -> Option<&Arc<RateLimiter>> {
        match self {
            Self::Rate(limiter) => limiter.holds_places().then_some(limiter),
            Self::Cluster(_) | Self::Concurrency(_) | Self::Load(_) => None,
            Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    pub fn cluster(&self) -> Option<&ClusterLimiter> {
        match self {
            Self::Cluster(limiter) => Some(limiter),
            Self::Rate(_) | Self::Concurrency(_) | Self::Load(_) => None,
            Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    /// A second handle on a stored limiter that must go on holding while a canary runs.
    pub fn beside_canary(&self) -> Option<Self> {
        match self {
            Self::Cluster(limiter) => Some(Self::Cluster(limiter.clone())),
            Self::Rate(_) | Self::Concurrency(_) | Self::Load(_) => None,
            Self::Adaptive(_) | Self::Breaker(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    /// This machine's part in each of the limit's pools.
    pub fn members(&self) -> impl Iterator<Item = SharedMember> + use<> {
        let members = match self {
            Self::Cluster(limiter) => limiter.members(),
            Self::Hint(limiter) => [limiter.pauses.member(), None],
            Self::Rate(_) | Self::Concurrency(_) | Self::Load(_) => [None, None],
            Self::Adaptive(_) | Self::Breaker(_) | Self::Dependencies(_) => [None, None],
        };
        members.into_iter().flatten()
    }

    pub fn remaining(&self, matched: &MatchedCall) -> Option<Remaining> {
        match self {
            Self::Rate(limiter) => limiter.remaining(matched),
            Self::Cluster(limiter) => limiter.remaining(matched),
            Self::Concurrency(_) | Self::Load(_) | Self::Breaker(_) => None,
            Self::Adaptive(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    /// How it stands for a call that it has just refused.
    pub fn evidence(&self, matched: &MatchedCall, host: &Host) -> Evidence {
        match self {
            Self::Rate(limiter) => limiter.evidence(matched),
            Self::Cluster(limiter) => limiter.evidence(matched),
            Self::Concurrency(limiter) => limiter.evidence(matched),
            Self::Adaptive(limiter) => limiter.evidence(),
            Self::Load(limiter) => limiter.evidence(host),
            Self::Breaker(limiter) => limiter.evidence(),
            Self::Hint(_) => Evidence::default(),
            Self::Dependencies(limit) => dependencies::evidence(limit, matched),
        }
    }

    /// Whether a breaker is open, or a hint has paused every call. None if it can never break.
    pub fn is_broken(&self, now: Nanos) -> Option<bool> {
        match self {
            Self::Breaker(limiter) => Some(limiter.state(now) == BreakerState::Open),
            Self::Hint(limiter) => Some(limiter.pauses_all(now)),
            Self::Rate(_) | Self::Cluster(_) | Self::Concurrency(_) => None,
            Self::Adaptive(_) | Self::Load(_) | Self::Dependencies(_) => None,
        }
    }

    pub fn breaker_state(&self, now: Nanos) -> Option<BreakerState> {
        match self {
            Self::Breaker(limiter) => Some(limiter.state(now)),
            Self::Rate(_) | Self::Cluster(_) | Self::Concurrency(_) => None,
            Self::Adaptive(_) | Self::Load(_) | Self::Hint(_) | Self::Dependencies(_) => None,
        }
    }

    /// The limiter, if it is a rate that this machine counts alone.
    pub fn rate(&self) -> Option<&RateLimiter> {
        if let Self::Rate(limiter) = self { Some(limiter) } else { None }
    }

    pub fn adaptive(&self) -> Option<&AdaptiveLimiter> {
        if let Self::Adaptive(limiter) = self { Some(limiter) } else { None }
    }

    pub fn heap_threshold_mb(&self) -> Option<u64> {
        if let Self::Load(limiter) = self { limiter.heap_threshold_mb() } else { None }
    }

    /// Follows the latest readings, if it is in force, and forgets some keys that have nothing left
    /// to remember.
    pub fn maintain(&self, host: &Host, is_in_force: bool, now: Nanos) {
        match self {
            Self::Rate(limiter) => limiter.sweep(now),
            Self::Cluster(limiter) => limiter.sweep(now),
            Self::Concurrency(limiter) => limiter.sweep(),
            Self::Hint(limiter) => limiter.pauses.sweep(now),
            Self::Adaptive(limiter) if is_in_force => limiter.maintain(now),
            Self::Load(limiter) if is_in_force => limiter.follow(host, now),
            Self::Adaptive(_) | Self::Load(_) | Self::Breaker(_) | Self::Dependencies(_) => {}
        }
    }

    /// Whether it has counts that outlive the process.
    pub fn is_saved(&self) -> bool {
        match self {
            Self::Rate(_) | Self::Cluster(_) | Self::Breaker(_) | Self::Hint(_) => true,
            Self::Adaptive(_) | Self::Concurrency(_) | Self::Load(_) | Self::Dependencies(_) => {
                false
            }
        }
    }

    pub fn save(&self, out: &mut Writer) {
        match self {
            Self::Rate(limiter) => limiter.save(out),
            Self::Cluster(limiter) => limiter.save(out),
            Self::Breaker(limiter) => limiter.save(out),
            Self::Hint(limiter) => limiter.pauses.save(out),
            Self::Adaptive(_) | Self::Concurrency(_) | Self::Load(_) | Self::Dependencies(_) => {}
        }
    }

    pub fn restore(&self, from: &mut Reader) -> Option<()> {
        match self {
            Self::Rate(limiter) => limiter.restore(from),
            Self::Cluster(limiter) => limiter.restore(from),
            Self::Breaker(limiter) => limiter.restore(from),
            Self::Hint(limiter) => limiter.pauses.restore(from),
            Self::Adaptive(_) | Self::Concurrency(_) | Self::Load(_) | Self::Dependencies(_) => {
                Some(())
            }
        }
    }

    pub fn trouble(&self, now: Nanos) -> Option<Trouble> {
        let overflowed = match self {
            Self::Load(limiter) => return limiter.trouble(now),
            Self::Cluster(limiter) => return limiter.trouble(now),
            Self::Hint(limiter) => return limiter.pauses.trouble(now),
            Self::Rate(limiter) => limiter.overflowed(now),
            Self::Concurrency(limiter) => limiter.overflowed(now),
            Self::Adaptive(_) | Self::Breaker(_) | Self::Dependencies(_) => false,
        };
        overflowed.then_some(Trouble::TableFull)
    }
}

/// The name of the pool of one of a rule's limits. `canary` is a canary's token.
pub fn pool_name(rule_id: &str, canary: Option<&str>, limits: &[Limit], index: usize) -> String {
    let limit = &limits[index];
    // The rule's earlier limits that would otherwise have the same name.
    let twins = limits[..index].iter().filter(|other| measure(other) == measure(limit)).count();
    let counts = limit.rate().map(|rate| (rate.meter(), &rate.cost));
    let period = limit.rate().map(Rate::period).or(limit.period_ms().map(Period::Millis));
    let key = limit.per().map(|per| &per.key);
    let identity = serde_json::json!([rule_id, canary, counts, period, key, twins]);
    hex::encode(&Sha256::digest(identity.to_string())[..16])
}

/// What a limit counts. Its counts mean the same under any other limit with the same measure.
#[deny(clippy::wildcard_enum_match_arm)]
pub(crate) fn measure(limit: &Limit) -> impl PartialEq + Serialize {
    let (algorithm, period, cost) = match limit {
        // Two shared limits may differ in nothing but their cost, and their pools must not be mixed.
        Limit::Rate(rate) => {
            (Some(rate.meter()), Some(rate.period()), limit.is_shared().then_some(&rate.cost))
        }
        Limit::Breaker(breaker) => (None, Some(Period::Millis(breaker.period_ms)), None),
        Limit::Concurrency(_) | Limit::Heap(_) | Limit::Cpu(_) | Limit::Storage(_) => {
            (None, None, None)
        }
        Limit::Adaptive(_) | Limit::Hint(_) | Limit::Dependencies(_) => (None, None, None),
    };
    (limit.kind(), limit.is_shared(), algorithm, period, cost, limit.per().map(|per| &per.key))
}
