//! The calls that wait for a place, best rank first, and then by arrival.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::flights::Flight;
use super::rank::Rank;
use crate::limit::signal::Signal;
use crate::time::Nanos;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub rank: Rank,
    pub since: Nanos,
    number: u64,
}

#[derive(Default)]
pub(super) struct Line {
    waiting: BTreeMap<Ticket, Arc<Signal>>,
    /// How many of those have each rank.
    lengths: BTreeMap<Rank, usize>,
    /// The places of calls that have been called and have yet to wake, so that no newcomer takes them.
    kept: BTreeMap<Ticket, Flight>,
    issued: u64,
}

impl Line {
    pub fn head(&self) -> Option<Ticket> {
        self.waiting.keys().next().copied()
    }

    pub fn first(&self) -> Option<Rank> {
        self.head().map(|ticket| ticket.rank)
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// How many calls would be ahead of a new one.
    pub fn ahead_of(&self, rank: Rank) -> usize {
        self.lengths.range(..=rank).map(|(_, length)| length).sum()
    }

    pub fn join(&mut self, rank: Rank, since: Nanos) -> (Ticket, Arc<Signal>) {
        self.issued += 1;
        let (ticket, signal) =
            (Ticket { rank, since, number: self.issued }, Arc::<Signal>::default());
        self.waiting.insert(ticket, signal.clone());
        *self.lengths.entry(rank).or_default() += 1;
        (ticket, signal)
    }

    /// Gives a call a place, and returns what wakes it.
    pub fn call(&mut self, ticket: Ticket, place: Flight) -> Option<Arc<Signal>> {
        self.kept.insert(ticket, place);
        self.leave(ticket)
    }

    pub fn holds(&self, ticket: Ticket) -> bool {
        self.waiting.contains_key(&ticket)
    }

    pub fn claim(&mut self, ticket: Ticket) -> Option<Flight> {
        self.kept.remove(&ticket)
    }

    pub fn leave(&mut self, ticket: Ticket) -> Option<Arc<Signal>> {
        let signal = self.waiting.remove(&ticket)?;
        self.lengths.entry(ticket.rank).and_modify(|length| *length -= 1);
        Some(signal)
    }
}
