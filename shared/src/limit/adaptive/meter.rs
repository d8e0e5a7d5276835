//! Measures the service in slices of time, for the controller.

use super::flights::Flights;
use super::rank::Rank;
use super::reading::Reading;
use crate::time::Nanos;

/// A slice is over once it has this many ends and this length, or the longest.
const SLICE_ENDS: f64 = 8.0;
const SHORTEST_SLICE: Nanos = Nanos::millis(10);
const LONGEST_SLICE: Nanos = Nanos::seconds(1);
/// A silence of more than this many of the slowest calls is a pause, and says nothing of capacity.
/// With few calls in flight, longer ones come by chance.
const PAUSE_TAILS: f64 = 1.5;
/// What ends sooner is a plain failure, or a change of mind.
pub(super) const SHORTEST_TIMEOUT: Nanos = Nanos::millis(500);

pub(super) struct Meter {
    slice: Reading,
    pub began: Nanos,
    /// The seconds since a call last ended. None before the first, since any wait for that is no
    /// measure of capacity either.
    silence: Option<f64>,
}

impl Meter {
    pub fn new(now: Nanos) -> Self {
        Self { slice: Reading::default(), began: now, silence: None }
    }

    #[inline]
    pub fn pass_time(&mut self, seconds: f64, flights: &Flights) {
        let Some(silence) = &mut self.silence else { return };
        // Calls that hang can fill the limit, and the silence is then the limit's own doing.
        let tail = flights.tail.filter(|_| flights.all <= flights.counted() * 2);
        let pause_tails = PAUSE_TAILS + 8.0 / flights.counted().max(1) as f64;
        let left = tail.map_or(seconds, |tail| tail * pause_tails - *silence);
        // An idle service is not pausing, and its next call is measured in full.
        *silence = if flights.all == 0 { 0.0 } else { *silence + seconds };
        let seconds = seconds.min(left).max(0.0);
        self.slice.seconds += seconds;
        self.slice.call_seconds += seconds * flights.counted() as f64;
    }

    /// `latency` is that of a success.
    #[inline]
    pub fn count_end(&mut self, rank: Rank, latency: Option<f64>) {
        self.silence = Some(0.0);
        self.slice.ends += 1.0;
        if let Some(latency) = latency {
            let group = &mut self.slice.successes[rank.group()];
            group.calls += 1.0;
            group.seconds += latency;
            group.squares += latency * latency;
        }
    }

    /// Counts a success whose caller was still there.
    #[inline]
    pub fn count_delivery(&mut self) {
        self.slice.delivered += 1.0;
    }

    /// Counts a call that has failed, or whose caller has left, after `took`.
    pub fn count_loss(&mut self, took: Nanos) {
        self.slice.timeouts += f64::from(took >= SHORTEST_TIMEOUT);
    }

    #[inline]
    pub fn is_due(&self, now: Nanos) -> bool {
        now - self.began
            >= if self.slice.ends + self.slice.timeouts >= SLICE_ENDS {
                SHORTEST_SLICE
            } else {
                LONGEST_SLICE
            }
    }

    pub fn take(&mut self, flights: &Flights, now: Nanos) -> Reading {
        self.began = now;
        Reading { peak: flights.counted() as f64, ..std::mem::take(&mut self.slice) }
    }
}
