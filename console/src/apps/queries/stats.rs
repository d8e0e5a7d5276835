//! Series of an app, a rule or a machine, from memory where it has them and from history if not.

use std::collections::BTreeMap;
use std::ops::Range;

use super::TimeRange;
use crate::apps::history::TrafficHistory;
use crate::database::history::Recorded;
use crate::fleet::Hub;
use crate::model::error::{Error, Result};
use crate::model::{COARSE_STEP, Points, Sample, floor};
use crate::traffic::{FINE_SECONDS, TrafficScope};

/// Steps of one length, without those in which nothing was reported.
pub(crate) struct Steps {
    /// What they cover: the range that was asked for, in whole steps and as far as it is kept.
    pub seconds: Range<i64>,
    pub step: i64,
    pub points: Points,
    /// How many seconds of each step were reported.
    pub heard: BTreeMap<i64, i64>,
}

/// One point of a chart.
pub(crate) struct Moment {
    /// In seconds since 1970.
    pub at: f64,
    /// How many seconds the samples are of.
    pub seconds: f64,
    /// Of the scope's calls. None if they are not known.
    pub calls: Option<Sample>,
    /// Of all calls on the scope's machines, which is where heap and CPU are.
    pub whole: Option<Sample>,
}

pub(crate) async fn steps(
    hub: &Hub,
    history: &TrafficHistory,
    scope: TrafficScope<'_>,
    range: TimeRange,
) -> Result<Steps> {
    check_scope(hub, scope)?;
    let fine_since = hub.traffic().complete_since(scope, 1, range.now.as_second());
    let step = if range.from >= fine_since { 1 } else { range.saved_step() };
    Ok(read(hub, history, scope, range, step).await)
}

/// Every step of a range, as fine as each part of it is known, and ending with the present.
pub(crate) async fn moments(
    hub: &Hub,
    history: &TrafficHistory,
    scope: TrafficScope<'_>,
    range: TimeRange,
) -> Result<Vec<Moment>> {
    check_scope(hub, scope)?;
    let whole = TrafficScope { rule: None, ..scope };
    let (now, traffic) = (range.now.as_second(), hub.traffic());
    let since = |scope| traffic.complete_since(scope, 1, now);
    let (coarse_to, fine_from) = match since(scope).max(since(whole)) {
        since if since <= range.from => (range.from, range.from),
        _ if now - range.from > FINE_SECONDS => (range.to, range.to),
        // History has the step in which memory begins, which stands for its first seconds.
        since if since == traffic.started() => (since, since),
        since => [floor(since + COARSE_STEP - 1, COARSE_STEP); 2].into(),
    };
    let settled = traffic.settled(scope.machine);
    let parts = [
        (TimeRange { to: coarse_to.min(range.to), ..range }, range.saved_step()),
        (TimeRange { from: fine_from, ..range }, 1),
    ];
    let mut moments = Vec::new();
    for (part, step) in parts.into_iter().filter(|(part, _)| part.from < part.to) {
        let all = read(hub, history, whole, part, step).await;
        let own = match scope.rule {
            Some(_) => Some(read(hub, history, scope, part, step).await),
            None => None,
        };
        let own = own.as_ref().unwrap_or(&all);
        for at in (floor(part.from, step)..part.to.min(now - 1)).step_by(step as usize) {
            // A step that has only just begun would mostly show which agents were quickest.
            let is_complete = at + step.min(COARSE_STEP) <= settled;
            if !is_complete && settled >= now - 1 && part.to >= now {
                continue;
            }
            let heard = own.heard.get(&at).filter(|_| is_complete && at >= own.seconds.start);
            let sample =
                |of: &Steps| heard.map(|_| of.points.get(&at).cloned().unwrap_or_default());
            let end = (at + step).min(now).min(if part.to == fine_from { part.to } else { now });
            moments.push(Moment {
                at: (at + end - 1) as f64 / 2.0,
                seconds: heard.map_or(step, |seconds| *seconds) as f64,
                calls: sample(own),
                whole: sample(&all),
            });
        }
    }
    if range.is_live() && range.saved_step() == COARSE_STEP {
        let latest = |scope| traffic.latest(scope);
        let at = range.now.as_millisecond() as f64 / 1e3;
        moments.push(Moment { at, seconds: 1.0, calls: latest(scope), whole: latest(whole) });
    }
    Ok(moments)
}

async fn read(
    hub: &Hub,
    history: &TrafficHistory,
    scope: TrafficScope<'_>,
    range: TimeRange,
    step: i64,
) -> Steps {
    let from = floor(range.from, step);
    let to = if range.from < range.to { floor(range.to + step - 1, step) } else { from };
    let since = hub.traffic().complete_since(scope, step, range.now.as_second());
    if from < since && scope.machine.is_none() && step >= COARSE_STEP {
        let id = scope.rule.unwrap_or_default();
        if let Some(Recorded { points, heard }) = history.read(hub, id, from..to, step).await {
            return Steps::new(from..to, step, points, heard);
        }
    }
    let points = hub.traffic().points(scope, from..to, step);
    // Memory has a machine's whole backlog, but the app's sums only from their start.
    let first = if scope.machine.is_some() { from } else { from.max(hub.traffic().started()) };
    let mut heard = BTreeMap::new();
    for second in hub.traffic().reported(scope.machine).within(first..to).seconds() {
        *heard.entry(floor(second, step)).or_default() += 1;
    }
    Steps::new(floor(since, step).clamp(from, to)..to, step, points, heard)
}

impl Steps {
    /// A step that was heard and had no calls is zero.
    fn new(
        seconds: Range<i64>,
        step: i64,
        mut points: Points,
        mut heard: BTreeMap<i64, i64>,
    ) -> Self {
        heard.retain(|at, _| seconds.contains(at) || points.contains_key(at));
        heard.keys().for_each(|at| _ = points.entry(*at).or_default());
        Self { seconds, step, points, heard }
    }
}

/// Fails unless the app has the scope's rule and machine.
pub(super) fn check_scope(hub: &Hub, scope: TrafficScope) -> Result<()> {
    scope.rule.map(|id| hub.app().rule(id).map(drop)).transpose()?;
    match scope.machine {
        Some(name) if !hub.read(|live| live.machines.contains_key(name)) => {
            Err(Error::invalid("machine", format!("names {name:?}, which this app does not have")))
        }
        _ => Ok(()),
    }
}
