//! Web calls, as the layer and the proxy both handle them: who is calling, what a refusal looks
//! like, and when a call ends.

mod body;
mod dialect;
mod refusal;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, SocketAddr};

pub(crate) use body::Exchange;
pub use body::GuardBody;
#[cfg(feature = "sidecar")]
pub(crate) use body::seconds;
pub(crate) use dialect::Dialect;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
use ipnet::IpNet;
#[cfg(feature = "sidecar")]
pub(crate) use refusal::{TEXT, own_answer, web_answer};
use tidegate_shared::call::{Call, MethodCall, Subject, WebCall};

use crate::{Builder, StartError};

pub(crate) const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

pub(crate) struct WebSettings {
    trusted_proxies: Vec<IpNet>,
    stress_headers: Vec<(HeaderName, HeaderValue)>,
    caller_header: HeaderName,
    entry_header: HeaderName,
    hide_rule_header: bool,
}

impl WebSettings {
    pub fn new(builder: &Builder) -> Result<Self, StartError> {
        let name = |setting, name: &str| {
            // It is not quoted, since a slip can put the secret value there.
            let invalid = |_| StartError::new(setting, "needs a header's name, such as x-plan");
            name.trim().parse::<HeaderName>().map_err(invalid)
        };
        let network = |text: &String| {
            let single = || text.trim().parse::<IpAddr>().map(IpNet::from);
            let invalid = |_| {
                StartError::new(
                    "trusted-proxy",
                    format!("{text:?} is not a network such as 10.0.0.0/8"),
                )
            };
            text.trim().parse().or_else(|_| single()).map_err(invalid)
        };
        let stress = |(header, value): &(String, String)| {
            let invalid =
                |_| StartError::new("stress-header", "its value cannot be sent in a header");
            Ok((name("stress-header", header)?, value.trim().parse().map_err(invalid)?))
        };
        Ok(Self {
            trusted_proxies: builder
                .trusted_proxies
                .iter()
                .map(network)
                .collect::<Result<_, _>>()?,
            stress_headers: builder.stress_headers.iter().map(stress).collect::<Result<_, _>>()?,
            caller_header: name(
                "caller-header",
                builder.caller_header.as_deref().unwrap_or("x-caller"),
            )?,
            entry_header: name(
                "entry-header",
                builder.entry_header.as_deref().unwrap_or("x-entry"),
            )?,
            hide_rule_header: builder.hide_rule_header,
        })
    }

    /// `method_path` names the method, unless the dialect is the web's.
    pub fn describe<'a>(
        &self,
        head: &'a Parts,
        peer: Option<IpAddr>,
        dialect: Dialect,
        method_path: &'a str,
    ) -> Call<'a> {
        let mut web = WebCall::new(head.method.as_str(), &head.uri, &head.headers);
        web.ip = peer;
        let mut call = self.complete(Call::web(web), &head.headers);
        if dialect == Dialect::Web {
            return call;
        }
        let consumer = head.headers.get("tri-consumer-appname").and_then(|name| name.to_str().ok());
        call.caller = consumer.or(call.caller);
        match dialect::method_of(method_path) {
            Some((interface, method)) => {
                call.carrying(MethodCall { interface, method, ..MethodCall::NOWHERE })
            }
            None => call,
        }
    }

    /// Adds what a request's headers say of its client, caller, entry and traffic.
    pub fn complete<'a>(&self, mut call: Call<'a>, headers: &'a HeaderMap) -> Call<'a> {
        if let Subject::Web(web) = &mut call.subject {
            web.ip = web.ip.map(|peer| self.client(peer, headers));
        }
        let text = |name| headers.get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok());
        let has = |(name, value): &(HeaderName, HeaderValue)| {
            headers.get_all(name).iter().any(|own| own == value)
        };
        call.caller = call.caller.or_else(|| text(&self.caller_header));
        call.entry = call.entry.or_else(|| text(&self.entry_header));
        call.stress |= self.stress_headers.iter().any(has);
        call
    }

    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.contains(&peer.to_canonical()))
    }

    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        if self.trusts(peer) { self.forwarded_client(headers).unwrap_or(peer) } else { peer }
    }

    /// Walks back through the hops for as long as the one that reported the next is trusted.
    /// Whatever lies beyond was written by the client.
    pub fn forwarded_client(&self, headers: &HeaderMap) -> Option<IpAddr> {
        let lines = headers.get_all(X_FORWARDED_FOR).into_iter().rev();
        let hops = lines
            .flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','))
            .map(<[u8]>::trim_ascii);
        let mut client = None;
        for hop in
            hops.filter(|hop| !hop.is_empty()).map_while(|hop| address(str::from_utf8(hop).ok()?))
        {
            client = Some(hop);
            if !self.trusts(hop) {
                break;
            }
        }
        client
    }
}

/// The items of a header that is a list, over all of its lines.
#[cfg(feature = "sidecar")]
pub(crate) fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

#[cfg(feature = "sidecar")]
pub(crate) fn has_token(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    tokens(headers, name).any(|token| token.eq_ignore_ascii_case(wanted))
}

/// Some proxies add the port.
fn address(text: &str) -> Option<IpAddr> {
    let with_port = || text.parse().ok().map(|address: SocketAddr| address.ip());
    text.trim_start_matches('[').trim_end_matches(']').parse().ok().or_else(with_port)
}
