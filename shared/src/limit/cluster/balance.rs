//! One budget of a cluster limit, as one machine sees it.

mod debts;
mod exchange;
mod guess;
mod holding;
mod payment;
mod places;
mod saved;
mod spent;

pub(super) use payment::{OnShortage, Payment, Receipt};

use super::leases::Leases;
use super::membership::Contact;
use crate::protocol::cluster::{PoolAlgorithm, PoolConfig, Position};
use crate::rule::Rate;
use crate::tally::{Scale, Tally};
use crate::time::Nanos;

/// A key is leased for only while its calls are closer together than this.
const WARM_FOR: Nanos = Nanos::seconds(2);
/// From this period on a budget is a quota: a permit that is stranded in a lease is missed for long.
const LONG_PERIOD_MS: u64 = 10_000;
/// Before every other ask, so that calls never wait behind what a new keeper has to be told.
pub(super) const URGENT: Nanos = Nanos(1);

#[derive(Default)]
pub(super) struct Balance {
    pub size: BudgetSize,
    /// The cost of the calls that wait for the keeper.
    pub awaited: u64,
    /// When its next ask is due.
    pub due: Option<Nanos>,
    /// Whether its calls spend only once they have their status.
    defers: bool,
    /// The cost of those that have yet to get one.
    in_flight: u64,
    leases: Leases,
    /// How many permits it aims to hold.
    target: u64,
    demand: Demand,
    shortage: Shortage,
    /// What the keeper last said was spent.
    told: Tally,
    told_at: Nanos,
    /// By the keeper's clock: when it said so, and when that count ends.
    told_stamps: (u64, u64),
    /// What the keeper believes that this machine holds.
    spare: u64,
    /// That, and what all machines have spent since if they are like this one.
    guessed: Tally,
    /// Spent without a lease, and not yet reported.
    owed: Tally,
    /// On the fallback: saved towards the next call, in parts of which a permit has one a machine.
    saved: Option<f64>,
    /// How many machines there were, when it last spent of its share.
    shared_among: u32,
    /// Until then, a call that it admitted on the fallback counts.
    shared_until: Nanos,
    must_recall: bool,
    /// The end of the calendar's window in which it was last used.
    window_end: u64,
    /// What a canary here has spent beyond this budget, and the size that it gave the budget.
    extra: Option<Box<(Tally, BudgetSize)>>,
}

/// A key's own threshold and capacity.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct BudgetSize {
    pub threshold: u64,
    pub capacity: u64,
}

#[derive(Default)]
struct Demand {
    last_cost: u64,
    last_call: Option<Nanos>,
    is_warm: bool,
    /// Since the last ask.
    fresh: u64,
    /// Up to the last ask, fading.
    reported: f64,
    reported_at: Nanos,
    /// Of all other machines, once the keeper has said.
    others: Option<f64>,
}

/// What the keeper last said that it could not give.
#[derive(Default)]
struct Shortage {
    cost: u64,
    /// It is not asked again before this.
    until: Nanos,
    eases_at: Nanos,
    /// Until then a busy key's calls do not wait, since most would only be refused later.
    contested_until: Nanos,
    /// What other machines held, and may give back.
    held: u64,
    /// Until then it has granted all, and is not only holding back a silent machine's share.
    spent_until: Nanos,
    /// The cost of the calls that were refused since it began.
    refused: u64,
}

/// The pool as one call or one exchange finds it.
pub(super) struct PoolView {
    pub now: Nanos,
    /// The same moment on the clock that tallies go by, which for a calendar is the keeper's.
    pub tally_ms: u64,
    pub terms: PoolConfig,
    pub position: Position,
    pub contact: Contact,
    pub key: u64,
    /// Whether the limit has `per`.
    pub is_keyed: bool,
    /// Whether callers are told what is left.
    pub is_quoted: bool,
}

impl BudgetSize {
    /// That of a key with this override.
    pub fn of(limit: &Rate, threshold: Option<u64>) -> Self {
        let threshold = threshold.unwrap_or(limit.threshold);
        Self { threshold, capacity: limit.capacity(threshold) }
    }
}

impl Balance {
    /// A balance for another pool of the same limit, which starts from what this one has counted.
    pub fn successor(&self) -> Self {
        let (told, guessed) = (self.told.clone(), self.told.clone());
        let (extra, told_stamps) = (self.extra.clone(), self.told_stamps);
        Self {
            size: self.size,
            told,
            told_stamps,
            guessed,
            must_recall: true,
            extra,
            ..Self::default()
        }
    }

