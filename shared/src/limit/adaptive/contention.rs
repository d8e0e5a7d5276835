//! What is kept while calls contend for places: who may wait, and for how long.

use super::flights::Flights;
use super::line::Line;
use super::rank::Rank;
use super::reading::Reading;
use super::search::Search;
use super::shedding::Shedding;
use super::users::Users;
use crate::limit::offer::KeyHash;
use crate::rule::Priority;
use crate::time::Nanos;

/// By default a burst may wait for as long as the service takes over this many calls, within these
/// bounds, so that chance alone refuses nobody.
const PATIENCE_CALLS: f64 = 40.0;
const PATIENCE: [Nanos; 2] = [Nanos::seconds(1), Nanos::seconds(10)];
/// Under `max` alone, nothing is shed until this many calls have shown the capacity.
const FEWEST_ENDS: f64 = 16.0;

pub(super) struct Contention {
    shedding: Shedding,
    users: Users,
    /// How many calls the service is thought to run at once.
    places: f64,
    /// How many calls have ended while others contended.
    ends: f64,
    /// How long a line may stand by chance, and how long a call that is being shed may wait.
    burst: Nanos,
    shed_wait: Nanos,
    /// When a call last found no place, and when one was last lost.
    pub last_full: Nanos,
    last_lost: Nanos,
    /// The best priority that has been shed lately, and when it last was.
    last_shed: (Priority, Nanos),
    /// The best rank that lost a call in this slice. With no waiting, it stands for the head of the line.
    best_lost: Option<Rank>,
    /// How many calls could wait no longer.
    pub impatient: f64,
}

impl Contention {
    pub fn new(search: Option<&Search>, flights: &Flights, max: u64, now: Nanos) -> Box<Self> {
        let mut contention = Box::new(Self {
            shedding: Shedding::new(now),
            users: Users::default(),
            places: 0.0,
            ends: 0.0,
            burst: Nanos::ZERO,
            shed_wait: Nanos::ZERO,
            last_full: Nanos::ZERO,
            last_lost: Nanos::ZERO,
            last_shed: (Priority::Low, Nanos::ZERO),
            best_lost: None,
            impatient: 0.0,
        });
        contention.measure(search, flights, max);
        contention
    }

    /// Counts an arrival, and gives it the weight of the heaviest user that it names.
    pub fn rank(&mut self, rank: Rank, users: impl Iterator<Item = KeyHash>) -> Rank {
        let rank = rank.weighing(users.map(|user| self.users.count(user)).max().unwrap_or(0));
        self.shedding.count(rank);
        rank
    }

    pub fn patience(&self, rank: Rank, max_wait: Option<Nanos>) -> Nanos {
        let patience = max_wait.unwrap_or(self.burst);
        if self.shedding.sheds(rank) { patience.min(self.shed_wait) } else { patience }
    }

    /// Whether the call would only take a place that a better one is about to need.
    pub fn is_outranked(&self, rank: Rank, in_flight: u64, now: Nanos) -> bool {
        in_flight as f64 >= self.places * 0.75 && self.shedding.has_nothing_for(rank)
            || self.has_shed_better_than(rank, now)
    }

    /// Whether it would be too far back in the line. `is_crowded` says that the machine is running
    /// out of slots for waiting calls.
    pub fn is_hopeless(&self, rank: Rank, line: &Line, is_crowded: bool) -> bool {
        (is_crowded || self.shedding.sheds(rank))
            && line.ahead_of(rank) > self.shedding.longest_line(self.places)
    }

    /// Whether a worse rank is being shed, and so can make up for one more of this.
    pub fn is_favoured(&self, rank: Rank) -> bool {
        self.shedding.is_on() && !self.shedding.sheds(rank)
    }

    pub fn lose(&mut self, rank: Rank, now: Nanos) {
        if self.shedding.sheds(rank) && !self.has_shed_better_than(rank, now) {
            self.last_shed = (rank.priority(), now);
        }
        (self.last_lost, self.best_lost) = (now, Some(self.best_lost.unwrap_or(rank).min(rank)));
    }

    pub fn last_group(&self) -> usize {
        self.shedding.last_group()
    }

    pub fn is_losing(&self, now: Nanos) -> bool {
        now <= self.last_lost + self.burst
    }

    pub fn binds(&self, now: Nanos) -> bool {
        self.last_full > Nanos::ZERO && now < self.last_full + self.burst
    }

    /// Takes in the slice that lasted from `began` until `now`, and says whether the calls have
    /// stopped contending. With no search, it is `max` that holds them.
    pub fn step(
        &mut self,
        slice: &Reading,
        [began, now]: [Nanos; 2],
        search: Option<&Search>,
        (flights, line): (&Flights, &Line),
        max: u64,
    ) -> bool {
        self.measure(search, flights, max);
        let places = self.places;
        let capacity = |served: &Reading| match search {
            Some(search) => search.capacity().max(served.ends_per_second()),
            None => served.ends_per_second() * (places / served.in_flight()).max(1.0),
        };
        // Calls go on arriving through a pause, which the slice leaves out.
        let slice = Reading { seconds: (now - began).as_seconds(), ..*slice };
        self.ends += slice.ends;
        let is_sure = search.map_or(self.ends >= FEWEST_ENDS, |search| search.knee.is_seen);
        let first = line.first().into_iter().chain(self.best_lost.take()).min();
        self.shedding.look(first, flights.counted() as f64 + line.len() as f64, now);
        self.shedding.step(&slice, capacity, is_sure.then_some(now - self.burst), first);
        line.is_empty() && self.last_full < began && !self.is_losing(now)
    }

    /// Demand is counted in calls, so a few dear ones that slip in can keep a better priority shed.
    fn has_shed_better_than(&self, rank: Rank, now: Nanos) -> bool {
        let (priority, at) = self.last_shed;
        priority < rank.priority() && now < at + PATIENCE[0]
    }

    fn measure(&mut self, search: Option<&Search>, flights: &Flights, max: u64) {
        let most = self.places.max(flights.all as f64).min(max as f64);
        self.places = search.map_or(most, |search| search.knee.calls);
        let at_max = || flights.tail.unwrap_or(0.0) * (PATIENCE_CALLS / self.places).max(1.0);
        let seconds = search.map_or_else(at_max, |search| search.time_of(PATIENCE_CALLS));
        self.burst = Nanos::of_seconds(seconds).clamp(PATIENCE[0], PATIENCE[1]);
        self.shed_wait = flights.tail.map_or(self.burst, Nanos::of_seconds);
    }
}
