//! What `static/charts.js` draws. The console decides every line and word, and the script only draws.

mod adaptive;
mod board;
pub mod limits;

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Query;
use serde::Deserialize;
use tidegate_shared::protocol::Counts;
use tidegate_shared::rule::duration_in_words;

use self::board::Mark;
pub use self::board::{Board, Chart, Line, Shape};
use self::limits::{Limits, seconds};
use crate::apps::queries::{self, Moment, TimeRange, timestamp};
use crate::fleet::AdaptiveModes;
use crate::model::Sample;
use crate::traffic::{FINE_SECONDS, TrafficScope};
use crate::web::pages::layout::{Failure, count, query_value, share};
use crate::web::pages::session::PageRequest;

#[derive(Deserialize)]
pub struct ChartsQuery {
    rule: Option<String>,
    machine: Option<String>,
    /// Seconds, in place of `from` and `to`. The browser's clock may be wrong.
    last: Option<u32>,
    from: Option<String>,
    to: Option<String>,
}

/// Where a page's script gets a scope's charts.
pub fn url(app: &str, TrafficScope { rule, machine }: TrafficScope) -> String {
    let pairs = [("rule", rule), ("machine", machine)].into_iter();
    let pairs = pairs.filter_map(|(name, value)| Some(format!("{name}={}&", query_value(value?))));
    format!("/apps/{app}/charts?{}", String::from_iter(pairs))
}

pub async fn data(request: PageRequest, query: Query<ChartsQuery>) -> Result<Json<Board>, Failure> {
    let scope = TrafficScope { rule: query.rule.as_deref(), machine: query.machine.as_deref() };
    let range = match query.last {
        Some(seconds) => TimeRange::last(seconds),
        None => TimeRange::parse(query.from.as_deref(), query.to.as_deref())?,
    };
    let (hub, database) = (request.hub()?, &request.console.database);
    let moments = queries::moments(&hub, &request.console.history, scope, range).await?;
    let (from, to) = (timestamp(range.from), timestamp(range.to));
    let marks = database.change_marks(&request.app, scope.rule, from, to).await?;
    let is_unchanged = marks.is_empty() && range.is_live();
    let limits = Limits::find(&hub, database, scope, is_unchanged).await?;
    Ok(Json(Board {
        from: start(range, &moments),
        to: seconds(range.now).min(range.to as f64),
        times: moments.iter().map(|moment| moment.at).collect(),
        charts: charts(&moments, scope, &limits, queries::adaptive_modes(&hub, scope)),
        marks: (marks.into_iter())
            .map(|mark| Mark { at: seconds(mark.at), text: mark.sentence })
            .collect(),
        note: note(&moments, scope, range)
            + &silence(&hub.silent_machines(scope.machine, range.to)),
    }))
}

