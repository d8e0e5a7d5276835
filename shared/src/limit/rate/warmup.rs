//! Warm-up: a cold limit allows a third of its numbers, and more as it stays under load.

use crate::rule::Rate;
use crate::time::Nanos;

/// The whole of a limit's numbers.
pub(super) const WARM: u64 = 999;
/// What each tenth of the warm-up allows. The gap between calls shrinks by the same amount with
/// each call, which makes the share 1/√(9 − 8x) when x of the time has passed.
const CURVE: [u64; 11] = [333, 358, 378, 401, 430, 466, 512, 577, 674, 844, WARM];

#[derive(Default, Clone)]
pub(super) struct Warmup {
    /// From 0, cold, to 1, warm.
    progress: f64,
    at: Nanos,
    /// Time up to here warms the limit, and later time cools it at the same pace.
    busy_until: Nanos,
}

impl Warmup {
    pub fn warmth(&mut self, limit: &Rate, now: Nanos) -> u64 {
        let share = |time: Nanos| time.as_seconds() / Nanos::millis(limit.warmup_ms).as_seconds();
        let busy = share(now.min(self.busy_until) - self.at);
        let idle = share(now - self.at.max(self.busy_until));
        self.progress = ((self.progress + busy).min(1.0) - idle).max(0.0);
        self.at = self.at.max(now);
        // The margin keeps ten added tenths from falling just short of one.
        CURVE[(self.progress * 10.0 + 1e-6) as usize]
    }

    /// A call keeps the limit busy for one gap at the cold rate, so any load from that rate up
    /// warms it without a break. A window admits in bursts, so a burst counts for a whole period.
    pub fn note_load(&mut self, limit: &Rate, cost: u64, now: Nanos) {
        let period = Nanos::millis(limit.period_ms);
        let gap = Nanos(
            (3.0 * period.0 as f64 * cost as f64 / limit.threshold.max(1) as f64).ceil() as u64,
        );
        let horizon = now + gap.max(period + Nanos(period.0 / 16));
        self.busy_until = horizon.min(self.busy_until.max(now) + gap);
    }
}
