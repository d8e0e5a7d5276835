//! The search for the knee: which level is in force, and for how long.
//!
//! It holds the calls in flight where they are, to see if the backlog passes. If not, it alternates
//! between the knee's two levels until it is lifted.

use super::knee::{Bounds, Knee};
use super::reading::{Crowd, Reading};

/// A level is read for this many calls over the square of the spread. Every number of calls here
/// grows with the variability of latency.
const CALLS: f64 = 25.0;
const FEWEST_CALLS: f64 = 48.0;
const FEWEST_SECONDS: f64 = 0.08;
/// A reading that would take longer is cut short, and the levels are set further apart instead.
const MOST_SECONDS: f64 = 5.0;
const RECENT_CALLS: f64 = 120.0;
/// How long a backlog must stand before the limit is lowered.
const HOLD_CALLS: f64 = 150.0;
const HOLD_SECONDS: f64 = 0.5;
/// After this many holds that held nothing back, a higher latency is taken for the usual one.
const IDLE_HOLDS: u8 = 16;
/// While calls time out, the limit may fall to this many times less than it began at.
const DEEPEST: f64 = 16.0;
/// It stays there this long before it gives up.
const DRAIN_SECONDS: f64 = 8.0;
/// The lower level may cost this share of a settled cycle's goodput.
const COST: f64 = 0.019;
/// Latency over this many times the usual is that of a queue.
const QUEUED: f64 = 1.5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Search {
    pub knee: Knee,
    stage: Stage,
    /// Of this stage, and of the last calls whatever their stage.
    reading: Reading,
    recent: Reading,
    /// The calls that have ended since those in flight came down to this stage's level.
    ends_at_level: f64,
    /// The latest whole reading of each level.
    upper: Reading,
    lower: Option<Reading>,
    /// The calls in flight, and their latency, when the descent began.
    origin: Finding,
    /// The seconds for which it has waited at its deepest.
    drained: f64,
    /// The latency with no queue, or 0 if that is unknown.
    usual: f64,
    /// The latest reading from far below the knee.
    deep: Option<Reading>,
    variability: f64,
    /// Whether nothing prompted it, so that no call may be refused for its sake.
    is_routine: bool,
}

/// A `backlog` is the one with which the stage began.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Hold { backlog: f64, idle_holds: u8 },
    Lower,
    Upper { backlog: f64 },
}

/// How many calls at once the service takes, and what they are like then.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Finding {
    pub calls: f64,
    pub latency: f64,
    pub variability: f64,
}

/// A search that goes on, or one that has ended with what it found, if anything.
type Step = Result<Search, Option<Finding>>;

impl Search {
    pub fn prompted(in_flight: f64, usual: f64, variability: f64) -> Self {
        Self {
            knee: Knee::near(in_flight, variability),
            stage: Stage::Hold { backlog: in_flight, idle_holds: 0 },
            reading: Reading::default(),
            recent: Reading::default(),
            ends_at_level: 0.0,
            upper: Reading::default(),
            lower: None,
            origin: Finding::default(),
            drained: 0.0,
            usual,
            deep: None,
            variability,
            is_routine: false,
        }
    }

    /// Checks a service that has been `steady` since it was first seen.
    pub fn routine(steady: Reading) -> Self {
        let search = Self::prompted(steady.in_flight(), 0.0, steady.variability().unwrap_or(1.0));
        Self { is_routine: true, ..search }.descend(steady, false)
    }

    /// The limit now.
    pub fn level(&self, bounds: Bounds) -> u64 {
        self.knee.levels(bounds)[usize::from(self.stage != Stage::Lower)]
    }

    pub fn may_refuse(&self) -> bool {
        self.knee.is_seen || !self.is_routine
    }

    /// Whether the limit is needless if no call has to wait.
    pub fn may_lift(&self, crowd: Crowd) -> bool {
        let is_sure = match self.stage {
            Stage::Hold { .. } => false,
            Stage::Lower => !self.drowns(&self.recent),
            Stage::Upper { .. } => self.knee.is_seen || self.is_unqueued(),
        };
        (is_sure || crowd.counted < self.knee.calls / 2.0) && !self.overflows()
    }

    pub fn finding(&self) -> Option<Finding> {
        self.lower.map(|lower| Finding { calls: self.knee.calls, ..self.finding_at(&lower) })
    }

    /// The most calls that the service is known to end each second.
    pub fn capacity(&self) -> f64 {
        self.upper.ends_per_second()
    }

    /// How long `calls` take the service, and at least one latency.
    pub fn time_of(&self, calls: f64) -> f64 {
        let capacity = self.capacity().max(self.recent.ends_per_second());
        self.calls(calls).max(self.knee.calls) / capacity.max(1.0)
    }

