//! A search of refusals, as it is typed. No error quotes a value.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tidegate_shared::protocol::Reference;
use tidegate_shared::rule::{MAX_TYPED_BYTES, typed_address};
use utoipa::ToSchema;

use crate::model::error::{Error, Result};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 500;

/// All that is given must hold. With nothing, it asks for the latest.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RefusalSearch {
    /// The `X-Tidegate-Ref` of a refusal.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// A value of a `per` key. `|` joins a combination.
    #[serde(deserialize_with = "secret")]
    pub value: Option<String>,
    /// A client's address. An IPv6 address stands for its /64.
    #[serde(deserialize_with = "secret")]
    pub ip: Option<String>,
    pub rule_id: Option<String>,
    #[schema(format = DateTime)]
    pub from: Option<String>,
    #[schema(format = DateTime)]
    pub to: Option<String>,
    /// The `next` of the previous page.
    pub before: Option<String>,
    /// By default, 100.
    #[schema(minimum = 1, maximum = 500)]
    pub limit: Option<usize>,
}

/// A search that is sound.
pub(crate) struct Question {
    pub(super) reference: Option<Reference>,
    pub(super) value: Option<String>,
    pub(super) ip: Option<IpAddr>,
    pub(super) rule_id: Option<String>,
    pub(super) from: Option<i64>,
    pub(super) to: Option<i64>,
    pub(super) before: Option<(i64, i64)>,
    pub(super) limit: usize,
}

impl RefusalSearch {
    pub fn check(self) -> Result<Question> {
        let question = Question {
            reference: read("ref", self.reference, str::parse)?,
            value: read("value", self.value, value)?,
            ip: read("ip", self.ip, address)?,
            rule_id: read("rule_id", self.rule_id, rule_id)?,
            from: read("from", self.from, time)?,
            to: read("to", self.to, time)?,
            before: read("before", self.before, position)?,
            limit: self.limit.unwrap_or(DEFAULT_LIMIT),
        };
        if question.from.zip(question.to).is_some_and(|(from, to)| from > to) {
            return Err(Error::invalid("from", "must not be after to"));
        }
        if !(1..=MAX_LIMIT).contains(&question.limit) {
            return Err(Error::invalid("limit", format!("must be from 1 to {MAX_LIMIT}")));
        }
        Ok(question)
    }
}

impl Question {
    /// What it names of a client, if anything.
    pub fn by(&self) -> Option<&'static str> {
        match (&self.value, self.ip) {
            (Some(_), Some(_)) => Some("value and address"),
            (Some(_), None) => Some("value"),
            (None, address) => address.map(|_| "address"),
        }
    }
}

/// serde's own error would quote it.
fn secret<'de, D: Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(field)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        _ => Err(serde::de::Error::custom("must be a string; put it in quotes")),
    }
}

fn read<T>(
    field: &str,
    text: Option<String>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    text.map(|text| parse(text.trim()).map_err(|why| Error::invalid(field, why))).transpose()
}

fn value(text: &str) -> Result<String, String> {
    match text {
        "" => Err("is empty; give the client's value, or leave the field out".to_owned()),
        _ if text.len() > MAX_TYPED_BYTES => {
            Err(format!("is longer than {} KiB", MAX_TYPED_BYTES >> 10))
        }
        _ if text.starts_with("sha256:") => Err("is a hash; give the value itself".to_owned()),
        _ => Ok(text.to_owned()),
    }
}

fn address(text: &str) -> Result<IpAddr, String> {
    typed_address(text)
        .ok_or_else(|| "must be one IP address, such as 203.0.113.7 or 2001:db8::1".to_owned())
}

fn rule_id(text: &str) -> Result<String, String> {
    match text.len() {
        1..=1_000 if !text.contains(char::is_control) => Ok(text.to_owned()),
        _ => Err("must be a rule's id, or be left out".to_owned()),
    }
}

fn time(text: &str) -> Result<i64, String> {
    (text.parse().map(Timestamp::as_millisecond))
        .map_err(|_| "must be a date and time, such as 2030-01-31T14:03:00Z".to_owned())
}

fn position(text: &str) -> Result<(i64, i64), String> {
    let read = |(at, number): (&str, &str)| at.parse().ok().zip(number.parse().ok());
    text.split_once('-').and_then(read).ok_or("must be the `next` of an earlier answer".to_owned())
}
