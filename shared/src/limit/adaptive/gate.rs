//! One machine's state of an adaptive limit: the calls that it has, and what it learns from them.

mod admission;

use std::sync::Arc;

pub(super) use admission::Arrival;

use super::contention::Contention;
use super::controller::Controller;
use super::flights::{Flight, Flights};
use super::knee::Bounds;
use super::line::Line;
use super::meter::{Meter, SHORTEST_TIMEOUT};
use super::reading::Crowd;
use super::report::Report;
use super::uploads::{Stall, Uploads};
use crate::limit::Outcome;
use crate::limit::signal::Signal;
use crate::protocol::Adaptation;
use crate::time::Nanos;

/// What the rule in force says. The gate outlives edits, so each limiter brings its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Settings {
    pub blocks: bool,
    pub bounds: Bounds,
    pub max_wait: Option<Nanos>,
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
    report: Report,
    line: Line,
    /// Calls that have got a place, to be woken once the lock is released.
    called: Vec<Arc<Signal>>,
    /// While calls contend for places.
    contention: Option<Box<Contention>>,
    controller: Controller,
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
            report: Report::default(),
            line: Line::default(),
            called: Vec::new(),
            contention: None,
            controller: Controller::default(),
        }
    }

    /// A call `is_lost` if it was [deserted](Self::desert), and so has been reported already.
    #[inline]
    pub fn end(
        &mut self,
        flight: Flight,
        outcome: Option<Outcome>,
        is_lost: bool,
        took: Nanos,
        now: Nanos,
    ) {
        self.pass_time(now);
        let succeeded = outcome.is_some_and(|outcome| !outcome.is_error());
        if !succeeded {
            self.meter.count_loss(took);
        } else if !is_lost {
            self.meter.count_delivery();
        }
        match outcome {
            _ if is_lost => {}
            None if took >= SHORTEST_TIMEOUT => self.report.count_lost(flight.rank.priority()),
            _ => self.report.count_admitted(flight.rank.priority()),
        }
        let (counted, took) = (self.flights.end(flight), took.as_seconds());
        // A stream's length is no measure of its work.
        let latency = if counted { took } else { took.min(self.flights.tail.unwrap_or(took)) };
        self.meter.count_end(flight.rank, succeeded.then_some(latency));
        if succeeded {
            self.flights.note_success(took);
        }
        if self.meter.is_due(self.now) {
            self.close_slice();
        }
        self.call_waiting();
    }

    pub fn desert(&mut self, flight: Flight, took: Nanos, now: Nanos) {
        self.pass_time(now);
        self.meter.count_loss(took);
        self.report.count_lost(flight.rank.priority());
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
        let binds = self.contention.as_ref().is_some_and(|it| it.binds(self.now));
        let is_trial = self.controller.search.is_some_and(|search| !search.may_refuse());
        let limit = self.level.or(Some(self.settings.bounds.max).filter(|max| *max < u64::MAX));
        self.report.totals(limit.filter(|_| binds && !is_trial), self.flights.counted())
    }

    #[inline]
    pub fn take_called(&mut self) -> Option<Vec<Arc<Signal>>> {
        (!self.called.is_empty()).then(|| std::mem::take(&mut self.called))
    }

    fn new_contention(&self) -> Box<Contention> {
        Contention::new(
            self.controller.search.as_ref(),
            &self.flights,
            self.settings.bounds.max,
            self.now,
        )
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
        let [counted, all] = [self.flights.counted(), self.flights.all].map(|it| it as f64);
        let is_losing = self.contention.as_ref().is_some_and(|it| it.is_losing(self.now));
        let crowd = Crowd { counted, all, waiting: self.line.len() as f64, is_losing };
        let span = [self.meter.began, self.now];
        let (slice, search) =
            (self.meter.take(&self.flights, self.now), self.controller.search.as_ref());
        let step = |it: &mut Contention| {
            it.step(&slice, span, search, (&self.flights, &self.line), self.settings.bounds.max)
        };
        if self.contention.as_deref_mut().is_some_and(step)
            && search.is_none_or(|it| it.may_lift(crowd))
        {
            (self.controller, self.contention) = (self.controller.lifted(), None);
        }
        self.controller = self.controller.step(&slice, crowd, self.settings.bounds);
        self.follow_controller();
    }

    fn follow_controller(&mut self) {
        if !self.settings.blocks {
            (self.controller, self.contention) = (self.controller.without_search(), None);
        }
        self.level = self.controller.search.map(|search| search.level(self.settings.bounds));
        let counted = self.flights.counted();
        let ceiling = self.descent.take().map_or(counted, |(ceiling, _)| ceiling);
        if let Some(level) = self.level {
            let contention = self.contention.take().unwrap_or_else(|| self.new_contention());
            self.descent = (counted > level).then(|| (ceiling, contention.last_group()));
            self.contention = Some(contention);
        }
        self.call_waiting();
    }
}
