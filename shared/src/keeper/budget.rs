//! One budget at its keeper: what is spent of it, and what is held back for silent machines.

mod packed;

use crate::protocol::cluster::{Ask, Grant, LEASE_MS, PoolAlgorithm, PoolConfig, RETRY_SOON_MS};
use crate::protocol::lookup::Peek;
use crate::tally::{EPSILON, Scale, Tally};

/// How much longer a span looks for having been to a machine and back.
const TRAVEL_MS: u64 = 100;

#[derive(Default)]
pub(super) struct PoolBudget {
    pub tally: Tally,
    pub expires_at: u64,
    pub is_on_disk: bool,
    /// When the count that came from the disk ends.
    restored_until: u64,
    /// As of when that count was. It includes all that the keeper had said before.
    restored_as_of: u64,
    /// An epoch, and what was spent in it less what came back. No total from before it includes that.
    recent: (u64, f64),
    /// What silent machines may have spent, or may yet spend, of what is left.
    reserve: f64,
    /// Debts that a window had no room for. They are paid before anything more is granted.
    overdraft: f64,
    demand: f64,
    pub served_at: u64,
    /// What machines hold and may give back, and until when that is believed.
    leased: f64,
    leased_until: u64,
}

impl PoolBudget {
    pub fn from_disk(tally: Tally, served_at: u64, expires_at: u64) -> Self {
        Self {
            restored_until: tally.0.last().map_or(0, |(leaves, _)| *leaves),
            restored_as_of: served_at,
            is_on_disk: true,
            tally,
            served_at,
            expires_at,
            ..Self::default()
        }
    }

    /// A bucket refills evenly, and is full at about the time when it expires.
    pub fn spent(&self, is_bucket: bool, now: u64) -> f64 {
        let until_full = |from: u64| self.expires_at.saturating_sub(from) as f64;
        let counting = self.tally.0.iter().map(|(at, amount)| match is_bucket {
            true => amount * (until_full(now) / until_full(*at).max(1.0)).min(1.0),
            false if *at > now => *amount,
            false => 0.0,
        });
        counting.sum()
    }

    /// What counts, with the debts that its window had no room for, and for how much longer.
    pub fn peek(mut self, peek: &Peek, now: u64) -> (u64, u64) {
        let (refill, capacity) = (peek.threshold as f64, peek.capacity as f64);
        let scale = &Scale { terms: peek.terms, refill, capacity, now };
        let spent = self.tally.used(scale);
        let used = if spent > 0.0 { (spent + self.overdraft - EPSILON).ceil() } else { 0.0 };
        (used as u64, self.tally.lasts(scale))
    }

    pub fn enter_epoch(&mut self, epoch: u64) {
        if self.recent.0 != epoch {
            self.recent = (epoch, 0.0);
        }
    }

    /// A bucket that has been idle gets its whole refill for the time before a machine fell silent.
    pub fn refill_until(&mut self, all_heard_at: u64, ask: &Ask, terms: PoolConfig) {
        let (refill, capacity) = (ask.threshold as f64, ask.capacity as f64);
        self.tally.used(&Scale { terms, refill, capacity, now: all_heard_at });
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
        let held = self.held_by_others(ask, now);
        let places = if ask.defers { held + ask.spare_after(0) as f64 } else { 0.0 };
        let free = free - places;
        let permits = if free < least { 0.0 } else { free.floor().min(ask.want as f64) };
        let counted = if ask.defers { 0.0 } else { permits };
        let stamp = self.tally.spend(counted, scale);
        self.recent.1 += counted;
        self.reserve = whole_share.min(self.reserve + permits * (1.0 - heard) / heard);

        let lacking = least - (free - permits);
        self.note_lease(held, ask.spare_after(permits as u64), now);
        let unspent = if ask.defers { room } else { room - permits + held };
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
        let places_until = if ask.defers && self.leased > 0.0 { self.leased_until } else { 0 };
        self.expires_at = (now + used_ms + terms.beat_ms()).max(places_until);
        let demand = self.demand.round() as u64;
        Grant { permits: permits as u64, stamp, used, held: held as u64, used_ms, wait_ms, demand }
    }

    fn held_by_others(&self, ask: &Ask, now: u64) -> f64 {
        if now < self.leased_until { (self.leased - ask.last_spare as f64).max(0.0) } else { 0.0 }
    }

    fn note_lease(&mut self, others: f64, spare: u64, now: u64) {
        self.leased = others + spare as f64;
        if spare > 0 {
            self.leased_until = now + LEASE_MS;
        }
    }

    /// Takes in what the machine knows and the keeper does not.
    fn settle(&mut self, ask: &Ask, scale: &Scale) {
        self.recall(ask, scale);
        for (stamp, permits) in &ask.unused {
            self.tally.refund(*permits as f64, *stamp, scale);
            self.recent.1 -= *permits as f64;
        }
        let owed = ask.owed as f64 + self.overdraft;
        let paid = match scale.terms.meter {
            PoolAlgorithm::TokenBucket => owed,
            // An overdraft would be paid out of the next window.
            _ if scale.terms.window.is_some() => owed,
            _ => owed.min((scale.capacity - self.tally.used(scale)).max(0.0)),
        };
        self.overdraft = (owed - paid).min(scale.capacity);
        self.tally.spend(paid, scale);
        self.recent.1 += paid;
    }

    /// Raises the count to what an earlier keeper told the machine.
    fn recall(&mut self, ask: &Ask, scale: &Scale) {
        let ((recalled, recalled_ms), (told_at, ends_at)) = (ask.recalled, ask.recalled_stamps);
        let (used, (epoch, recent)) = (self.tally.used(scale), self.recent);
        let (ends_at, known) = match told_at {
            0 => (scale.now.saturating_add(recalled_ms).saturating_sub(TRAVEL_MS), used),
            _ if told_at < epoch => (ends_at, (used - recent).max(0.0)),
            _ => (ends_at, used),
        };
        // A machine recalls a sliding window as one lump, which lasts as long as its newest permit.
        let is_known_better = scale.terms.meter == PoolAlgorithm::SlidingWindow
            && ends_at <= self.restored_until
            && self.restored_until > 0;
        // An older total may count leases that have been given back since.
        let is_outdated = (1..self.restored_as_of).contains(&told_at);
        if recalled > 0 && (scale.terms.strict || !(is_known_better || is_outdated)) {
            let ms = recalled_ms.min(scale.terms.span_ms());
            self.tally.spend_for(recalled as f64 - known, ms, scale);
        }
    }
}
