//! Whether a budget is spent, or only out of this machine's reach. Only the first starts a ban.

use super::{Balance, PoolView, Shortage};
use crate::limit::cluster::membership::Contact;
use crate::tally::EPSILON;
use crate::time::Nanos;

impl Balance {
    /// Counts a refused call, and says whether the whole budget is known to be spent.
    pub fn note_refusal(&mut self, cost: u64, at: &PoolView) -> bool {
        let Shortage { spent_until, held, refused, .. } = self.shortage;
        let is_told = at.now < spent_until && cost >= self.shortage.cost;
        // A busy short period always has leases out. They count once as many calls have been refused.
        if is_told && !at.is_quota() && !self.defers {
            self.shortage.refused = refused.saturating_add(cost);
        }
        let is_alone = self.saved.is_some() && at.machines() == 1.0;
        let is_spent =
            (is_told && refused >= held) || (is_alone && self.room(at) + EPSILON < cost as f64);
        is_spent && self.leases.count(at.now) + self.leases.unsent() + self.in_flight < cost
    }

    /// Whether the keeper has yet to answer a call that came at `since`, and is not late.
    pub fn is_unanswered(&self, since: Nanos, at: &PoolView) -> bool {
        self.told_at <= since && at.contact == Contact::Reachable
    }

    /// How long the keeper has said that it stays spent.
    pub fn spent_for(&self, now: Nanos) -> Nanos {
        if now < self.shortage.spent_until { self.shortage.eases_at - now } else { Nanos::ZERO }
    }
}