    /// Nothing of one calendar window holds in the next. Tallies end with it by themselves.
    pub fn enter_window(&mut self, at: &PoolView) {
        let Some(window) = at.terms.window else { return };
        if std::mem::replace(&mut self.window_end, window.end) < window.end {
            self.leases.release(u64::MAX);
            self.shortage = Shortage::default();
            (self.saved, self.shared_until) = (None, Nanos::ZERO);
        }
    }

    /// Raises the guess of all machines' spending.
    fn guess(&mut self, amount: f64, at: &PoolView) {
        let scale = self.scale(at);
        self.guessed.used(&scale);
        self.guessed.spend(amount, &scale);
    }

    /// Permits that were leased under other numbers go back, so the new ones apply at once.
    pub fn resize(&mut self, size: BudgetSize) {
        if std::mem::replace(&mut self.size, size) != size {
            self.leases.release(u64::MAX);
            self.shortage = Shortage::default();
        }
    }

    /// Counts a call towards the size of the next lease.
    pub fn note_call(&mut self, cost: u64, now: Nanos) {
        let demand = &mut self.demand;
        demand.is_warm = demand.is_recent(now);
        (demand.last_call, demand.last_cost) = (Some(now), cost);
        demand.fresh = demand.fresh.saturating_add(cost);
    }

    /// When to ask, after a call. Permits are fetched before the last ones are spent.
    pub fn wants_to_ask(&mut self, now: Nanos) -> Option<Nanos> {
        let is_cheaper = self.awaited > 0 && self.demand.last_cost < self.shortage.cost;
        if is_cheaper || (self.awaited > 0 && now >= self.shortage.until) {
            return Some(URGENT);
        }
        let is_low = self.leases.count(now) <= self.target * 2 / 3 || self.awaited > 0;
        let is_short = now < self.shortage.until;
        let polls = self.target > 0 || (self.defers && self.awaited > 0);
        (is_low && (polls || !is_short)).then(|| now.max(self.shortage.until))
    }

    /// What is left of the whole budget, as far as this machine can tell, and the wait for more.
    pub fn remaining(&mut self, at: &PoolView) -> (u64, Option<Nanos>) {
        let (room, held) = (self.room(at) as u64, self.leases.count(at.now));
        let is_short = held == 0 && at.now < self.shortage.until;
        if is_short { (0, Some(self.shortage.eases_at - at.now)) } else { (room + held, None) }
    }

    /// What the keeper last said that all machines have spent.
    pub fn told(&mut self, at: &PoolView) -> u64 {
        self.told.used(&self.scale(at)).round() as u64
    }

    /// How long what is spent now goes on counting.
    pub fn counts_for(&mut self, at: &PoolView) -> u64 {
        let scale = self.scale(at);
        self.guessed.used(&scale);
        match self.guessed.lasts(&scale) {
            left @ 1.. if at.terms.meter == PoolAlgorithm::FixedWindow => left,
            _ => at.terms.window.map_or(at.terms.span_ms(), |window| window.end - at.tally_ms),
        }
    }

    pub fn is_worth_keeping(&mut self, at: &PoolView) -> bool {
        let scale = self.debt_scale(at);
        self.extra.take_if(|extra| extra.0.used(&scale) == 0.0);
        let has_business =
            self.awaited + self.in_flight > 0 || !self.leases.is_empty() || self.extra.is_some();
        let is_in_use = self.demand.is_recent(at.now) || at.now < self.shared_until;
        has_business || is_in_use || self.guessed.used(&self.scale(at)) > 0.0
    }

    /// Whether it is idle, has nothing to tell the keeper, and would add little to a fallback.
    pub fn is_dispensable(&mut self, at: &PoolView) -> bool {
        let is_idle = !self.demand.is_recent(at.now) && !self.has_news() && self.extra.is_none();
        is_idle && self.room(at) > self.size.capacity as f64 / 2.0
    }

    fn room(&mut self, at: &PoolView) -> f64 {
        (self.size.capacity as f64 - self.guessed.used(&self.scale(at))).max(0.0)
    }

    fn scale(&self, at: &PoolView) -> Scale {
        let BudgetSize { threshold, capacity } = self.size;
        let now = at.tally_ms;
        Scale { terms: at.terms, refill: threshold as f64, capacity: capacity as f64, now }
    }
}

impl Demand {
    fn is_recent(&self, now: Nanos) -> bool {
        self.last_call.is_some_and(|last| now - last < WARM_FOR)
    }

    /// This machine's part of all machines' demand.
    fn share(&self, at: &PoolView) -> f64 {
        let own = (self.reported + self.fresh as f64).max(1.0);
        self.others.map_or(1.0 / at.machines(), |others| own / (own + others))
    }
}

impl PoolView {
    fn is_quota(&self) -> bool {
        self.terms.period_ms >= LONG_PERIOD_MS
    }

    fn machines(&self) -> f64 {
        self.position.machines.max(1).into()
    }
}
