//! Conditions on a call's parameters.

use std::cmp::Ordering;
use std::net::IpAddr;

use foldhash::HashSet;
use ipnet::IpNet;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde::Serialize;
use serde_json::Value;

use super::read::{MAX_ITEMS, Node, words};
use super::wording::{shortened, some_of};
use super::{CallType, Key, Place};
use crate::call::{Call, Field, text_of};
use crate::forwarded::parse_network;

/// What all of one rule's regular expressions may take once they are compiled.
const MAX_REGEX_BYTES: usize = 4 << 20;
/// What one of them may take on each thread, to speed up its searches.
const REGEX_CACHE_BYTES: usize = 256 << 10;

/// A test of one key.
#[derive(Debug, Clone, Serialize)]
pub struct Condition {
    pub key: Key,
    pub op: Operator,
    /// What to compare it with. Null for `present` and `absent`.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub value: Value,
    #[serde(skip)]
    test: Test,
}

words! {
    pub enum Relation {
        /// All must hold.
        And = "and",
        /// One must hold.
        Or = "or",
    }
}

words! {
    pub enum Operator {
        Eq = "eq",
        /// Differs, or is missing.
        Ne = "ne",
        Prefix = "prefix",
        Contains = "contains",
        /// Matches a regular expression somewhere.
        Regex = "regex",
        Gt = "gt",
        Ge = "ge",
        Lt = "lt",
        Le = "le",
        In = "in",
        /// Is not in a list, or is missing.
        NotIn = "not_in",
        /// Is an address in one of some networks.
        Cidr = "cidr",
        /// Is not an address in one of some networks, or is missing.
        NotCidr = "not_cidr",
        Present = "present",
        Absent = "absent",
    }
}

/// The positive form of an operator, with its value ready for use.
#[derive(Debug, Clone)]
enum Test {
    Exists,
    Equals(String),
    OneOf(HashSet<String>),
    Prefix(String),
    Contains(String),
    Regex(Regex),
    Compare(f64, fn(Ordering) -> bool),
    Within(Vec<IpNet>),
}

impl Condition {
    pub(super) fn read(node: &Node, call_type: CallType, place: Option<&Place>) -> Option<Self> {
        node.object(|object| {
            let key = object.required("key", |node| Key::read(node, call_type));
            let op: Option<Operator> = object.required("op", |node| node.word());
            let (Some(key), Some(op), Some(place)) = (key, op, place) else {
                object.skip(&["value"]);
                return None;
            };
            if let Some(why) = place.lacks(&key) {
                object.refuse("key", why);
            }
            if matches!(op, Operator::Present | Operator::Absent) {
                let why = "has no use with present or absent; remove it";
                object.optional("value", |node| node.fail::<()>(why));
                return Some(Self { key, op, value: Value::Null, test: Test::Exists });
            }
            let operand = Operand { key: &key, place };
            let (value, test) =
                object.required("value", |node| match operand.test(op, node)? {
                    test @ Test::Compare(..) => Some((node.value.clone(), test)),
                    test => Some((as_compared(node.value), test)),
                })?;
            Some(Self { key, op, value, test })
        })
    }

    pub(super) fn in_words(&self) -> String {
        let verb = match self.op {
            Operator::Eq | Operator::In => "is",
            Operator::NotIn if self.value.get(2).is_some() => "is none of",
            Operator::Ne | Operator::NotIn => "is not",
            Operator::Prefix => "starts with",
            Operator::Contains => "contains",
            Operator::Regex => "matches",
            Operator::Gt => "is over",
            Operator::Ge => "is at least",
            Operator::Lt => "is under",
            Operator::Le => "is at most",
            Operator::Cidr => "is in",
            Operator::NotCidr => "is not in",
            Operator::Present => "is present",
            Operator::Absent => "is absent",
        };
        let shown = |value: &Value| match text_of(value) {
            text if text.is_empty() => "empty".to_owned(),
            text => shortened(&text),
        };
        match &self.value {
            Value::Null => format!("{} {verb}", self.key),
            Value::Array(items) => {
                format!("{} {verb} {}", self.key, some_of(items.iter().map(shown), "or"))
            }
            value => format!("{} {verb} {}", self.key, shown(value)),
        }
    }

    pub(super) fn regex_bytes(&self) -> usize {
        if let Test::Regex(regex) = &self.test { regex.memory_usage() } else { 0 }
    }

    /// A repeated name satisfies a condition if any of its values does, and so does a value that
    /// cannot be read, or an oversized body would dodge the rule.
    pub(crate) fn holds(&self, call: &Call, place: &Place) -> bool {
        self.judge(call, place).unwrap_or(true)
    }

    /// `None` if the key is in a body that cannot be read.
    pub(super) fn judge(&self, call: &Call, place: &Place) -> Option<bool> {
        use Operator::*;
        let values = call.values(&self.key, place);
        let negative = matches!(self.op, Ne | NotIn | NotCidr | Absent);
        match &values[..] {
            [] => Some(negative),
            [Field::Unknown] => None,
            values => Some(values.iter().any(|value| self.test.passes(value) != negative)),
        }
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        (&self.key, self.op, &self.value) == (&other.key, other.op, &other.value)
    }
}

impl Test {
    fn passes(&self, value: &Field) -> bool {
        match self {
            Self::Exists => true,
            Self::Equals(expected) => *expected == value.text(),
            Self::OneOf(expected) => expected.contains(&*value.text()),
            Self::Prefix(prefix) => value.text().starts_with(prefix),
            Self::Contains(part) => value.text().contains(part),
            Self::Regex(regex) => regex.is_match(&*value.text()),
            Self::Compare(bound, accepts) => number(&value.text())
                .and_then(|number| number.partial_cmp(bound))
                .is_some_and(accepts),
            Self::Within(networks) => {
                value.address().is_some_and(|ip| networks.iter().any(|net| net.contains(&ip)))
            }
        }
    }
}

/// Reads a condition's value, in the spelling that a call's value will have.
struct Operand<'a> {
    key: &'a Key,
    place: &'a Place,
}

impl Operand<'_> {
    fn test(&self, op: Operator, node: &Node) -> Option<Test> {
        use Operator::*;
        let compare = |accepts| match number(&scalar(node)?) {
            Some(bound) => Some(Test::Compare(bound, accepts)),
            None => node.fail("must be a number"),
        };
        match op {
            Eq | Ne => self.exact(node).map(Test::Equals),
            In | NotIn => {
                let items = node.list(1..=MAX_ITEMS, |node| self.exact(node))?;
                Some(Test::OneOf(items.into_iter().collect()))
            }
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
        match self.key {
            Key::Host => {
                let host = self.text(node)?;
                let has_port = host.rsplit_once(':').is_some_and(|(_, rest)| !rest.contains(']'));
                if has_port || host.contains('/') {
                    return node.fail("must be a bare host, with no scheme, port or path");
                }
                Some(host)
            }
            Key::Ip => node.parsed(|text| match text.parse::<IpAddr>() {
                Ok(ip) => Ok(ip.to_canonical().to_string()),
                Err(_) => Err("must be an IP address; for a network, use the cidr operator"),
            }),
            _ => self.text(node),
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
fn as_compared(value: &Value) -> Value {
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
        value => Some(text_of(value).into_owned()),
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| !number.is_nan())
}

fn network(node: &Node) -> Option<IpNet> {
    node.parsed(|text| parse_network(text).ok_or("must be a network, as in 10.0.0.0/8"))
}