fn charts(
    moments: &[Moment],
    scope: TrafficScope,
    limits: &Limits,
    modes: AdaptiveModes,
) -> Vec<Chart> {
    let calls = |label, tone, shape, read: fn(&Sample) -> Option<f64>| {
        Line::new(label, tone, shape, moments.iter().map(|it| read(it.calls.as_ref()?)))
    };
    let rate = |label, tone, shape, read: fn(Counts) -> u64| {
        let values =
            moments.iter().map(|it| Some(read(it.calls.as_ref()?.counts) as f64 / it.seconds));
        Line::new(label, tone, shape, values)
    };
    let reading = |read: fn(&Sample) -> Option<f32>| {
        let values = moments.iter().map(|it| read(it.whole.as_ref()?).map(f64::from));
        Line::new("Highest", "accent", Shape::Area, values)
    };
    let chart = |id, title, unit, empty, mut lines: Vec<Line>| {
        // A cluster budget is for the sum of all machines.
        if id != "calls" || scope.machine.is_none() {
            lines.extend(limits.lines(id, moments));
        }
        Chart { id, title, unit, note: String::new(), empty, lines }
    };
    let (silent, unanswered) = ("Nothing was reported", "No call was answered");
    let unmeasured = "Not measured. A sidecar needs a --watch flag.";

    let adaptive = match scope.rule {
        Some(_) => adaptive::charts(moments, modes, scope.machine.is_none()),
        None => Vec::new(),
    };
    let mut decisions = vec![
        rate("Admitted", "accent", Shape::Area, |it| it.admitted),
        rate("Refused", "bad", Shape::Area, |it| it.refused),
    ];
    let would_refuse = rate("Would refuse", "monitor", Shape::Line, |it| it.would_refuse);
    match modes.monitors || !adaptive.is_empty() {
        true => decisions.extend(adaptive::at_least(would_refuse)),
        false => decisions.push(would_refuse),
    }
    let title =
        if scope.machine.is_some() { "Calls a second" } else { "Calls a second, on all machines" };
    let mut charts = vec![chart("calls", title, "/s", silent, decisions)];
    // Any other limit is for one machine, so beside the sum of all it would mislead.
    if limits.has_rate() {
        let peaks = vec![
            calls("Asked", "muted", Shape::Line, |it| Some(it.peak_calls.into())),
            calls("Admitted", "accent", Shape::Area, |it| Some(it.peak_admitted.into())),
        ];
        if scope.machine.is_none() {
            charts.push(chart("rate", "Peak second on the busiest machine", "/s", silent, peaks));
        } else if let Some(first) = charts.first_mut() {
            first.lines.extend(limits.lines("rate", moments));
        }
    }
    if let Some(last) = charts.last_mut() {
        last.note = limits.note();
    }
    charts.extend(adaptive);
    let latency = calls("Mean", "accent", Shape::Area, Sample::latency_ms);
    let errors = calls("Of answers", "warn", Shape::Area, Sample::error_percent);
    let note = note_on_missing_answers(moments).unwrap_or_default();
    charts.extend([
        Chart {
            note: note.clone(),
            ..chart("latency", "Latency", " ms", unanswered, vec![latency])
        },
        Chart { note, ..chart("errors", "Errors", "%", unanswered, vec![errors]) },
        chart("heap", "Heap", " MB", unmeasured, vec![reading(|it| it.heap_mb)]),
        chart("cpu", "CPU", "%", unmeasured, vec![reading(|it| it.cpu_percent)]),
    ]);
    charts
}

/// A call whose client gives up has no latency and is no error, so an overload can look healthy.
fn note_on_missing_answers(moments: &[Moment]) -> Option<String> {
    let mut latest = Sample::default();
    moments.iter().rev().flat_map(|it| &it.calls).take(5).for_each(|step| latest.merge(step));
    let Sample { counts, answers, .. } = latest;
    let missing = counts.admitted.saturating_sub(answers.calls);
    (answers.calls > 0 && missing >= (counts.admitted / 4).max(20)).then(|| {
        format!(
            "Leaves out {} of the latest calls: no answer was seen.",
            share(missing, counts.admitted)
        )
    })
}

/// A console that has just started would otherwise squeeze all that it has into a corner.
fn start(range: TimeRange, moments: &[Moment]) -> f64 {
    let first = moments.iter().find(|moment| moment.calls.is_some());
    match first.filter(|_| range.is_live() && range.to - range.from <= FINE_SECONDS) {
        Some(first) => first.at.min(range.to as f64 - 30.0).max(range.from as f64),
        None => range.from as f64,
    }
}

fn note(moments: &[Moment], scope: TrafficScope, range: TimeRange) -> String {
    let is_fine = moments.iter().all(|moment| moment.calls.is_none() || moment.seconds <= 1.0);
    let seconds =
        if is_fine && range.to - range.from <= FINE_SECONDS { 1 } else { range.saved_step() };
    let step =
        format!("Each step is {}, and times are UTC.", duration_in_words(seconds as u64 * 1_000));
    match scope.machine {
        Some(_) => format!("{step} One machine's past is kept for up to an hour."),
        None => step,
    }
}

/// Says whose calls the charts lack.
fn silence(machines: &BTreeMap<String, i64>) -> String {
    let Some((name, since)) = machines.iter().min_by_key(|(_, since)| **since) else {
        return String::new();
    };
    let since = timestamp(*since).strftime("%T UTC");
    match machines.len() {
        1 => format!(" {name} has been silent since {since}, so its calls are missing."),
        all => {
            let others = count(all - 1, "other machine");
            format!(" {name} and {others} fell silent from {since} on, so their calls are missing.")
        }
    }
}

impl Line {
    pub fn new(
        label: impl Into<String>,
        tone: &'static str,
        shape: Shape,
        values: impl IntoIterator<Item = Option<f64>>,
    ) -> Self {
        let short = |value: Option<f64>| value.map(|value| (value * 1e4).round() / 1e4);
        Self { label: label.into(), tone, shape, values: values.into_iter().map(short).collect() }
    }
}
