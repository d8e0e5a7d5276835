//! What the engine gives a limiter, and what a limiter answers.

use std::sync::Arc;

use super::Host;
use crate::call::{Call, Fault};
use crate::digest::AppKey;
use crate::protocol::{Cause, Resets};
use crate::rule::Place;
use crate::time::Nanos;

/// A key's seeded hash. It stands for the value, so a long value costs no more than a short one.
pub(crate) type KeyHash = u64;

pub(crate) struct MatchedCall<'a> {
    pub call: &'a Call<'a>,
    /// The target that it matched, or one for each reading of its path.
    pub places: &'a [&'a Place],
    pub now: Nanos,
    /// Which of the limit's budgets is meant. A call is offered once for each that it names.
    pub budget: BudgetKey,
    /// Whether the rule with this name is broken.
    pub is_broken: &'a dyn Fn(&str) -> bool,
}

/// One budget of a limit.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BudgetKey {
    pub key: KeyHash,
    /// The key's own threshold, if it has an override.
    pub threshold: Option<u64>,
    /// Why the call could not be given a budget of its own. A refusal by this one says so.
    pub fault: Option<Fault>,
}

/// How far a limiter should go with a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Intent {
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
    pub fault: Option<Fault>,
    pub cause: Cause,
    /// The limiter's position in its rule, and the budget's key. The engine fills these in.
    pub limit: u8,
    pub budget: KeyHash,
    /// Whether it has a turn in an adaptive limit's line, where it may wait until `retry_after`.
    pub is_in_line: bool,
}

/// A refusal, or what an admitted call must hold until it ends, if anything.
pub(crate) type Verdict<Hold> = Result<Option<Hold>, Denied>;

/// How much of a rate limit a call's budget has left.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Remaining {
    pub threshold: u64,
    pub period: Nanos,
    /// What can be spent now.
    pub remaining: u64,
    /// With nothing left, the time until there is; otherwise the period, or the rest of a calendar's.
    pub more_after: Nanos,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Outcome {
    pub status: Option<u16>,
    /// A failure whatever the status: no connection, a timeout, or the caller's word.
    pub failed: bool,
}

/// What keeps a limit from doing all that it says.
#[derive(Debug, Clone, PartialEq)]
pub enum Trouble {
    NoHeapReading,
    NoCpuReading,
    /// No recent reading of the store with this name.
    NoStoreReading(String),
    /// The resource with this name can never be broken here.
    NeverBroken(String),
    /// New keys have lately been counted only approximately.
    TableFull,
    /// A cluster rate limit has lost its keeper. It enforces one of so many shares or, being
    /// strict, refuses.
    NoKeeper(Option<u32>),
    /// A cluster limit's pauses have lost their keeper.
    PausesNotShared,
}

/// What a limiter needs to know when it is built.
pub(crate) struct BuildContext<'a> {
    pub host: &'a Arc<Host>,
    /// The rule's id and, for a canary, its token.
    pub id: &'a str,
    pub canary: Option<&'a str>,
    /// Whether this is the canary that ran before, or the stored rule that it has become.
    pub canary_goes_on: bool,
    pub blocks: bool,
    pub key: Option<AppKey>,
    /// The rule's resets, if they apply to this limit.
    pub resets: Option<&'a Arc<Resets>>,
    /// When the rule was last disabled on all machines.
    pub lifted_at: u64,
    /// The rule's first target, which says how values are spelt.
    pub place: &'a Place,
    /// The limit's own, which the budgets of a `per` go by.
    pub threshold: u64,
    pub now: Nanos,
}

/// What a new limiter may take counts from: the stored rule's, and that of the canary that ran.
#[derive(Clone, Copy)]
pub(crate) struct Earlier<T> {
    pub stored: Option<T>,
    pub canary: Option<T>,
}

impl<T> Earlier<T> {
    pub const NONE: Self = Self { stored: None, canary: None };

    pub fn and_then<Part>(self, part: impl Fn(T) -> Option<Part>) -> Earlier<Part> {
        Earlier { stored: self.stored.and_then(&part), canary: self.canary.and_then(&part) }
    }
}

impl Outcome {
    /// Whether a call spends under these `count_statuses`. One whose status is never seen does.
    pub(crate) fn is_counted(outcome: Option<Self>, statuses: &[u64]) -> bool {
        match outcome {
            Some(Self { status: Some(status), .. }) => statuses.contains(&status.into()),
            Some(Self { status: None, failed }) => failed,
            None => true,
        }
    }

    pub(crate) fn is_error(self) -> bool {
        self.failed || self.status.is_some_and(Self::is_error_status)
    }
}

impl Intent {
    pub(super) fn takes(self) -> bool {
        matches!(self, Self::Take | Self::CheckAndTake)
    }
}

impl BudgetKey {
    /// Calls whose key cannot be read are held to the strictest override, which is not theirs.
    pub(super) fn is_override(self) -> bool {
        self.threshold.is_some() && self.fault.is_none()
    }
}

impl Denied {
    /// One that cannot tell when the call could pass.
    pub(crate) fn by(cause: Cause) -> Self {
        Self { cause, ..Self::default() }
    }

    pub(crate) fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    pub(crate) fn after(wait: Nanos) -> Self {
        Self { retry_after: Some(wait), ..Self::default() }
    }

    pub(crate) fn in_line(patience: Nanos) -> Self {
        Self { is_in_line: true, cause: Cause::Shed, ..Self::after(patience) }
    }

    pub(crate) fn of(self, budget: BudgetKey) -> Self {
        Self { fault: budget.fault, budget: budget.key, ..self }
    }

    /// Two refusals of one call, which can pass only when both allow it. It keeps the first's cause.
    pub(crate) fn and(self, other: Self) -> Self {
        Self { retry_after: self.retry_after.max(other.retry_after), ..self }
    }

    /// The same for two budgets. The one that holds the call back longer is why it is refused,
    /// unless the first answers with a fault.
    pub(crate) fn or_longer(self, other: Self) -> Self {
        if other.retry_after > self.retry_after && self.fault.or(other.fault).is_none() {
            other
        } else {
            self.and(other)
        }
    }
}
