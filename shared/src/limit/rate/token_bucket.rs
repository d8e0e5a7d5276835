//! The token bucket. It counts what is missing from the bucket, so a new one is full.

use super::meter::{Drain, Meter, Packed, Quota};
use crate::limit::{Reader, Writer};
use crate::time::Nanos;

#[derive(Default, Clone)]
pub(super) struct TokenBucket {
    missing: u128,
    drain: Drain,
}

impl Meter for TokenBucket {
    fn advance(&mut self, quota: &Quota) {
        if let Some(refilled) = self.drain.until_edit(quota) {
            // A bucket that was made smaller is at worst empty, never in debt.
            self.missing = self.missing.saturating_sub(refilled).min(size(quota));
        }
        self.missing = self.missing.saturating_sub(self.drain.until_now(quota));
    }

    /// A full bucket always lets a call in, even one that a cold limit charges more than it holds.
    fn shortfall(&self, cost: u64, quota: &Quota) -> Option<Nanos> {
        let lacking = self.missing.saturating_sub(size(quota).saturating_sub(quota.work(cost)));
        (lacking > 0).then(|| quota.time_for(lacking))
    }

    fn spend(&mut self, cost: u64, quota: &Quota) {
        let work = quota.work(cost);
        self.missing = (self.missing + work).min(size(quota).max(work));
    }

    fn refund(&mut self, cost: u64, quota: &Quota) {
        self.missing = self.missing.saturating_sub(quota.work(cost));
    }

    fn spent(&self, quota: &Quota) -> f64 {
        self.missing as f64 / size(quota).max(1) as f64
    }

    fn pack(&self) -> Option<Packed> {
        self.drain.pack(self.missing)
    }

    fn save(&self, out: &mut Writer) {
        self.drain.save(self.missing, out);
    }

    fn restore(&mut self, from: &mut Reader) -> Option<()> {
        (self.drain, self.missing) = Drain::restore(from)?;
        Some(())
    }
}

impl From<Packed> for TokenBucket {
    fn from(packed: Packed) -> Self {
        let (drain, missing) = Drain::unpack(packed);
        Self { missing, drain }
    }
}

fn size(quota: &Quota) -> u128 {
    u128::from(quota.capacity) * quota.period.wide()
}
