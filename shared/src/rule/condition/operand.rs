//! From a condition's value to its test.

use std::cmp::Ordering;
use std::net::IpAddr;

use ipnet::IpNet;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde_json::Value;

use super::operation::{Number, Operator, Test};
use crate::call::{Key, Place, text_of};
use crate::forwarded::parse_network;
use crate::rule::read::{MAX_ITEMS, Node};
use crate::rule::slips;

/// What all of one rule's regular expressions may take once they are compiled.
const MAX_REGEX_BYTES: usize = 4 << 20;
/// What one of them may take on each thread, to speed up its searches.
const REGEX_CACHE_BYTES: usize = 256 << 10;

/// Reads a condition's value, in the spelling that a call's value will have.
pub(super) struct Operand<'a> {
    pub key: &'a Key,
    pub place: &'a Place,
}

impl Operand<'_> {
    pub fn test(&self, op: Operator, node: &Node) -> Option<Test> {
        use Operator::*;
        let compare = |accepts| match Number::parse(&scalar(node)?) {
            Some(bound) => Some(Test::Compare(bound, accepts)),
            None => node.fail("must be a number"),
        };
        match op {
            Eq | Ne => self.exact(node).map(|text| Test::one_of(vec![text])),
            In | NotIn => node.list(1..=MAX_ITEMS, |node| self.exact(node)).map(Test::one_of),
            Prefix => self.text(node).map(Test::Prefix),
            Contains => self.text(node).map(Test::Contains),
            Regex => self.regex(node).map(Test::Regex),
            Gt => compare(Ordering::is_gt),
            Ge => compare(Ordering::is_ge),
            Lt => compare(Ordering::is_lt),
            Le => compare(Ordering::is_le),
            Cidr | NotCidr => node.list(1..=MAX_ITEMS, network).map(Test::Within),
            Present | Absent => Some(Test::Exists),
        }
    }

    fn exact(&self, node: &Node) -> Option<String> {
        node.refuse_slip(|| slips::in_prose(node.value.as_str()?))?;
        match self.key {
            Key::Host => {
                let host = self.text(node)?;
                let has_port = host.rsplit_once(':').is_some_and(|(_, rest)| !rest.contains(']'));
                if has_port || host.contains('/') {
                    return node.fail("must be a bare host, with no scheme, port or path");
                }
                Some(self.place.spell_whole(self.key, &host))
            }
            Key::Ip => node.parsed(|text| match text.parse::<IpAddr>() {
                Ok(ip) => Ok(ip.to_canonical().to_string()),
                Err(_) => Err("must be an IP address; for a network, use the cidr operator"),
            }),
            _ => Some(self.place.spell_whole(self.key, &scalar(node)?)),
        }
    }

    fn text(&self, node: &Node) -> Option<String> {
        Some(self.place.spell(self.key, &scalar(node)?))
    }

    fn regex(&self, node: &Node) -> Option<Regex> {
        const TOO_LARGE: &str = "takes the rule's regular expressions past 4 MiB when compiled; \
                                 use [a-z0-9] in place of \\w, or repeat less";
        if node.count_regex_bytes(0) > MAX_REGEX_BYTES {
            return None;
        }
        let built = Regex::builder()
            .syntax(syntax::Config::new().case_insensitive(self.place.ignores_case(self.key)))
            .configure(
                Regex::config()
                    .nfa_size_limit(Some(MAX_REGEX_BYTES / 2))
                    .hybrid_cache_capacity(REGEX_CACHE_BYTES),
            )
            .build(&node.text(1..=2_048)?);
        match built.as_ref().map_err(|error| error.syntax_error()) {
            Ok(regex) if node.count_regex_bytes(regex.memory_usage()) <= MAX_REGEX_BYTES => {
                built.ok()
            }
            Ok(_) => node.fail(TOO_LARGE),
            Err(None) => {
                node.count_regex_bytes(MAX_REGEX_BYTES + 1);
                node.fail(TOO_LARGE)
            }
            Err(Some(error)) => {
                // The last line is the reason; those above it draw the expression.
                let error = error.to_string();
                let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                node.fail(format!("is not a usable regular expression: {reason}"))
            }
        }
    }
}

/// A number that is compared as other text than its own, as `1.0` is, becomes that text. A rules
/// file would refuse it as a slip.
pub(super) fn as_compared(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(as_compared).collect(),
        Value::Number(number) if number.to_string() != text_of(value) => text_of(value).into(),
        value => value.clone(),
    }
}

fn scalar(node: &Node) -> Option<String> {
    match node.value {
        Value::Array(_) => node.fail("must be one value; for a list, use in or not_in"),
        Value::Object(_) | Value::Null => node.fail("must be text, a number, true or false"),
        value => {
            node.refuse_slip(|| slips::in_numbers(value)).map(|()| text_of(value).into_owned())
        }
    }
}

fn network(node: &Node) -> Option<IpNet> {
    node.parsed(|text| parse_network(text).ok_or("must be a network, as in 10.0.0.0/8"))
}
