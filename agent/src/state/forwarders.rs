//! Counts the sampled calls that come through a proxy which is not trusted.

use std::collections::BTreeMap;
use std::net::IpAddr;

use tidegate_shared::call::Call;
use tidegate_shared::forwarded::names_another_client;
use tidegate_shared::protocol::Stats;

/// In one second. A peer that sends most calls is all but sure to be among the first so many.
const MAX_PEERS: usize = 16;

#[derive(Default)]
pub(super) struct Forwarders {
    addressed: u64,
    forwarded: u64,
    peers: BTreeMap<IpAddr, u64>,
}

impl Forwarders {
    pub fn count(&mut self, call: &Call) {
        let Some((web, client)) = call.request().and_then(|web| Some((web, web.ip?))) else {
            return;
        };
        let (weight, client) = (u64::from(call.weight), client.to_canonical());
        self.addressed += weight;
        if names_another_client(client, web.headers()) {
            self.forwarded += weight;
            if self.peers.len() < MAX_PEERS || self.peers.contains_key(&client) {
                *self.peers.entry(client).or_default() += weight;
            }
        }
    }

    pub fn report(self, stats: &mut Stats) {
        stats.addressed += self.addressed;
        stats.forwarded += self.forwarded;
        for (peer, calls) in self.peers {
            *stats.forwarders.entry(peer.to_string()).or_default() += calls;
        }
    }
}
