//! One budget at its keeper: what is spent of it, and what is held back for silent machines.

use crate::protocol::cluster::{Ask, Grant, PoolAlgorithm, PoolConfig, RETRY_SOON_MS};
use crate::tally::{EPSILON, Scale, Tally};

/// How much longer a span looks for having been to a machine and back.
const TRAVEL_MS: u64 = 100;
/// A machine that holds permits asks again within this time, unless it is gone.
const LEASE_MS: u64 = 5_000;

#[derive(Default)]
pub(super) struct PoolBudget {
    pub tally: Tally,
    pub expires_at: u64,
    pub is_on_disk: bool,
    /// What silent machines may have spent, or may yet spend, of what is left.
    reserve: f64,
    /// Debts that a window had no room for. They are paid before anything more is granted.
    overdraft: f64,
    demand: f64,
    served_at: u64,
    /// What machines hold and may give back, and until when that is believed.
    leased: f64,
    leased_until: u64,
}

impl PoolBudget {
    pub fn from_disk(tally: Tally, expires_at: u64) -> Self {
        Self { tally, expires_at, is_on_disk: true, ..Self::default() }
    }

    /// Each permit for a machine that is heard sets aside the matching part for those that are
    /// not. So they keep their share of what was left, and then of each new period.
    pub fn serve(
        &mut self,
        ask: &Ask,
        terms: PoolConfig,
        heard: f64,
        is_closed: bool,
        now: u64,
    ) -> Grant {
        let (capacity, least) = (ask.capacity as f64, ask.least.max(1) as f64);
        let scale = &Scale { terms, refill: ask.threshold as f64 * heard, capacity, now };
        self.demand =
            terms.fade(self.demand, now.saturating_sub(self.served_at)) + ask.demand as f64;
        self.served_at = now;
        self.settle(ask, scale);

        let (room, whole_share) = (capacity - self.tally.used(scale), capacity * (1.0 - heard));
        self.reserve = self.reserve.min(whole_share);
        let free = match is_closed {
            true => 0.0,
            // A budget of one call has no shares, and a silent machine must not close it.
            false if room == capacity && least <= room => (room - whole_share).max(least) + EPSILON,
            false => ((room - self.reserve) * heard).max(room - whole_share) + EPSILON,
        };
        let permits = if free < least { 0.0 } else { free.floor().min(ask.want as f64) };
        let stamp = self.tally.spend(permits, scale);
        self.reserve = whole_share.min(self.reserve + permits * (1.0 - heard) / heard);

        let lacking = least - (free - permits);
        let unspent = room - permits + self.note_lease(ask, permits as u64, now);
        let wait_ms = match lacking > 0.0 {
            true if is_closed => terms.horizon_ms(),
            true if unspent + EPSILON >= least => {
                self.tally.wait(lacking, scale).clamp(1, RETRY_SOON_MS)
            }
            true => self.tally.wait(lacking, scale).max(1),
            false => 0,
        };
        let (used, used_ms) =
            ((self.tally.used(scale) - EPSILON).ceil() as u64, self.tally.lasts(scale));
        self.expires_at = now + used_ms + terms.beat_ms();
        let demand = self.demand.round() as u64;
        Grant { permits: permits as u64, stamp, used, used_ms, wait_ms, demand }
    }

    /// Counts what this machine holds, and returns what the others do.
    fn note_lease(&mut self, ask: &Ask, permits: u64, now: u64) -> f64 {
        let others = match now < self.leased_until {
            true => (self.leased - ask.last_spare as f64).max(0.0),
            false => 0.0,
        };
        let spare = ask.spare_after(permits);
        self.leased = others + spare as f64;
        if spare > 0 {
            self.leased_until = now + LEASE_MS;
        }
        others
    }

    /// Takes in what the machine knows and the keeper does not.
    fn settle(&mut self, ask: &Ask, scale: &Scale) {
        let (recalled, recalled_ms) = ask.recalled;
        let forgotten = recalled as f64 - self.tally.used(scale);
        // A machine recalls a sliding window as one lump, which lasts as long as its newest permit.
        let is_known_better = self.is_on_disk
            && scale.terms.meter == PoolAlgorithm::SlidingWindow
            && !scale.terms.strict
            && recalled_ms <= self.tally.lasts(scale) + TRAVEL_MS;
        if recalled > 0 && !is_known_better {
            self.tally.spend_for(forgotten, recalled_ms.min(scale.terms.span_ms()), scale);
        }
        for (stamp, permits) in &ask.unused {
            self.tally.refund(*permits as f64, *stamp, scale);
        }
        let owed = ask.owed as f64 + self.overdraft;
        let paid = match scale.terms.meter {
            PoolAlgorithm::TokenBucket => owed,
            _ => owed.min((scale.capacity - self.tally.used(scale)).max(0.0)),
        };
        self.overdraft = (owed - paid).min(scale.capacity);
        self.tally.spend(paid, scale);
    }
}
