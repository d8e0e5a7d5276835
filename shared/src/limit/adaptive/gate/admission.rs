//! Who gets a place, who waits and who is refused.

use std::sync::Arc;

use super::{Gate, Settings};
use crate::limit::adaptive::flights::Flight;
use crate::limit::adaptive::line::Ticket;
use crate::limit::adaptive::rank::Rank;
use crate::limit::offer::KeyHash;
use crate::limit::signal::Signal;
use crate::rule::Priority;
use crate::time::Nanos;

pub(in crate::limit::adaptive) enum Arrival {
    Admitted(Flight),
    Waits { ticket: Ticket, signal: Arc<Signal>, patience: Nanos },
    Refused,
}

impl Gate {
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
        let mut contention = self.contention.take().unwrap_or_else(|| self.new_contention());
        let rank = contention.rank(rank, users);
        let (is_outranked, patience) = (
            contention.is_outranked(rank, self.flights.counted(), now),
            contention.patience(rank, self.settings.max_wait),
        );
        let is_full = is_outranked || !self.has_room(rank);
        let may_wait = is_full
            && !is_outranked
            && patience > Nanos::ZERO
            && !contention.is_hopeless(rank, &self.line, is_crowded);
        if is_full {
            contention.last_full = now;
        }
        self.contention = Some(contention);
        if may_wait {
            let (ticket, signal) = self.line.join(rank, now);
            Arrival::Waits { ticket, signal, patience }
        } else if !is_full || self.spares(rank) {
            Arrival::Admitted(self.flights.start(rank))
        } else {
            self.lose(rank);
            Arrival::Refused
        }
    }

    /// The place of a call that has waited, or how much longer it may.
    pub fn resume(
        &mut self,
        settings: Settings,
        ticket: Ticket,
        is_hurried: bool,
        now: Nanos,
    ) -> Result<Flight, Nanos> {
        self.advance(settings, now);
        let waits = self.line.holds(ticket);
        let left = if waits && !is_hurried { self.wait_left(ticket) } else { Nanos::ZERO };
        if waits
            && left == Nanos::ZERO
            && self.spares(ticket.rank)
            && self.line.leave(ticket).is_some()
        {
            return Ok(self.flights.start(ticket.rank));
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
        self.contention.iter_mut().for_each(|it| it.lose(rank, self.now));
    }

    /// Gives free places to the head of the line. A call whose patience has shrunk to nothing since
    /// it joined is sent away instead.
    #[inline]
    pub(super) fn call_waiting(&mut self) {
        while let Some(ticket) = self.line.head().filter(|it| self.has_room(it.rank)) {
            let may_refuse = self.controller.search.is_some_and(|search| search.knee.is_seen);
            self.called.extend(match may_refuse && self.wait_left(ticket) == Nanos::ZERO {
                true => self.line.leave(ticket),
                false => self.line.call(ticket, self.flights.start(ticket.rank)),
            });
        }
    }

    fn wait_left(&self, Ticket { rank, since, .. }: Ticket) -> Nanos {
        let patience = self.contention.as_ref().map(|it| it.patience(rank, self.settings.max_wait));
        since + patience.unwrap_or_default() - self.now
    }

    /// Whether a call that can wait no longer goes ahead all the same, over the level.
    fn spares(&mut self, rank: Rank) -> bool {
        let (Some(search), Some(contention)) = (self.controller.search, &mut self.contention)
        else {
            return false;
        };
        let is_near = self.level.is_some_and(|level| self.flights.counted() < level * 2);
        let is_spared = !search.may_refuse() || is_near && contention.is_favoured(rank);
        // A routine check refuses nobody, and is given up if that makes it no check.
        contention.impatient += 1.0;
        if !search.may_refuse() && contention.impatient > search.knee.calls {
            self.controller = self.controller.lifted();
            self.follow_controller();
        }
        is_spared && self.flights.all < self.settings.bounds.max
    }
}