    pub fn step(mut self, slice: &Reading, crowd: Crowd, bounds: Bounds) -> Step {
        self.recent = self.recent.faded((-slice.ends / self.calls(RECENT_CALLS)).exp());
        self.recent += slice;
        let level = self.level(bounds) as f64;
        // Calls that began under another level say little of this one, but it may be far from full.
        if self.ends_at_level >= level.min(crowd.counted * 2.0) || self.is_holding() {
            self.reading += slice;
        } else if crowd.counted <= level {
            self.ends_at_level += slice.ends;
        }
        let is_draining = self.drained > 0.0 && self.reading.is_timing_out();
        match self.stage {
            Stage::Hold { backlog, idle_holds } => self.hold(backlog, idle_holds, crowd),
            Stage::Lower if self.drowns(&self.reading) || is_draining => self.dive(level, bounds),
            Stage::Lower => Ok(self.read_lower(level, crowd, bounds)),
            Stage::Upper { backlog } => {
                Ok(Self { drained: 0.0, ..self }.read_upper(level, backlog, crowd, bounds))
            }
        }
    }

    fn hold(mut self, before: f64, idle_holds: u8, crowd: Crowd) -> Step {
        let (backlog, reading) = (crowd.backlog(), self.reading);
        // A run of slow calls looks like an overload until they end.
        let uneven = reading.variability().filter(|seen| *seen > self.variability * 2.0);
        self.variability = uneven.unwrap_or(self.variability);
        let worsens = (backlog - before > reading.ends || self.drowns(&reading))
            && reading.ends >= self.calls(FEWEST_CALLS / 2.0);
        let is_read = worsens || reading.ends >= self.calls(HOLD_CALLS).max(self.knee.calls * 2.0);
        let is_held = crowd.waiting > crowd.counted / 4.0 || reading.is_pinned();
        if backlog < self.knee.calls * 0.6 || self.is_unqueued() {
            Err(self.finding())
        } else if !is_read || reading.seconds < HOLD_SECONDS {
            Ok(self)
        } else if backlog < before * 0.9 {
            Ok(self.at(Stage::Hold { backlog, idle_holds }))
        } else if worsens || is_held {
            Ok(self.descend(reading, worsens))
        } else if idle_holds < IDLE_HOLDS {
            Ok(self.at(Stage::Hold { backlog, idle_holds: idle_holds + 1 }))
        } else {
            Err(Some(self.finding_at(&reading)))
        }
    }

    fn descend(self, upper: Reading, is_far: bool) -> Self {
        let knee = self.knee.under(upper.in_flight(), is_far);
        Self { knee, upper, origin: self.finding_at(&upper), ..self.at(Stage::Lower) }
    }

    /// Timeouts cap latency and hide the backlog, so goodput says nothing until they stop. If they go
    /// on however low the level, load is not their cause.
    fn dive(mut self, level: f64, bounds: Bounds) -> Step {
        if self.reading.ends < FEWEST_CALLS / 2.0 {
            return Ok(self);
        }
        if level <= (self.origin.calls / DEEPEST).max(bounds.min as f64) {
            // The service may still be working for callers who have left.
            let drained = self.drained + self.reading.seconds;
            return match drained < DRAIN_SECONDS {
                true => Ok(Self { drained, ..self.at(Stage::Lower) }),
                false => Err(Some(Finding { latency: self.usual, ..self.origin })),
            };
        }
        self.knee.is_seen = true;
        Ok(Self {
            knee: self.knee.under(level, true),
            upper: self.reading,
            ..self.at(Stage::Lower)
        })
    }

    fn read_lower(self, level: f64, crowd: Crowd, bounds: Bounds) -> Self {
        // Ending early bounds the harm of a level that is far too low.
        let lower = self.reading;
        let gain = self.upper.gain_over(&lower, self.variability.max(0.5));
        let has_lost = lower.ends >= FEWEST_CALLS / 3.0 && gain.log > gain.error * 3.5;
        if !has_lost && !self.has_read(level, crowd, 1.0) {
            return self;
        }
        let weight = lower.ends / (lower.ends + self.calls(200.0));
        let change = lower.variability().map_or(0.0, |seen| seen - self.variability);
        let variability = self.variability + change * weight;
        let noise = variability.max(0.5);
        let knee = self.knee.after([&self.upper, &lower], self.lower.as_ref(), noise, bounds);
        let knee = knee.read_within((2.0 * noise / self.most_calls()).sqrt());
        // Noise can walk the knee up into the queue, where near levels look alike. So a level that
        // does far less for each call in flight than the last deep one did is checked from far below.
        let deep = self.deep.filter(|_| !self.knee.is_deep()).unwrap_or(lower);
        let unqueued = deep.in_flight() * lower.gain_over(&deep, noise).log.exp();
        let is_doubtful = knee.is_seen && lower.in_flight() > unqueued * 2.2 && !knee.is_deep();
        let knee = if is_doubtful { knee.deepened() } else { knee };
        let next = Self {
            knee,
            lower: Some(lower),
            usual: lower.latency(),
            deep: Some(deep),
            variability,
            ..self
        };
        // A backlog that is passing by itself needs no deeper level.
        let stands = crowd.is_losing || crowd.backlog() > self.origin.calls * 0.8;
        match knee.is_far_below() && stands {
            true => Self { upper: lower, ..next.at(Stage::Lower) },
            false => next.at(Stage::Upper { backlog: crowd.backlog() }),
        }
    }

