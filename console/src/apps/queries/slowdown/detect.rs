//! Finds overload in an app's totals: calls that have turned slow, because there are more of them
//! or because the service no longer keeps up.

use std::collections::VecDeque;

/// Steps are joined into batches of this many calls, so that a quiet second decides nothing.
const BATCH_CALLS: f64 = 20.0;
/// Traffic that takes longer to fill a batch is too thin to judge.
const LONGEST_BATCH_SECONDS: f64 = 15.0;
/// A level, earlier or present, needs this many batches. A pause for garbage collection has fewer.
const FEWEST_BATCHES: usize = 5;
/// Whenever latency rises, answers lag while the calls in flight build up. Only overload lags longer.
const BUILD_UP_BATCHES: usize = 2;
/// This many calm batches in a row end a slowdown.
const ENDING_BATCHES: usize = 2;
/// The earlier level is that of at most this long.
const CALM_SECONDS: f64 = 300.0;
/// Latency that shows no sign of overload for this long is the service's new level.
const NEW_LEVEL_SECONDS: i64 = 60;
/// As a factor, and in milliseconds.
const LEAST_SLOWING: (f64, f64) = (2.0, 10.0);
/// A few slow calls can multiply the mean latency of n calls by up to about 1 + this / √n.
const CHANCE_SLOWING: f64 = 35.0;
const LEAST_RISE_IN_LOAD: f64 = 1.2;
/// As a share of the calls, and as a number of them.
const LEAST_SHORTFALL: (f64, f64) = (0.05, 10.0);

/// The calls that went on to the service in some stretch of time, on all machines.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    /// The second in which it begins.
    pub(super) at: i64,
    pub(super) seconds: f64,
    pub(super) admitted: f64,
    /// A call whose client gave up is never answered, and so has no latency either.
    pub(super) answered: f64,
    pub(super) errors: f64,
    /// The sum of the answered calls' latencies.
    pub(super) busy_seconds: f64,
}

#[derive(Debug)]
pub(crate) struct Slowdown {
    /// The second in which it began.
    pub since: i64,
    pub before: Load,
    pub now: Load,
}

/// Strained batches, with the brief lulls between them.
#[derive(Default)]
struct Episode {
    batches: Vec<Load>,
    strained: usize,
    lull: usize,
    /// When it last looked like overload.
    confirmed_at: Option<i64>,
}

/// `steps` are oldest first, and end at the present.
pub(super) fn find(steps: impl Iterator<Item = Load>) -> Option<Slowdown> {
    let (mut calm, mut episode) = (VecDeque::new(), Episode::default());
    let mut unfinished: Option<Load> = None;
    for step in steps {
        unfinished = Some(Load::sum(unfinished.iter().chain([&step])));
        let Some(batch) = unfinished.take_if(|it| it.admitted >= BATCH_CALLS) else { continue };
        let before = Load::sum(calm.iter());
        let is_strained = calm.len() >= FEWEST_BATCHES
            && batch.seconds <= LONGEST_BATCH_SECONDS
            && (batch.is_slower_than(&before) || batch.has_stalled_since(&before));
        if !is_strained {
            calm.push_back(batch);
            if before.seconds > CALM_SECONDS && calm.len() > FEWEST_BATCHES {
                calm.pop_front();
            }
        }
        episode.add(batch, is_strained);
        if episode.slowdown(before).is_some_and(|it| it.is_overload()) {
            episode.confirmed_at = Some(batch.at);
        }
        let last_sign = episode.confirmed_at.or(episode.batches.first().map(|it| it.at));
        if last_sign.is_some_and(|at| batch.at - at >= NEW_LEVEL_SECONDS) {
            calm = std::mem::take(&mut episode).batches.into();
        }
    }
    episode.confirmed_at?;
    let is_current = (unfinished.iter().chain(episode.batches.last()))
        .all(|latest| latest.seconds <= LONGEST_BATCH_SECONDS);
    episode.slowdown(Load::sum(calm.iter())).filter(|_| is_current)
}

