//! Tells a burst, which waits, from an overload, in which waiting would only make every call late.

use super::rank::Rank;
use super::reading::Reading;
use crate::time::Nanos;

/// Ranks are shed from the one at which demand passes this share of the capacity.
const FULL: f64 = 0.9;
/// Demand is averaged over this many calls, and at least this long.
const MEMORY_CALLS: f64 = 40.0;
const MEMORY_SECONDS: f64 = 0.4;
/// Past this load there is no doubt, and no line has to stand first.
const SWAMPED: f64 = 1.5;
/// A backlog that falls to this share of its peak is passing by itself.
const PASSING: f64 = 0.8;

pub(super) struct Shedding {
    /// Recent arrivals of each rank. They fade with what was served meanwhile.
    demand: [f64; Rank::COUNT],
    served: Reading,
    /// For each priority, since when calls of it or above have waited, in a backlog that is not passing.
    stands_since: [Nanos; Rank::PRIORITIES.len()],
    peak: f64,
    /// The index of the best rank that is shed.
    from: Option<usize>,
    /// The demand of that rank and the better ones, over the capacity.
    load: f64,
}

impl Shedding {
    pub fn new(now: Nanos) -> Self {
        let (demand, stands_since) = ([0.0; Rank::COUNT], [now; Rank::PRIORITIES.len()]);
        Self { demand, served: Reading::default(), stands_since, peak: 0.0, from: None, load: 0.0 }
    }

    pub fn is_on(&self) -> bool {
        self.from.is_some()
    }

    pub fn sheds(&self, rank: Rank) -> bool {
        self.from.is_some_and(|from| from <= rank.index())
    }

    /// Whether clearly better ranks want more than the whole capacity.
    pub fn has_nothing_for(&self, rank: Rank) -> bool {
        self.load > 1.1 && self.from.is_some_and(|from| from + 1 < rank.index())
    }

    /// How many calls may wait ahead of one that is shed: enough that a free place is seldom left
    /// empty. The heavier the load, the fewer that takes.
    pub fn longest_line(&self, places: f64) -> usize {
        (2.0 / self.load.max(1.01).ln()).min(places / 2.0).max(places / 16.0).max(1.0) as usize
    }

    /// The least important group of which the service is still ending calls.
    pub fn last_group(&self) -> usize {
        let is_served = |calls: f64| calls > self.served.ends / 50.0;
        self.served.successes.iter().rposition(|group| is_served(group.calls)).unwrap_or(0)
    }

    pub fn count(&mut self, rank: Rank) {
        self.demand[rank.index()] += 1.0;
    }

    /// Notes which rank heads the line, and how many calls wait or are in flight.
    pub fn look(&mut self, first: Option<Rank>, backlog: f64, now: Nanos) {
        let is_passing = backlog < self.peak * PASSING;
        self.peak = if is_passing { backlog } else { self.peak.max(backlog) };
        let standing = first.filter(|_| !is_passing).map(|rank| rank.priority() as usize);
        self.stands_since[..standing.unwrap_or(Rank::PRIORITIES.len())].fill(now);
    }

    /// `capacity` gives the calls that the service can end each second, from what it has served
    /// lately. A priority that is not shed yet is spared unless it has stood since `stood_since`.
    pub fn step(
        &mut self,
        slice: &Reading,
        capacity: impl Fn(&Reading) -> f64,
        stood_since: Option<Nanos>,
        first: Option<Rank>,
    ) {
        self.served += slice;
        let capacity = (capacity(&self.served) * self.served.seconds).max(1.0);
        let may_shed = |priority: usize, load: f64| {
            let waits = first.is_some_and(|first| first.priority() as usize <= priority);
            let has_stood = |since| self.stands_since[priority] < since || waits && load > SWAMPED;
            self.from.is_some_and(|from| from / Rank::WEIGHTS <= priority)
                || stood_since.is_some_and(has_stood)
        };
        let mut load = 0.0;
        self.from = self.demand.iter().enumerate().position(|(rank, calls)| {
            load += calls / capacity;
            load > FULL && may_shed(rank / Rank::WEIGHTS, load)
        });
        self.load = load;
        let kept = (-(slice.ends / MEMORY_CALLS).min(slice.seconds / MEMORY_SECONDS)).exp();
        self.demand.iter_mut().for_each(|calls| *calls *= kept);
        self.served = self.served.faded(kept);
    }
}
