//! What the service did over a stretch of time.

use std::ops::AddAssign;

use super::rank::Rank;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Reading {
    pub seconds: f64,
    /// The calls in flight, summed over time.
    pub call_seconds: f64,
    /// The calls that ended, in any way.
    pub ends: f64,
    pub successes: [Successes; Rank::GROUPS],
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Successes {
    pub calls: f64,
    pub seconds: f64,
}

/// How much more work one reading did each second than another.
#[derive(Debug, Clone, Copy)]
pub(super) struct Gain {
    /// The natural logarithm of the ratio.
    pub log: f64,
    /// Its standard error, were calls to end at random.
    pub error: f64,
}

impl Reading {
    pub fn in_flight(&self) -> f64 {
        self.call_seconds / self.seconds.max(f64::EPSILON)
    }

    /// Successes each second. Never 0, so that ratios of it are finite.
    pub fn goodput(&self) -> f64 {
        self.successes.iter().map(|group| group.calls).sum::<f64>().max(0.5)
            / self.seconds.max(f64::EPSILON)
    }

    /// The time in flight for each success. By Little's law it is the mean latency, and it shows a
    /// backlog before the calls in it have ended.
    pub fn latency(&self) -> f64 {
        self.in_flight() / self.goodput()
    }

    /// Each group of calls is weighed by its latency. Otherwise, cheap calls that are never shed
    /// would hide what the limit does to the dear ones.
    pub fn gain_over(&self, other: &Self) -> Gain {
        let both = || self.successes.iter().zip(&other.successes);
        let cost = |(a, b): (&Successes, &Successes)| {
            (a.seconds + b.seconds) / (a.calls + b.calls).max(1.0)
        };
        let work = |reading: &Self| {
            let groups = reading.successes.iter().zip(both().map(cost));
            let (mut sum, mut squares) = (0.0, 0.0);
            for (group, cost) in groups {
                sum += group.calls * cost;
                squares += group.calls * cost * cost;
            }
            (sum > 0.0).then(|| (sum / reading.seconds.max(f64::EPSILON), squares / (sum * sum)))
        };
        match work(self).zip(work(other)) {
            Some(((own, variance), (others, more))) => {
                Gain { log: (own / others).ln(), error: (variance + more).sqrt() }
            }
            // Where nothing succeeds, more calls at once gain nothing.
            None if work(self).is_none() => Gain { log: 0.0, error: 0.0 },
            None => Gain { log: (self.goodput() / other.goodput()).ln(), error: 1.0 },
        }
    }
}

impl AddAssign<&Self> for Reading {
    fn add_assign(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.call_seconds += other.call_seconds;
        self.ends += other.ends;
        for (own, other) in self.successes.iter_mut().zip(&other.successes) {
            own.calls += other.calls;
            own.seconds += other.seconds;
        }
    }
}
