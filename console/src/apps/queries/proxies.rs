//! What to tell someone whose rule reads `ip` behind a proxy that is not trusted.

use std::collections::BTreeSet;
use std::net::IpAddr;

use tidegate_shared::rule::{Key, Rule};

const MAX_NAMED: usize = 4;

/// A few sentences, in three parts so that a page can set the flags apart.
pub(crate) struct ProxyAdvice {
    pub lead: String,
    pub flags: String,
    pub rest: String,
}

impl std::fmt::Display for ProxyAdvice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}{}", self.lead, self.flags, self.rest)
    }
}

pub(crate) fn reads_ip(rule: &Rule) -> bool {
    rule.keys().any(|key| *key == Key::Ip)
}

/// None if there are no `peers`. Anyone can send the headers, so it never says outright to trust.
pub(crate) fn proxy_advice(peers: impl IntoIterator<Item = IpAddr>) -> Option<ProxyAdvice> {
    let peers = BTreeSet::from_iter(peers);
    let named = Vec::from_iter(peers.iter().take(MAX_NAMED).map(IpAddr::to_string));
    let more = match peers.len() - named.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let caution = match peers.iter().find(|peer| !is_internal(**peer)) {
        Some(peer) => format!(
            " Check first: {peer} is a public address, and any client can forge that header. A \
             stranger whom you trust can pose as anyone."
        ),
        None => String::new(),
    };
    (!peers.is_empty()).then(|| ProxyAdvice {
        lead: format!(
            "Most calls come from {}{more} on behalf of other clients, so all those clients count \
             as one ip. If that is your load balancer, start the agent with",
            named.join(", "),
        ),
        flags: format!("--trusted-proxy {}", named.join(" --trusted-proxy ")),
        rest: format!(", and have the balancer send X-Forwarded-For.{caution}"),
    })
}

fn is_internal(peer: IpAddr) -> bool {
    match peer {
        IpAddr::V4(ip) => {
            // 100.64.0.0/10, which clouds and container networks use.
            let is_shared = matches!(ip.octets(), [100, 64..128, ..]);
            ip.is_private() || ip.is_loopback() || ip.is_link_local() || is_shared
        }
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
    }
}
