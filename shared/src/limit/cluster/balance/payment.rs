//! How a call is paid for.
//!
//! A call spends a leased permit if there is one. If not, it waits for the keeper, borrows against
//! what the keeper last said was left or, with the keeper gone, spends of the machine's share.

use super::{Balance, PoolView, Shortage};
use crate::limit::Denied;
use crate::limit::cluster::leases::Lease;
use crate::limit::cluster::membership::Contact;
use crate::protocol::Cause;
use crate::protocol::cluster::PoolAlgorithm;

/// Of the calls to a budget that is leased.
const MOST_WAITING: u64 = 100;

/// What a call does when the machine has no permit for it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::limit::cluster) enum OnShortage {
    Waits,
    /// It cannot wait, or has waited as long as it may.
    Hurries,
    /// It is only counted, so a guess that it passes does no harm.
    Monitors,
}

/// How a call can be paid for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::limit::cluster) enum Payment {
    Lease,
    /// It is owed to the keeper, and raises the guess of all machines' spending by this much.
    Loan(f64),
    /// Only the keeper can tell.
    Unknown,
}

/// How a call was paid for, so that it can be undone.
pub(in crate::limit::cluster) enum Receipt {
    Lease(Lease),
    Loan { price: f64, stamps: [u64; 2] },
}

impl Balance {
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

    fn is_surging(&self, cost: u64, at: &PoolView) -> bool {
        let may_borrow = !at.terms.strict && !at.is_quota();
        may_borrow && self.target >= cost && self.awaited >= MOST_WAITING.saturating_mul(cost)
    }
}
