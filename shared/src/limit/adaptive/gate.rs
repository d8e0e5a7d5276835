//! One machine's state of an adaptive limit: who gets a place, who waits and who is refused.

use std::sync::Arc;

use super::controller::Controller;
use super::flights::{Flight, Flights};
use super::line::{Line, Ticket};
use super::meter::Meter;
use super::rank::Rank;
use super::reading::{Crowd, Reading};
use super::report::Report;
use super::search::Bounds;
use super::shedding::Shedding;
use super::uploads::{Stall, Uploads};
use super::users::Users;
use crate::limit::offer::KeyHash;
use crate::limit::signal::Signal;
use crate::protocol::Adaptation;
use crate::rule::Priority;
use crate::time::Nanos;

/// By default a burst may wait for the longer of these, so that chance alone refuses nobody.
const PATIENCE_SECONDS: f64 = 1.0;
const PATIENCE_CALLS: f64 = 40.0;

/// What the rule in force says. The gate outlives edits, so each limiter brings its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Settings {
    pub blocks: bool,
    pub bounds: Bounds,
    pub max_wait: Option<Nanos>,
}

pub(super) enum Arrival {
    Admitted(Flight),
    Waits { ticket: Ticket, signal: Arc<Signal>, patience: Nanos },
    Refused,
}

pub(super) struct Gate {
    settings: Settings,
    flights: Flights,
    uploads: Uploads,
    /// The controller's, while it searches.
    level: Option<u64>,
    /// While the calls in flight come down to a new level: how many there were, and the group at
    /// whose cost. Better groups go on as before.
    descent: Option<(u64, usize)>,
    now: Nanos,
    meter: Meter,
    /// When a call last found no place.
    last_full: Nanos,
    last_lost: Nanos,
    report: Report,
    line: Line,
    /// Calls that have got a place, to be woken once the lock is released.
    called: Vec<Arc<Signal>>,
    /// While calls contend for places.
    contention: Option<Box<Contention>>,
    controller: Controller,
}

struct Contention {
    shedding: Shedding,
    users: Users,
}

impl Gate {
    pub fn new(settings: Settings, now: Nanos) -> Self {
        Self {
            settings,
            flights: Flights::default(),
            uploads: Uploads::default(),
            level: None,
            descent: None,
            now,
            meter: Meter::new(now),
            last_full: now,
            last_lost: now,
            report: Report::default(),
            line: Line::default(),
            called: Vec::new(),
            contention: None,
            controller: Controller::default(),
        }
    }

    /// Admits a call if nobody contends for places, which spares it the reading of its key.
    #[inline]
    pub fn walk_in(
        &mut self,
        settings: Settings,
        priority: Priority,
        now: Nanos,
    ) -> Option<Flight> {
        self.advance(settings, now);
        let rank = Rank::of(priority);
        (self.contention.is_none() && self.has_room(rank)).then(|| self.flights.start(rank))
    }

    pub fn arrive(
        &mut self,
        rank: Rank,
        users: impl Iterator<Item = KeyHash>,
        is_crowded: bool,
        now: Nanos,
    ) -> Arrival {
        let places = self.room();
        let contention = self.contention.get_or_insert_with(|| Contention::new(now));
        let rank = rank.weighing(users.map(|user| contention.users.count(user)).max().unwrap_or(0));
        contention.shedding.count(rank);
        let is_shed = is_crowded || contention.shedding.sheds(rank);
        let longest_line = contention.shedding.longest_line(places);
        if !self.has_room(rank) {
            self.last_full = now;
            let patience = self.patience(rank);
            let is_hopeless = is_shed && self.line.ahead_of(rank) > longest_line;
            if patience > Nanos::ZERO && !is_hopeless {
                let (ticket, signal) = self.line.join(rank);
                return Arrival::Waits { ticket, signal, patience };
            }
            self.spare_from_routine();
        }
        if self.has_room(rank) {
            return Arrival::Admitted(self.flights.start(rank));
        }
        self.lose(rank);
        Arrival::Refused
    }

