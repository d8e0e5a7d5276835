//! A canary's time limit and guard, in words.

use jiff::SignedDuration;
use tidegate_shared::rule::{duration_in_words, with_commas};

use crate::apps::queries::{EndedCanary, LiveCanary, RuleView};
use crate::clock;
use crate::model::{Ending, GuardSettings, Judged};
use crate::web::pages::layout::{count, names};

/// "10 minutes, with about 4 minutes left".
pub fn time_limit(canary: &LiveCanary) -> Option<String> {
    let limit = duration_in_words(canary.limits.ttl_ms?);
    let Some(end) = canary.started_at.and_then(|start| canary.limits.deadline(start)) else {
        return Some(limit);
    };
    let seconds = usize::try_from(end.duration_since(clock::now()).as_secs()).unwrap_or(0);
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "second"));
    Some(format!("{limit}, with about {} left", count((seconds + size / 2) / size, unit)))
}

/// "more than 20% of at least 100 calls in 10 seconds".
pub fn excess(guard: &GuardSettings) -> String {
    let calls = count(guard.min_calls as usize, "call");
    format!("more than {}% of at least {calls} in 10 seconds", guard.max_refused_percent)
}

/// What more there is to say of a canary that ended by itself.
pub fn verdict(canary: &EndedCanary) -> Option<String> {
    match canary.reason {
        Ending::Expired => {
            Some(format!("Its time limit was {}.", duration_in_words(canary.limits.ttl_ms?)))
        }
        Ending::Guard => {
            let allowed = canary.limits.guard?.max_refused_percent;
            let counts = canary.judged.iter().map(|(machine, &Judged { calls, refused })| {
                let share = refused as f64 * 100.0 / calls.max(1) as f64;
                let (refused, calls) = (with_commas(refused), count(calls as usize, "call"));
                format!("{refused} of {calls} ({}%) on {machine}", (share * 10.0).round() / 10.0)
            });
            Some(format!(
                "The guard allowed {allowed}%. Within 10 seconds the canary refused {}.",
                names(counts)
            ))
        }
        _ => None,
    }
}

/// The rule's latest canary, if its guard fired within the last hour. Nobody pressed a button for
/// that, so the page must not leave it at the bottom.
pub fn alarm(view: &RuleView) -> Option<&EndedCanary> {
    let fired = view.ended.iter().find(|canary| canary.reason == Ending::Guard)?;
    let live = view.canaries.iter().filter_map(|canary| canary.started_at);
    let latest = live.chain(view.ended.iter().map(|canary| canary.started_at)).max()?;
    let is_recent = clock::now().duration_since(fired.ended_at) < SignedDuration::from_hours(1);
    (is_recent && fired.started_at == latest).then_some(fired)
}
