//! The busiest names of one step of time.

use tidegate_shared::protocol::Stats;

use super::Ranking;
use super::series::Step;

#[derive(Default)]
pub(crate) struct Lists {
    /// All calls, listed or not.
    pub calls: u64,
    /// Those whose client has an address.
    pub addressed: u64,
    /// Routes and methods.
    pub endpoints: [Ranking; 2],
    /// Callers and clients.
    pub sources: [Ranking; 2],
    /// What callers call, and what clients do.
    pub flows: [Ranking; 2],
}

impl Lists {
    /// Leaves the message's lists empty.
    pub(super) fn take(stats: &mut Stats) -> Self {
        let rank = |list: &mut Vec<_>| Ranking::of(std::mem::take(list));
        let endpoints = [&mut stats.routes, &mut stats.methods].map(rank);
        let listed = endpoints.iter().flat_map(Ranking::all).map(|busy| busy.calls);
        let counted = stats.calls.admitted.saturating_add(stats.calls.refused);
        let of_clients = stats.clients.iter().map(|busy| busy.calls).fold(0, u64::saturating_add);
        Self {
            addressed: of_clients.max(stats.addressed),
            calls: listed.fold(0, u64::saturating_add).max(counted),
            sources: [&mut stats.callers, &mut stats.clients].map(rank),
            flows: [&mut stats.caller_flows, &mut stats.client_flows].map(rank),
            endpoints,
        }
    }

    fn all(&self) -> impl Iterator<Item = &Ranking> {
        [&self.endpoints, &self.sources, &self.flows].into_iter().flatten()
    }
}

impl Step for Lists {
    fn merge(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.addressed = self.addressed.saturating_add(other.addressed);
        let own = [&mut self.endpoints, &mut self.sources, &mut self.flows].into_iter().flatten();
        own.zip(other.all()).for_each(|(own, other)| own.merge(other));
    }

    fn heap_bytes(&self) -> usize {
        self.all().map(Step::heap_bytes).sum()
    }
}
