//! What the service did over a stretch of time.

use std::ops::AddAssign;

use super::rank::Rank;

/// More than this comes of a few stragglers, and would make every reading last for minutes.
const MOST_VARIABILITY: f64 = 24.0;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Reading {
    pub seconds: f64,
    /// The calls in flight, summed over time.
    pub call_seconds: f64,
    /// The most calls in flight at the end of any slice.
    pub peak: f64,
    /// The calls that ended, in any way.
    pub ends: f64,
    /// The calls that failed, or whose callers left, after a long time.
    pub timeouts: f64,
    /// The successes whose callers were still there.
    pub delivered: f64,
    pub successes: [Successes; Rank::GROUPS],
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Successes {
    pub calls: f64,
    /// The sums of their latencies, and of the squares of those.
    pub seconds: f64,
    pub squares: f64,
}

/// The calls that there are at one moment.
#[derive(Debug, Clone, Copy)]
pub(super) struct Crowd {
    /// Those in flight that count towards the limit, and all of them.
    pub counted: f64,
    pub all: f64,
    pub waiting: f64,
    /// Whether calls have lately been lost, and so are missing from the line.
    pub is_losing: bool,
}

/// How much more work one reading did each second than another.
#[derive(Debug, Clone, Copy)]
pub(super) struct Gain {
    /// The natural logarithm of the ratio.
    pub log: f64,
    /// Its standard error.
    pub error: f64,
}

impl Reading {
    pub fn in_flight(&self) -> f64 {
        self.call_seconds / self.seconds.max(f64::EPSILON)
    }

    pub fn ends_per_second(&self) -> f64 {
        self.ends / self.seconds.max(f64::EPSILON)
    }

    /// The time in flight for each success. By Little's law it is the mean latency, and it shows a
    /// backlog before the calls in it have ended.
    pub fn latency(&self) -> f64 {
        self.call_seconds / self.succeeded().max(0.5)
    }

    pub fn succeeded(&self) -> f64 {
        self.successes.iter().map(|group| group.calls).sum()
    }

    /// Free arrivals make the calls in flight swing by their square root. A limit pins them to their
    /// peak, and so does a full pool of threads or connections.
    pub fn is_pinned(&self) -> bool {
        self.peak - self.in_flight() < 0.6 * self.peak.sqrt()
    }

    pub fn is_timing_out(&self) -> bool {
        self.timeouts > (self.ends / 4.0).max(8.0)
    }

    /// Whether calls time out and next to none is of use, so that a limit has nothing to spoil.
    pub fn is_futile(&self) -> bool {
        self.is_timing_out() && self.delivered < self.timeouts / 50.0
    }

    /// Whether that is because the service answers only once their callers have left.
    pub fn is_too_late(&self) -> bool {
        self.is_futile() && self.succeeded() > (self.timeouts / 25.0).max(48.0)
    }

    /// Whether the calls that succeed take under `seconds` on average. If they are as quick as ever,
    /// they meet no queue, whatever becomes of the others.
    pub fn succeeds_within(&self, seconds: f64) -> bool {
        self.successes.iter().map(|group| group.seconds).sum::<f64>() < self.succeeded() * seconds
    }

    pub fn failing_share(&self) -> f64 {
        (self.ends - self.succeeded()) / self.ends.max(1.0)
    }

    /// The variance of latency over the square of its mean, within groups: 1 if calls end at random.
    pub fn variability(&self) -> Option<f64> {
        let groups = self.successes.iter().filter(|group| group.calls >= 1.0);
        let (squares, even) = groups.fold((0.0, 0.0), |(squares, even), group| {
            (squares + group.squares, even + group.seconds * group.seconds / group.calls)
        });
        (even > 0.0).then(|| (squares / even - 1.0).min(MOST_VARIABILITY))
    }

    /// A queue can send the groups through in waves, and counts then rise and fall while the work does
    /// not. So a gain is believed only as far as the last group, which bears the limit, shows it too.
    pub fn gain_over(&self, other: &Self, variability: f64) -> Gain {
        let seconds = self.successes.iter().map(|group| group.seconds).sum::<f64>();
        let is_sizeable = |group: &Successes| group.seconds > seconds / 20.0;
        let last = self.successes.iter().rposition(is_sizeable).unwrap_or(0);
        let [all, last] = [0, last].map(|first| self.gain_from(first, other, variability));
        Gain { log: last.log.clamp(all.log.min(0.0), all.log.max(0.0)), ..all }
    }

    /// Each group is weighed by its latency. Otherwise, cheap calls that are never shed would hide
    /// what the limit does to the dear ones.
    fn gain_from(&self, first: usize, other: &Self, variability: f64) -> Gain {
        let cost = |(a, b): (&Successes, &Successes)| {
            (a.seconds + b.seconds) / (a.calls + b.calls).max(f64::EPSILON)
        };
        let costs = || self.successes[first..].iter().zip(&other.successes[first..]).map(cost);
        // Half a call more, so that a reading with no success has a finite gain.
        let half = costs().fold(0.0, f64::max) / 2.0;
        if half == 0.0 {
            // Where nothing succeeds, more calls at once gain nothing.
            return Gain { log: 0.0, error: 0.0 };
        }
        let [(own, variance), (others, more)] = [self, other].map(|reading| {
            let (mut sum, mut squares) = (half, half * half);
            for (group, cost) in reading.successes[first..].iter().zip(costs()) {
                sum += group.calls * cost;
                squares += group.calls * cost * cost;
            }
            (sum / reading.seconds.max(f64::EPSILON), squares / (sum * sum))
        });
        Gain { log: (own / others).ln(), error: (variability * (variance + more)).sqrt() }
    }

    /// With its sums multiplied by `kept`.
    pub fn faded(mut self, kept: f64) -> Self {
        let groups = self.successes.iter_mut();
        let sums = groups.flat_map(|it| [&mut it.calls, &mut it.seconds, &mut it.squares]);
        sums.chain([&mut self.seconds, &mut self.call_seconds, &mut self.ends])
            .chain([&mut self.timeouts, &mut self.delivered])
            .for_each(|sum| *sum *= kept);
        self
    }
}

impl AddAssign<&Self> for Reading {
    fn add_assign(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.call_seconds += other.call_seconds;
        self.peak = self.peak.max(other.peak);
        self.ends += other.ends;
        self.timeouts += other.timeouts;
        self.delivered += other.delivered;
        for (own, other) in self.successes.iter_mut().zip(&other.successes) {
            own.calls += other.calls;
            own.seconds += other.seconds;
            own.squares += other.squares;
        }
    }
}

impl Crowd {
    pub fn backlog(&self) -> f64 {
        self.counted + self.waiting
    }
}
