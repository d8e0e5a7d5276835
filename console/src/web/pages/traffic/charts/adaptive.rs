//! The charts of an adaptive limit. Each machine finds its own, so limits and calls in flight are
//! means for one machine, and never sums.

use tidegate_shared::protocol::ByPriority;

use super::{Chart, Line, Shape};
use crate::apps::queries::Moment;
use crate::fleet::AdaptiveModes;
use crate::model::AdaptationSums;

/// Highest first, as in [`ByPriority::named`].
const PRIORITIES: [(&str, &str); 4] =
    [("Critical", "bad"), ("High", "warn"), ("Normal", "accent"), ("Low", "muted")];

/// There are none for a rule that has no adaptive limit, and had none in the range.
pub(super) fn charts(moments: &[Moment], modes: AdaptiveModes, is_fleet: bool) -> Vec<Chart> {
    let is_reported = moments.iter().flat_map(|it| &it.calls).any(|it| it.adaptation.is_some());
    if !is_reported && !modes.blocks && !modes.monitors {
        return Vec::new();
    }
    let mut total = AdaptationSums::default();
    moments.iter().filter_map(sums).for_each(|step| total += *step);
    let can_limit = modes.blocks || total.limit().is_some();
    let line = |label, tone, shape, read: fn(&AdaptationSums) -> Option<f64>| {
        Line::new(label, tone, shape, moments.iter().map(|it| read(sums(it)?)))
    };
    let empty = match is_reported {
        true => "Unknown: a gateway does not report when calls end",
        false => "No machine reported this limit",
    };
    let chart =
        |id, title, unit, lines| Chart { id, title, unit, note: String::new(), empty, lines };
    let by_priority = |id, title, read| chart(id, title, "/s", priorities(moments, &total, read));

    let title = if is_fleet { "Calls in flight, per machine" } else { "Calls in flight" };
    let admitted = by_priority("admitted", "Admitted, by priority", |it| it.admitted);
    let lost = by_priority("lost", "Lost, by priority", |it| it.lost);
    if !can_limit {
        let lines = vec![line("In flight", "accent", Shape::Area, |it| it.unlimited.mean())];
        let note = if modes.monitors { "A monitor finds no limit, so none is drawn." } else { "" };
        let flight = Chart { note: note.to_owned(), ..chart("flight", title, "", lines) };
        let lost = (total.lost != ByPriority::default()).then_some(lost);
        return [flight, admitted].into_iter().chain(lost).collect();
    }
    let lines = vec![
        line("While unlimited", "muted", Shape::Area, |it| it.unlimited.mean()),
        line("While limited", "accent", Shape::Area, |it| it.limited.mean()),
        line("Limit", "text", Shape::Limit, AdaptationSums::limit),
    ];
    let (note, whole) = match is_fleet {
        true => ("Machines with a limit are averaged apart from those with none.", "Of machines"),
        false => ("", "Of the time"),
    };
    let share = line(whole, "warn", Shape::Area, AdaptationSums::limited_percent);
    vec![
        Chart { note: note.to_owned(), ..chart("flight", title, "", lines) },
        admitted,
        lost,
        chart("limited", "Limit in force", "%", vec![share]),
    ]
}

/// A monitor counts only what its other limits would refuse, so a 0 is unknown and the rest a floor.
pub(super) fn at_least(mut would_refuse: Line) -> Option<Line> {
    would_refuse.label += ", at least";
    would_refuse.values.iter_mut().for_each(|value| *value = value.filter(|rate| *rate > 0.0));
    would_refuse.values.iter().any(Option::is_some).then_some(would_refuse)
}

/// A line for normal calls, and for each other priority that had any.
fn priorities(
    moments: &[Moment],
    total: &AdaptationSums,
    read: fn(&AdaptationSums) -> ByPriority,
) -> Vec<Line> {
    let mut calls = total.admitted;
    calls += total.lost;
    calls.normal = 1;
    let used = (0..PRIORITIES.len()).filter(|index| calls.named()[*index].1 > 0);
    let line = |index: usize| {
        let rate = |it: &Moment| Some(read(sums(it)?).named()[index].1 as f64 / it.seconds);
        let (label, tone) = PRIORITIES[index];
        // Its grey is hard to tell from the colour of normal calls, so its shape differs too.
        let shape = if label == "Low" { Shape::Area } else { Shape::Line };
        Line::new(label, tone, shape, moments.iter().map(rate))
    };
    used.map(line).collect()
}

/// They are empty if only gateways' machines reported.
fn sums(moment: &Moment) -> Option<&AdaptationSums> {
    moment.calls.as_ref()?.adaptation.as_deref().filter(|it| **it != AdaptationSums::default())
}
