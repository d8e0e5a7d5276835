//! The calls in flight, and which of them still count.
//!
//! A stream or a long poll may hold no worker, and would blunt every reading. So a call stops counting
//! once it has far outlasted nearly all others.

use super::rank::Rank;
use crate::time::Nanos;

/// A call counts for one to two generations, and each is this long.
const TAILS_PER_GENERATION: f64 = 3.0;
const SHORTEST_GENERATION: Nanos = Nanos::millis(250);
/// A slower call raises the tail by as much as 19 quicker ones lower it.
const TAIL_UP: f64 = 1.25;
const TAIL_DOWN: f64 = 0.988_3;

#[derive(Debug, Clone, Copy)]
pub(super) struct Flight {
    pub rank: Rank,
    generation: u32,
}

#[derive(Default)]
pub(super) struct Flights {
    pub all: u64,
    /// Those of this generation, and of the one before.
    young: [u64; 2],
    generation: u32,
    generation_began: Nanos,
    /// About the 95th percentile of latency in seconds, once a call has succeeded.
    pub tail: Option<f64>,
}

impl Flights {
    #[inline]
    pub fn counted(&self) -> u64 {
        self.young[0] + self.young[1]
    }

    #[inline]
    pub fn start(&mut self, rank: Rank) -> Flight {
        self.all += 1;
        self.young[0] += 1;
        Flight { rank, generation: self.generation }
    }

    /// Says whether the call still counted.
    #[inline]
    pub fn end(&mut self, flight: Flight) -> bool {
        self.all -= 1;
        let age = self.generation.wrapping_sub(flight.generation);
        self.young.get_mut(age as usize).map(|count| *count -= 1).is_some()
    }

    #[inline]
    pub fn note_success(&mut self, seconds: f64) {
        let tail = self.tail.unwrap_or(seconds);
        self.tail = Some((tail * if seconds > tail { TAIL_UP } else { TAIL_DOWN }).max(1e-4));
    }

    /// Says whether a generation has passed.
    #[inline]
    pub fn age(&mut self, now: Nanos) -> bool {
        let age = now - self.generation_began;
        let is_over = age >= SHORTEST_GENERATION
            && self.tail.is_some_and(|tail| age.as_seconds() >= tail * TAILS_PER_GENERATION);
        if is_over {
            self.young = [0, self.young[0]];
            (self.generation, self.generation_began) = (self.generation.wrapping_add(1), now);
        }
        is_over
    }
}
