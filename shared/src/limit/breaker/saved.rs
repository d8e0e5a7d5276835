//! A breaker's state, for the next process.

use super::{BreakerLimiter, CallCounts, Recovery, SLICES, State};
use crate::limit::{Reader, Writer};
use crate::time::Nanos;

const CLOSED: u64 = 0;
const OPEN: u64 = 1;
const RECOVERING: u64 = 2;

impl BreakerLimiter {
    pub(in crate::limit) fn save(&self, out: &mut Writer) {
        match &self.circuit.lock().state {
            State::Closed(slices) => {
                out.number(CLOSED);
                for (number, counts) in slices.iter().filter(|(_, counts)| counts.calls > 0) {
                    out.flag(true);
                    out.time(Nanos(number * self.slice_length()));
                    counts.save(out);
                }
                out.flag(false);
            }
            State::Open { since } => {
                out.number(OPEN);
                out.time(*since);
            }
            State::Recovering(Recovery { phase, debt, probe_started: _, counts }) => {
                [RECOVERING, *phase, *debt].into_iter().for_each(|number| out.number(number));
                counts.save(out);
            }
        }
    }

    pub(in crate::limit) fn restore(&self, from: &mut Reader) -> Option<()> {
        let state = match from.number()? {
            CLOSED => {
                let mut slices = Box::<[(u64, CallCounts); SLICES]>::default();
                while from.flag()? {
                    let number = from.time()?.0 / self.slice_length();
                    slices[number as usize % SLICES] = (number, CallCounts::restore(from)?);
                }
                State::Closed(slices)
            }
            OPEN => State::Open { since: from.time()? },
            RECOVERING => State::Recovering(Recovery {
                phase: from.number()?,
                debt: from.number()?,
                probe_started: None,
                counts: CallCounts::restore(from)?,
            }),
            _ => return None,
        };
        self.circuit.lock().enter(state);
        Some(())
    }
}

impl CallCounts {
    fn save(self, out: &mut Writer) {
        [self.calls, self.errors, self.slow].into_iter().for_each(|count| out.number(count));
    }

    fn restore(from: &mut Reader) -> Option<Self> {
        Some(Self { calls: from.number()?, errors: from.number()?, slow: from.number()? })
    }
}
