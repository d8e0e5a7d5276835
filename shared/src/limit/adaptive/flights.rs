//! The calls in flight, and which of them still count.
//!
//! A stream or a long poll may hold no worker, and would blunt every trial. So a call stops counting
//! once it has far outlasted the median call.

use super::rank::Rank;
use crate::time::Nanos;

/// A call counts for one to two generations, and each is this long.
const MEDIANS_PER_GENERATION: f64 = 16.0;
const SHORTEST_GENERATION: f64 = 1.0;
/// Each call moves the median towards its own latency by this factor.
const MEDIAN_STEP: f64 = 1.04;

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
    /// In seconds, once a call has succeeded.
    pub median: Option<f64>,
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
    pub fn note_latency(&mut self, seconds: f64) {
        let median = self.median.get_or_insert(seconds.max(1e-6));
        *median =
            (*median * if seconds > *median { MEDIAN_STEP } else { 1.0 / MEDIAN_STEP }).max(1e-6);
    }

    pub fn age(&mut self, now: Nanos) {
        let Some(median) = self.median else { return };
        let length = (median * MEDIANS_PER_GENERATION).max(SHORTEST_GENERATION);
        if (now - self.generation_began).as_seconds() >= length {
            self.young = [0, self.young[0]];
            (self.generation, self.generation_began) = (self.generation.wrapping_add(1), now);
        }
    }
}
