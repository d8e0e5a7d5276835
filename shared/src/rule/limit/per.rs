//! The `per` option: a budget for each value of a key.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::options::Scope;
use crate::call::{Field, Key, Place, client_of, fold, trimmed};
use crate::rule::fields::declare::*;
use crate::rule::read::{MAX_WHOLE, Node, words};
use crate::rule::wording::some_of;

/// With a number, this stands for a hashed override that the reader may not see.
pub const HIDDEN_OVERRIDE: &str = "sha256:hidden-";

fields! {
    /// A budget for each value of a key.
    pub struct Per {
        /// One key, or several for a budget for each combination.
        key: Vec<Key> as "Separately for each" = one_or_list(8, key()).then(remember).required()
            .hint("Several keys count each combination."),
        /// Thresholds for chosen values. | joins a combination, and sha256:HEX hides a value.
        overrides: BTreeMap<String, u64> as "Overrides" =
            ValueReader::new(ValueType::Overrides, overrides).or_default()
                .example("e.g. 10.0.0.9 = 500")
                .hint("One VALUE = NUMBER a line. Join a combination with |. Write sha256:HEX to \
                       keep a secret out of the rule."),
        /// What becomes of a call without the key.
        missing: Missing as "Calls without the key" = word(Missing::in_form).or_default(),
        /// The most values that are counted exactly. Without it, as many as the agent has room for.
        max_keys: Option<u64> as "Most values tracked" = whole(1..=1_000_000).optional()
            .example("No limit of its own"),
        /// Whether the console may see values that could be secrets.
        show_values: bool as "Show the busiest values unmasked" = flag().or(false)
            .hint("Values of headers, cookies, queries and arguments can be secrets, so agents \
                   mask them otherwise."),
        /// Whether values that differ only in letter case share a budget.
        ignore_case: bool as "Ignore letter case" = flag().or(false)
            .hint("Kim@ and kim@ then share a budget, as they share an account."),
    }
    form: [row([key, missing, max_keys, overrides, ignore_case, show_values])],
    read_first: [key, overrides, missing, show_values],
}

words! {
    /// What becomes of a call without the key.
    pub enum Missing {
        Shared = "shared",
        Skip = "skip",
        Refuse = "refuse",
    }
}

impl Missing {
    fn in_form(self) -> Alternative {
        label(match self {
            Self::Shared => "Share one budget",
            Self::Skip => "Skip this limit",
            Self::Refuse => "Are refused",
        })
    }
}

pub(super) fn per() -> TypedField<Option<Per>> {
    object().optional().topic("by address, API key, caller or any other key")
}

/// How a `per` spells a call's value, so that all spellings of it share a budget.
#[derive(Clone, Copy)]
pub(crate) struct Spelling {
    ignores_case: bool,
    /// `HEAD` is counted as `GET`, unless an override tells them apart.
    keeps_head: bool,
}

impl Spelling {
    /// `folds_path` says whether the target that the call matched ignores the case of its path.
    #[inline]
    pub fn counted<'v>(
        self,
        key: &Key,
        value: &'v Field,
        place: &Place,
        folds_path: bool,
    ) -> Field<'v> {
        let text = match value {
            Field::Address(ip) => return Field::Address(client_of(*ip)),
            Field::Number(_) | Field::Unknown(_) => return value.borrowed(),
            Field::Text(text) => trimmed(text),
        };
        let is_head = *key == Key::Method && place.ignores_case(key) && text == "HEAD";
        let text = if is_head && !self.keeps_head { "GET" } else { text };
        let is_path = matches!(key, Key::Path | Key::Segment(_));
        Field::Text(match self.ignores_case {
            // The round trip also joins `ß` with `ss`, and `ſ` with `s`.
            true if !text.is_ascii() => text.to_lowercase().to_uppercase().to_lowercase().into(),
            ignores_case => fold(text, ignores_case || (is_path && folds_path)),
        })
    }
}

impl Per {
    pub(crate) fn of(key: &Key) -> Self {
        Self { key: vec![key.clone()], ..Self::defaults() }
    }

    /// Whether a cluster budget's key stands for the same value under both, within one rule.
    pub fn reads_alike(&self, other: &Self) -> bool {
        (&self.key, self.ignore_case) == (&other.key, other.ignore_case)
    }

    pub(crate) fn spelling(&self) -> Spelling {
        let names_head =
            |value: &String| value.split('|').any(|it| it.eq_ignore_ascii_case("HEAD"));
        let keeps_head = self.key.contains(&Key::Method) && self.overrides.keys().any(names_head);
        Spelling { ignores_case: self.ignore_case, keeps_head }
    }

    pub(super) fn in_words(&self) -> String {
        let Self { key, overrides, missing, max_keys: _, show_values: _, ignore_case } = self;
        let keys = key.iter().map(|key| match key {
            Key::Ip => "client IP".to_owned(),
            key => key.to_string(),
        });
        let mut notes = Vec::new();
        notes.extend(ignore_case.then(|| "ignoring case".to_owned()));
        match overrides.len() {
            0 => {}
            1 => notes.push("1 override".to_owned()),
            count => notes.push(format!("{count} overrides")),
        }
        match missing {
            Missing::Shared => {}
            Missing::Skip => notes.push("calls without it are exempt".to_owned()),
            Missing::Refuse => notes.push("calls without it are refused".to_owned()),
        }
        let notes =
            if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
        format!(" for each {}{notes}", some_of(keys, "and"))
    }
}

pub(super) fn budget_in_words(per: Option<&Per>, scope: Scope) -> String {
    let each = per.map(Per::in_words).unwrap_or_default();
    match scope {
        Scope::Machine => each + " on each machine",
        Scope::Cluster => each + " across all machines",
    }
}

fn remember(keys: Vec<Key>, _: &Node, context: &LimitContext) -> Option<Vec<Key>> {
    Some(context.per_keys.get_or_init(|| keys).clone())
}

fn overrides(node: &Node, context: &LimitContext) -> Option<BTreeMap<String, u64>> {
    let keys = context.per_keys.get()?;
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
    if value.starts_with(HIDDEN_OVERRIDE) {
        return Err("is what a viewer sees in place of a hash; get the rule as an operator");
    }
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
