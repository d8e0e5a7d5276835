//! One budget of a cluster limit, as one machine sees it: how a call is paid for.
//!
//! A call spends a leased permit if there is one. If not, it waits for the keeper, borrows against
//! what the keeper last said was left or, with the keeper gone, spends of the machine's share.

mod exchange;
mod guess;
mod holding;
mod places;
mod saved;
mod spent;

use super::leases::{Lease, Leases};
use super::membership::Contact;
use crate::limit::Denied;
use crate::protocol::Cause;
use crate::protocol::cluster::{PoolAlgorithm, PoolConfig, Position};
use crate::rule::Rate;
use crate::tally::{Scale, Tally};
use crate::time::Nanos;

/// A key is leased for only while its calls are closer together than this.
const WARM_FOR: Nanos = Nanos::seconds(2);
/// How long a machine takes to get over one lost message.
const RECONNECT_MS: u64 = 1_000;
/// Of the calls to a budget that is leased.
const MOST_WAITING: u64 = 100;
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

/// What a call does when the machine has no permit for it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum OnShortage {
    Waits,
    /// It cannot wait, or has waited as long as it may.
    Hurries,
    /// It is only counted, so a guess that it passes does no harm.
    Monitors,
}

/// How a call can be paid for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Payment {
    Lease,
    /// It is owed to the keeper, and raises the guess of all machines' spending by this much.
    Loan(f64),
    /// Only the keeper can tell.
    Unknown,
}

/// How a call was paid for, so that it can be undone.
pub(super) enum Receipt {
    Lease(Lease),
    Loan { price: f64, stamps: [u64; 2] },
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

    pub fn note_extra(&mut self, cost: u64, size: BudgetSize, at: &PoolView) {
        let scale = self.debt_scale(at);
        let extra = self.extra.get_or_insert_default();
        extra.0.used(&scale);
        extra.0.spend(cost as f64, &scale);
        extra.1 = size;
    }

    /// Makes a debt of what a canary has spent beyond this budget, and says whether there was any.
    /// A size is saved to the disk, so unless the canary is promoted it takes the `edited` one.
    pub fn owe_extra(&mut self, edited: Option<BudgetSize>, at: &PoolView) -> bool {
        let Some((mut spent, tried)) = self.extra.take().map(|extra| *extra) else { return false };
        let larger = |edited| std::cmp::max_by_key(edited, self.size, |size| size.capacity);
        self.resize(edited.map_or(tried, larger));
        let spent = spent.used(&self.debt_scale(at)).min(tried.capacity as f64);
        self.owe(spent, at);
        spent > 0.0
    }

