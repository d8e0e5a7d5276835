//! The two types of rule, and the keys that each has.

use super::read::{Node, words};
use super::slips;
use crate::call::Key;

const WEB_KEYS: &str = "ip, host, path, method, caller, entry, header.NAME, query.NAME, cookie.NAME, path.NAME, form.NAME or json.FIELD";
const METHOD_KEYS: &str =
    "args.0, args.0.FIELD, method, caller or entry, or over HTTP ip, host or header.NAME";

words! {
    /// The kind of call that a rule is about.
    pub enum CallType {
        Web = "web",
        Method = "method",
    }
}

impl Key {
    pub(super) fn read(node: &Node, call_type: CallType) -> Option<Self> {
        let parse = |text: &str| {
            Self::parse(text).filter(|key| key.fits(call_type)).ok_or_else(|| match call_type {
                CallType::Web => format!("is not a key of a web rule; use {WEB_KEYS}"),
                CallType::Method => format!("is not a key of a method rule; use {METHOD_KEYS}"),
            })
        };
        node.spelt(parse, slips::in_code)
    }

    /// Whether a method call has the key only if it came as a request, as one in gRPC does.
    pub(super) fn needs_a_request(&self) -> bool {
        matches!(self, Self::Ip | Self::Host | Self::Header(_))
    }

    fn fits(&self, call_type: CallType) -> bool {
        match self {
            Self::Method | Self::Caller | Self::Entry | Self::Ip | Self::Host | Self::Header(_) => {
                true
            }
            Self::Argument(..) => call_type == CallType::Method,
            _ => call_type == CallType::Web,
        }
    }
}
