//! Limits at work, one kind to a file.
//!
//! A limiter is a limit's numbers, which never change, and an `Arc` of what it has counted. An edit
//! makes a new limiter around the same `Arc`, so the counts stay and the new numbers apply at once.

mod breaker;
mod cluster;
mod concurrency;
mod dependencies;
mod gauge;
mod hint;
mod host;
mod load;
mod per;
mod rate;
mod table;

use std::sync::Arc;

use breaker::BreakerLimiter;
use cluster::PoolName;
pub(crate) use cluster::{Claim, ClusterLimiter};
pub use cluster::{Member, Membership, SharedMember};
use concurrency::ConcurrencyLimiter;
pub(crate) use gauge::Gauge;
use hint::HintLimiter;
pub use host::{Host, KEEPER_TIMEOUT, MAX_TRACKED_KEYS, MAX_WAITING_CALLS};
use load::LoadLimiter;
pub use rate::Remaining;
pub(crate) use rate::{RateLimiter, Reservation};

use crate::call::Call;
use crate::protocol::BreakerState;
use crate::rule::{Dependencies, Limit, Place, Scope};
use crate::time::Nanos;

/// One limit of one rule, on one machine.
pub(crate) enum Limiter {
    Rate(Arc<RateLimiter>),
    Cluster(Box<ClusterLimiter>),
    Concurrency(ConcurrencyLimiter),
    Load(LoadLimiter),
    Breaker(Arc<BreakerLimiter>),
    Hint(Arc<HintLimiter>),
    Dependencies(Dependencies),
}

/// A call that a rule has matched.
pub(crate) struct MatchedCall<'a> {
    pub call: &'a Call<'a>,
    /// The place that the call matched.
    pub place: &'a Place,
    pub now: Nanos,
    /// Whether the rule with this name is broken.
    pub is_broken: &'a dyn Fn(&str) -> bool,
}

/// How far a limiter should go with a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Step {
    /// Say whether it would pass, and spend nothing.
    Check,
    /// The same for a call that has passed a check and then waited, so no lot is drawn again.
    Recheck,
    /// Spend, after a check.
    Take,
    /// Both at once, when no other limit could refuse the call.
    CheckAndTake,
}

/// A limit's refusal.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Denied {
    /// When the call could pass, if the limit can tell.
    pub retry_after: Option<Nanos>,
}

/// What an admitted call keeps until it ends. Dropping it gives back whatever it holds.
pub(crate) enum Hold {
    InFlight(#[expect(dead_code, reason = "held for its drop")] concurrency::InFlight),
    DeferredCharge(rate::DeferredCharge),
    ObservedCall(breaker::ObservedCall),
    PauseHook(hint::PauseHook),
}

pub(crate) type Verdict = Result<Option<Hold>, Denied>;

/// How a call was answered.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Outcome {
    /// The HTTP status, if there is one.
    pub status: Option<u16>,
    /// A failure whatever the status: no connection, a timeout, or the caller's word.
    pub failed: bool,
}

/// What keeps a limit from doing all that it says.
#[derive(Debug, Clone, PartialEq)]
pub enum Trouble {
    /// No recent reading of memory.
    NoHeapReading,
    /// No recent reading of CPU.
    NoCpuReading,
    /// No recent reading of the store with this name.
    NoStoreReading(String),
    /// The resource with this name can never be broken here.
    NeverBroken(String),
    /// New keys have lately been admitted untracked.
    TableFull,
    /// A cluster rate limit has lost its keeper. It enforces one of so many shares or, being
    /// strict, refuses.
    NoKeeper(Option<u32>),
    /// A cluster hint has lost its keeper.
    PausesNotShared,
}

/// What a limiter needs to know when it is built.
pub(crate) struct BuildContext<'a> {
    pub host: &'a Arc<Host>,
    /// The rule's id and, for a canary, its token.
    pub id: &'a str,
    pub canary: Option<&'a str>,
    pub blocks: bool,
    /// The rule's first target, which says how values are spelt.
    pub place: &'a Place,
    pub now: Nanos,
}

impl Limiter {
    /// A limiter for one of a rule's `limits`. It takes over the counts of the first of `earlier`
    /// that counted the same thing, and removes that one from the list.
    pub fn new(
        limits: &[Limit],
        index: usize,
        earlier: &mut Vec<(&Limit, &Limiter)>,
        context: &BuildContext,
    ) -> Self {
        let limit = &limits[index];
        let pool = limit.is_shared().then(|| {
            let twins = limits[..index].iter().filter(|other| counts_alike(other, limit));
            PoolName::new(limit, twins.count(), context)
        });
        let same = earlier.iter().position(|(earlier, _)| *earlier == limit);
        let alike =
            same.or_else(|| earlier.iter().position(|(earlier, _)| counts_alike(earlier, limit)));
        let earlier = alike.map(|index| earlier.remove(index).1);
        macro_rules! inherit {
            ($variant:ident) => {
                match earlier {
                    Some(Self::$variant(limiter)) => Some(limiter),
                    _ => None,
                }
            };
        }
        match limit {
            Limit::Rate(rate) => match pool {
                Some(pool) => {
                    let earlier = inherit!(Cluster).map(Box::as_ref);
                    Self::Cluster(Box::new(ClusterLimiter::new(rate, pool, earlier, context)))
                }
                None => Self::Rate(RateLimiter::new(rate, inherit!(Rate), context)),
            },
            Limit::Concurrency(limit) => {
                Self::Concurrency(ConcurrencyLimiter::new(limit, inherit!(Concurrency), context))
            }
            Limit::Heap(heap) => Self::Load(LoadLimiter::new(heap.into(), inherit!(Load), context)),
            Limit::Cpu(cpu) => Self::Load(LoadLimiter::new(cpu.into(), inherit!(Load), context)),
            Limit::Storage(storage) => Self::Load(LoadLimiter::new(storage.into(), None, context)),
            Limit::Breaker(breaker) => {
                Self::Breaker(BreakerLimiter::new(breaker, inherit!(Breaker)))
            }
            Limit::Hint(hint) => Self::Hint(HintLimiter::new(hint, pool, inherit!(Hint), context)),
            Limit::Dependencies(dependencies) => Self::Dependencies(dependencies.clone()),
        }
    }

