//! The knee: the most calls at once that the service runs without queueing them.
//!
//! It is read from a pair of levels. Above the knee, goodput is the service's capacity. Below it,
//! latency is free of queueing. Their product is the knee, by Little's law. If both levels lie on one
//! side, the product comes out at the nearer level, and the next pair reaches further.

use super::reading::Reading;

/// How far the levels lie from a settled knee, as natural logarithms. Only the lower costs goodput.
const BELOW: f64 = 0.1;
const ABOVE: f64 = 0.24;
/// How far they lie when the capacity has changed, or when there may be no knee near.
const BELOW_IN_DOUBT: f64 = 0.4;
const ABOVE_IN_DOUBT: f64 = 0.7;
/// How much of the way to each new reading a settled knee moves.
const SMOOTHING: f64 = 0.4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Bounds {
    pub min: u64,
    pub max: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Knee {
    pub calls: f64,
    below: f64,
    above: f64,
    /// How far the upper level lies once it has settled.
    least_above: f64,
    /// How many pairs in a row were both above the knee or, if negative, below it.
    streak: i8,
    /// Whether the service has been seen to queue calls.
    pub is_seen: bool,
}

impl Knee {
    /// Its upper level leaves room for `calls` to swing by chance.
    pub fn near(calls: f64, variability: f64) -> Self {
        let above = ABOVE + (3.0 * (variability - 1.0).max(0.0) / calls).ln_1p();
        Self { calls, below: BELOW, above, least_above: ABOVE, streak: 0, is_seen: false }
    }

    /// Somewhere under `calls`. Unless it `is_far`, all may be well, and the lower level holds back
    /// as few calls as will tell.
    pub fn under(self, calls: f64, is_far: bool) -> Self {
        let below = if is_far { furthest(calls) } else { (7.0 / calls.sqrt()).clamp(0.3, 0.7) };
        Self { calls, below, above: 0.0, streak: 0, ..self }
    }

    /// After goodput at the upper level has changed. Less of it may mean fewer workers or slower work.
    pub fn in_doubt(self, has_fallen: bool) -> Self {
        let below = if has_fallen { BELOW_IN_DOUBT } else { BELOW };
        Self { below, above: self.least_above + ABOVE_IN_DOUBT - ABOVE, ..self }
    }

    /// The lower level and the upper.
    pub fn levels(&self, Bounds { min, max }: Bounds) -> [u64; 2] {
        let lower = ((self.calls * (-self.below).exp() + 0.25) as u64).clamp(min, max);
        let upper = ((self.calls * self.above.exp()).round() as u64).max(lower + 2).min(max);
        [lower, upper]
    }

    /// The logarithm of the ratio of the levels.
    pub fn spread(&self) -> f64 {
        self.below + self.above
    }

    pub fn is_settled(&self) -> bool {
        self.below <= BELOW && self.above <= self.least_above
    }

    /// Whether the lower level lies far enough down for its latency to have no queue in it.
    pub fn is_deep(&self) -> bool {
        self.below > BELOW_IN_DOUBT * 1.5
    }

    pub fn deepened(self) -> Self {
        Self { below: furthest(self.calls), streak: self.streak.min(0), ..self }
    }

    /// Whether the last lower level was still far above it.
    pub fn is_far_below(&self) -> bool {
        self.streak > 0 && self.is_deep()
    }

    /// For readings that can be no surer than `error`. A knee that is too low loses goodput, so the
    /// upper level keeps well clear of it.
    pub fn read_within(self, error: f64) -> Self {
        let least_above = (error * 2.2).clamp(ABOVE, 1.0);
        let above =
            if self.above <= self.least_above { least_above } else { self.above.max(least_above) };
        Self { above, least_above, ..self }
    }

    /// What a pair of readings makes of it. `earlier` is the lower reading before them.
    pub fn after(
        self,
        [upper, lower]: [&Reading; 2],
        earlier: Option<&Reading>,
        variability: f64,
        bounds: Bounds,
    ) -> Self {
        let mut gain = upper.gain_over(lower, variability);
        let low = lower.in_flight().max(1.0);
        let spread = (upper.in_flight() / low).ln().max(BELOW);
        if upper.is_timing_out() && (gain.log < -0.5 || low < 8.0) {
            // The service was working for callers who had left, so this says nothing of the knee.
            return Self {
                calls: low,
                below: BELOW,
                above: furthest(low),
                streak: -1,
                is_seen: true,
                ..self
            };
        }
        // Workers lost between the two levels would look like room to spare. So a rise must hold
        // against the reading before the upper level too.
        if let Some(earlier) = earlier.filter(|_| self.is_seen) {
            let most = earlier.in_flight() * upper.gain_over(earlier, variability).log.exp();
            let most = most.max(self.calls);
            gain.log = gain.log.min((most / low).ln() + gain.error);
        }
        // From 0, if both levels are above the knee, to 1, if both are below.
        let position = gain.log / spread;
        // It settles only once a lower level has clearly cost goodput.
        let is_unsure =
            !self.is_settled() && self.below > BELOW * 2.0 && gain.log < gain.error * 2.0;
        let is_above = is_unsure || position < if self.is_settled() { 0.06 } else { 0.15 };
        let side = if position > 0.7 { -1 } else { i8::from(is_above) };
        let streak =
            if side == self.streak.signum() { self.streak.saturating_add(side) } else { side };
        let found = low * gain.log.clamp(-gain.error, spread + gain.error).exp();
        let confirms = self.is_seen && (found / self.calls).ln().abs() < gain.error * 2.0;
        // Too low a limit loses calls and too high a one only time, so a rise needs no second look.
        let (calls, reaches) = if side >= 0 && (self.is_settled() || confirms) {
            (self.calls * (found / self.calls).powf(SMOOTHING), streak.unsigned_abs() > 1)
        } else {
            (found.clamp(low, low * spread.exp()), true)
        };
        let calls = calls.clamp(bounds.min as f64, bounds.max as f64);
        let further = |reach: f64| (reach * 2.0).min(furthest(calls));
        let (below, above) = match side {
            1 if reaches => (further(self.below), ABOVE),
            -1 if reaches => (BELOW, further(self.above.max(self.below).max(ABOVE))),
            _ => (self.below / 3.0, self.above / 2.0),
        };
        let is_seen = self.is_seen || position < 0.6 && spread - gain.log > gain.error * 2.5;
        Self {
            calls,
            below: below.min((calls / bounds.min as f64).ln()).max(BELOW),
            above: above.max(if is_seen { ABOVE } else { ABOVE_IN_DOUBT }),
            least_above: self.least_above,
            streak,
            is_seen,
        }
    }
}

/// How far a level may lie from so many calls. A long backlog has far to fall.
fn furthest(calls: f64) -> f64 {
    (calls.ln() / 4.0).max(1.0)
}