    fn read_upper(self, level: f64, before: f64, crowd: Crowd, bounds: Bounds) -> Self {
        let (backlog, reading, mut knee) = (crowd.backlog(), self.reading, self.knee);
        // A fall must last, since a pause looks like one and a false one costs goodput. A false rise
        // costs only a moment's latency.
        let [has_fallen, has_risen] = [(reading, 3.0), (self.recent, -2.0)].map(|(now, errors)| {
            let fall = self.upper.gain_over(&now, self.variability.max(0.2));
            fall.log / (fall.error * errors) > 1.0 && fall.log.abs() > 0.15
        });
        let has_changed = (has_fallen || has_risen) && reading.ends > self.calls(RECENT_CALLS);
        let loss = 1.0 - knee.levels(bounds)[0] as f64 / knee.calls;
        let times = if knee.is_settled() { (loss / COST - 1.0).clamp(2.0, 5.0) } else { 1.0 };
        let has_room = reading.in_flight() < (level * 0.85).min(level - 2.0);
        if self.drowns(&reading) {
            self.descend(reading, true)
        } else if self.overflows() && reading.ends >= FEWEST_CALLS {
            Self { upper: reading, ..self.at(Stage::Lower) }
        } else if has_changed && knee.is_settled() {
            Self { knee: knee.in_doubt(has_fallen), ..self.at(Stage::Upper { backlog }) }
        } else if !self.has_read(level, crowd, times) {
            self
        } else if has_room && !knee.is_seen && !self.is_unqueued() {
            let knee = Knee::near(reading.in_flight(), self.variability);
            Self { knee, stage: Stage::Hold { backlog, idle_holds: 0 }, ..self }
        } else if has_room || crowd.waiting > level && backlog < before * 0.9 {
            // Its capacity did not show, or it is catching up.
            self.at(Stage::Upper { backlog })
        } else {
            // It has just run this many at once at the usual latency.
            let unqueued = reading.in_flight() * (self.usual / reading.latency()).min(1.0);
            if unqueued > knee.calls * 1.4 {
                knee.calls = unqueued;
            }
            Self { knee, upper: reading, ..self.at(Stage::Lower) }
        }
    }

    fn at(self, stage: Stage) -> Self {
        Self { stage, reading: Reading::default(), ends_at_level: 0.0, ..self }
    }

    fn finding_at(&self, reading: &Reading) -> Finding {
        Finding {
            calls: reading.in_flight(),
            latency: reading.latency(),
            variability: self.variability,
        }
    }

    fn calls(&self, calls: f64) -> f64 {
        calls * self.variability.max(1.0)
    }

    fn most_calls(&self) -> f64 {
        (self.capacity() * MOST_SECONDS).max(FEWEST_CALLS)
    }

    /// Whether the stage has lasted so many `times` the length of a reading.
    fn has_read(&self, level: f64, crowd: Crowd, times: f64) -> bool {
        let spread = self.knee.spread();
        let calls = self.calls((CALLS / (spread * spread)).max(FEWEST_CALLS));
        let calls = calls.min(self.most_calls()).max(level * (0.5 / spread).min(1.5));
        // Calls that hang give up their places in lumps, as they stop counting.
        let seconds = if crowd.all > crowd.counted * 2.0 { 1.0 } else { FEWEST_SECONDS * times };
        let calls = (calls * times).min(calls.max(self.most_calls()) * 2.5);
        self.reading.ends >= calls && self.reading.seconds >= seconds
    }

    fn is_holding(&self) -> bool {
        matches!(self.stage, Stage::Hold { .. })
    }

    fn is_unqueued(&self) -> bool {
        self.reading.ends >= self.calls(FEWEST_CALLS)
            && self.reading.succeeds_within(self.usual * QUEUED)
            && !self.reading.is_futile()
    }

    /// Whether the service fails calls that it took at the lower level, as one does whose queue is full.
    fn overflows(&self) -> bool {
        self.lower.is_some_and(|lower| self.recent.failing_share() > lower.failing_share() + 0.25)
    }

    /// Whether calls time out, and not just those of one dependency while the rest are quick. The
    /// usual latency may be that of a slow spell, so answers that all come too late count anyway.
    fn drowns(&self, reading: &Reading) -> bool {
        reading.is_timing_out() && !reading.succeeds_within(self.usual * QUEUED)
            || reading.is_too_late()
    }
}
