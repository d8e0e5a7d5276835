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
    /// Recent arrivals of each rank. These four fade together.
    demand: [f64; Rank::COUNT],
    ends: f64,
    seconds: f64,
    call_seconds: f64,
    /// For each priority, when no call of it or above was last waiting.
    clear_at: [Nanos; Rank::PRIORITIES.len()],
    /// The index of the best rank that is shed.
    from: Option<usize>,
}

impl Shedding {
    pub fn new(now: Nanos) -> Self {
        let (demand, clear_at) = ([0.0; Rank::COUNT], [now; Rank::PRIORITIES.len()]);
        Self { demand, ends: 0.0, seconds: 0.0, call_seconds: 0.0, clear_at, from: None }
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

    /// `room` is how many calls the service can run at once. A priority that is not shed yet is
    /// spared unless its line has stood since `stood_since`.
    pub fn step(&mut self, slice: &Reading, room: f64, stood_since: Option<Nanos>) {
        self.ends += slice.ends;
        self.seconds += slice.seconds;
        self.call_seconds += slice.call_seconds;
        let idle = (room * self.seconds / self.call_seconds.max(f64::EPSILON)).max(1.0);
        let mut left = self.ends * idle * FULL;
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
        let sums = [&mut self.ends, &mut self.seconds, &mut self.call_seconds];
        self.demand.iter_mut().chain(sums).for_each(|sum| *sum *= kept);
    }
}
