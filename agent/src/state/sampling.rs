//! Watches the machine's traffic, with or without rules.
//!
//! Naming and timing a call costs more than deciding it. So above a few thousand calls a second,
//! only a random sample is watched, and each call in it stands for the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tidegate_shared::call::Call;
use tidegate_shared::engine::{Counters, Permit};
use tidegate_shared::protocol::Stats;
use tidegate_shared::time::Nanos;
use tidegate_shared::traffic::CallRankings;

const SHARDS: usize = 16;
/// The calls that are watched in one tick, which is a quarter of a second.
const WATCHED_IN_A_TICK: u64 = 1_000;
/// Past that, the sample is halved after each so many, or a sudden flood would be watched whole.
const HALVED_EVERY: u64 = 100;
const MAX_WEIGHT: u64 = 1 << 16;

pub(crate) struct Traffic {
    /// A call is watched if its lot is at most this: `u64::MAX` over the weight that it then has.
    highest_lot: AtomicU64,
    shards: [Mutex<Shard>; SHARDS],
}

/// Threads keep to their own, so they seldom meet.
#[derive(Default)]
struct Shard {
    rankings: CallRankings,
    answers: Arc<Counters>,
    calls_in_tick: u64,
    watched_in_tick: u64,
}

impl Default for Traffic {
    fn default() -> Self {
        Self { highest_lot: u64::MAX.into(), shards: Default::default() }
    }
}

impl Traffic {
    /// A new call's weight: how many calls it stands for, or 0 if it is not watched.
    #[inline]
    pub fn draw(&self, now: Nanos) -> u32 {
        // The nanosecond, well stirred, is as good as a random number and has no state to keep.
        let lot = now.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let highest = self.highest_lot.load(Relaxed);
        if lot <= highest { weight_at(highest) } else { 0 }
    }

    /// A refused call has no permit.
    #[inline]
    pub fn count(&self, call: &Call, permit: Option<&mut Permit>) {
        if call.weight > 0 {
            self.count_watched(call, permit);
        }
    }

    fn count_watched(&self, call: &Call, permit: Option<&mut Permit>) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
        let mut shard = self.shards[SHARD.with(|shard| *shard)].lock();
        shard.calls_in_tick += u64::from(call.weight);
        shard.watched_in_tick += 1;
        if shard.watched_in_tick > WATCHED_IN_A_TICK
            && shard.watched_in_tick.is_multiple_of(HALVED_EVERY)
        {
            self.highest_lot.fetch_min(highest_lot_for(u64::from(call.weight) * 2), Relaxed);
        }
        shard.rankings.count(call, permit.is_none());
        if let Some(permit) = permit {
            permit.report_to(&shard.answers);
        }
    }

    /// Fits the sample to the traffic of the tick that has just ended.
    pub fn tick(&self) {
        let calls = self.shards.iter().map(|shard| {
            let mut shard = shard.lock();
            shard.watched_in_tick = 0;
            std::mem::take(&mut shard.calls_in_tick)
        });
        let weight = calls.sum::<u64>().div_ceil(WATCHED_IN_A_TICK);
        self.highest_lot.store(highest_lot_for(weight), Relaxed);
    }

    pub fn report(&self, stats: &mut Stats) {
        let mut all_rankings = self.shards.each_ref().map(|shard| {
            let mut shard = shard.lock();
            stats.answers += shard.answers.take_answers();
            std::mem::take(&mut shard.rankings)
        });
        CallRankings::report(&mut all_rankings, stats);
    }
}

fn highest_lot_for(weight: u64) -> u64 {
    u64::MAX / weight.clamp(1, MAX_WEIGHT)
}

#[inline]
fn weight_at(highest_lot: u64) -> u32 {
    (u64::MAX / highest_lot).max(1) as u32
}

#[cfg(test)]
mod tests {
    use tidegate_shared::call::MethodCall;

    use super::*;

    #[test]
    fn a_sudden_flood_is_sampled_at_once_and_still_adds_up() {
        const CALLS: u64 = 1_000_000;
        // Evenly spaced calls, on clocks of several grains, must not fall in step with the lot.
        for gap in [1, 42, 100, 1_000, 1_024] {
            let (traffic, mut watched) = (Traffic::default(), 0);
            for number in 0..CALLS {
                let weight = traffic.draw(Nanos(number * gap));
                watched += u64::from(weight > 0);
                let call = Call { weight, ..Call::method(MethodCall::NOWHERE) };
                traffic.count(&call, Some(&mut Permit::default()));
            }
            let mut stats = Stats::default();
            traffic.report(&mut stats);
            assert!(watched < 3_000, "{watched} watched, {gap} ns apart");
            assert!(stats.calls.admitted.abs_diff(CALLS) < CALLS / 10, "{stats:?}");
        }
    }
}
