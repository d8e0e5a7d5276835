//! An app's calls a second over some stretch of time, by route, source and flow.

use std::collections::BTreeMap;

use tidegate_shared::protocol::Busy;
use tidegate_shared::rule::Place;
use tidegate_shared::traffic::{Coverage, split_flow};

use super::super::calls::{Source, SourceKind};
use crate::traffic::{Lists, Ranking};

/// One step of an app's busiest lists, in which every machine was heard.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub at: i64,
    /// With the idle seconds that follow it.
    pub seconds: f64,
    pub lists: &'a Lists,
}

/// Each figure is a mean, for each second.
pub(crate) struct Levels {
    seconds: f64,
    addressed: u64,
    endpoints: Ranking,
    clients: Ranking,
    flows: [Ranking; 2],
}

impl Levels {
    pub(super) fn of(steps: &[Step]) -> Self {
        let seconds: f64 = steps.iter().map(|step| step.seconds).sum();
        let clients = steps.iter().map(|step| &step.lists.sources[SourceKind::Client as usize]);
        Self {
            seconds,
            addressed: steps.iter().map(|step| step.lists.addressed).fold(0, u64::saturating_add),
            endpoints: Ranking::sum(steps.iter().flat_map(|step| &step.lists.endpoints)),
            clients: Ranking::sum(clients),
            flows: [0, 1]
                .map(|list| Ranking::sum(steps.iter().map(|step| &step.lists.flows[list]))),
        }
    }

    /// The calls to a place, from one source or from all.
    pub fn of_calls(&self, place: &Place, source: Option<&Source>) -> f64 {
        match source {
            Some(it) => self.by_source(place, it.kind).get(&*it.name).copied().unwrap_or_default(),
            None => self.on(place, |busy| busy.calls),
        }
    }

    pub(super) fn refused(&self, place: &Place) -> f64 {
        self.on(place, |busy| busy.refused)
    }

    /// The calls to a place by other routes than the one named.
    pub(super) fn beside(&self, place: &Place, endpoint: &str) -> f64 {
        self.on(place, |busy| if busy.name == endpoint { 0 } else { busy.calls })
    }

    fn on(&self, place: &Place, count: impl Fn(&Busy) -> u64) -> f64 {
        let covered = self.endpoints.all().iter().filter(|it| reaches(place, &it.name));
        covered.map(|busy| count(busy) as f64).sum::<f64>() / self.seconds
    }

    /// The calls to a place from each source that the lists name.
    pub fn by_source(&self, place: &Place, kind: SourceKind) -> BTreeMap<&str, f64> {
        let mut rates = calls_by_source(&self.flows[kind as usize], place, &mut BTreeMap::new());
        rates.values_mut().for_each(|calls| *calls /= self.seconds);
        rates
    }

    /// The client that sent most of the app's calls that have an address.
    pub(super) fn main_client(&self) -> Option<&str> {
        let most = self.clients.all().iter().find(|busy| busy.calls > self.addressed / 2);
        most.map(|busy| &*busy.name)
    }
}

/// The most calls to a place that each source made in any one of the steps.
pub(super) fn bursts(steps: &[Step], place: &Place, kind: SourceKind) -> BTreeMap<String, f64> {
    let (mut most, mut judged) = (BTreeMap::<_, f64>::new(), BTreeMap::new());
    for step in steps {
        let flows = &step.lists.flows[kind as usize];
        for (source, calls) in calls_by_source(flows, place, &mut judged) {
            let most = most.entry(source).or_default();
            *most = most.max(calls);
        }
    }
    most.into_iter().map(|(source, calls)| (source.to_owned(), calls)).collect()
}

/// `judged` remembers which routes or methods reach the place.
fn calls_by_source<'a>(
    flows: &'a Ranking,
    place: &Place,
    judged: &mut BTreeMap<&'a str, bool>,
) -> BTreeMap<&'a str, f64> {
    let mut calls = BTreeMap::new();
    for busy in flows.all() {
        if let Some((source, endpoint)) = split_flow(&busy.name)
            && *judged.entry(endpoint).or_insert_with(|| reaches(place, endpoint))
        {
            *calls.entry(source).or_default() += busy.calls as f64;
        }
    }
    calls
}

fn reaches(place: &Place, endpoint: &str) -> bool {
    place.covers(endpoint) > Coverage::Nothing
}
