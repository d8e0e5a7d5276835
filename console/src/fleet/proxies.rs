//! Noticing that an agent stands behind a proxy that it does not trust.

use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use ipnet::IpNet;
use tidegate_shared::forwarded::parse_network;
use tidegate_shared::protocol::Stats;

/// After this long, a call counts half.
const HALF_LIFE: Duration = Duration::from_secs(120);
/// Fewer forwarded calls than this prove nothing.
const FEWEST_CALLS: f64 = 2.5;
pub(super) const MAX_PEERS: usize = 16;
/// Of the forwarded calls. A client that forges the header beside a real proxy stays unnamed.
const NAMED_FROM_SHARE: f64 = 0.2;
/// With no header to go by, it takes more calls, and nearly all of them.
const FEWEST_CALLS_OF_SOLE_CLIENT: f64 = 9.5;
const SOLE_FROM_SHARE: f64 = 0.9;

/// One agent's recent calls.
#[derive(Default)]
pub(crate) struct Forwarding {
    as_of: Option<Instant>,
    addressed: f64,
    forwarded: f64,
    /// Those who sent the forwarded calls, busiest first.
    peers: Vec<(IpAddr, f64)>,
    /// Those who sent any calls, busiest first.
    clients: Vec<(IpNet, f64)>,
}

impl Forwarding {
    pub(super) fn add(&mut self, stats: &Stats, now: Instant) {
        let kept = self.kept_at(now);
        self.as_of = Some(now);
        let addressed = match stats.addressed {
            // An older agent does not count them apart.
            0 if !stats.clients.is_empty() => {
                stats.calls.admitted.saturating_add(stats.calls.refused)
            }
            counted => counted,
        };
        self.addressed = self.addressed * kept + addressed as f64;
        self.forwarded = self.forwarded * kept + stats.forwarded as f64;
        // Only an address is ever shown, since people will paste it into a command.
        let peers = stats.forwarders.iter().take(MAX_PEERS * MAX_PEERS);
        let peers = peers.filter_map(|(peer, calls)| Some((peer.parse().ok()?, *calls)));
        add_calls(&mut self.peers, kept, peers);
        let clients = stats.clients.iter().filter_map(|it| Some((client(&it.name)?, it.calls)));
        add_calls(&mut self.clients, kept, clients);
    }

    /// The busiest peers that forward for others, if such peers send most of the calls.
    pub fn untrusted_proxies(&self, now: Instant) -> impl Iterator<Item = IpAddr> {
        let is_most = self.forwarded * 2.0 > self.addressed
            && self.forwarded * self.kept_at(now) >= FEWEST_CALLS;
        let least =
            self.peers.first().map_or(0.0, |it| it.1).min(self.forwarded * NAMED_FROM_SHARE);
        self.peers.iter().filter(move |(_, calls)| is_most && *calls >= least).map(|it| it.0)
    }

    /// The client that sends nearly all of the calls. It may be a proxy that adds no header.
    pub fn sole_client(&self, now: Instant) -> Option<IpNet> {
        let (client, calls) = *self.clients.first()?;
        (calls >= self.addressed * SOLE_FROM_SHARE
            && calls * self.kept_at(now) >= FEWEST_CALLS_OF_SOLE_CLIENT)
            .then_some(client)
    }

    fn kept_at(&self, now: Instant) -> f64 {
        let age = self.as_of.map_or(Duration::ZERO, |then| now.duration_since(then));
        0.5_f64.powf(age.div_duration_f64(HALF_LIFE))
    }
}

/// Fades the sums to the share `kept`, adds to them, and keeps the largest.
fn add_calls<T: PartialEq>(
    sums: &mut Vec<(T, f64)>,
    kept: f64,
    new: impl Iterator<Item = (T, u64)>,
) {
    sums.iter_mut().for_each(|(_, sum)| *sum *= kept);
    for (sender, calls) in new {
        match sums.iter_mut().find(|(known, _)| *known == sender) {
            Some((_, sum)) => *sum += calls as f64,
            None => sums.push((sender, calls as f64)),
        }
    }
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums.truncate(MAX_PEERS);
}

/// One of [`Stats::clients`]. The only peer in `::/64` is the loopback address.
fn client(name: &str) -> Option<IpNet> {
    match parse_network(name)? {
        IpNet::V6(network) if network.addr().is_unspecified() => {
            Some(IpAddr::from(Ipv6Addr::LOCALHOST).into())
        }
        network => (network.max_prefix_len().min(64) <= network.prefix_len()).then_some(network),
    }
}

#[cfg(test)]
mod tests {
    use tidegate_shared::protocol::Busy;

    use super::*;

    fn named(addressed: u64, peers: &[(&str, u64)], later: Duration) -> Vec<String> {
        let forwarders = peers.iter().map(|(peer, calls)| ((*peer).to_owned(), *calls)).collect();
        let forwarded = peers.iter().map(|(_, calls)| calls).sum();
        let (mut forwarding, now) = (Forwarding::default(), Instant::now());
        forwarding.add(&Stats { addressed, forwarded, forwarders, ..Stats::default() }, now);
        forwarding.untrusted_proxies(now + later).map(|peer| peer.to_string()).collect()
    }

    #[test]
    fn only_peers_that_lately_sent_most_of_the_calls_are_named() {
        let (now, none) = (Duration::ZERO, Vec::<String>::new());
        let balancers = [("10.0.0.1", 45), ("10.0.0.2", 40), ("203.0.113.9", 10)];
        assert_eq!(named(100, &balancers, now), ["10.0.0.1", "10.0.0.2"]);
        assert_eq!(named(100, &balancers, Duration::from_secs(3_600)), none);
        assert_eq!(named(100, &[("203.0.113.9", 49)], now), none);
        assert_eq!(named(1, &[("203.0.113.9", 1)], now), none);
        assert_eq!(named(100, &[("0.0.0.0/0", 100)], now), none);
    }

    #[test]
    fn a_sole_client_has_lately_sent_nearly_all_of_the_calls() {
        for (addressed, name, calls, seconds_later, expected) in [
            (100, "10.0.0.1", 90, 0, Some("10.0.0.1/32")),
            (100, "10.0.0.1", 89, 0, None),
            (100, "10.0.0.1", 100, 3_600, None),
            (5, "10.0.0.1", 5, 0, None),
            (100, "fd00:1::/64", 100, 0, Some("fd00:1::/64")),
            (100, "::/64", 100, 0, Some("::1/128")),
            (100, "10.0.0.0/8", 100, 0, None),
        ] {
            let clients = vec![Busy { name: name.to_owned(), calls, refused: 0 }];
            let (mut forwarding, now) = (Forwarding::default(), Instant::now());
            forwarding.add(&Stats { addressed, clients, ..Stats::default() }, now);
            let found = forwarding.sole_client(now + Duration::from_secs(seconds_later));
            assert_eq!(found.map(|it| it.to_string()).as_deref(), expected, "{name} {calls}");
        }
    }
}
