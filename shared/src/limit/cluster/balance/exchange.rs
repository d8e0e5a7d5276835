//! What a balance asks of the keeper, and what it makes of the answer.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{Balance, PoolView, Shortage};
use crate::limit::cluster::leases::{Lease, Leases};
use crate::limit::cluster::membership::Contact;
use crate::protocol::cluster::{Ask, Grant, KeyDigest, PoolAlgorithm};
use crate::tally::Tally;
use crate::time::Nanos;

/// Permits count from their grant but are spent a little later, so a period can pass its promise
/// by what machines hold. They hold this share of a budget, split by their demand, and beside it
/// this share, split evenly, so that a quiet machine has a permit or two at hand.
const HELD_BY_DEMAND: f64 = 0.08;
const HELD_EVENLY: f64 = 0.02;
/// What a machine holds beyond its recent demand, in calls.
const SPARE_CALLS: f64 = 3.0;
/// Of a quota they hold less: what its steady rate needs but at most the first share, or else the
/// second, split evenly. One with less than a call for each machine in that is not leased.
const QUOTA_HELD_BY_DEMAND: f64 = 0.025;
const QUOTA_HELD_EVENLY: f64 = 0.01;
/// What callers are told is left of a quota is out of date by at most this share of it, if other
/// machines go on as they did, or make up to so many calls a second.
const QUOTED_WITHIN: f64 = 0.025;
const BURST_CALLS: f64 = 2_000.0;
/// While a budget is short, all machines together ask about this often in a period.
const POLLS: f64 = 200.0;

impl Balance {
    pub fn ask(&mut self, leaves: bool, at: &PoolView) -> Ask {
        self.enter_window(at);
        let demand = std::mem::take(&mut self.demand.fresh);
        let passed = (at.now - self.demand.reported_at).as_millis();
        self.demand.reported = at.terms.fade(self.demand.reported, passed) + demand as f64;
        self.demand.reported_at = at.now;
        self.target = if leaves { 0 } else { self.lease_size(at) };

        let (held, needed) = (self.leases.count(at.now), self.target + self.awaited);
        if held > needed + self.target {
            self.leases.release(held - needed);
        }
        let scale = self.scale(at);
        let recalled = match self.must_recall {
            true => (self.told.used(&scale).ceil() as u64, self.told.lasts(&scale)),
            false => (0, 0),
        };
        let owed = self.take_debt(at);
        let least = self.demand.last_cost.saturating_sub(held).max(1);
        let want = needed.saturating_sub(held).min(self.size.capacity);
        let spent_at_once = if self.defers { 0 } else { self.awaited };
        let spare =
            (self.leases.count(at.now) + want + self.in_flight).saturating_sub(spent_at_once);
        let unused = self.leases.take_unused();
        if !unused.is_empty() {
            self.shortage.spent_until = Nanos::ZERO;
        }
        Ask {
            key: KeyDigest(at.key),
            threshold: self.size.threshold,
            capacity: self.capacity_to_lease(at),
            want,
            least,
            demand,
            owed: owed.round() as u64,
            unused,
            recalled,
            recalled_stamps: if self.must_recall { self.told_stamps } else { (0, 0) },
            spare,
            last_spare: self.spare,
            defers: self.defers,
        }
    }

    /// What it has spent without a lease.
    pub fn take_debt(&mut self, at: &PoolView) -> f64 {
        let (scale, owed) =
            (self.scale(at), std::mem::take(&mut self.owed).used(&self.debt_scale(at)));
        // With `count_statuses`, the guess includes calls in flight, which may never spend.
        if at.terms.meter != PoolAlgorithm::TokenBucket || self.saved.is_none() || self.defers {
            return owed;
        }
        // The part of its fallback's spending that the refill has not made good.
        let by_all = self.guessed.used(&scale) - self.told.used(&scale);
        owed.max(by_all / f64::from(self.shared_among.max(1)))
    }

