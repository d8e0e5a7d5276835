//! The search for the knee: the most calls at once that the service runs without queueing them.
//!
//! The limit alternates between a level above the knee and one below. Above, goodput is the service's
//! capacity. Below, latency is free of queueing. Their product is the knee, by Little's law. If both
//! levels lie on one side, the product comes out at the nearer level, and the next pair reaches further.

use super::reading::{Crowd, Reading};

/// How far the levels lie from the knee once it is found, as natural logarithms.
const BELOW: f64 = 0.1;
const ABOVE: f64 = 0.24;
/// A level is read for this many calls over the square of the distance between the levels. All
/// numbers of calls grow with the variability of latency.
const CALLS: f64 = 25.0;
const FEWEST_CALLS: f64 = 48.0;
const FEWEST_SECONDS: f64 = 0.08;
/// How long a backlog must stand before the limit is lowered.
const HOLD_CALLS: f64 = 150.0;
const HOLD_SECONDS: f64 = 0.5;
/// After this many holds that held nothing back, a higher latency is taken for the usual one.
const HOLDS: i8 = 16;
const RECENT_CALLS: f64 = 120.0;
/// While calls time out, the limit may fall to this many times less than it began at.
const DEEPEST: f64 = 16.0;
/// The lower level may cost this share of a settled cycle's goodput.
const COST: f64 = 0.019;
/// A difference of this many standard errors is no chance.
const SURE: f64 = 3.5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Bounds {
    pub min: u64,
    pub max: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Search {
    pub knee: f64,
    below: f64,
    above: f64,
    stage: Stage,
    /// Of this stage, and of the last calls whatever their stage.
    reading: Reading,
    recent: Reading,
    /// The calls that have ended since those in flight came down to this stage's level.
    ends_at_level: f64,
    /// The latest whole reading of each level.
    upper: Reading,
    lower: Option<Reading>,
    variability: f64,
    /// The latency with no queue, as far as it is known.
    usual: f64,
    /// The reading from which the first descent began.
    origin: Reading,
    /// How many pairs in a row were both above the knee or, if negative, below it.
    streak: i8,
    /// Whether the service has been seen to queue calls.
    pub is_saturated: bool,
    /// Whether nothing prompted it, so that no call may be refused for its sake.
    is_routine: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    /// Keeps a backlog of so many calls from growing inside the service, and sees if it passes.
    Hold(f64),
    Lower,
    /// With the backlog that it began with.
    Upper(f64),
}

impl Search {
    pub fn prompted(crowd: Crowd, usual: f64, variability: f64) -> Self {
        Self {
            knee: crowd.counted,
            below: 0.7,
            // Uneven calls swing far by chance, and must not be held back for that.
            above: ABOVE + (3.0 * (variability - 1.0).max(0.0) / crowd.counted).ln_1p(),
            stage: Stage::Hold(crowd.counted),
            reading: Reading::default(),
            recent: Reading::default(),
            ends_at_level: 0.0,
            upper: Reading::default(),
            lower: None,
            variability,
            usual,
            origin: Reading::default(),
            streak: 0,
            is_saturated: false,
            is_routine: false,
        }
    }

    /// Checks a service that is `steady`.
    pub fn routine(steady: Reading) -> Self {
        let (counted, variability) = (steady.in_flight(), steady.variability().unwrap_or(1.0));
        let search =
            Self::prompted(Crowd { counted, all: counted, waiting: 0.0 }, 0.0, variability);
        Self { is_routine: true, recent: steady.faded(0.5), ..search }.lowered_from(steady, false)
    }

    pub fn may_refuse(&self) -> bool {
        self.is_saturated || !self.is_routine
    }

    /// Whether the limit is needless if no call has to wait.
    pub fn may_lift(&self, crowd: Crowd) -> bool {
        let is_sure = match self.stage {
            Stage::Hold(_) => false,
            Stage::Lower => !self.drowns(&self.recent),
            Stage::Upper(_) => self.is_saturated || self.is_unqueued(),
        };
        (is_sure || crowd.counted < self.knee / 2.0) && !self.is_failing()
    }

    /// Whether this stage's calls have been about as quick as they are with no queue.
    fn is_unqueued(&self) -> bool {
        self.reading.ends >= self.calls(FEWEST_CALLS) && self.reading.latency() < self.usual * 1.5
    }

    fn has_compared(&self) -> bool {
        !matches!(self.stage, Stage::Hold(_))
    }

    /// Whether the service fails calls that it took at the lower level, as one does whose queue is full.
    fn is_failing(&self) -> bool {
        self.lower.is_some_and(|lower| self.recent.failing_share() > lower.failing_share() + 0.25)
    }

    /// Whether calls time out, and not just those of one dependency while the rest are quick.
    fn drowns(&self, reading: &Reading) -> bool {
        let seconds = reading.successes.iter().map(|group| group.seconds).sum::<f64>();
        reading.is_timing_out() && seconds >= reading.succeeded() * self.usual * 1.5
    }

    /// The limit now.
    pub fn level(&self, bounds: Bounds) -> u64 {
        self.levels(bounds)[usize::from(!self.is_low())]
    }

    pub fn is_low(&self) -> bool {
        self.stage == Stage::Lower
    }

    /// How many calls at once the service was found to take, and a reading of it then.
    pub fn finding(&self) -> Option<(f64, Reading)> {
        match self.stage {
            Stage::Lower if self.drowns(&self.reading) => {
                Some((self.origin.in_flight(), self.origin))
            }
            Stage::Hold(_) if self.streak == 1 - HOLDS => {
                Some((self.upper.in_flight(), self.upper))
            }
            _ => self.lower.map(|lower| (self.knee, lower)),
        }
    }

    /// The most calls that the service is known to end each second.
    pub fn capacity(&self) -> f64 {
        self.upper.ends_per_second()
    }

    /// How long `calls` take the service, and at least one latency.
    pub fn time_of(&self, calls: f64) -> f64 {
        let reading = if self.has_compared() { &self.upper } else { &self.recent };
        (calls * self.variability.max(1.0)).max(self.knee) / reading.ends_per_second().max(1.0)
    }

    /// None once the backlog has passed.
    #[must_use]
    pub fn step(mut self, slice: &Reading, crowd: Crowd, bounds: Bounds) -> Option<Self> {
        self.recent = self.recent.faded((-slice.ends / self.calls(RECENT_CALLS)).exp());
        self.recent += slice;
        let level = self.level(bounds) as f64;
        // Calls that began under another level say little of this one.
        if self.ends_at_level >= level || !self.has_compared() {
            self.reading += slice;
        } else if crowd.counted <= level {
            self.ends_at_level += slice.ends;
        }
        match self.stage {
            Stage::Hold(backlog) => self.hold(backlog, crowd),
            Stage::Lower if self.drowns(&self.reading) => self.dive(level, bounds),
            Stage::Lower => Some(self.read_lower(level, crowd, bounds)),
            Stage::Upper(backlog) => Some(self.read_upper(level, backlog, crowd, bounds)),
        }
    }

    fn hold(self, backlog: f64, crowd: Crowd) -> Option<Self> {
        let (now, reading) = (crowd.backlog(), self.reading);
        let grows = (now - backlog > reading.ends || self.drowns(&reading))
            && reading.ends >= self.calls(FEWEST_CALLS / 2.0);
        if now < self.knee * 0.6 || self.is_unqueued() {
            None
        } else if reading.seconds < HOLD_SECONDS
            || !grows && reading.ends < self.calls(HOLD_CALLS).max(self.knee * 2.0)
        {
            Some(self)
        } else if now < backlog * 0.9 {
            Some(self.at(Stage::Hold(now)))
        } else if !grows && !reading.is_pinned() {
            // The service is slower, and keeps up so far.
            let streak = self.streak - 1;
            (streak > -HOLDS).then(|| Self { streak, upper: reading, ..self.at(Stage::Hold(now)) })
        } else {
            Some(self.lowered_from(reading, grows))
        }
    }

    /// Unless the backlog `grows`, all may be well, and as few calls are held back as will tell.
    fn lowered_from(self, upper: Reading, grows: bool) -> Self {
        let knee = upper.in_flight();
        let below = if grows { furthest(knee) } else { (7.0 / knee.sqrt()).clamp(0.3, 0.7) };
        Self { knee, below, above: 0.0, upper, origin: upper, streak: 0, ..self.at(Stage::Lower) }
    }

    /// Timeouts cap latency and hide the backlog, so goodput says nothing until they stop. If they go
    /// on however low the level, load is not their cause.
    fn dive(self, level: f64, bounds: Bounds) -> Option<Self> {
        if self.reading.ends < FEWEST_CALLS / 2.0 {
            Some(self)
        } else if level > (self.origin.in_flight() / DEEPEST).max(bounds.min as f64) {
            let (knee, upper) = (level, self.reading);
            Some(Self {
                knee,
                below: furthest(knee),
                upper,
                is_saturated: true,
                ..self.at(Stage::Lower)
            })
        } else {
            None
        }
    }

    fn read_lower(self, level: f64, crowd: Crowd, bounds: Bounds) -> Self {
        // Ending early bounds the harm of a level that is far too low.
        let has_lost = |lower: &&Reading| {
            let gain = self.upper.gain_over(lower, self.variability.max(0.5));
            gain.log > gain.error * SURE
        };
        let is_unread = self.reading.ends < FEWEST_CALLS / 3.0;
        let lost = Some(if is_unread { &self.recent } else { &self.reading })
            .filter(has_lost)
            .filter(|it| !self.drowns(it));
        let lower = lost.or(self.has_read(level, 1.0).then_some(&self.reading));
        lower.map_or(self, |lower| self.compare(*lower, crowd, bounds))
    }

    fn read_upper(self, level: f64, backlog: f64, crowd: Crowd, bounds: Bounds) -> Self {
        let change = self.upper.gain_over(&self.recent, self.variability.max(0.2));
        let is_changed = change.log.abs()
            > (change.error * if change.log > 0.0 { 2.6 } else { 2.0 }).max(0.15)
            && self.reading.ends > self.calls(RECENT_CALLS);
        let loss = 1.0 - self.levels(bounds)[0] as f64 / self.knee;
        let times = if self.is_settled() { (loss / COST - 1.0).max(2.0) } else { 1.0 };
        let has_room = self.reading.in_flight() < level * 0.85;
        let again = self.at(Stage::Upper(crowd.backlog()));
        if self.drowns(&self.reading) {
            self.lowered_from(self.reading, true)
        } else if self.is_failing() && self.reading.ends >= FEWEST_CALLS {
            Self { upper: self.reading, ..self.at(Stage::Lower) }
        } else if is_changed && self.is_settled() {
            let below = if change.log > 0.0 { 0.4 } else { BELOW };
            Self { below, above: 0.7, ..again }
        } else if !self.has_read(level, times) {
            self
        } else if has_room && !self.is_saturated && !self.is_unqueued() {
            let stage = Stage::Hold(crowd.backlog());
            Self { knee: self.reading.in_flight(), above: ABOVE, stage, ..self }
        } else if has_room || crowd.backlog() < backlog * 0.9 {
            // The service had room, so its capacity did not show, or it is catching up.
            again
        } else {
            Self { upper: self.reading, ..self.at(Stage::Lower) }
        }
    }

    fn compare(self, lower: Reading, crowd: Crowd, bounds: Bounds) -> Self {
        let seen = lower.variability().unwrap_or(self.variability);
        let variability = self.variability
            + (seen - self.variability) * lower.ends / (lower.ends + self.calls(200.0));
        let gain = self.upper.gain_over(&lower, variability.max(0.5));
        let low = lower.in_flight().max(1.0);
        let spread = (self.upper.in_flight() / low).ln().max(BELOW);
        // From 0, if both levels are above the knee, to 1, if both are below.
        let position = gain.log / spread;
        let side = i8::from(position < if self.is_settled() { 0.06 } else { 0.15 })
            - i8::from(position > 0.7);
        let streak =
            if side == self.streak.signum() { self.streak.saturating_add(side) } else { side };
        let found = low * gain.log.clamp(-gain.error, spread + gain.error).exp();
        let is_near = (found / self.knee).ln().abs() < gain.error * 1.5;
        let (knee, reaches) = if self.is_settled() || self.is_saturated && is_near {
            (self.knee * (found / self.knee).powf(0.4), streak.abs() > 1)
        } else {
            (found.clamp(low, low * spread.exp()), true)
        };
        let knee = knee.clamp(bounds.min as f64, bounds.max as f64);
        let room_below = (knee / bounds.min as f64).ln();
        let further = |reach: f64| (reach * 2.0).min(furthest(knee));
        let (below, above) = match side {
            1 if reaches => (further(self.below), ABOVE),
            -1 if reaches => (BELOW, further(self.above.max(self.below).max(ABOVE))),
            _ => ((self.below / 3.0).max(BELOW), (self.above / 2.0).max(ABOVE)),
        };
        let queues = position < 0.6 && spread - gain.log > gain.error * 2.5;
        let is_saturated = queues || self.is_saturated;
        let above = if is_saturated { above } else { above.max(0.7) };
        let below = below.min(room_below).max(BELOW);
        let next = Self {
            knee,
            below,
            above,
            lower: Some(lower),
            variability,
            usual: lower.latency(),
            streak,
            is_saturated,
            ..self
        };
        // On the way down, each level serves as the upper one of the next.
        match side == 1 && below > 0.6 {
            true => Self { upper: lower, ..next.at(Stage::Lower) },
            false => next.at(Stage::Upper(crowd.backlog())),
        }
    }

    fn at(self, stage: Stage) -> Self {
        Self { stage, reading: Reading::default(), ends_at_level: 0.0, ..self }
    }

    fn levels(&self, Bounds { min, max }: Bounds) -> [u64; 2] {
        let lower = ((self.knee * (-self.below).exp() + 0.25) as u64).clamp(min, max);
        let upper = ((self.knee * self.above.exp()).round() as u64).max(lower + 1).min(max);
        [lower, upper]
    }

    fn calls(&self, calls: f64) -> f64 {
        calls * self.variability.max(1.0)
    }

    /// Whether the stage has lasted so many `times` the length of a reading.
    fn has_read(&self, level: f64, times: f64) -> bool {
        let spread = self.below + self.above;
        let turnovers = (0.5 / spread).min(1.5);
        let calls =
            self.calls((CALLS / (spread * spread)).max(FEWEST_CALLS)).max(level * turnovers);
        self.reading.ends >= calls * times && self.reading.seconds >= FEWEST_SECONDS * times
    }

    fn is_settled(&self) -> bool {
        self.below <= BELOW && self.above <= ABOVE
    }
}

/// How far a level may lie from `knee`. A long backlog has far to fall.
fn furthest(knee: f64) -> f64 {
    (knee.ln() / 4.0).max(1.0)
}