impl Episode {
    fn add(&mut self, batch: Load, is_strained: bool) {
        self.lull = if is_strained { 0 } else { self.lull + 1 };
        self.strained += usize::from(is_strained);
        if self.strained == 0 || self.lull >= ENDING_BATCHES {
            *self = Self::default();
        } else {
            self.batches.push(batch);
        }
    }

    fn slowdown(&self, before: Load) -> Option<Slowdown> {
        let since = self.batches.first().filter(|_| self.strained >= FEWEST_BATCHES)?.at;
        let now = Load::sum(self.batches.iter().skip(BUILD_UP_BATCHES).rev().take(FEWEST_BATCHES));
        let is_strained = now.is_slower_than(&before) || now.has_stalled_since(&before);
        is_strained.then_some(Slowdown { since, before, now })
    }
}

impl Slowdown {
    /// Without either sign, the service is slower but keeps up, and refusing calls would not help.
    fn is_overload(&self) -> bool {
        self.falls_behind() || self.has_more_load() && !self.may_be_chance()
    }

    fn may_be_chance(&self) -> bool {
        let error = (1.0 / self.before.answered + 1.0 / self.now.answered).sqrt();
        let by_chance = 1.0 + CHANCE_SLOWING * error;
        self.latencies_ms().is_some_and(|(before, now)| now < before * by_chance)
    }

    /// By more than chance would give.
    pub fn has_more_load(&self) -> bool {
        let expected = self.before.per_second() * self.now.seconds;
        self.now.admitted >= (expected * LEAST_RISE_IN_LOAD).max(expected + 3.0 * expected.sqrt())
    }

    /// Whether good answers lag arrivals, by more than they did.
    pub fn falls_behind(&self) -> bool {
        let shortfall = self.now.unserved() - self.before.unserved();
        self.before.sees_answers()
            && shortfall >= LEAST_SHORTFALL.0
            && shortfall * self.now.admitted >= LEAST_SHORTFALL.1
    }

    /// The earlier and the present latency, unless only the quick calls are still answered.
    pub fn latencies_ms(&self) -> Option<(f64, f64)> {
        let both = self.before.latency_ms().zip(self.now.latency_ms());
        both.filter(|_| self.now.is_slower_than(&self.before))
    }
}

impl Load {
    fn sum<'a>(loads: impl Iterator<Item = &'a Self>) -> Self {
        let add = |a: Self, b: Self| Self {
            at: a.at.min(b.at),
            seconds: a.seconds + b.seconds,
            admitted: a.admitted + b.admitted,
            answered: a.answered + b.answered,
            errors: a.errors + b.errors,
            busy_seconds: a.busy_seconds + b.busy_seconds,
        };
        loads.copied().reduce(add).unwrap_or_default()
    }

    pub fn per_second(&self) -> f64 {
        self.admitted / self.seconds.max(1.0)
    }

    /// The mean by Little's law. It lacks the calls that were never answered.
    pub fn in_flight(&self) -> f64 {
        self.busy_seconds / self.seconds.max(1.0)
    }

    /// The share of the calls that failed or had no answer.
    pub fn unserved(&self) -> f64 {
        (1.0 - (self.answered - self.errors) / self.admitted.max(1.0)).clamp(0.0, 1.0)
    }

    fn latency_ms(&self) -> Option<f64> {
        (self.answered > 0.0).then(|| self.busy_seconds * 1e3 / self.answered)
    }

    /// Agents behind a gateway do not.
    fn sees_answers(&self) -> bool {
        self.answered >= self.admitted * 0.9
    }

    fn is_slower_than(&self, before: &Self) -> bool {
        let (factor, more) = LEAST_SLOWING;
        let both = before.latency_ms().zip(self.latency_ms());
        before.answered >= BATCH_CALLS
            && both.is_some_and(|(before, now)| now >= (before * factor).max(before + more))
    }

    /// Once the queue outlasts its clients' patience, mean latency may even fall: only quick errors
    /// and the calls that skip the queue are answered.
    fn has_stalled_since(&self, before: &Self) -> bool {
        let served = |load: &Self| load.per_second() * (1.0 - load.unserved());
        before.sees_answers()
            && self.answered <= self.admitted * 0.75
            && self.unserved() >= 0.5
            && served(self) <= served(before) / 2.0
    }
}