    /// Takes in the answer, and says when to ask again if no call does so sooner. `granted_at` is
    /// by the keeper's clock.
    pub fn on_grant(
        &mut self,
        ask: &Ask,
        grant: &Grant,
        granted_at: u64,
        sent_at: Nanos,
        at: &PoolView,
    ) -> Option<Nanos> {
        let (scale, horizon) = (self.scale(at), Nanos::millis(at.terms.horizon_ms()));
        (self.must_recall, self.saved, self.told) = (false, None, Tally::default());
        (self.told_at, self.spare) = (at.now, ask.spare_after(grant.permits));
        self.told_stamps = (granted_at, granted_at.saturating_add(grant.used_ms));
        self.told.spend_for(grant.used as f64, grant.used_ms, &scale);
        self.guessed = self.told.clone();
        self.guessed.spend(self.owed.used(&self.debt_scale(at)), &scale);
        self.demand.others = Some((grant.demand as f64 - self.demand.reported).max(0.0));

        // The keeper granted it after it was sent, so by the keeper's clock it ends no later.
        let rest_of_window = Nanos::millis(grant.used_ms) - Nanos::millis(1);
        let expires_at = match at.terms.meter {
            // A place is of no window, since its call counts when it ends.
            _ if ask.defers && at.terms.strict => sent_at + horizon,
            _ if ask.defers => Nanos(u64::MAX),
            _ if !at.terms.strict && at.terms.window.is_some() => sent_at + rest_of_window,
            _ if !at.terms.strict => Nanos(u64::MAX),
            PoolAlgorithm::FixedWindow => sent_at + horizon.min(rest_of_window),
            _ => sent_at + horizon - Nanos::millis(1),
        };
        let permits = grant.permits.min(ask.want);
        self.leases.add(Lease { permits, stamp: grant.stamp, expires_at });
        let asks_now = (self.size.threshold, self.capacity_to_lease(at), self.defers);
        if (ask.threshold, ask.capacity, ask.defers) != asks_now {
            self.leases.release(u64::MAX);
            return Some(at.now);
        }
        self.note_shortage(ask, grant, sent_at, at);

        let held = self.leases.count(at.now);
        let is_busy = self.awaited > held || (self.demand.fresh > 0 && self.target > 0);
        let for_calls = if is_busy { self.wants_to_ask(at.now) } else { None };
        let for_ledger =
            match self.leases.is_empty() && self.owed.0.is_empty() && self.in_flight == 0 {
                _ if self.has_freed_place(at.now) => Some(at.now),
                true => None,
                false if at.terms.strict => Some(at.now + Nanos(horizon.0 / 2)),
                false => Some(at.now + horizon + horizon),
            };
        for_calls.into_iter().chain(for_ledger).min()
    }

    /// The keeper may have served the ask. Reporting a debt twice is safe, and a refund is not.
    pub fn take_back(&mut self, ask: &Ask, at: &PoolView) {
        let (own, ms) = (self.debt_scale(at), self.debt_lasts(at));
        self.owed.used(&own);
        self.owed.spend_for(ask.owed as f64, ms, &own);
    }

    /// Hears what became of an ask that was taken back: its grant's stamp and permits, if it was served.
    pub fn on_fate(&mut self, ask: &Ask, granted: Option<(u64, u64)>, at: &PoolView) {
        let Some(granted) = granted else { return self.leases.return_again(&ask.unused) };
        self.leases.return_again(&[granted]);
        self.spare = ask.spare_after(granted.1);
        let (own, mut owed) = (self.debt_scale(at), std::mem::take(&mut self.owed));
        self.owed.spend_for(owed.used(&own) - ask.owed as f64, owed.lasts(&own), &own);
    }

    /// The keeper has lost its state. This machine's leases count among what it recalls.
    pub fn on_new_keeper(&mut self, meter: PoolAlgorithm) {
        match meter {
            // Their stamp is the window's end, which every keeper knows.
            PoolAlgorithm::FixedWindow => self.leases.release(u64::MAX),
            // A new keeper does not know other stamps of the last, so nothing can go back to it.
            _ => self.leases = Leases::default(),
        }
        (self.spare, self.must_recall) = (0, true);
    }

    /// Whether a call that came at `since` must ask the keeper although it has a permit, so that its
    /// caller is told truly what is left.
    pub fn is_stale(&self, since: Nanos, at: &PoolView) -> bool {
        let can_ask = at.contact == Contact::Reachable && at.now >= self.shortage.until;
        if !at.is_quoted || !at.is_quota() || !can_ask {
            return false;
        }
        let burst = BURST_CALLS * self.demand.last_cost as f64;
        let per_second = self.demand.others.unwrap_or(0.0).max(burst);
        (since - self.told_at).as_seconds() * per_second > self.size.capacity as f64 * QUOTED_WITHIN
    }

