//! Tells a burst, which waits, from an overload, in which waiting would only make every call late.

use super::rank::Rank;
use super::reading::Reading;
use crate::time::Nanos;

/// Ranks are shed from the one at which demand passes this share of the capacity.
const FULL: f64 = 0.9;
/// Demand is averaged over this many calls, and at least this long.
const MEMORY_CALLS: f64 = 100.0;
const MEMORY_SECONDS: f64 = 0.4;

pub(super) struct Shedding {
    /// Recent arrivals of each rank. They fade with what was served meanwhile.
    demand: [f64; Rank::COUNT],
    served: Reading,
    /// For each priority, when no call of it or above was last waiting.
    clear_at: [Nanos; Rank::PRIORITIES.len()],
    /// The index of the best rank that is shed.
    from: Option<usize>,
}

impl Shedding {
    pub fn new(now: Nanos) -> Self {
        let (demand, clear_at) = ([0.0; Rank::COUNT], [now; Rank::PRIORITIES.len()]);
        Self { demand, served: Reading::default(), clear_at, from: None }
    }

    pub fn is_on(&self) -> bool {
        self.from.is_some()
    }

    pub fn sheds(&self, rank: Rank) -> bool {
        self.from.is_some_and(|from| from <= rank.index())
    }

    pub fn count(&mut self, rank: Rank) {
        self.demand[rank.index()] += 1.0;
    }

    /// Notes which rank heads the line.
    pub fn look(&mut self, first: Option<Rank>, now: Nanos) {
        let waiting = first.map_or(self.clear_at.len(), |rank| rank.priority() as usize);
        self.clear_at[..waiting].fill(now);
    }

    /// `capacity` gives the calls that the service can end each second, from those that it has ended
    /// lately and the calls in flight meanwhile. A priority that is not shed yet is spared unless its
    /// line has stood since `stood_since`.
    pub fn step(
        &mut self,
        slice: &Reading,
        capacity: impl Fn(&Reading) -> f64,
        stood_since: Option<Nanos>,
    ) {
        self.served += slice;
        let mut left = capacity(&self.served) * self.served.seconds * FULL;
        let over = self.demand.iter().position(|calls| {
            left -= calls;
            left < 0.0
        });
        let may_shed = |priority: &usize| {
            self.from.is_some_and(|from| from / Rank::WEIGHTS <= *priority)
                || stood_since.is_some_and(|since| self.clear_at[*priority] < since)
        };
        let best = (0..self.clear_at.len()).find(may_shed);
        self.from = over.zip(best).map(|(over, best)| over.max(best * Rank::WEIGHTS));
        let kept = (-(slice.ends / MEMORY_CALLS).min(slice.seconds / MEMORY_SECONDS)).exp();
        self.demand.iter_mut().for_each(|calls| *calls *= kept);
        self.served = self.served.faded(kept);
    }
}