    /// Takes on what was spent elsewhere on this machine, to tell the keeper of it.
    pub fn owe(&mut self, amount: f64, at: &PoolView) {
        self.guess(amount, at);
        self.owed.spend(amount, &self.debt_scale(at));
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

    pub fn payment(
        &mut self,
        cost: u64,
        on_shortage: OnShortage,
        at: &PoolView,
    ) -> Result<Payment, Denied> {
        if self.leases.count(at.now) >= cost {
            return Ok(Payment::Lease);
        }
        let Shortage { until, contested_until, .. } = self.shortage;
        let is_short = at.now < until && cost >= self.shortage.cost;
        let is_contested = at.now < contested_until && self.target >= cost;
        let (unreachable, lacks_place) =
            (Err(Denied::by(Cause::KeeperUnreachable)), self.lacks_only_place(at));
        match at.contact {
            Contact::Reachable if lacks_place && on_shortage == OnShortage::Waits => {
                Ok(Payment::Unknown)
            }
            Contact::Lost if at.terms.strict => unreachable,
            Contact::Lost => self.share(cost, at),
            _ if lacks_place && on_shortage == OnShortage::Monitors => Ok(Payment::Loan(0.0)),
            _ if lacks_place && self.is_full(cost, at) => Err(self.shortage_refusal(cost, at)),
            _ if is_short => Err(self.shortage_refusal(cost, at)),
            Contact::Reachable if is_contested => Err(self.shortage_refusal(cost, at)),
            // Others are spending the rest of the window, so a loan would pass the budget.
            Contact::Overdue if is_contested && at.terms.meter != PoolAlgorithm::TokenBucket => {
                Err(self.shortage_refusal(cost, at))
            }
            // Demand that has outrun its leases borrows, since so many calls should not all wait.
            Contact::Reachable if on_shortage == OnShortage::Waits && self.is_surging(cost, at) => {
                Ok(self.loan(cost, on_shortage, at).unwrap_or(Payment::Unknown))
            }
            Contact::Reachable if on_shortage == OnShortage::Waits => Ok(Payment::Unknown),
            _ if at.terms.strict && on_shortage != OnShortage::Monitors => unreachable,
            _ => self.loan(cost, on_shortage, at),
        }
    }

    /// Makes the payment that was just found possible.
    pub fn pay(&mut self, cost: u64, payment: Payment, at: &PoolView) -> Option<Receipt> {
        if self.defers && payment != Payment::Unknown {
            self.in_flight = self.in_flight.saturating_add(cost);
        }
        match payment {
            Payment::Unknown => None,
            Payment::Lease => Some(Receipt::Lease(self.leases.take(cost))),
            Payment::Loan(price) => {
                self.saved = self.saved.map(|_| 0.0_f64.max(-price));
                let guessed = self.guessed.spend(price, &self.scale(at));
                let owed = if self.defers { 0 } else { self.note_debt(cost, at) };
                Some(Receipt::Loan { price, stamps: [guessed, owed] })
            }
        }
    }

    /// Returns the stamp by which it can be undone.
    fn note_debt(&mut self, cost: u64, at: &PoolView) -> u64 {
        let own = self.debt_scale(at);
        self.owed.used(&own);
        let ms = self.debt_lasts(at);
        if at.contact == Contact::Lost {
            self.shared_until = at.now + Nanos::millis(self.counts_for(at));
        }
        self.owed.spend_for(cost as f64, ms, &own)
    }

    pub fn refund(&mut self, cost: u64, receipt: &Receipt, at: &PoolView) {
        match *receipt {
            Receipt::Lease(lease) => self.leases.add(lease),
            Receipt::Loan { price, stamps: [guessed, owed] } => {
                let (scale, parts) = (self.scale(at), cost as f64 * at.machines());
                self.saved =
                    self.saved.map(|saved| saved + parts - price.max(0.0) + price.min(0.0));
                self.guessed.refund(price.max(0.0), guessed, &scale);
                self.owed.refund(cost as f64, owed, &scale);
            }
        }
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

    fn is_surging(&self, cost: u64, at: &PoolView) -> bool {
        let may_borrow = !at.terms.strict && !at.is_quota();
        may_borrow && self.target >= cost && self.awaited >= MOST_WAITING.saturating_mul(cost)
    }

    fn room(&mut self, at: &PoolView) -> f64 {
        (self.size.capacity as f64 - self.guessed.used(&self.scale(at))).max(0.0)
    }

    fn scale(&self, at: &PoolView) -> Scale {
        let BudgetSize { threshold, capacity } = self.size;
        let now = at.tally_ms;
        Scale { terms: at.terms, refill: threshold as f64, capacity: capacity as f64, now }
    }

    /// Each debt lapses at its own time, whatever the algorithm.
    fn debt_scale(&self, at: &PoolView) -> Scale {
        Scale {
            terms: PoolConfig { meter: PoolAlgorithm::SlidingWindow, ..at.terms },
            ..self.scale(at)
        }
    }

    /// A keeper holds nothing back for a machine that is only late, so such a debt must reach it
    /// even if its window has ended. What a bucket's share owes is worked out in [`Self::take_debt`].
    fn debt_lasts(&mut self, at: &PoolView) -> u64 {
        match (at.contact, at.terms.meter) {
            (Contact::Lost, PoolAlgorithm::TokenBucket) => {
                let one_refill = at.terms.period_ms / self.size.threshold.max(1);
                one_refill.max(RECONNECT_MS)
            }
            (Contact::Lost, _) => self.counts_for(at),
            _ => self.counts_for(at).max(RECONNECT_MS),
        }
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
