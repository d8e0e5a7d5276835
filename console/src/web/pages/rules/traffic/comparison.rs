//! A canary's figures beside those of the other machines.

use askama::Template;
use askama::filters::HtmlSafe;
use tidegate_shared::rule::with_commas;

use crate::apps::queries::Comparison;
use crate::model::{AdaptationSums, Sample};
use crate::web::pages::layout::{count, figure, percent};

#[derive(Template)]
#[template(path = "traffic/comparison.html")]
pub struct SideBySide {
    comparison: Comparison,
    /// Each with its title.
    tables: Vec<(&'static str, Vec<BarPair>)>,
}

/// One figure for the canary and one for the rest, each in words and as the length of a bar.
struct BarPair {
    label: String,
    sides: [(String, f64); 2],
    longest: f64,
}

impl HtmlSafe for SideBySide {}

impl SideBySide {
    pub(super) fn of(comparison: Comparison) -> Self {
        let Comparison { canary, rest, .. } = &comparison;
        // A rule counts the calls that it only would refuse apart, and a machine as admitted.
        let matched = [&canary.matched, &rest.matched];
        let whole = [canary.whole.clone(), rest.whole.clone()].map(|mut sample| {
            sample.counts.would_refuse = 0;
            sample
        });
        let heard = [canary.is_heard, rest.is_heard];
        let mut tables =
            vec![("All calls on the machines", measures(whole.each_ref(), heard, [false; 2]))];
        if rest.running > 0 || rest.machines == 0 {
            let mut rows = measures(matched, heard, [canary.may_refuse_more, rest.may_refuse_more]);
            rows.extend(adaptive_measures(matched.map(|it| it.adaptation.as_deref())));
            tables.insert(0, ("Calls that the rule matches", rows));
        }
        Self { comparison, tables }
    }

    /// The canary's own verdicts, which the machine-wide table cannot show.
    fn own_share(&self) -> Option<String> {
        let canary = &self.comparison.canary;
        let (calls, refused) = (calls(&canary.matched), canary.matched.counts.refused);
        let (verb, stopped) = match canary.matched.counts.would_refuse {
            0 if canary.may_refuse_more => return None,
            would if canary.may_refuse_more => ("would have refused at least", would),
            0 => ("refused", refused),
            would => ("would have refused", would),
        };
        let share = percent(stopped as f64 * 100.0 / calls);
        let matched = with_commas(calls as u64);
        (calls > 0.0)
            .then(|| format!("The canary {verb} {share} of the {matched} calls that it matched."))
    }
}

/// Errors and latency are over all calls that came, refused or not. The calls that were admitted
/// are a different mix on each side, as when the canary refuses a flood of cheap ones.
fn measures(
    samples: [&Sample; 2],
    are_heard: [bool; 2],
    may_refuse_more: [bool; 2],
) -> Vec<BarPair> {
    let measure = |label: &str, read: &dyn Fn(&Sample) -> Option<f64>, show: fn(f64) -> String| {
        let values = samples.map(read);
        let sides = [0, 1].map(|side| match values[side] {
            Some(value) => (show(value), value),
            None if !are_heard[side] => ("unknown".to_owned(), 0.0),
            None if calls(samples[side]) > 0.0 => ("no answers".to_owned(), 0.0),
            None => ("no calls".to_owned(), 0.0),
        });
        BarPair::new(label, sides)
    };
    let admitted = |of: &Sample| 1.0 - of.counts.refused as f64 / calls(of).max(1.0);
    let share = |part: u64, of: &Sample| (calls(of) > 0.0).then(|| part as f64 * 100.0 / calls(of));
    let mut measures = vec![
        measure("Refused", &|it| share(it.counts.refused, it), percent),
        measure("Errors", &|it| Some(it.error_percent()? * admitted(it)), percent),
        measure("Latency", &|it| Some(it.latency_ms()? * admitted(it)), |ms| {
            format!("{} ms", figure(ms))
        }),
    ];
    if samples.iter().any(|it| it.counts.would_refuse > 0) || may_refuse_more.contains(&true) {
        let mut would = measure("Would refuse", &|it| share(it.counts.would_refuse, it), percent);
        for ((words, value), _) in would.sides.iter_mut().zip(may_refuse_more).filter(|it| it.1) {
            *words = if *value > 0.0 { format!("at least {words}") } else { "unknown".to_owned() };
        }
        measures.insert(1, would);
    }
    measures
}

/// Limits and calls in flight are means for one machine, since the sides differ in size.
fn adaptive_measures(sides: [Option<&AdaptationSums>; 2]) -> Vec<BarPair> {
    if sides == [None, None] {
        return Vec::new();
    }
    let absent = |words: &str| (words.to_owned(), 0.0);
    let limits = sides.map(|side| match side.and_then(|it| it.limit().zip(it.limited_percent())) {
        Some((limit, 100.0..)) => (figure(limit), limit),
        Some((limit, share)) => {
            (format!("{}, {} of the time", figure(limit), percent(share)), limit)
        }
        None => absent(if side.is_some() { "none" } else { "–" }),
    });
    let in_flight = sides.map(|side| {
        side.and_then(|it| it.in_flight().mean()).map_or(absent("–"), |it| (figure(it), it))
    });
    let mut rows = vec![BarPair::new("Limit", limits), BarPair::new("In flight", in_flight)];
    let mut both = AdaptationSums::default();
    sides.into_iter().flatten().for_each(|side| both += *side);
    // With one priority, its row would repeat that of all refusals.
    let is_telling = both.lost_percent().count() > 1 && both.lost_percent().any(|it| it.1 > 0.0);
    for (priority, _) in both.lost_percent().filter(|_| is_telling) {
        let lost = sides.map(|side| {
            let own = side.and_then(|it| it.lost_percent().find(|(name, _)| *name == priority));
            own.map_or(absent("–"), |(_, share)| (percent(share), share))
        });
        rows.push(BarPair::new(&format!("Lost, {priority}"), lost));
    }
    rows
}

impl BarPair {
    fn new(label: &str, sides: [(String, f64); 2]) -> Self {
        let longest = sides.iter().map(|(_, value)| *value).fold(1.0, f64::max);
        Self { label: label.to_owned(), sides, longest }
    }
}

fn calls(Sample { counts, .. }: &Sample) -> f64 {
    counts.admitted as f64 + counts.refused as f64 + counts.would_refuse as f64
}
