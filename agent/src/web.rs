//! Web calls, as the layer and the proxy both handle them: who is calling, what a refusal looks
//! like, and when a call ends.

mod body;
mod dialect;
mod refusal;

use std::net::IpAddr;

pub(crate) use body::Exchange;
pub use body::GuardBody;
#[cfg(feature = "sidecar")]
pub(crate) use body::seconds;
pub(crate) use dialect::Dialect;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
#[cfg(feature = "sidecar")]
pub(crate) use refusal::{TEXT, own_answer, web_answer};
use tidegate_shared::call::{Call, MethodCall, Subject, WebCall};
use tidegate_shared::forwarded::{TrustedProxies, parse_network};

use crate::{Builder, StartError};

pub(crate) struct WebSettings {
    pub proxies: TrustedProxies,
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
            let why = || format!("{text:?} is not a network such as 10.0.0.0/8");
            parse_network(text).ok_or_else(|| StartError::new("trusted-proxy", why()))
        };
        let stress = |(header, value): &(String, String)| {
            let invalid =
                |_| StartError::new("stress-header", "its value cannot be sent in a header");
            Ok((name("stress-header", header)?, value.trim().parse().map_err(invalid)?))
        };
        Ok(Self {
            proxies: TrustedProxies(
                builder.trusted_proxies.iter().map(network).collect::<Result<_, _>>()?,
            ),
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
            web.ip = web.ip.map(|peer| self.proxies.client(peer, headers));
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
