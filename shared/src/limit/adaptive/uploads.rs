//! Calls that wait for their client's upload. The service does no work for them meanwhile, so any
//! client could otherwise take every place by stalling.

use std::collections::BTreeMap;

use super::flights::Flight;
use super::rank::Rank;
use crate::time::Nanos;

/// A call keeps its place until its waits add up to this. Nearly every upload waits for a moment,
/// and the whole line would get in if each gave its place to the next.
const GRACE: Nanos = Nanos::millis(5);

/// One call's wait for its client.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stall {
    pub rank: Rank,
    pub since: Nanos,
    key: (Nanos, u64),
}

/// The places of the calls that are still within their grace, by when that ends.
#[derive(Default)]
pub(super) struct Uploads {
    kept: BTreeMap<(Nanos, u64), Flight>,
    issued: u64,
}

impl Uploads {
    /// Keeps the place of a call that has `waited` so long before.
    pub fn keep(&mut self, flight: Flight, waited: Nanos, now: Nanos) -> Stall {
        self.issued += 1;
        let key = (now + (GRACE - waited), self.issued);
        self.kept.insert(key, flight);
        Stall { rank: flight.rank, since: now, key }
    }

    /// The call's place, unless it has lost that.
    pub fn claim(&mut self, stall: Stall) -> Option<Flight> {
        self.kept.remove(&stall.key)
    }

    /// A place whose grace has ended, and when it did.
    #[inline]
    pub fn take_overdue(&mut self, now: Nanos) -> Option<(Nanos, Flight)> {
        let first = self.kept.first_entry().filter(|first| first.key().0 <= now)?;
        Some((first.key().0, first.remove()))
    }
}