    #[inline]
    pub fn offer(&self, matched: &MatchedCall, step: Step) -> Verdict {
        match self {
            Self::Rate(limiter) => limiter.offer(matched, step),
            Self::Cluster(limiter) => limiter.offer(matched, step),
            Self::Concurrency(limiter) => limiter.offer(matched, step),
            Self::Load(limiter) => limiter.offer(matched.now, step),
            Self::Breaker(limiter) => limiter.offer(matched.now, step),
            Self::Hint(limiter) => limiter.offer(matched, step),
            Self::Dependencies(limit) => dependencies::offer(limit, matched),
        }
    }

    /// Undoes a take that left no [`Hold`], after another limit was lost in a race.
    pub fn give_back(&self, matched: &MatchedCall) {
        if let Self::Rate(limiter) = self {
            limiter.give_back(matched);
        }
    }

    /// Counts an admitted call to the limit's `watch` target.
    pub fn count_watched(&self, matched: &MatchedCall) -> Option<Hold> {
        match self {
            Self::Rate(limiter) => limiter.count_watched(matched),
            Self::Concurrency(limiter) => limiter.count_watched(matched),
            _ => None,
        }
    }

    pub fn queue(&self) -> Option<&Arc<RateLimiter>> {
        match self {
            Self::Rate(limiter) if limiter.is_queue() => Some(limiter),
            _ => None,
        }
    }

    pub fn cluster(&self) -> Option<&ClusterLimiter> {
        match self {
            Self::Cluster(limiter) => Some(limiter),
            _ => None,
        }
    }

    pub fn member(&self) -> Option<SharedMember> {
        match self {
            Self::Cluster(limiter) => Some(limiter.member()),
            Self::Hint(limiter) => limiter.member(),
            _ => None,
        }
    }

    pub fn remaining(&self, matched: &MatchedCall) -> Option<Remaining> {
        match self {
            Self::Rate(limiter) => limiter.remaining(matched),
            Self::Cluster(limiter) => limiter.remaining(matched),
            _ => None,
        }
    }

    pub fn can_break(&self) -> bool {
        matches!(self, Self::Breaker(_) | Self::Hint(_))
    }

    /// Whether a breaker is open, or a hint has paused every call.
    pub fn is_broken(&self, now: Nanos) -> bool {
        match self {
            Self::Breaker(limiter) => limiter.state(now) == BreakerState::Open,
            Self::Hint(limiter) => limiter.pauses_all(now),
            _ => false,
        }
    }

    pub fn breaker_state(&self, now: Nanos) -> Option<BreakerState> {
        match self {
            Self::Breaker(limiter) => Some(limiter.state(now)),
            _ => None,
        }
    }

    /// Follows the latest readings, and forgets some keys that have nothing left to remember.
    pub fn maintain(&self, host: &Host, now: Nanos) {
        match self {
            Self::Rate(limiter) => limiter.sweep(now),
            Self::Cluster(limiter) => limiter.sweep(now),
            Self::Concurrency(limiter) => limiter.sweep(),
            Self::Hint(limiter) => limiter.sweep(now),
            Self::Load(limiter) => limiter.follow(host, now),
            Self::Breaker(_) | Self::Dependencies(_) => {}
        }
    }

    pub fn trouble(&self, now: Nanos) -> Option<Trouble> {
        let overflowed = match self {
            Self::Load(limiter) => return limiter.trouble(now),
            Self::Cluster(limiter) => return limiter.trouble(now),
            Self::Hint(limiter) => return limiter.trouble(now),
            Self::Rate(limiter) => limiter.overflowed(now),
            Self::Concurrency(limiter) => limiter.overflowed(now),
            Self::Breaker(_) | Self::Dependencies(_) => false,
        };
        overflowed.then_some(Trouble::TableFull)
    }
}

impl Step {
    fn takes(self) -> bool {
        matches!(self, Self::Take | Self::CheckAndTake)
    }
}

impl Denied {
    fn after(wait: Nanos) -> Self {
        Self { retry_after: Some(wait) }
    }
}

/// Whether the counts of one limit mean the same under the other.
fn counts_alike(a: &Limit, b: &Limit) -> bool {
    let same_measure = match (a, b) {
        (Limit::Rate(a), Limit::Rate(b)) => {
            // Two shared limits may differ in nothing else, and their pools must not be mixed up.
            let is_same_cost = a.scope == Scope::Machine || a.cost == b.cost;
            a.algorithm == b.algorithm && a.period_ms == b.period_ms && is_same_cost
        }
        (Limit::Breaker(a), Limit::Breaker(b)) => a.period_ms == b.period_ms,
        _ => a.kind() == b.kind(),
    };
    same_measure
        && a.is_shared() == b.is_shared()
        && a.per().map(|per| &per.key) == b.per().map(|per| &per.key)
}
