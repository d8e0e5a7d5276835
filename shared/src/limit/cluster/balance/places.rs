//! `count_statuses` with `scope: cluster`: a call in flight keeps its permit aside, until its status
//! says whether it spends. To the keeper, that permit is one that the machine holds.

use super::{Balance, PoolView, Receipt};
use crate::protocol::cluster::Grant;
use crate::time::Nanos;

/// How often the keeper is asked while calls wait for other machines' calls to end.
const POLL_FOR_PLACE: Nanos = Nanos::millis(25);

impl Balance {
    /// Ends a call that held a place, and says when the keeper should hear of that.
    pub fn end_call(
        &mut self,
        cost: u64,
        receipt: &Receipt,
        spends: bool,
        at: &PoolView,
    ) -> Option<Nanos> {
        self.in_flight = self.in_flight.saturating_sub(cost);
        match (receipt, spends) {
            (Receipt::Lease(_), true) => {}
            // Used again here, it would outlive its grant, and other machines would never get it.
            (Receipt::Lease(lease), false) => self.leases.give_back(*lease),
            (Receipt::Loan { .. }, true) => _ = self.note_debt(cost, at),
            (Receipt::Loan { .. }, false) => self.refund(cost, receipt, at),
        }
        (self.awaited > 0 || self.leases.count(at.now) == 0).then_some(at.now)
    }

    /// Whether calls in flight, here or elsewhere, hold permits that may yet be free again.
    pub(super) fn lacks_only_place(&self) -> bool {
        self.defers && self.shortage.held + self.in_flight + self.leases.unsent() > 0
    }

    /// Calls that wait for a place need the keeper's news sooner than a spent budget would.
    pub(super) fn poll_for_place(&mut self, grant: &Grant, now: Nanos) {
        if self.defers && (self.lacks_only_place() || grant.permits > 0) {
            self.shortage.until = self.shortage.until.min(now + POLL_FOR_PLACE);
        }
    }

    /// Whether a call has ended since the ask that was just answered.
    pub(super) fn has_freed_place(&mut self, now: Nanos) -> bool {
        let held = self.leases.count(now);
        self.defers && held == 0 && (self.leases.unsent() > 0 || self.spare > self.in_flight)
    }
}
