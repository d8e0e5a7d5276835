//! Finds the route or method whose calls have jumped, and the calm time before that.

use std::ops::Range;

use tidegate_shared::rule::CallType;

use super::levels::Step;
use crate::traffic::LONGEST_FROM_AN_AGENT;

/// A jump has lasted this many steps, and a dip that is shorter does not end it.
const FEWEST_STEPS: usize = 3;
/// The present level is the mean of these.
const RECENT_STEPS: usize = 5;
const FEWEST_CALM_SECONDS: f64 = 3.0;
/// The earlier level is that of at most this long.
const CALM_SECONDS: f64 = 60.0;
/// A lull is judged by the median of this long, so a pause in steady traffic is no earlier level.
const MEDIAN_SECONDS: f64 = 300.0;
const MOST_LULLS: usize = 5;
/// In calls a second, and as a share of all of the app's earlier calls.
const LEAST_RISE: (f64, f64) = (10.0, 0.05);

pub(super) struct Rise<'a> {
    pub call_type: CallType,
    /// None for all routes together.
    pub endpoint: Option<&'a str>,
    pub since: i64,
    pub calm: Vec<Step<'a>>,
    pub recent: Range<usize>,
    pub before: f64,
    pub now: f64,
}

/// `steps` are oldest first, and end at the present.
pub(super) fn largest_rise<'a>(steps: &[Step<'a>]) -> Option<Rise<'a>> {
    let latest = steps.last()?;
    let mut rises = Vec::new();
    for (call_type, list) in [(CallType::Web, 0), (CallType::Method, 1)] {
        // A name that a full list lacks may have had as many calls as the quietest in it.
        let unlisted =
            Vec::from_iter(steps.iter().map(|step| match step.lists.endpoints[list].all() {
                all if all.len() < LONGEST_FROM_AN_AGENT => 0,
                all => all.iter().map(|busy| busy.calls).min().unwrap_or_default(),
            }));
        for busy in latest.lists.endpoints[list].all() {
            let calls = |at: usize| {
                steps[at].lists.endpoints[list].calls(&busy.name).unwrap_or(unlisted[at])
            };
            rises.extend(Rise::of(steps, call_type, Some(&busy.name), calls));
        }
    }
    let one = rises.into_iter().max_by(|a, b| a.size().total_cmp(&b.size()));
    let web_calls = |at: usize| {
        let methods = steps[at].lists.endpoints[1].all().iter().map(|busy| busy.calls);
        methods.fold(steps[at].lists.calls, u64::saturating_sub)
    };
    let all = (!latest.lists.endpoints[0].all().is_empty())
        .then(|| Rise::of(steps, CallType::Web, None, web_calls));
    match (one, all.flatten()) {
        (Some(one), Some(all)) if one.size() < all.size() * 0.75 => Some(all),
        (one, all) => one.or(all),
    }
}

impl<'a> Rise<'a> {
    fn size(&self) -> f64 {
        self.now - self.before
    }

    fn of(
        steps: &[Step<'a>],
        call_type: CallType,
        endpoint: Option<&'a str>,
        calls: impl Fn(usize) -> u64,
    ) -> Option<Self> {
        let rate = |at: usize| calls(at) as f64 / steps[at].seconds;
        let mean = |chosen: &[usize], of: &dyn Fn(usize) -> f64| {
            let sum = |of: &dyn Fn(usize) -> f64| {
                chosen.iter().map(|at| of(*at) * steps[*at].seconds).sum::<f64>()
            };
            sum(of) / sum(&|_| 1.0)
        };
        let last = Vec::from_iter(steps.len().checked_sub(FEWEST_STEPS)?..steps.len());
        let half = mean(&last, &rate) / 2.0;
        if half * 2.0 < LEAST_RISE.0 || last.iter().any(|at| rate(*at) < half) {
            return None;
        }
        let begins =
            |at: &usize| rate(*at) >= half && (at - FEWEST_STEPS..*at).all(|it| rate(it) < half);
        (FEWEST_STEPS..=last[0]).rev().filter(begins).take(MOST_LULLS).find_map(|start| {
            let before = latest(steps, 0..start, MEDIAN_SECONDS);
            if is_routine(steps, &before, start, |at| rate(at) >= half) {
                return None;
            }
            let mut rates = Vec::from_iter(before.iter().map(|at| rate(*at)));
            let middle = rates.len() / 2;
            let median = *rates.select_nth_unstable_by(middle, f64::total_cmp).1;
            let is_calm = |at: &usize| rate(*at) < half.min(median * 2.0 + 5.0);
            let calm = latest(steps, before.into_iter().rev().filter(is_calm), CALM_SECONDS);
            // The first second of a jump is seldom a whole one.
            let recent = (start + 1).max(steps.len().saturating_sub(RECENT_STEPS))..steps.len();
            let levels = |of: &dyn Fn(usize) -> f64| {
                (mean(&calm, of), mean(&Vec::from_iter(recent.clone()), of))
            };
            let (before, now) = levels(&rate);
            let (all_before, _) = levels(&|at| steps[at].lists.calls as f64 / steps[at].seconds);
            let is_jump = median < half
                && calm.iter().map(|at| steps[*at].seconds).sum::<f64>() >= FEWEST_CALM_SECONDS
                && now - before >= LEAST_RISE.0.max(all_before * LEAST_RISE.1);
            is_jump.then(|| {
                let calm = calm.iter().map(|at| steps[*at]).collect();
                Self { call_type, endpoint, since: steps[start].at, calm, recent, before, now }
            })
        })
    }
}

/// Whether the steps from `start` on are only more of the bursts that an app has again and again,
/// such as those of a scheduled job.
fn is_routine(
    steps: &[Step],
    before: &[usize],
    start: usize,
    is_high: impl Fn(usize) -> bool,
) -> bool {
    let seconds = |chosen: &[usize]| chosen.iter().map(|at| steps[*at].seconds).sum::<f64>();
    let runs = before.chunk_by(|a, b| is_high(*a) == is_high(*b));
    let bursts = Vec::from_iter(runs.filter(|run| is_high(run[0])).map(seconds));
    let (high, low): (Vec<_>, Vec<_>) = (start..steps.len()).partition(|at| is_high(*at));
    let (high, low) = (seconds(&high), seconds(&low));
    high < low * 2.0 || bursts.iter().filter(|burst| high <= **burst * 2.0).count() >= 2
}

/// The last of some steps that together last `seconds`, latest first.
fn latest(steps: &[Step], of: impl DoubleEndedIterator<Item = usize>, seconds: f64) -> Vec<usize> {
    let mut left = seconds;
    let fits = |at: &usize| {
        left -= steps[*at].seconds;
        left >= 0.0
    };
    of.rev().take_while(fits).collect()
}
