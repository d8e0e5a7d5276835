//! What an adaptive limit tells the console.

use crate::protocol::{Adaptation, ByPriority};
use crate::rule::Priority;

#[derive(Default)]
pub(super) struct Report {
    admitted: [u64; 4],
    lost: [u64; 4],
    /// The totals when a report was last taken, and the time since.
    taken: Adaptation,
    seconds: f64,
    call_seconds: f64,
}

impl Report {
    #[inline]
    pub fn count_admitted(&mut self, priority: Priority) {
        self.admitted[priority as usize] += 1;
    }

    pub fn count_lost(&mut self, priority: Priority) {
        self.lost[priority as usize] += 1;
    }

    #[inline]
    pub fn pass_time(&mut self, seconds: f64, in_flight: f64) {
        self.seconds += seconds;
        self.call_seconds += seconds * in_flight;
    }

    pub fn totals(&self, limit: Option<u64>, in_flight: u64) -> Adaptation {
        let [admitted, lost] = [self.admitted, self.lost]
            .map(|[critical, high, normal, low]| ByPriority { critical, high, normal, low });
        Adaptation { limit, in_flight: in_flight as f64, admitted, lost }
    }

    /// What `totals` has gained since this was last called, with the mean of the calls in flight.
    pub fn take(&mut self, totals: Adaptation) -> Adaptation {
        let mean =
            if self.seconds > 0.0 { self.call_seconds / self.seconds } else { totals.in_flight };
        let before = std::mem::replace(&mut self.taken, totals);
        (self.seconds, self.call_seconds) = (0.0, 0.0);
        Adaptation {
            limit: totals.limit,
            in_flight: (mean * 10.0).round() / 10.0,
            admitted: totals.admitted - before.admitted,
            lost: totals.lost - before.lost,
        }
    }
}
