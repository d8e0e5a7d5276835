//! The values that keys have in a call.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv6Addr};

use serde_json::Value;
use smallvec::SmallVec;

/// One value of a key.
#[derive(Debug, Clone, PartialEq, Hash)]
pub(crate) enum Field<'a> {
    Text(Cow<'a, str>),
    Address(IpAddr),
    /// It is in a body that cannot be read, so it could be anything.
    Unknown,
}

pub(crate) type Fields<'a> = SmallVec<[Field<'a>; 1]>;

impl Field<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Address(ip) => Cow::Owned(ip.to_string()),
            Self::Unknown => Cow::Borrowed(""),
        }
    }

    /// The value that a budget or a ranking knows it by.
    pub fn counted(self) -> Self {
        match self {
            Self::Address(ip) => Self::Address(client_of(ip)),
            text => text,
        }
    }

    pub fn address(&self) -> Option<IpAddr> {
        match self {
            Self::Text(text) => text.trim().parse().ok().map(|ip: IpAddr| ip.to_canonical()),
            Self::Address(ip) => Some(*ip),
            Self::Unknown => None,
        }
    }
}

/// The address that a client is counted under: itself, or for IPv6 its /64.
pub(crate) fn client_of(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() & (u128::MAX << 64)).into(),
        ip => ip,
    }
}

/// A JSON value as text, so that `42`, `42.0` and `"42"` are equal.
pub(crate) fn text_of(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => Cow::Borrowed(text),
        Value::Number(number) if number.is_f64() => {
            number.as_f64().unwrap_or_default().to_string().into()
        }
        value => value.to_string().into(),
    }
}

pub(super) fn follow<'v>(start: &'v Value, fields: &[String]) -> Option<&'v Value> {
    let found = fields.iter().try_fold(start, |value, field| match value {
        Value::Array(items) => item(items, field.parse().ok()?),
        value => value.get(field),
    });
    found.filter(|value| !value.is_null())
}

pub(super) fn item(items: &[Value], index: i64) -> Option<&Value> {
    let from_start = if index < 0 { items.len() as i64 + index } else { index };
    items.get(usize::try_from(from_start).ok()?)
}

pub(super) fn texts<'a>(values: impl IntoIterator<Item = impl Into<Cow<'a, str>>>) -> Fields<'a> {
    values.into_iter().map(|text| Field::Text(text.into())).collect()
}