    /// The place of a call that has `waited`, or how much longer it may.
    pub fn resume(
        &mut self,
        settings: Settings,
        ticket: Ticket,
        waited: Nanos,
        now: Nanos,
    ) -> Result<Flight, Nanos> {
        self.advance(settings, now);
        let left = self.patience(ticket.rank) - waited;
        if left == Nanos::ZERO && self.line.holds(ticket) {
            self.spare_from_routine();
        }
        self.line.claim(ticket).ok_or(left)
    }

    pub fn leave(&mut self, ticket: Ticket) {
        self.lose(ticket.rank);
        match self.line.claim(ticket) {
            Some(flight) => self.release(flight),
            None => drop(self.line.leave(ticket)),
        }
    }

    #[inline]
    pub fn end(&mut self, flight: Flight, succeeded: bool, took: Nanos, now: Nanos) {
        self.pass_time(now);
        let (counted, took) = (self.flights.end(flight), took.as_seconds());
        // A stream's length is no measure of its work.
        let latency = if counted { took } else { took.min(self.flights.tail.unwrap_or(took)) };
        self.meter.count_end(flight.rank, succeeded.then_some(latency));
        if succeeded {
            self.flights.note_success(took);
        }
        self.report.count_admitted(flight.rank.priority());
        if self.meter.is_due(self.now) {
            self.close_slice();
        }
        self.call_waiting();
    }

    pub fn release(&mut self, flight: Flight) {
        self.flights.end(flight);
        self.call_waiting();
    }

    pub fn stall(&mut self, flight: Flight, waited: Nanos, now: Nanos) -> Stall {
        let stall = self.uploads.keep(flight, waited, now);
        self.pass_time(now);
        stall
    }

    /// A call that has lost its place gets one even over the limit, since it cannot be refused now.
    pub fn end_stall(&mut self, stall: Stall, now: Nanos) -> Flight {
        self.pass_time(now);
        self.uploads.claim(stall).unwrap_or_else(|| self.flights.start(stall.rank))
    }

    #[inline]
    pub fn advance(&mut self, settings: Settings, now: Nanos) {
        self.pass_time(now);
        if settings != self.settings {
            self.settings = settings;
            self.follow_controller();
        }
        if self.meter.is_due(self.now) {
            self.close_slice();
        }
    }

    pub fn take_adaptation(&mut self, settings: Settings, now: Nanos) -> Adaptation {
        self.advance(settings, now);
        let totals = self.adaptation();
        self.report.take(totals)
    }

    pub fn adaptation(&self) -> Adaptation {
        let binds = self.contention.is_some() && self.now < self.last_full + self.burst();
        let is_trial = self.controller.search.is_some_and(|search| !search.may_refuse());
        let limit = self.level.unwrap_or(self.settings.bounds.max);
        self.report.totals((binds && !is_trial).then_some(limit), self.flights.counted())
    }

    #[inline]
    pub fn take_called(&mut self) -> Option<Vec<Arc<Signal>>> {
        (!self.called.is_empty()).then(|| std::mem::take(&mut self.called))
    }

    #[inline]
    fn has_room(&self, rank: Rank) -> bool {
        let counted = self.flights.counted();
        let is_spared = |(ceiling, group)| counted < ceiling && rank.group() < group;
        let is_under_level = self.level.is_none_or(|level| {
            counted < level || counted > level && self.descent.is_some_and(is_spared)
        });
        is_under_level && (self.flights.all < self.settings.bounds.max || !self.settings.blocks)
    }

    fn lose(&mut self, rank: Rank) {
        self.report.count_lost(rank.priority());
        self.last_lost = self.now;
    }

    /// How many calls the service is thought to run at once.
    fn room(&self) -> f64 {
        self.controller.search.map_or(self.settings.bounds.max as f64, |search| search.knee)
    }

