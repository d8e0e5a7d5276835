//! The fixed window: the threshold in each period. A period starts with its first call, or at a
//! calendar's boundary.

use super::meter::{Meter, Packed, Quota};
use crate::limit::{Reader, Writer};
use crate::time::Nanos;

#[derive(Default, Clone)]
pub(super) struct FixedWindow {
    /// With a calendar, the label of the window.
    ends: Nanos,
    spent: u64,
}

impl FixedWindow {
    fn ends(&self, quota: &Quota) -> Nanos {
        quota.window.map_or(self.ends, |window| window.ends)
    }
}

impl Meter for FixedWindow {
    fn advance(&mut self, quota: &Quota) {
        if quota.window.map_or(self.ends <= quota.now, |window| self.ends < window.label) {
            self.spent = 0;
        }
    }

    fn shortfall(&self, cost: u64, quota: &Quota) -> Option<Nanos> {
        (self.spent.saturating_add(cost) > quota.allowance(cost))
            .then(|| self.ends(quota) - quota.now)
    }

    fn spend(&mut self, cost: u64, quota: &Quota) {
        if self.spent == 0 {
            self.ends = quota.window.map_or(quota.now + quota.period, |window| window.label);
        }
        self.spent = self.spent.saturating_add(cost);
    }

    fn refund(&mut self, cost: u64, quota: &Quota) {
        if self.ends(quota) <= quota.now + quota.period {
            self.spent = self.spent.saturating_sub(cost);
        }
    }

    fn spent(&self, quota: &Quota) -> f64 {
        self.spent as f64 / quota.capacity.max(1) as f64
    }

    fn pack(&self) -> Option<Packed> {
        Some(Packed { at: self.ends, wide: self.spent, narrow: 0 })
    }

    fn save(&self, out: &mut Writer) {
        out.time(self.ends);
        out.number(self.spent);
    }

    fn restore(&mut self, from: &mut Reader) -> Option<()> {
        (self.ends, self.spent) = (from.time()?, from.number()?);
        Some(())
    }
}

impl From<Packed> for FixedWindow {
    fn from(Packed { at, wide, .. }: Packed) -> Self {
        Self { ends: at, spent: wide }
    }
}
