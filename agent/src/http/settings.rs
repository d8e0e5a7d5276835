//! Reads a request's client, caller, entry and traffic, as the agent's settings say.

use std::net::IpAddr;

use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
use tidegate_shared::call::{Call, MethodCall, Subject, WebCall};
use tidegate_shared::forwarded::{TrustedProxies, parse_network};

use super::request_kind::{RequestKind, method_of};
use crate::StartError;

/// The settings as they were given.
#[derive(Default)]
pub(crate) struct WebOptions {
    pub trusted_proxies: Vec<String>,
    pub stress_headers: Vec<(String, String)>,
    pub caller_header: Option<String>,
    pub entry_header: Option<String>,
    pub hide_rule_header: bool,
}

pub(crate) struct WebSettings {
    pub proxies: TrustedProxies,
    stress_headers: Vec<(HeaderName, HeaderValue)>,
    caller_header: HeaderName,
    entry_header: HeaderName,
    pub(super) hide_rule_header: bool,
}

impl WebSettings {
    pub fn new(options: &WebOptions) -> Result<Self, StartError> {
        let name = |setting, name: &str| {
            // It is not quoted, since a typo can put the secret value there.
            let invalid = |_| StartError::new(setting, "needs a header's name, such as x-plan");
            name.trim().parse::<HeaderName>().map_err(invalid)
        };
        let network = |text: &String| {
            let why = || format!("{text:?} is not a network such as 10.0.0.0/8");
            parse_network(text.trim()).ok_or_else(|| StartError::new("trusted-proxy", why()))
        };
        let stress = |(header, value): &(String, String)| {
            let invalid =
                |_| StartError::new("stress-header", "its value cannot be sent in a header");
            Ok((name("stress-header", header)?, value.trim().parse().map_err(invalid)?))
        };
        let networks = options.trusted_proxies.iter().map(network).collect::<Result<_, _>>()?;
        let caller_header = options.caller_header.as_deref().unwrap_or("x-caller");
        let entry_header = options.entry_header.as_deref().unwrap_or("x-entry");
        Ok(Self {
            proxies: TrustedProxies(networks),
            stress_headers: options.stress_headers.iter().map(stress).collect::<Result<_, _>>()?,
            caller_header: name("caller-header", caller_header)?,
            entry_header: name("entry-header", entry_header)?,
            hide_rule_header: options.hide_rule_header,
        })
    }

    /// `method_path` names the method, unless it is a plain web request.
    pub fn describe<'a>(
        &self,
        head: &'a Parts,
        peer: Option<IpAddr>,
        kind: RequestKind,
        method_path: &'a str,
    ) -> Call<'a> {
        let mut web = WebCall::new(head.method.as_str(), &head.uri, &head.headers);
        web.ip = peer;
        let mut call = self.complete(Call::web(web), &head.headers);
        if kind == RequestKind::Web {
            return call;
        }
        let consumer = head.headers.get("tri-consumer-appname").and_then(|name| name.to_str().ok());
        call.caller = consumer.or(call.caller);
        let Some((interface, method)) = method_of(method_path) else { return call };
        call.carrying(MethodCall { interface, method, ..MethodCall::NOWHERE })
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
