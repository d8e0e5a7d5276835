//! `count_statuses` with `scope: cluster`: a call in flight holds a place, until its status says
//! whether it spends. The keeper counts only the calls that are reported to have spent, so a place
//! that it never hears of again comes free by itself.

use super::{Balance, PoolView, Receipt, Shortage};
use crate::protocol::cluster::{Grant, LEASE_MS};
use crate::time::Nanos;

/// How often the keeper is asked while calls wait for other machines' calls to end.
const POLL_FOR_PLACE: Nanos = Nanos::millis(25);

impl Balance {
    /// The keeper counts a permit and not a place, so neither can stand in for the other.
    pub fn set_defers(&mut self, defers: bool) {
        if std::mem::replace(&mut self.defers, defers) != defers {
            self.leases.release(u64::MAX);
            self.shortage = Shortage::default();
        }
    }

    /// Ends a call that held a place, and says when the keeper should hear of that. The place is not
    /// used again here, or other machines would never get it.
    pub fn end_call(
        &mut self,
        cost: u64,
        receipt: &Receipt,
        spends: bool,
        at: &PoolView,
    ) -> Option<Nanos> {
        self.in_flight = self.in_flight.saturating_sub(cost);
        match (receipt, spends) {
            (Receipt::Lease(_), true) => {
                self.guess(cost as f64, at);
                self.note_debt(cost, at);
            }
            (Receipt::Lease(_), false) => {}
            (Receipt::Loan { .. }, true) => _ = self.note_debt(cost, at),
            (Receipt::Loan { .. }, false) => self.refund(cost, receipt, at),
        }
        (self.awaited > 0 || self.leases.count(at.now) == 0).then_some(at.now)
    }

    /// Whether calls, here or elsewhere, hold places that may yet be free again.
    pub(super) fn lacks_only_place(&self, at: &PoolView) -> bool {
        let held = self.places_elsewhere(at) + self.in_flight + self.spare;
        self.defers && held > 0 && at.now >= self.shortage.spent_until
    }

    /// Whether calls in flight hold so much of what is left that another would not fit.
    pub(super) fn is_full(&mut self, cost: u64, at: &PoolView) -> bool {
        let held = self.places_elsewhere(at) + self.in_flight;
        self.defers && held > 0 && !self.is_unspent((held + cost) as f64, at)
    }

    /// Calls that wait for a place need the keeper's news sooner than a spent budget would.
    pub(super) fn poll_for_place(&mut self, grant: &Grant, at: &PoolView) {
        if self.defers && (self.lacks_only_place(at) || grant.permits > 0) {
            self.shortage.until = self.shortage.until.min(at.now + POLL_FOR_PLACE);
        }
    }

    /// Whether the keeper is wrong about the calls in flight, since some have ended meanwhile.
    pub(super) fn has_freed_place(&mut self, now: Nanos) -> bool {
        self.defers && self.leases.count(now) == 0 && self.spare > self.in_flight
    }

    fn places_elsewhere(&self, at: &PoolView) -> u64 {
        if at.now - self.told_at < Nanos::millis(LEASE_MS) { self.shortage.held } else { 0 }
    }
}
