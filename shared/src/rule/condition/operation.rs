//! What an operator does with one value.

use std::cmp::Ordering;
use std::net::IpAddr;

use foldhash::HashSet;
use ipnet::IpNet;
use regex_automata::meta::Regex;

use crate::call::{Field, number};
use crate::rule::read::words;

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
pub(super) enum Test {
    Exists,
    /// `numbers` has the plain spelling of the texts that are other spellings of a JSON number.
    OneOf {
        texts: HashSet<String>,
        numbers: HashSet<String>,
    },
    Prefix(String),
    Contains(String),
    Regex(Regex),
    Compare(Number, fn(Ordering) -> bool),
    Within(Vec<IpNet>),
}

/// A number to compare. An integer also keeps the digits that an `f64` would lose.
#[derive(Debug, Clone, Copy)]
pub(super) struct Number(f64, Option<i128>);

impl Test {
    pub fn passes(&self, text: &str) -> bool {
        match self {
            Self::Exists => true,
            Self::OneOf { texts, .. } => texts.contains(text),
            Self::Prefix(prefix) => text.starts_with(prefix),
            Self::Contains(part) => text.contains(part),
            Self::Regex(regex) => regex.is_match(text),
            Self::Compare(bound, accepts) => {
                Number::parse(text).and_then(|it| it.compare(*bound)).is_some_and(accepts)
            }
            Self::Within(networks) => is_within(networks, Field::Text(text.into()).address()),
        }
    }

    pub fn one_of(texts: Vec<String>) -> Self {
        let respelt =
            |text: &String| number::respelt(text).filter(|it| it != text).map(String::from);
        Self::OneOf {
            numbers: texts.iter().filter_map(respelt).collect(),
            texts: texts.into_iter().collect(),
        }
    }
}

pub(super) fn is_within(networks: &[IpNet], address: Option<IpAddr>) -> bool {
    address.is_some_and(|ip| networks.iter().any(|network| network.contains(&ip)))
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let rounded = text.trim().parse().ok().filter(|number: &f64| !number.is_nan())?;
        Some(Self(rounded, text.trim().parse().ok()))
    }

    fn compare(self, other: Self) -> Option<Ordering> {
        match (self.1, other.1) {
            (Some(own), Some(other)) => Some(own.cmp(&other)),
            _ => self.0.partial_cmp(&other.0),
        }
    }
}
