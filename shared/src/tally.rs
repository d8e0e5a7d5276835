//! The arithmetic of a cluster budget, in whole milliseconds. The keeper counts with it, and each
//! machine keeps its own picture of the budget with it. `agent/src/background/cluster/keeper.lua` mirrors it.

use smallvec::SmallVec;

use crate::protocol::cluster::{PoolAlgorithm, PoolConfig};

/// A permit leaves a sliding window at most this part of a period late.
const GROUPS: u64 = 50;
/// Absorbs rounding, so that three thirds make a permit.
pub(crate) const EPSILON: f64 = 1e-6;

/// What has been spent. A window holds amounts after the time at which each leaves, oldest first.
/// A bucket holds what it is missing, after the time at which that was so.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Tally(pub SmallVec<[(u64, f64); 1]>);

/// A budget's numbers at one moment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scale {
    pub terms: PoolConfig,
    /// How much comes back to a bucket in a period.
    pub refill: f64,
    pub capacity: f64,
    pub now: u64,
}

impl Tally {
    /// Catches up with the clock, and returns what still counts.
    pub fn used(&mut self, scale: &Scale) -> f64 {
        if scale.is_bucket() {
            self.0.retain(|(at, missing)| {
                let refilled = scale.now.saturating_sub(*at) as f64 * scale.rate();
                // Debts can overdraw a bucket, but neither they nor an edit by more than it holds.
                (*at, *missing) =
                    (scale.now.max(*at), missing.min(2.0 * scale.capacity) - refilled);
                *missing > 0.0
            });
        } else {
            self.0.retain(|(leaves, _)| *leaves > scale.now);
        }
        if let Some(window) = scale.terms.window {
            // What is due long after the next window was counted on a clock that has been set back.
            let latest = window.end.saturating_add(scale.terms.period_ms * 3 / 2);
            self.0.iter_mut().filter(|it| it.0 > latest).for_each(|it| it.0 = window.end);
        }
        self.0.iter().fold(0.0, |sum, (_, amount)| sum + amount)
    }

    /// Counts `amount` from now on, and returns the stamp by which it can be refunded.
    pub fn spend(&mut self, amount: f64, scale: &Scale) -> u64 {
        self.spend_for(amount, scale.terms.span_ms(), scale)
    }

    /// Counts `amount` for `ms`, or for as long as a fixed window that has begun, or a calendar's.
    pub fn spend_for(&mut self, amount: f64, ms: u64, scale: &Scale) -> u64 {
        if amount <= 0.0 {
            return 0;
        }
        let PoolConfig { meter, period_ms, window, .. } = scale.terms;
        let leaves = scale.now.saturating_add(if scale.is_bucket() { 0 } else { ms });
        let leaves = window.map_or(leaves, |window| window.end);
        let group = |time: u64| time / (period_ms / GROUPS).max(1);
        match self.0.last_mut() {
            Some(last) if meter != PoolAlgorithm::SlidingWindow => last.1 += amount,
            Some(last) if group(leaves) <= group(last.0) => {
                *last = (last.0.max(leaves), last.1 + amount);
            }
            _ => self.0.push((leaves, amount)),
        }
        self.0.last().map_or(0, |last| last.0)
    }

    /// A permit that has left its window already is not refunded, and no other leaves early.
    pub fn refund(&mut self, amount: f64, stamp: u64, scale: &Scale) {
        let is_its_group =
            |group: &(u64, f64)| scale.is_bucket() || (stamp > scale.now && group.0 >= stamp);
        match self.0.iter().position(is_its_group) {
            Some(index) if self.0[index].1 > amount => self.0[index].1 -= amount,
            Some(index) => _ = self.0.remove(index),
            None => {}
        }
    }

    /// How long until `amount` has come back, or all that there is.
    pub fn wait(&self, amount: f64, scale: &Scale) -> u64 {
        let mut left = amount;
        let frees_enough = |group: &&(u64, f64)| {
            left -= group.1;
            left <= EPSILON
        };
        match self.0.iter().find(frees_enough).or(self.0.last()) {
            None => 0,
            Some((_, missing)) if scale.is_bucket() => {
                let longest = u32::MAX.into();
                (amount.min(*missing) / scale.rate()).min(longest).ceil() as u64
            }
            Some((leaves, _)) => leaves.saturating_sub(scale.now),
        }
    }

    /// How long until nothing counts.
    pub fn lasts(&self, scale: &Scale) -> u64 {
        self.wait(f64::MAX, scale)
    }
}

impl Scale {
    fn is_bucket(&self) -> bool {
        self.terms.meter == PoolAlgorithm::TokenBucket
    }

    fn rate(&self) -> f64 {
        self.refill.max(EPSILON) / self.terms.period_ms as f64
    }
}
