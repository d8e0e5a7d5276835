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
    pub seconds: f64,
    pub lists: &'a Lists,
}

/// Each figure is a mean, for each second.
pub(crate) struct Levels {
    seconds: f64,
    calls: u64,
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
            calls: steps.iter().map(|step| step.lists.calls).fold(0, u64::saturating_add),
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
        let (mut rates, mut judged) = (BTreeMap::new(), BTreeMap::new());
        for busy in self.flows[kind as usize].all() {
            if let Some((source, endpoint)) = split_flow(&busy.name)
                && *judged.entry(endpoint).or_insert_with(|| reaches(place, endpoint))
            {
                *rates.entry(source).or_default() += busy.calls as f64 / self.seconds;
            }
        }
        rates
    }

    /// The client that sent most of the app's calls.
    pub(super) fn main_client(&self) -> Option<&str> {
        let most = self.clients.all().iter().find(|busy| busy.calls > self.calls / 2);
        most.map(|busy| &*busy.name)
    }
}

fn reaches(place: &Place, endpoint: &str) -> bool {
    place.covers(endpoint) > Coverage::Nothing
}
