//! The token bucket. It counts what is missing from the bucket, so a new one is full.

use super::budget::{Drain, Meter, Quota};
use crate::limit::table::Spent;
use crate::time::Nanos;

#[derive(Debug, Default, PartialEq)]
pub(super) struct TokenBucket {
    missing: u128,
    drain: Drain,
}

impl TokenBucket {
    /// Admits a call to a warm bucket in 64-bit arithmetic, which is quicker.
    /// With `None` nothing has changed: the call or the numbers do not fit, or there was an edit.
    #[inline(always)]
    pub fn admit_quickly(&mut self, cost: u64, quota: &Quota) -> Option<()> {
        let at = Some(self.drain.at).filter(|at| *at > quota.since)?;
        let drained = (quota.now - at).0.checked_mul(quota.threshold)?;
        let before = u64::try_from(self.missing).ok()?.saturating_sub(drained);
        let missing = before.checked_add(cost.checked_mul(quota.period.0)?)?;
        (missing <= quota.capacity.checked_mul(quota.period.0)?).then(|| {
            self.missing = missing.into();
            self.drain.until_now(quota);
        })
    }
}

impl Meter for TokenBucket {
    #[inline(always)]
    fn advance(&mut self, quota: &Quota) {
        if let Some(refilled) = self.drain.until_edit(quota) {
            // A bucket that was made smaller is at worst empty, never in debt.
            self.missing = self.missing.saturating_sub(refilled).min(size(quota));
        }
        self.missing = self.missing.saturating_sub(self.drain.until_now(quota));
    }

    /// A full bucket always lets a call in, even one that a cold limit charges more than it holds.
    #[inline(always)]
    fn shortfall(&self, cost: u64, quota: &Quota) -> Option<Nanos> {
        let lacking = self.missing.saturating_sub(size(quota).saturating_sub(quota.work(cost)));
        (lacking > 0).then(|| quota.time_for(lacking))
    }

    #[inline(always)]
    fn spend(&mut self, cost: u64, quota: &Quota) {
        let work = quota.work(cost);
        self.missing = (self.missing + work).min(size(quota).max(work));
    }

    fn refund(&mut self, cost: u64, quota: &Quota) {
        self.missing = self.missing.saturating_sub(quota.work(cost));
    }

    fn spent(&self, quota: &Quota) -> Spent {
        self.missing as f64 / size(quota).max(1) as f64
    }
}

#[inline]
fn size(quota: &Quota) -> u128 {
    u128::from(quota.capacity) * quota.period.wide()
}

#[cfg(test)]
mod tests {
    use super::super::warmup::WARM;
    use super::*;

    #[test]
    fn the_quick_way_admits_what_the_long_way_does_and_leaves_the_same_bucket() {
        let (mut random, mut quickly) = (fastrand::Rng::with_seed(7), 0);
        for _ in 0..20_000 {
            // Of every size, so that each product sometimes passes 64 bits.
            let mut number = || random.u64(..) >> random.u32(12..64);
            let [now, since, period, at] = [(); 4].map(|()| Nanos(number() + 1));
            let [threshold, capacity, cost] = [(); 3].map(|()| number() >> 8);
            let missing = u128::from(number()) * u128::from(number());
            let (max_wait, ban, warmth) = (Nanos::ZERO, Nanos::ZERO, WARM);
            let quota = Quota { now, threshold, capacity, period, since, max_wait, ban, warmth };
            let [mut quick, mut long] = [(); 2].map(|()| {
                let mut bucket = TokenBucket { missing, drain: Drain::default() };
                bucket.drain.at = at;
                bucket
            });
            if quick.admit_quickly(cost, &quota).is_some() {
                quickly += 1;
                long.advance(&quota);
                assert!(cost <= capacity && long.shortfall(cost, &quota).is_none());
                long.spend(cost, &quota);
            }
            assert_eq!(quick, long);
        }
        assert!(quickly > 500, "{quickly}");
    }
}