    /// Whether a keeper that has just come back needs to hear from this balance.
    pub fn has_news(&self) -> bool {
        let recalls = self.must_recall && !self.told.0.is_empty();
        let owes = self.saved.is_some() || !self.owed.0.is_empty();
        recalls || owes || self.awaited + self.in_flight > 0 || !self.leases.is_empty()
    }

    fn note_shortage(&mut self, ask: &Ask, grant: &Grant, sent_at: Nanos, at: &PoolView) {
        if grant.wait_ms == 0 {
            let Shortage { cost, eases_at, contested_until, .. } = self.shortage;
            let held = if self.defers { grant.held } else { 0 };
            self.shortage =
                Shortage { cost, eases_at, contested_until, held, ..Shortage::default() };
            return;
        }
        let horizon = at.terms.horizon_ms() as f64;
        let (threshold, capacity) = (ask.threshold.max(1) as f64, ask.capacity as f64);
        let fills_in = at.terms.period_ms as f64 * (capacity * 50.0 / threshold).min(1.0);
        // Jitter, without which all machines would ask in the same instant.
        let jitter = 0.5
            + (FixedState::default().hash_one((at.now.0, at.position.rank)) % 100) as f64 / 100.0;
        let pause = (fills_in / POLLS / self.demand.share(at)).min(horizon) * jitter;
        // Permits that other machines give back can end the shortage early.
        let eases_at = sent_at + Nanos::millis(grant.wait_ms);
        let until = eases_at.min(at.now + Nanos::millis(horizon as u64));
        let until = until.max(at.now + Nanos((pause * 1e6) as u64));
        // What comes back to a leased budget before the next ask is taken at once by its other calls.
        let spent_until = match at.now + Nanos::millis(grant.wait_ms) {
            _ if ask.capacity.saturating_sub(grant.used) >= ask.least => Nanos::ZERO,
            eases_at if self.target > 0 => eases_at.max(until),
            eases_at => eases_at,
        };
        self.shortage = Shortage {
            cost: ask.least
                + self.leases.count(at.now).min(self.demand.last_cost.saturating_sub(ask.least)),
            until,
            eases_at,
            contested_until: at.now + Nanos::millis(if at.is_quota() { 0 } else { 1_200 }),
            held: grant.held,
            spent_until,
            refused: self.shortage.refused,
        };
        self.poll_for_place(grant, at);
    }

    /// A little more than the calls of the last horizon, within this machine's part of what all
    /// may hold.
    fn lease_size(&mut self, at: &PoolView) -> u64 {
        let (threshold, share) = (self.size.threshold as f64, self.demand.share(at));
        let cost = self.demand.last_cost;
        let (by_demand, evenly, left) = match at.is_quota() {
            true => {
                let steady = 1.5 * at.terms.horizon_ms() as f64 / at.terms.period_ms as f64;
                (steady.min(QUOTA_HELD_BY_DEMAND), QUOTA_HELD_EVENLY, self.room(at) / 2.0)
            }
            false => (HELD_BY_DEMAND, HELD_EVENLY, self.size.capacity as f64),
        };
        let is_small = at.is_quota() && threshold * evenly / at.machines() < cost as f64;
        if !self.demand.is_recent(at.now) || !self.demand.is_warm || is_small {
            return 0;
        }
        let ahead = if at.terms.strict { 0.5 } else { 1.5 };
        let wanted = self.demand.reported * ahead + SPARE_CALLS * cost as f64;
        let allowed = threshold * (by_demand * share).max(evenly / at.machines());
        let size = wanted.min(allowed).min(left * share.max(1.0 / at.machines())) as u64;
        if size < cost { 0 } else { size }
    }

    /// A strict bucket holds less by what comes back during a lease, which is as much as late
    /// spending could add to a burst.
    fn capacity_to_lease(&self, at: &PoolView) -> u64 {
        let capacity = self.size.capacity;
        if !at.terms.strict || at.terms.meter != PoolAlgorithm::TokenBucket {
            return capacity;
        }
        let refill = at.terms.refill_in_a_lease(self.size.threshold);
        capacity.saturating_sub(refill).max(self.demand.last_cost.min(capacity))
    }
}
