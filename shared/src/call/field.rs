//! The values that keys have in a call.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv6Addr};

use indexmap::IndexSet;
use serde_json::Value;
use smallvec::SmallVec;

use super::Fault;

/// The most different values of one key that are kept from a body.
const MAX_KEPT: usize = 1_000;

/// One value of a key.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Field<'a> {
    Text(Cow<'a, str>),
    /// A JSON number, in its plain spelling.
    Number(Cow<'a, str>),
    Address(IpAddr),
    /// It is in a body that cannot be read, so it could be anything.
    Unknown(Fault),
}

pub(crate) type Fields<'a> = SmallVec<[Field<'a>; 1]>;

/// Gathers a key's values from a body, which may repeat it without end.
#[derive(Default)]
pub(super) struct Distinct(IndexSet<Field<'static>>);

impl Distinct {
    pub fn add(&mut self, value: Field<'static>) -> Result<(), Fault> {
        self.0.insert(value);
        if self.0.len() > MAX_KEPT { Err(Fault::TooManyValues) } else { Ok(()) }
    }
}

impl From<Distinct> for Fields<'static> {
    fn from(values: Distinct) -> Self {
        values.0.into_iter().collect()
    }
}

impl Field<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) | Self::Number(text) => Cow::Borrowed(text),
            Self::Address(ip) => Cow::Owned(ip.to_string()),
            Self::Unknown(_) => Cow::Borrowed(""),
        }
    }

    pub fn borrowed(&self) -> Field<'_> {
        match self {
            Self::Text(text) => Field::Text(Cow::Borrowed(text)),
            Self::Number(number) => Field::Number(Cow::Borrowed(number)),
            Self::Address(ip) => Field::Address(*ip),
            Self::Unknown(fault) => Field::Unknown(*fault),
        }
    }

    pub fn fault(&self) -> Option<Fault> {
        if let Self::Unknown(fault) = self { Some(*fault) } else { None }
    }

    pub fn address(&self) -> Option<IpAddr> {
        match self {
            Self::Text(text) => text.trim().parse().ok().map(|ip: IpAddr| ip.to_canonical()),
            Self::Address(ip) => Some(*ip),
            Self::Number(_) | Self::Unknown(_) => None,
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

/// Without all that some language's `trim` removes.
pub(crate) fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}')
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
