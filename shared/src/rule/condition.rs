//! Conditions on a call's parameters.

mod operation;

use std::cmp::Ordering;
use std::net::IpAddr;

use ipnet::IpNet;
use operation::{Number, Test, is_within};
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde::Serialize;
use serde_json::Value;

use super::read::{MAX_ITEMS, Node, words};
use super::slips;
use super::wording::{shortened, some_of};
use super::{CallType, Key, Place};
use crate::call::{Call, Field, fold, number, text_of, trimmed};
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

/// What a condition says of a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Holds,
    Fails,
    /// It depends on which value the service takes, or on a body that cannot be read.
    Depends,
}

impl Condition {
    pub(super) fn read(node: &Node, call_type: CallType, place: Option<&Place>) -> Option<Self> {
        node.object(|object| {
            let key = object.required("key", |node| {
                let key = Key::read(node, call_type)?;
                node.refuse_slip(|| slips::in_key(place?, &key)).map(|()| key)
            });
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

    /// A condition that depends on the service's reading holds, or that reading would dodge the rule.
    pub(crate) fn holds(&self, call: &Call, place: &Place) -> bool {
        self.judge(call, place) != Verdict::Fails
    }

    pub(super) fn judge(&self, call: &Call, place: &Place) -> Verdict {
        use Operator::*;
        let values = call.values(&self.key, place);
        let verdict = |passes| match passes == matches!(self.op, Ne | NotIn | NotCidr | Absent) {
            true => Verdict::Fails,
            false => Verdict::Holds,
        };
        let each =
            values.iter().map(|value| self.passes(value, place).map_or(Verdict::Depends, verdict));
        let agreed = each.reduce(|a, b| if a == b { a } else { Verdict::Depends });
        // The start of a list is only its first item.
        let is_about_items = matches!(&self.test, Test::Prefix(it) if values.len() > 1 && !it.contains(','))
            && !call.is_one_value(&self.key);
        let passes_whole = || {
            let wholes = call.wholes(&self.key, values.len());
            wholes.iter().any(|it| self.test.passes(&fold(it, place.ignores_case(&self.key))))
        };
        match agreed {
            None => verdict(false),
            Some(agreed) if agreed == verdict(true) || is_about_items => agreed,
            Some(agreed) => {
                if passes_whole() {
                    verdict(true)
                } else {
                    agreed
                }
            }
        }
    }

    /// `None` if it cannot be told.
    fn passes(&self, value: &Field, place: &Place) -> Option<bool> {
        let text = match (value, &self.test) {
            (Field::Unknown(_), _) => return None,
            (_, Test::Within(networks)) => return Some(is_within(networks, value.address())),
            (Field::Number(number), Test::OneOf { texts, numbers }) => {
                // A rule's own JSON rounds an integer that 64 bits cannot hold.
                let is_rounded = number.parse::<i64>().is_err() && number.parse::<u64>().is_err();
                let rounded = number.parse().ok().filter(|_| is_rounded).map(number::of_float);
                let is_listed = |it: &str| texts.contains(it) || numbers.contains(it);
                return Some(is_listed(number) || rounded.as_deref().is_some_and(is_listed));
            }
            _ => value.text(),
        };
        let is_path = matches!(self.key, Key::Path | Key::Segment(_));
        let text = fold(&text, is_path && place.folds_path());
        let is_head = self.key == Key::Method && place.ignores_case(&self.key) && text == "HEAD";
        if self.test.passes(&text) || (is_head && self.test.passes("GET")) {
            return Some(true);
        }
        // Some services trim a value, and some do not.
        (trimmed(&text) == text || !self.test.passes(trimmed(&text))).then_some(false)
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        (&self.key, self.op, &self.value) == (&other.key, other.op, &other.value)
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
        value => {
            node.refuse_slip(|| slips::in_numbers(value)).map(|()| text_of(value).into_owned())
        }
    }
}

fn network(node: &Node) -> Option<IpNet> {
    node.parsed(|text| parse_network(text).ok_or("must be a network, as in 10.0.0.0/8"))
}
