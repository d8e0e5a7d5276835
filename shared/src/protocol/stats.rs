//! What an agent measures.
//!
//! [`Stats::rules`] is exact. The rest is exact up to a few thousand calls a second on a machine,
//! and above that is estimated from a random sample.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{AddAssign, Sub};

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::RefusalRecord;
use super::cluster::Usage;

/// How many of its latest seconds an agent keeps for a console that lacks them.
pub const BACKLOG_SECONDS: u32 = 300;
/// Twice what an agent holds.
const MAX_REFUSAL_RECORDS: usize = 16_384;

/// What happened in one second.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    /// Which second. Without it, the message counts for the second in which it arrives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tick: Option<Tick>,
    /// By rule id, for the rules that decided anything.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rules: BTreeMap<String, Counts>,
    /// By rule id: how the calls that it matched, and that went ahead, were answered.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rule_answers: BTreeMap<String, Answers>,
    /// By rule id: the busiest and most refused values of its first `per`. A value that may be a
    /// secret is `sha256:HEX`, as an override would name it, unless the rule has `show_values`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rule_keys: BTreeMap<String, Vec<Busy>>,
    /// By rule id: the calls that it decided without being able to read their bodies.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rule_unreadable: BTreeMap<String, u64>,
    /// By rule id: how its cluster rate limits stand, unless nothing is spent of them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rule_usage: BTreeMap<String, Vec<Usage>>,
    /// By rule id: how its adaptive limit stands.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rule_adaptation: BTreeMap<String, Adaptation>,
    /// Whether it has decided for a gateway, whose calls those limits cannot count. It is only sent
    /// with them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub serves_gateway: bool,
    /// Records of refusals that have changed. They may be from earlier seconds.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "bounded")]
    pub refusals: Vec<RefusalRecord>,
    /// Every call on the machine, once, whether or not a rule matched it. A call that a monitor
    /// would have refused counts as admitted, and `would_refuse` is always 0.
    pub calls: Counts,
    /// How all of the machine's calls were answered.
    pub answers: Answers,
    /// The busiest routes, named as in `GET /products/{id}`. The path is a valid pattern.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Busy>,
    /// The busiest methods, named by their interface, a space, and their own name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub methods: Vec<Busy>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<Busy>,
    /// The busiest clients: an IPv4 address, or an IPv6 network such as `2001:db8::/64`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<Busy>,
    /// Who calls what: a caller, a space, and one of its routes or methods.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caller_flows: Vec<Busy>,
    /// The same for clients, as in `203.0.113.7 GET /search`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub client_flows: Vec<Busy>,
    /// The calls whose client has an address.
    #[serde(skip_serializing_if = "super::is_zero")]
    pub addressed: u64,
    /// Of those, the ones whose forwarding headers name another client, and were not believed.
    #[serde(skip_serializing_if = "super::is_zero")]
    pub forwarded: u64,
    /// Some of the addresses that sent them, each with how many.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub forwarders: BTreeMap<String, u64>,
    /// The service's memory, if it is measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_mb: Option<f64>,
    /// The service's CPU over the last second, if it is measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_percent: Option<f64>,
}

/// Reads no more than an agent can send, since a record can take a hundred times its text.
fn bounded<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<RefusalRecord>, D::Error> {
    struct Records;

    impl<'de> Visitor<'de> for Records {
        type Value = Vec<RefusalRecord>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list of records")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut records = Vec::new();
            while records.len() < MAX_REFUSAL_RECORDS {
                let Some(record) = list.next_element()? else { return Ok(records) };
                records.push(record);
            }
            IgnoredAny.visit_seq(list).map(|_| records)
        }
    }

    list.deserialize_seq(Records)
}

/// A second by the agent's monotonic clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tick {
    /// Its number, from 0 at the start of the process.
    pub second: u32,
    /// The time since second 0 began, when the message was written.
    pub uptime_ms: u64,
    /// Whether the agent stops with it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_last: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Calls that the rule matched, had no objection to, and that went ahead.
    pub admitted: u64,
    pub refused: u64,
    /// Calls that it would have refused, were it not a monitor.
    pub would_refuse: u64,
}

/// How calls were answered. Those whose end the agent never learns of are not here.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answers {
    pub calls: u64,
    /// Those that failed, or got a 5xx other than 501 and 505.
    pub errors: u64,
    /// The sum of their times, from going ahead to the start of the answer, in microseconds.
    pub micros: u64,
}

/// How an adaptive limit stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Adaptation {
    /// How many calls it allows at once. None while the service keeps up, and for a monitor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    /// The mean of the calls in flight that count towards the limit.
    pub in_flight: f64,
    /// The calls that went ahead and were not lost, counted as their answers begin.
    pub admitted: ByPriority,
    /// The calls that it refused or that left while they waited, and those that went ahead but
    /// whose callers left with no answer after half a second or more.
    pub lost: ByPriority,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ByPriority {
    pub critical: u64,
    pub high: u64,
    pub normal: u64,
    pub low: u64,
}

impl ByPriority {
    /// Highest first, each with the name that a rule gives it.
    pub fn named(self) -> [(&'static str, u64); 4] {
        let Self { critical, high, normal, low } = self;
        [("critical", critical), ("high", high), ("normal", normal), ("low", low)]
    }
}

/// One of the busiest routes, methods, callers, clients or values.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Busy {
    /// What is busy. It comes from clients, so it is only ever text.
    pub name: String,
    /// All of its calls.
    pub calls: u64,
    /// Those that were refused or, for a monitor's values, would have been.
    pub refused: u64,
}

/// Field by field, saturating.
macro_rules! arithmetic {
    ($name:ident { $($field:ident),* }) => {
        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = Self { $($field: self.$field.saturating_add(other.$field)),* };
            }
        }

        impl Sub for $name {
            type Output = Self;

            fn sub(self, earlier: Self) -> Self {
                Self { $($field: self.$field.saturating_sub(earlier.$field)),* }
            }
        }
    };
}

arithmetic!(Counts { admitted, refused, would_refuse });
arithmetic!(ByPriority { critical, high, normal, low });
arithmetic!(Answers { calls, errors, micros });
