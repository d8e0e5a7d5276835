//! The traffic on a rule's page: its charts, its busiest values, and each canary beside the rest.

use std::collections::BTreeMap;

use askama::Template;
use askama::filters::HtmlSafe;
use tidegate_shared::rule::{Mode, with_commas};

use crate::apps::queries::{self, Comparison, LiveCanary, RuleView};
use crate::fleet::Hub;
use crate::model::error::Result;
use crate::model::{Access, Sample};
use crate::traffic::TrafficScope;
use crate::web::digests::label_values;
use crate::web::pages::layout::{count, figure, percent};
use crate::web::pages::traffic::charts;
use crate::web::pages::traffic::overview::List;

#[derive(Template)]
#[template(path = "traffic/rule.html")]
pub struct RuleTraffic {
    charts_url: String,
    lists: Vec<List>,
    /// How many seconds the lists are of.
    heard_seconds: usize,
    reads_digests: bool,
    /// By canary token.
    pub comparisons: BTreeMap<String, SideBySide>,
}

#[derive(Template)]
#[template(path = "traffic/comparison.html")]
pub struct SideBySide {
    comparison: Comparison,
    /// Each with its title.
    tables: Vec<(&'static str, Vec<BarPair>)>,
}

/// One figure for the canary and one for the rest, each in words and as the length of a bar.
struct BarPair {
    label: &'static str,
    sides: [(String, f64); 2],
    longest: f64,
}

impl HtmlSafe for RuleTraffic {}
impl HtmlSafe for SideBySide {}

impl RuleTraffic {
    pub fn new(hub: &Hub, view: &RuleView, reader: &Access) -> Result<Self> {
        let RuleView { stored, canaries, .. } = view;
        let values = label_values(queries::values(hub, &stored.id)?, &stored.id, reader);
        let is_monitor = stored.rule.as_ref().is_some_and(|it| it.mode == Mode::Monitor);
        let refused = if is_monitor { "Would refuse" } else { "Refused" };
        let lists = [
            List::of("busiest-values", "Busiest values", values.busiest),
            List::of("refused-values", "Most refused values", values.most_refused),
        ];
        let running = canaries.iter().filter(|canary| !canary.machines.is_empty());
        let compare = |canary: &LiveCanary| {
            (canary.token.clone(), SideBySide::of(queries::compare(hub, stored, canary)))
        };
        let scope = TrafficScope { rule: Some(&stored.id), machine: None };
        Ok(Self {
            charts_url: charts::url(hub.name(), scope),
            reads_digests: reader.reads_digests(),
            heard_seconds: values.heard_seconds as usize,
            lists: lists.into_iter().flatten().map(|list| List { refused, ..list }).collect(),
            comparisons: running.map(compare).collect(),
        })
    }
}

impl SideBySide {
    fn of(comparison: Comparison) -> Self {
        let Comparison { canary, rest, .. } = &comparison;
        // A rule counts the calls that it only would refuse apart, and a machine as admitted.
        let matched = [canary.matched, rest.matched];
        let whole = [canary.whole, rest.whole].map(|mut sample| {
            sample.counts.would_refuse = 0;
            sample
        });
        let heard = [canary.is_heard, rest.is_heard];
        let mut tables = vec![("All calls on the machines", measures(whole, heard))];
        if rest.running > 0 || rest.machines == 0 {
            tables.insert(0, ("Calls that the rule matches", measures(matched, heard)));
        }
        Self { comparison, tables }
    }

    /// The canary's own verdicts, which the machine-wide table cannot show.
    fn own_share(&self) -> Option<String> {
        let sample = self.comparison.canary.matched;
        let (calls, refused) = (calls(&sample), sample.counts.refused);
        let (verb, stopped) = match sample.counts.would_refuse {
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
fn measures(samples: [Sample; 2], are_heard: [bool; 2]) -> Vec<BarPair> {
    let measure = |label, read: &dyn Fn(&Sample) -> Option<f64>, show: fn(f64) -> String| {
        let values = samples.each_ref().map(read);
        let sides = [0, 1].map(|side| match values[side] {
            Some(value) => (show(value), value),
            None if !are_heard[side] => ("unknown".to_owned(), 0.0),
            None if calls(&samples[side]) > 0.0 => ("no answers".to_owned(), 0.0),
            None => ("no calls".to_owned(), 0.0),
        });
        BarPair { label, sides, longest: values.into_iter().flatten().fold(1.0, f64::max) }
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
    if samples.iter().any(|sample| sample.counts.would_refuse > 0) {
        measures
            .insert(1, measure("Would refuse", &|it| share(it.counts.would_refuse, it), percent));
    }
    measures
}

fn calls(Sample { counts, .. }: &Sample) -> f64 {
    counts.admitted as f64 + counts.refused as f64 + counts.would_refuse as f64
}
