//! What a balance knows, and the keeper does not, for a lookup.

use super::{Balance, PoolView};
use crate::protocol::lookup::Holding;
use crate::time::Nanos;

impl Balance {
    /// It leaves the fields that are the pool's at their defaults.
    pub fn holding(&mut self, at: &PoolView) -> Holding {
        let mut debts = self.owed.clone();
        let owed = self.take_debt(at).round() as u64;
        debts.used(&self.debt_scale(at));
        let owed = (owed, debts.lasts(&self.debt_scale(at)));
        self.owed = debts;
        Holding {
            // The keeper has not counted places.
            unspent: if self.defers { Vec::new() } else { self.leases.unspent() },
            in_flight: self.in_flight,
            owed,
            told: (self.told(at), self.told.lasts(&self.scale(at))),
            must_recall: self.must_recall,
            version: self.told_at.0,
            is_asking: self.due == Some(Nanos::ZERO),
            ..Holding::default()
        }
    }
}
