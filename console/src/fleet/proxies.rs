//! Noticing that an agent stands behind a proxy that it does not trust.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use tidegate_shared::protocol::Stats;

/// After this long, a call counts half.
const HALF_LIFE: Duration = Duration::from_secs(120);
/// Fewer forwarded calls than this prove nothing.
const FEWEST_CALLS: f64 = 2.5;
const MAX_PEERS: usize = 16;
/// Of the forwarded calls. A client that forges the header beside a real proxy stays unnamed.
const NAMED_FROM_SHARE: f64 = 0.2;

/// One agent's recent calls.
#[derive(Default)]
pub(crate) struct Forwarding {
    as_of: Option<Instant>,
    addressed: f64,
    forwarded: f64,
    /// Busiest first.
    peers: Vec<(IpAddr, f64)>,
}

impl Forwarding {
    pub(super) fn add(&mut self, stats: &Stats, now: Instant) {
        let kept = self.kept_at(now);
        self.as_of = Some(now);
        self.addressed = self.addressed * kept + stats.addressed as f64;
        self.forwarded = self.forwarded * kept + stats.forwarded as f64;
        self.peers.iter_mut().for_each(|(_, calls)| *calls *= kept);
        for (peer, calls) in stats.forwarders.iter().take(MAX_PEERS * MAX_PEERS) {
            // Only an address is ever shown, since people will paste it into a command.
            let Ok(peer) = peer.parse() else { continue };
            match self.peers.iter_mut().find(|(known, _)| *known == peer) {
                Some((_, sum)) => *sum += *calls as f64,
                None => self.peers.push((peer, *calls as f64)),
            }
        }
        self.peers.sort_by(|a, b| b.1.total_cmp(&a.1));
        self.peers.truncate(MAX_PEERS);
    }

    /// The busiest peers that forward for others, if such peers send most of the calls.
    pub fn untrusted_proxies(&self, now: Instant) -> impl Iterator<Item = IpAddr> {
        let is_most = self.forwarded * 2.0 > self.addressed
            && self.forwarded * self.kept_at(now) >= FEWEST_CALLS;
        let least =
            self.peers.first().map_or(0.0, |it| it.1).min(self.forwarded * NAMED_FROM_SHARE);
        self.peers.iter().filter(move |(_, calls)| is_most && *calls >= least).map(|it| it.0)
    }

    fn kept_at(&self, now: Instant) -> f64 {
        let age = self.as_of.map_or(Duration::ZERO, |then| now.duration_since(then));
        0.5_f64.powf(age.div_duration_f64(HALF_LIFE))
    }
}

#[cfg(test)]
mod tests {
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
}