    #[inline]
    fn call_waiting(&mut self) {
        while !self.line.is_empty() && self.line.first().is_some_and(|rank| self.has_room(rank)) {
            self.called.extend(self.line.call(|rank| self.flights.start(rank)));
        }
    }

    fn patience(&self, rank: Rank) -> Nanos {
        let is_shed = self.contention.as_ref().is_some_and(|it| it.shedding.sheds(rank));
        let burst = self.settings.max_wait.unwrap_or_else(|| self.burst());
        let shed = self.flights.tail.filter(|_| is_shed).map(Nanos::of_seconds);
        shed.map_or(burst, |shed| shed.min(burst))
    }

    /// How long a line may stand by chance.
    fn burst(&self) -> Nanos {
        let at_max = || self.flights.tail.unwrap_or(0.0) * (PATIENCE_CALLS / self.room()).max(1.0);
        let seconds = self.controller.search.map_or_else(at_max, |it| it.time_of(PATIENCE_CALLS));
        Nanos::of_seconds(seconds.max(PATIENCE_SECONDS))
    }

    /// Gives up a search that nothing prompted, sooner than refuse a call.
    fn spare_from_routine(&mut self) {
        if self.controller.search.is_some_and(|search| !search.may_refuse()) {
            self.controller = self.controller.lifted();
            self.follow_controller();
        }
    }

    #[inline]
    fn pass_time(&mut self, now: Nanos) {
        while let Some((due, flight)) = self.uploads.take_overdue(now) {
            self.count_time(due);
            self.release(flight);
        }
        self.count_time(now);
        if self.flights.age(self.now) {
            self.call_waiting();
        }
    }

    #[inline]
    fn count_time(&mut self, now: Nanos) {
        let (before, in_flight) = (self.now, self.flights.counted() as f64);
        self.now = before.max(now);
        let seconds = (self.now - before).as_seconds();
        self.report.pass_time(seconds, in_flight);
        self.meter.pass_time(seconds, &self.flights);
    }

    #[cold]
    fn close_slice(&mut self) {
        let (now, began, burst) = (self.now, self.meter.began, self.burst());
        let (slice, search, max) = (self.meter.take(now), self.controller.search, self.room());
        let [counted, all] = [self.flights.counted(), self.flights.all].map(|it| it as f64);
        let crowd = Crowd { counted, all, waiting: self.line.len() as f64 };
        if let Some(Contention { shedding, .. }) = self.contention.as_deref_mut() {
            let capacity = |served: &Reading| match search {
                Some(search) => search.capacity().max(served.ends_per_second()),
                None => served.ends_per_second() * (max / served.in_flight()).max(1.0),
            };
            let is_sure = search.is_none_or(|search| search.is_saturated);
            shedding.look(self.line.first(), crowd.counted + crowd.waiting, now);
            shedding.step(&slice, capacity, is_sure.then_some(now - burst));
            let is_calm = self.line.is_empty()
                && self.last_full < began
                && (!shedding.is_on() || self.last_lost + burst < now);
            if is_calm && search.is_none_or(|search| search.has_compared()) {
                (self.controller, self.contention) = (self.controller.lifted(), None);
            }
        }
        self.controller = self.controller.step(&slice, crowd, self.settings.bounds);
        self.follow_controller();
    }

    fn follow_controller(&mut self) {
        if !self.settings.blocks {
            (self.controller.search, self.contention) = (None, None);
        }
        self.level = self.controller.search.map(|search| search.level(self.settings.bounds));
        let counted = self.flights.counted();
        let ceiling = self.descent.take().map_or(counted, |(ceiling, _)| ceiling);
        if let Some(level) = self.level {
            let contention = self.contention.get_or_insert_with(|| Contention::new(self.now));
            self.descent = (counted > level).then(|| (ceiling, contention.shedding.last_group()));
        }
        self.call_waiting();
    }
}

impl Contention {
    fn new(now: Nanos) -> Box<Self> {
        Box::new(Self { shedding: Shedding::new(now), users: Users::default() })
    }
}
