//! The search for the knee: the most calls at once that the service runs without queueing them.
//!
//! The limit alternates between a level above the knee and one below. Above, goodput is the service's
//! capacity. Below, latency is free of queueing. Their product is the knee, by Little's law. If both
//! levels lie on one side, the product comes out at the nearer level, and the next pair reaches further.

use super::reading::Reading;

/// How far the levels lie from the knee once it is found, and at most, as natural logarithms.
const BELOW: f64 = 0.1;
const ABOVE: f64 = 0.22;
const FURTHEST: f64 = 1.4;
/// A level is read for this many calls over the square of the distance between the levels.
const CALLS: f64 = 25.0;
const FEWEST_CALLS: f64 = 24.0;
/// And until its calls in flight have been replaced this often, and for this long.
const TURNOVERS: f64 = 3.0;
const SECONDS: f64 = 0.08;
/// The lower level may cost this share of a settled cycle's goodput.
const COST: f64 = 0.025;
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
    /// The upper level's reading, while the lower one is in force.
    upper: Option<Reading>,
    reading: Reading,
    /// The last pair's readings.
    last: Option<(Reading, Reading)>,
    /// How many pairs in a row were both above the knee or, if negative, below it.
    streak: i8,
    /// Whether the service has been seen to queue calls.
    pub is_saturated: bool,
    /// Whether nothing prompted it, so that no call may be refused for its sake.
    is_routine: bool,
}

impl Search {
    /// Begins at the lower level, since the window that prompted it serves as the upper one.
    pub fn prompted(window: Reading, guess: f64, bounds: Bounds) -> Self {
        let depth = (window.in_flight() / guess).ln().clamp(0.7, FURTHEST);
        Self::new(window, depth, false, bounds)
    }

    /// The more calls there are in flight, the fewer need holding back to see a difference.
    pub fn routine(window: Reading, bounds: Bounds) -> Self {
        Self::new(window, (7.0 / window.in_flight().sqrt()).clamp(0.3, 0.7), true, bounds)
    }

    fn new(window: Reading, below: f64, is_routine: bool, bounds: Bounds) -> Self {
        Self {
            knee: window.in_flight().min(bounds.max as f64),
            below,
            above: 0.0,
            upper: Some(window),
            reading: Reading::default(),
            last: None,
            streak: 0,
            is_saturated: false,
            is_routine,
        }
    }

    pub fn may_refuse(&self) -> bool {
        self.is_saturated || !self.is_routine
    }

    /// The limit now.
    pub fn level(&self, bounds: Bounds) -> u64 {
        let [lower, upper] = self.levels(bounds);
        if self.upper.is_some() { lower } else { upper }
    }

    /// The knee, and the latency there.
    pub fn finding(&self) -> Option<(f64, f64)> {
        self.last.map(|(_, lower)| (self.knee, lower.latency()))
    }

    /// The latest latency under the limit.
    pub fn latency(&self) -> f64 {
        self.last.map(|(_, lower)| lower).or(self.upper).map_or(0.0, |it| it.latency())
    }

    fn levels(&self, Bounds { min, max }: Bounds) -> [u64; 2] {
        let lower = ((self.knee * (-self.below).exp() + 0.25) as u64).clamp(min, max);
        let upper = ((self.knee * self.above.exp()).round() as u64).max(lower + 1).min(max);
        [lower, upper]
    }

    #[must_use]
    pub fn step(mut self, slice: &Reading, in_flight: u64, bounds: Bounds) -> Self {
        let level = self.level(bounds);
        // A level is read only once the calls in flight are down to it.
        if in_flight > level || slice.in_flight() > level as f64 * 1.1 {
            return self;
        }
        self.reading += slice;
        let calls = (CALLS / (self.below + self.above).powi(2)).max(FEWEST_CALLS);
        let calls = calls.max(level as f64 * TURNOVERS);
        let is_read = |times: f64| {
            self.reading.ends >= calls * times && self.reading.seconds >= SECONDS * times
        };
        match self.upper {
            Some(upper) => {
                // Ending early bounds the harm of a level that is far too low.
                let gain = upper.gain_over(&self.reading);
                let is_clear = self.reading.ends >= 8.0 && gain.log > gain.error * SURE;
                if is_clear || is_read(1.0) { self.conclude(upper, bounds) } else { self }
            }
            None if self.is_surprised() => {
                Self { below: 0.5, above: 0.7, upper: None, reading: Reading::default(), ..self }
            }
            None if is_read(self.upper_length(bounds)) => {
                Self { upper: Some(self.reading), reading: Reading::default(), ..self }
            }
            None => self,
        }
    }

    fn is_settled(&self) -> bool {
        self.below <= BELOW && self.above <= ABOVE
    }

    /// Whether the capacity has changed since the last pair.
    fn is_surprised(&self) -> bool {
        self.last.filter(|_| self.is_settled() && self.reading.ends >= FEWEST_CALLS).is_some_and(
            |(upper, _)| {
                let gain = upper.gain_over(&self.reading);
                gain.log.abs() > (gain.error * SURE).max(0.2)
            },
        )
    }

    /// How many times as long as the lower level the upper one lasts.
    fn upper_length(&self, bounds: Bounds) -> f64 {
        let loss = 1.0 - self.levels(bounds)[0] as f64 / self.knee;
        if self.is_settled() { (loss / COST - 1.0).max(2.0) } else { 1.0 }
    }

    fn conclude(self, upper: Reading, bounds: Bounds) -> Self {
        let lower = self.reading;
        let gain = upper.gain_over(&lower);
        let low = lower.in_flight().max(1.0);
        let spread = (upper.in_flight() / low).ln().max(BELOW);
        // From 0, if both levels are above the knee, to 1, if both are below.
        let position = gain.log / spread;
        let side = i8::from(position < 0.12) - i8::from(position > 0.8);
        let streak =
            if side == self.streak.signum() { self.streak.saturating_add(side) } else { side };
        let (knee, goes_on) = if self.is_settled() {
            let found = low * gain.log.clamp(-spread / 2.0, spread * 1.5).exp();
            (self.knee * (found / self.knee).powf(0.4), streak.abs() > 1)
        } else {
            (low * gain.log.clamp(0.0, spread).exp(), true)
        };
        let further = |reach: f64| (reach * 2.0).clamp(0.0, FURTHEST);
        let (below, above) = match side {
            1 if goes_on => (further(self.below), ABOVE),
            -1 if goes_on => (BELOW, further(self.above.max(self.below))),
            _ => ((self.below / 3.0).max(BELOW), (self.above / 2.0).max(ABOVE)),
        };
        let knee = knee.clamp(bounds.min as f64, bounds.max as f64);
        let queues = spread - gain.log > gain.error * 2.5 && position < 0.6;
        Self {
            knee,
            below: below.min((knee / bounds.min as f64).ln()).max(BELOW),
            above,
            upper: None,
            reading: Reading::default(),
            last: Some((upper, lower)),
            streak,
            is_saturated: queues || (self.is_saturated && side >= 0),
            ..self
        }
    }
}
