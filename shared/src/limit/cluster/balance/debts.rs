//! What a machine has spent without a lease, and has yet to tell the keeper of.

use super::{Balance, BudgetSize, PoolView};
use crate::limit::cluster::membership::Contact;
use crate::protocol::cluster::{PoolAlgorithm, PoolConfig};
use crate::tally::Scale;
use crate::time::Nanos;

/// How long a machine takes to get over one lost message.
const RECONNECT_MS: u64 = 1_000;

impl Balance {
    pub fn note_extra(&mut self, cost: u64, size: BudgetSize, at: &PoolView) {
        let scale = self.debt_scale(at);
        let extra = self.extra.get_or_insert_default();
        extra.0.used(&scale);
        extra.0.spend(cost as f64, &scale);
        extra.1 = size;
    }

    /// Makes a debt of what a canary has spent beyond this budget, and says whether there was any.
    /// A size is saved to the disk, so unless the canary is promoted it takes the `edited` one.
    pub fn owe_extra(&mut self, edited: Option<BudgetSize>, at: &PoolView) -> bool {
        let Some((mut spent, tried)) = self.extra.take().map(|extra| *extra) else { return false };
        let larger = |edited| std::cmp::max_by_key(edited, self.size, |size| size.capacity);
        self.resize(edited.map_or(tried, larger));
        let spent = spent.used(&self.debt_scale(at)).min(tried.capacity as f64);
        self.owe(spent, at);
        spent > 0.0
    }

    /// Takes on what was spent elsewhere on this machine, to tell the keeper of it.
    pub fn owe(&mut self, amount: f64, at: &PoolView) {
        self.guess(amount, at);
        self.owed.spend(amount, &self.debt_scale(at));
    }

    /// Returns the stamp by which it can be undone.
    pub(super) fn note_debt(&mut self, cost: u64, at: &PoolView) -> u64 {
        let own = self.debt_scale(at);
        self.owed.used(&own);
        let ms = self.debt_lasts(at);
        if at.contact == Contact::Lost {
            self.shared_until = at.now + Nanos::millis(self.counts_for(at));
        }
        self.owed.spend_for(cost as f64, ms, &own)
    }

    /// Each debt lapses at its own time, whatever the algorithm.
    pub(super) fn debt_scale(&self, at: &PoolView) -> Scale {
        Scale {
            terms: PoolConfig { meter: PoolAlgorithm::SlidingWindow, ..at.terms },
            ..self.scale(at)
        }
    }

    /// A keeper holds nothing back for a machine that is only late, so such a debt must reach it
    /// even if its window has ended. What a bucket's share owes is worked out in [`Self::take_debt`].
    pub(super) fn debt_lasts(&mut self, at: &PoolView) -> u64 {
        match (at.contact, at.terms.meter) {
            (Contact::Lost, PoolAlgorithm::TokenBucket) => {
                let one_refill = at.terms.period_ms / self.size.threshold.max(1);
                one_refill.max(RECONNECT_MS)
            }
            (Contact::Lost, _) => self.counts_for(at),
            _ => self.counts_for(at).max(RECONNECT_MS),
        }
    }
}
