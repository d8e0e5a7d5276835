//! Thresholds as lines. One is drawn only where it is in the chart's own terms, and as it was then.

use std::ops::Range;

use jiff::Timestamp;
use tidegate_shared::rule::{Cost, Limit, Rate, Rule, Scope, duration_in_words, with_commas};

use super::{Line, Shape};
use crate::apps::queries::{self, LiveCanary, Moment};
use crate::database::Database;
use crate::fleet::Hub;
use crate::model::Revision;
use crate::model::error::Result;
use crate::traffic::TrafficScope;
use crate::web::pages::layout::is_past;

#[derive(Default)]
pub struct Limits {
    /// The stored versions, newest first.
    stored: Vec<Version>,
    /// The newest canary.
    canary: Option<Version>,
    /// When the chart's one machine ran a canary in place of the stored rule.
    displaced: Vec<Range<f64>>,
    /// For a chart of all calls: the rules that are enabled now.
    enabled: Vec<Rule>,
}

/// All that charts need of one version of a rule, which may itself take megabytes.
struct Version {
    since: f64,
    expires: Option<f64>,
    /// By the id of its chart.
    thresholds: [(&'static str, Option<f64>); 4],
    note: String,
}

impl Version {
    fn of(since: f64, rule: &Rule) -> Self {
        let thresholds = ["calls", "rate", "heap", "cpu"].map(|it| (it, lowest(it, [rule])));
        Self { since, expires: rule.expires_at.map(seconds), thresholds, note: note(rule) }
    }

    fn threshold(&self, chart: &str) -> Option<f64> {
        self.thresholds.iter().find(|(id, _)| *id == chart)?.1
    }
}

impl Limits {
    /// `is_unchanged` spares the database a query.
    pub async fn find(
        hub: &Hub,
        database: &Database,
        scope: TrafficScope<'_>,
        is_unchanged: bool,
    ) -> Result<Self> {
        let Some(id) = scope.rule else {
            let machine = hub.read(|live| Some(live.machines.get(scope.machine?)?.record.clone()));
            let rules = queries::stored_rules(hub).into_iter().filter(|stored| {
                machine.as_ref().map_or(stored.enabled_anywhere(), |it| stored.enabled_on(it))
            });
            let rules = rules.filter_map(|stored| stored.rule.clone());
            return Ok(Self {
                enabled: rules.filter(|rule| !is_past(rule)).collect(),
                ..Self::default()
            });
        };
        let (stored, canaries) = queries::rule_with_canaries(hub, id)?;
        let is_here =
            |canary: &&LiveCanary| scope.machine.is_none_or(|it| canary.machines.contains(it));
        let records =
            stored.canaries.iter().filter(|(key, _)| Some(&*key.machine) == scope.machine);
        let spans = records
            .map(|(_, it)| seconds(it.started_at)..it.ended.map_or(f64::MAX, |end| seconds(end.1)));
        let canary = (canaries.iter().find(is_here)).and_then(|it| {
            Some(Version::of(it.started_at.map_or(0.0, seconds), it.rule.as_ref()?))
        });
        let displaced = spans.collect();
        let stored = if is_unchanged {
            Vec::from_iter(stored.rule.as_ref().map(|rule| Version::of(0.0, rule)))
        } else {
            let version = |it: Revision| Version::of(seconds(it.at), &it.rule);
            database.revisions(hub.name(), id, version).await?
        };
        Ok(Self { stored, canary, displaced, enabled: Vec::new() })
    }

    /// The lines that belong on the chart with this id.
    pub fn lines(&self, chart: &str, moments: &[Moment]) -> Vec<Line> {
        let held = |versions: &[Version], at: f64| {
            let version = versions.iter().find(|version| version.since <= at)?;
            version.threshold(chart).filter(|_| version.expires.is_none_or(|end| at < end))
        };
        let stored = moments.iter().map(|moment| {
            let is_displaced = self.displaced.iter().any(|span| span.contains(&moment.at));
            held(&self.stored, moment.at).filter(|_| !is_displaced)
        });
        // A canary's cluster budget is not for the calls of all machines.
        let tried = if chart == "calls" { &[] } else { self.canary.as_slice() };
        let canary = moments.iter().map(|moment| held(tried, moment.at));
        let now = lowest(chart, &self.enabled).filter(|_| matches!(chart, "heap" | "cpu"));
        let lines = [
            Line::new("Limit", "text", Shape::Limit, stored),
            Line::new("Canary's limit", "canary", Shape::Limit, canary),
            Line::new("Lowest limit now", "text", Shape::Limit, moments.iter().map(|_| now)),
        ];
        lines.into_iter().filter(|line| line.values.iter().any(Option::is_some)).collect()
    }

    pub fn has_rate(&self) -> bool {
        self.versions().any(|version| version.threshold("rate").is_some())
    }

    /// What the reader must know of the newest version's rate limit, drawn or not.
    pub fn note(&self) -> String {
        self.versions().next().map(|version| version.note.clone()).unwrap_or_default()
    }

    fn versions(&self) -> impl Iterator<Item = &Version> {
        self.canary.iter().chain(&self.stored)
    }
}

fn note(rule: &Rule) -> String {
    let keyed = "The limit is for each key, so it has no line among these totals.";
    let indirect = "The limit does not simply count these calls, so it has no line.";
    let notes = rule.limits.iter().filter_map(Limit::rate).filter_map(|rate| match rate.per {
        Some(_) => Some(keyed.to_owned()),
        None if calls_a_second(rate).is_none() && rate.calendar.is_none() => {
            Some(indirect.to_owned())
        }
        None => average_note(rate),
    });
    notes.take(1).collect()
}

/// The calls that a rate limit allows one budget in a second, on average. A calendar's quota
/// sets no pace.
pub fn average(rate: &Rate) -> Option<f64> {
    let Cost::Fixed(cost) = rate.cost else { return None };
    let calls = rate.threshold as f64 / cost.max(1) as f64;
    (rate.watch.is_none() && rate.calendar.is_none()).then(|| calls * 1e3 / rate.period_ms as f64)
}

pub fn average_note(rate: &Rate) -> Option<String> {
    if let Some(calendar) = rate.period().calendar() {
        return Some(format!("The limit is a total for each {calendar}, so it has no line."));
    }
    let (threshold, period) = (with_commas(rate.threshold), duration_in_words(rate.period_ms));
    (rate.period_ms != 1_000).then(|| {
        format!("The line is the average of {threshold} in {period}. Single seconds may pass it.")
    })
}

fn calls_a_second(rate: &Rate) -> Option<f64> {
    average(rate).filter(|_| rate.per.is_none() && rate.count_statuses.is_empty())
}

fn lowest<'a>(chart: &str, rules: impl IntoIterator<Item = &'a Rule>) -> Option<f64> {
    let limits = rules.into_iter().flat_map(|rule| &rule.limits);
    let thresholds = limits.filter_map(|limit| match (chart, limit.rate()) {
        ("rate", Some(rate)) => calls_a_second(rate).filter(|_| rate.scope == Scope::Machine),
        ("calls", Some(rate)) => calls_a_second(rate).filter(|_| rate.scope == Scope::Cluster),
        _ => limit.highest_reading().filter(|_| limit.kind() == chart),
    });
    thresholds.reduce(f64::min)
}

pub fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1e3
}
