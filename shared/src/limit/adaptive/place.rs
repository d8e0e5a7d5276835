//! What a call holds of the gate: a place, or a turn in the line.

use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;

use super::flights::Flight;
use super::gate::{Gate, Settings};
use super::line::Ticket;
use super::meter::SHORTEST_TIMEOUT;
use super::uploads::Stall;
use crate::limit::Outcome;
use crate::limit::signal::Signal;
use crate::time::Nanos;

#[derive(Clone)]
pub(super) struct SharedGate(Arc<Mutex<Gate>>);

/// A call's place. Dropped unsettled, it is given back and teaches the limit nothing.
pub(crate) struct Place {
    gate: SharedGate,
    /// None while it is stalled, and once it is settled.
    flight: Option<Flight>,
    /// From its first wait for its client.
    upload: Option<Box<Upload>>,
    /// Whether its caller has timed out.
    is_lost: bool,
}

#[derive(Default)]
struct Upload {
    stall: Option<Stall>,
    waited: Nanos,
}

/// A call's turn in the line. Dropping it leaves the line, or gives back the place that it got.
pub(crate) struct Turn {
    gate: SharedGate,
    ticket: Option<Ticket>,
    signal: Arc<Signal>,
    place: Option<Place>,
    is_hurried: bool,
}

impl SharedGate {
    pub fn new(gate: Gate) -> Self {
        Self(Arc::new(Mutex::new(gate)))
    }

    pub fn turn(&self, ticket: Ticket, signal: Arc<Signal>) -> Turn {
        Turn { gate: self.clone(), ticket: Some(ticket), signal, place: None, is_hurried: false }
    }

    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(&mut Gate) -> T) -> T {
        let mut gate = self.0.lock();
        let result = work(&mut gate);
        if let Some(called) = gate.take_called() {
            // A waker runs the caller's code.
            drop(gate);
            called.iter().for_each(|signal| signal.raise());
        }
        result
    }

    #[inline]
    pub fn place(&self, flight: Flight) -> Place {
        Place { gate: self.clone(), flight: Some(flight), upload: None, is_lost: false }
    }
}

impl Place {
    /// `None` means that the caller left before any answer.
    #[inline]
    pub(crate) fn settle(&mut self, outcome: Option<Outcome>, took: Nanos, now: Nanos) {
        self.resume(now);
        if let Some(flight) = self.flight.take() {
            self.gate.with(|gate| gate.end(flight, outcome, self.is_lost, took, now));
        }
    }

    pub(crate) fn desert(&mut self, took: Nanos, now: Nanos) {
        self.resume(now);
        if let Some(flight) = self.flight.filter(|_| took >= SHORTEST_TIMEOUT && !self.is_lost) {
            self.is_lost = true;
            self.gate.with(|gate| gate.desert(flight, took, now));
        }
    }

    pub(crate) fn await_client(&mut self, now: Nanos) {
        if let Some(flight) = self.flight.take() {
            let Upload { stall, waited } = &mut **self.upload.get_or_insert_default();
            *stall = Some(self.gate.with(|gate| gate.stall(flight, *waited, now)));
        }
    }

    #[inline]
    pub(crate) fn resume(&mut self, now: Nanos) {
        if let Some(upload) = &mut self.upload
            && let Some(stall) = upload.stall.take()
        {
            upload.waited = upload.waited + (now - stall.since);
            self.flight = Some(self.gate.with(|gate| gate.end_stall(stall, now)));
        }
    }
}

impl Drop for Place {
    #[inline]
    fn drop(&mut self) {
        // A drop is not told the time, and the gate's own never runs backwards.
        self.resume(Nanos::ZERO);
        if let Some(flight) = self.flight.take() {
            self.gate.with(|gate| gate.release(flight));
        }
    }
}

impl Turn {
    pub(super) fn is_at(&self, gate: &SharedGate) -> bool {
        Arc::ptr_eq(&self.gate.0, &gate.0)
    }

    /// Takes the call's place, or says how much longer it may wait for one. The turn keeps the place
    /// until the call goes ahead, which may need another rule's line first.
    pub(super) fn resume(&mut self, settings: Settings, now: Nanos) -> Result<(), Nanos> {
        if let Some(ticket) = self.ticket {
            let flight =
                self.gate.with(|gate| gate.resume(settings, ticket, self.is_hurried, now))?;
            (self.ticket, self.place) = (None, Some(self.gate.place(flight)));
        }
        Ok(())
    }

    /// Ready once the call has a place, or has been sent away.
    pub fn poll(&self, cx: &mut Context) -> Poll<()> {
        self.signal.poll(cx)
    }

    pub fn is_waiting(&self) -> bool {
        self.ticket.is_some()
    }

    /// Has the call decided when it resumes.
    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    pub fn into_place(mut self) -> Option<Place> {
        self.place.take()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.gate.with(|gate| gate.leave(ticket));
        }
    }
}
