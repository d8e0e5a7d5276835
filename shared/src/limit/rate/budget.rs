//! One budget of a rate limit: a meter, and a ban.

use super::fixed_window::FixedWindow;
use super::meter::{Meter, Quota};
use super::queue::Queue;
use super::sliding_window::SlidingWindow;
use super::token_bucket::TokenBucket;
use super::warmup::WARM;
use crate::limit::table::Spent;
use crate::limit::{Denied, Remaining};
use crate::rule::Algorithm;
use crate::time::Nanos;

pub(super) struct Budget {
    meter: AnyMeter,
    /// The key is exhausted while another call like its last would not fit.
    last_cost: u64,
    /// Most keys have none, and a smaller key keeps more of them in the cache.
    ban_and_override: Option<Box<BanAndOverride>>,
}

#[derive(Default, Clone, Copy, PartialEq)]
struct BanAndOverride {
    banned_at: Option<Nanos>,
    /// The key's override at its last call, by which an eviction judges it.
    own_threshold: Option<u64>,
}

/// An explicit tag is quicker to read than one that hides in a field.
#[repr(u8)]
enum AnyMeter {
    SlidingWindow(SlidingWindow),
    FixedWindow(FixedWindow),
    TokenBucket(TokenBucket),
    Queue(Box<Queue>),
}

impl Budget {
    pub fn new(algorithm: Algorithm) -> Self {
        let meter = match algorithm {
            Algorithm::SlidingWindow => AnyMeter::SlidingWindow(SlidingWindow::default()),
            Algorithm::FixedWindow => AnyMeter::FixedWindow(FixedWindow::default()),
            Algorithm::TokenBucket => AnyMeter::TokenBucket(TokenBucket::default()),
            Algorithm::Queue => AnyMeter::Queue(Box::default()),
        };
        Self { meter, last_cost: 1, ban_and_override: None }
    }

    pub fn own_threshold(&self) -> Option<u64> {
        self.ban_and_override.as_ref()?.own_threshold
    }

    pub fn set_own_threshold(&mut self, threshold: Option<u64>) {
        if threshold != self.own_threshold() {
            self.change(|ban_and_override| ban_and_override.own_threshold = threshold);
        }
    }

    #[inline]
    pub fn offer(&mut self, cost: u64, spends: bool, quota: &Quota) -> Result<(), Denied> {
        if let Some(left) = self.ban_left(quota) {
            return Err(Denied::after(left));
        }
        self.last_cost = cost;
        let verdict = self.meter().offer(cost, spends, quota);
        verdict.map_err(|denied| match quota.ban {
            Nanos::ZERO => denied,
            ban => {
                self.change(|ban_and_override| ban_and_override.banned_at = Some(quota.now));
                denied.and(Denied::after(ban))
            }
        })
    }

    pub fn spent(&mut self, quota: &Quota) -> Spent {
        if self.ban_left(quota).is_some() {
            return 1.0;
        }
        let cost = self.last_cost.min(quota.capacity);
        let meter = self.meter();
        meter.advance(quota);
        let spent = meter.spent(quota);
        let is_exhausted =
            spent > 0.0 && (quota.capacity == 0 || meter.shortfall(cost, quota).is_some());
        if is_exhausted { 1.0 } else { spent }
    }

    pub fn remaining(&mut self, quota: &Quota) -> Remaining {
        let (ban, meter) = (self.ban_left(quota), self.meter());
        meter.advance(quota);
        let wait = ban.max(meter.shortfall(1, quota));
        let allowed = quota.capacity as f64 * quota.warmth as f64 / WARM as f64;
        let left = (allowed - meter.spent(quota) * quota.capacity as f64 + 1e-6) as u64;
        let remaining = if wait.is_some() { 0 } else { left };
        Remaining {
            threshold: quota.threshold,
            period: quota.period,
            remaining,
            more_after: wait.unwrap_or(quota.period),
        }
    }

    pub fn meter(&mut self) -> &mut dyn Meter {
        match &mut self.meter {
            AnyMeter::SlidingWindow(meter) => meter,
            AnyMeter::FixedWindow(meter) => meter,
            AnyMeter::TokenBucket(meter) => meter,
            AnyMeter::Queue(meter) => &mut **meter,
        }
    }

    pub fn queue(&mut self) -> Option<&mut Queue> {
        match &mut self.meter {
            AnyMeter::Queue(queue) => Some(queue),
            _ => None,
        }
    }

    fn ban_left(&mut self, quota: &Quota) -> Option<Nanos> {
        let left = quota.ban - (quota.now - self.ban_and_override.as_ref()?.banned_at?);
        if left == Nanos::ZERO {
            self.change(|ban_and_override| ban_and_override.banned_at = None);
        }
        (left > Nanos::ZERO).then_some(left)
    }

    fn change(&mut self, change: impl FnOnce(&mut BanAndOverride)) {
        let mut ban_and_override = self.ban_and_override.as_deref().copied().unwrap_or_default();
        change(&mut ban_and_override);
        if ban_and_override == BanAndOverride::default() {
            self.ban_and_override = None;
        } else {
            **self.ban_and_override.get_or_insert_default() = ban_and_override;
        }
    }
}
