//! The permits that a machine holds for one budget.

use smallvec::SmallVec;

use crate::time::Nanos;

/// Oldest first, which is the order in which they are spent.
#[derive(Default)]
pub(super) struct Leases {
    held: SmallVec<[Lease; 1]>,
    /// To be given back: stamps and permits.
    unused: Vec<(u64, u64)>,
}

/// What is left of one grant.
#[derive(Debug, Clone, Copy)]
pub(super) struct Lease {
    pub permits: u64,
    pub stamp: u64,
    pub expires_at: Nanos,
}

impl Leases {
    /// How many permits can be spent now.
    pub fn count(&mut self, now: Nanos) -> u64 {
        self.held.retain(|lease| {
            if lease.expires_at <= now {
                self.unused.push((lease.stamp, lease.permits));
            }
            lease.expires_at > now
        });
        self.held.iter().map(|lease| lease.permits).sum()
    }

    pub fn add(&mut self, lease: Lease) {
        if lease.permits > 0 {
            let at = self.held.partition_point(|held| held.stamp <= lease.stamp);
            self.held.insert(at, lease);
        }
    }

    /// Takes permits that `count` has found, as one lease that is no better than any of its parts.
    pub fn take(&mut self, permits: u64) -> Lease {
        let mut taken = Lease { permits, stamp: u64::MAX, expires_at: Nanos(u64::MAX) };
        drain(&mut self.held, permits, |part| {
            taken.stamp = taken.stamp.min(part.stamp);
            taken.expires_at = taken.expires_at.min(part.expires_at);
        });
        taken
    }

    /// Sets aside up to this many permits, to go back to the keeper.
    pub fn release(&mut self, permits: u64) {
        drain(&mut self.held, permits, |part| self.unused.push((part.stamp, part.permits)));
    }

    /// The stamps and permits of all that no call has spent, and the keeper has not got back.
    pub fn unspent(&self) -> Vec<(u64, u64)> {
        let held = self.held.iter().map(|lease| (lease.stamp, lease.permits));
        held.chain(self.unused.iter().copied()).collect()
    }

    /// Takes what is to go back. Places need not, since the keeper has not counted them.
    pub fn take_unused(&mut self) -> Vec<(u64, u64)> {
        self.unused.retain(|(stamp, _)| *stamp != 0);
        std::mem::take(&mut self.unused)
    }

    /// Has permits go back that the keeper still counts, by their stamps.
    pub fn return_again(&mut self, permits: &[(u64, u64)]) {
        self.unused.extend(permits.iter().filter(|(stamp, permits)| *stamp > 0 && *permits > 0));
    }

    /// How many have yet to go back.
    pub fn unsent(&self) -> u64 {
        self.unused.iter().map(|(_, permits)| permits).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.unused.is_empty()
    }
}

fn drain(held: &mut SmallVec<[Lease; 1]>, mut permits: u64, mut each: impl FnMut(Lease)) {
    held.retain(|lease| {
        let part = permits.min(lease.permits);
        if part > 0 {
            each(Lease { permits: part, ..*lease });
        }
        permits -= part;
        lease.permits -= part;
        lease.permits > 0
    });
}
