//! The `per` option: a budget for each value of a key.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Serialize, Serializer};

use super::Setting;
use crate::call::client_of;
use crate::rule::Key;
use crate::rule::read::{MAX_WHOLE, Node, Object, is, is_default, words};

const DEFAULT_MAX_KEYS: u64 = 100_000;

/// A budget for each value of a key, or for each combination of several.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Per {
    /// One or more keys.
    #[serde(serialize_with = "one_or_many")]
    pub key: Vec<Key>,
    /// Thresholds for chosen values. A combination is joined by `|`; `sha256:HEX` hides a value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub overrides: BTreeMap<String, u64>,
    /// What becomes of a call without the key.
    #[serde(skip_serializing_if = "is_default")]
    pub missing: Missing,
    /// The most values that are tracked at once.
    #[serde(skip_serializing_if = "is::<DEFAULT_MAX_KEYS>")]
    pub max_keys: u64,
    /// Whether the console may see the busiest values even if they could be secrets.
    #[serde(skip_serializing_if = "is_default")]
    pub show_values: bool,
}

words! {
    /// What becomes of a call without the key.
    pub enum Missing {
        /// All such calls share one budget.
        Shared = "shared",
        /// The limit does not apply.
        Skip = "skip",
        /// The call is refused.
        Refuse = "refuse",
    }
}

impl Per {
    pub(super) fn read(limit: &Object, setting: &Setting, has_threshold: bool) -> Option<Self> {
        limit.optional("per", |node| {
            node.object(|object| {
                let key = object.required("key", |node| match node.value.is_array() {
                    true => node.list(1..=8, |node| setting.key(node)),
                    false => setting.key(node).map(|key| vec![key]),
                });
                let overrides = if has_threshold {
                    object.or_default("overrides", |node| overrides(node, key.as_deref()?))
                } else {
                    object.forbid(
                        "overrides",
                        "has no use in a limit without a threshold; remove it",
                    );
                    BTreeMap::new()
                };
                let missing = object.or_default("missing", |node| node.word());
                let show_values = object.or_default("show_values", |node| node.flag());
                let max_keys = object.optional("max_keys", |node| node.whole(1..=1_000_000));
                Some(Self {
                    key: key?,
                    overrides,
                    missing,
                    max_keys: max_keys.unwrap_or(DEFAULT_MAX_KEYS),
                    show_values,
                })
            })
        })
    }
}

fn overrides(node: &Node, keys: &[Key]) -> Option<BTreeMap<String, u64>> {
    let entries = node.map(|value, node| {
        let value = spell(value, keys).map_or_else(|why| node.fail(why), Some)?;
        Some((value, node.whole(0..=MAX_WHOLE)?))
    })?;
    let mut overrides = BTreeMap::new();
    for (value, threshold) in entries {
        if overrides.insert(value, threshold).is_some_and(|earlier| earlier != threshold) {
            return node
                .fail("gives one value two thresholds; IPv6 addresses in one /64 are one value");
        }
    }
    Some(overrides)
}

/// An override's value, spelt the way that a call's will be.
fn spell(value: &str, keys: &[Key]) -> Result<String, &'static str> {
    if let Some(digest) = value.strip_prefix("sha256:") {
        return match hex::decode(digest).map(|bytes| bytes.len()) {
            Ok(32) => Ok(value.to_ascii_lowercase()),
            _ => Err("needs 64 hexadecimal digits after sha256:"),
        };
    }
    let parts: Vec<&str> = value.splitn(keys.len(), '|').collect();
    if parts.len() != keys.len() {
        return Err("needs a value for each key, joined by |, as in 10.0.0.9|alice");
    }
    let spelt = keys.iter().zip(parts).map(|(key, part)| match key {
        Key::Ip => (part.trim().trim_end_matches("/64").parse::<IpAddr>())
            .map(|ip| client_of(ip).to_string())
            .map_err(|_| "needs an IP address for the key ip; for a network, add a condition"),
        Key::Host => match part.to_ascii_lowercase() {
            host if host.starts_with("sha256:") => Err("needs sha256: in lower case, and alone"),
            host => Ok(host),
        },
        _ => Ok(part.to_owned()),
    });
    Ok(spelt.collect::<Result<Vec<_>, _>>()?.join("|"))
}

fn one_or_many<S: Serializer>(keys: &[Key], serializer: S) -> Result<S::Ok, S::Error> {
    match keys {
        [key] => key.serialize(serializer),
        keys => keys.serialize(serializer),
    }
}
