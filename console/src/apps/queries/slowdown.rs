//! Whether an app is overloaded now, and which of its adaptive rules could deal with that.

mod detect;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::SystemTime;

use tidegate_shared::rule::{Mode, Rule, Traffic};

pub(crate) use self::detect::Slowdown;
use self::detect::{Load, find};
use super::filter::TargetFilter;
use super::jump::present;
use super::machines::machines;
use super::rules::stored_rules;
use crate::fleet::Hub;
use crate::model::StoredRule;
use crate::traffic::{Lists, Series, TrafficScope};

/// Rules are judged by the calls of this long.
const RECENT_SECONDS: i64 = 10;

/// What an app has of adaptive rules that match most of its calls.
pub(crate) enum Cover {
    /// They block on every machine that is online.
    Blocking,
    /// This one would, if it were enabled everywhere.
    Disabled(Arc<StoredRule>),
    Monitor(Arc<StoredRule>),
    Missing,
}

/// The slowdown that began in the last hour and has not ended.
pub(crate) fn slowdown(hub: &Hub) -> Option<Slowdown> {
    let heard = hub.traffic().heard(None);
    let end = present(&heard)?;
    let points = hub.traffic().points(TrafficScope::default(), 0..end, 1);
    // A series has no step for an idle second, so each lasts until the next.
    let ends = points.keys().skip(1).chain([&end]);
    find(points.iter().zip(ends).map(|((at, sample), end)| Load {
        at: *at,
        seconds: heard.count(*at..*end) as f64,
        admitted: sample.counts.admitted as f64,
        answered: sample.answers.calls as f64,
        errors: sample.answers.errors as f64,
        busy_seconds: sample.answers.micros as f64 / 1e6,
    }))
}

pub(crate) fn adaptive_cover(hub: &Hub) -> Cover {
    let end = hub.traffic().heard(None).end().unwrap_or_default();
    let recent = |count: &dyn Fn(&Lists) -> u64| {
        let sum = |series: &Series<Lists>| {
            series.within(end - RECENT_SECONDS..end).map(|(_, lists)| count(lists) as f64).sum()
        };
        hub.traffic().with_lists(None, sum).unwrap_or(0.0)
    };
    let listed = recent(&|lists| {
        let busiest = lists.endpoints.iter().flat_map(|list| list.all());
        busiest.map(|busy| busy.calls).fold(0, u64::saturating_add)
    });
    let machines = machines(hub);
    let (mut blocked, mut best) = (0.0, Cover::Missing);
    for stored in stored_rules(hub) {
        let Some(rule) = stored.rule.as_ref().filter(|rule| is_general_and_adaptive(rule)) else {
            continue;
        };
        let matched = recent(&|lists| TargetFilter::new(rule).of_all_sources(lists));
        let mut online = machines.iter().filter(|machine| machine.online);
        let is_everywhere = stored.enabled_anywhere()
            && online.all(|it| stored.settings.enabled_on(&it.name, &it.labels));
        if rule.mode == Mode::Block && is_everywhere {
            blocked += matched;
            if blocked * 2.0 >= listed {
                return Cover::Blocking;
            }
        } else if matched * 2.0 >= listed && !matches!(best, Cover::Disabled(_)) {
            best = match rule.mode {
                Mode::Block => Cover::Disabled(stored),
                Mode::Monitor => Cover::Monitor(stored),
            };
        }
    }
    best
}

/// Not for load tests or chosen calls alone, and not expired.
fn is_general_and_adaptive(rule: &Rule) -> bool {
    rule.limits.iter().any(|limit| limit.adaptive().is_some())
        && rule.traffic != Traffic::Stress
        && rule.targets.iter().any(|target| target.conditions.is_empty())
        && !rule.has_expired(SystemTime::now())
}
