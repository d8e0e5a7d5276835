//! How a balance decides a call that the keeper cannot be asked about.

use super::{Balance, OnShortage, Payment, PoolView};
use crate::limit::Denied;
use crate::protocol::Cause;
use crate::protocol::cluster::RETRY_SOON_MS;
use crate::tally::EPSILON;
use crate::time::Nanos;

impl Balance {
    /// Every machine pays for all, so each gets its part of what is left. What is too little for
    /// a call is saved for a later one. Each machine starts with other savings, and together they
    /// round a budget neither up nor down. A key's calls may all come to one machine, though, so
    /// its part of a key is at least one call.
    pub(super) fn share(&mut self, cost: u64, at: &PoolView) -> Result<Payment, Denied> {
        self.shared_among = at.position.machines.max(1);
        let machines = u64::from(self.shared_among);
        let head_start = (u64::from(at.position.rank) + at.key % machines) % machines;
        let (room, scale) = (self.room(at), self.scale(at));
        let is_first = at.is_keyed
            && at.now >= self.shared_until
            && self.in_flight == 0
            && self.is_unspent(cost as f64, at);
        let saved = self.saved.get_or_insert(head_start as f64);
        let price = cost as f64 * at.machines() - *saved;
        if price <= room + EPSILON || is_first {
            return Ok(Payment::Loan(price.min(room)));
        }
        *saved += room;
        self.guessed.spend(room, &scale);
        Err(self.refusal(cost as f64, self.guessed.wait(price - room, &scale), at))
    }

    /// Lends the machine its part of what was left, by its part of the demand if that is known.
    pub(super) fn loan(
        &mut self,
        cost: u64,
        on_shortage: OnShortage,
        at: &PoolView,
    ) -> Result<Payment, Denied> {
        let (cost, room) = (cost as f64, self.room(at));
        let price = match on_shortage {
            OnShortage::Monitors => cost,
            _ if self.target > 0 => cost / self.demand.share(at),
            _ => cost * at.machines(),
        };
        let is_first = self.owed.used(&self.debt_scale(at)) == 0.0;
        if room + EPSILON >= if is_first { cost } else { price } {
            return Ok(Payment::Loan(price.min(room)));
        }
        Err(self.refusal(cost, self.guessed.wait(cost, &self.scale(at)), at))
    }

    /// Whether the keeper's last word, and this machine's own debts, leave room for a call.
    pub(super) fn is_unspent(&mut self, cost: f64, at: &PoolView) -> bool {
        self.known_granted(at) + cost <= self.size.capacity as f64 + EPSILON
    }

    /// What calls have spent. Of a quota, that leaves out what other machines hold, while the
    /// leases of a short period are soon spent.
    pub fn known_spent(&mut self, at: &PoolView) -> f64 {
        let is_held = at.is_quota() && !self.defers && at.now < self.shortage.eases_at;
        (self.known_granted(at) - if is_held { self.shortage.held as f64 } else { 0.0 }).max(0.0)
    }

    /// What the keeper last said was spent, and what this machine has spent since without a lease.
    fn known_granted(&mut self, at: &PoolView) -> f64 {
        self.told.used(&self.scale(at)) + self.owed.used(&self.debt_scale(at))
    }

    /// The keeper has said that it has nothing for this machine.
    pub(super) fn shortage_refusal(&mut self, cost: u64, at: &PoolView) -> Denied {
        if self.lacks_only_place(at) {
            return Denied::after(Nanos::seconds(1)).because(Cause::PlacesHeld);
        }
        let is_unspent = self.known_spent(at) + cost as f64 <= self.size.capacity as f64 + EPSILON;
        let cause = if is_unspent { Cause::HeldElsewhere } else { Cause::Count };
        Denied::after(self.shortage.eases_at - at.now).because(cause)
    }

    /// What is only left to other machines can be had as soon as the keeper answers.
    fn refusal(&mut self, cost: f64, wait_ms: u64, at: &PoolView) -> Denied {
        if self.is_unspent(cost, at) {
            Denied::after(Nanos::millis(wait_ms.min(RETRY_SOON_MS))).because(Cause::FallbackShare)
        } else {
            Denied::after(Nanos::millis(wait_ms))
        }
    }
}
