//! How much an app may hold, its live canaries included.

use std::collections::BTreeMap;

use tidegate_shared::rule::MAX_APP_REGEX_BYTES;

use crate::model::error::{Error, Result};
use crate::model::{App, StoredRule, Weight};

/// Keeps a snapshot, and an agent's report of its canaries, within one message.
const MAX_JSON_BYTES: usize = 16 << 20;

/// Refuses an app that is too large. `field` takes the blame.
pub(super) fn check(app: &App, field: &str) -> Result<()> {
    let behaviors = app.behaviors.iter();
    let mut json: usize = behaviors.map(|it| serde_json::json!(it).to_string().len()).sum();
    let mut regexes = 0;
    for weight in app.rules.values().map(|stored| weigh(stored)) {
        json += weight.json;
        regexes += weight.regexes;
    }
    let why = if json > MAX_JSON_BYTES {
        "would take the app past 16 MiB of rules, canaries and behaviours; \
             delete or withdraw some"
    } else if regexes > MAX_APP_REGEX_BYTES {
        "would take the app's rules and canaries past 64 MiB of compiled regexes; \
             use fewer, or smaller counts in repetitions such as {100}"
    } else {
        return Ok(());
    };
    Err(Error::invalid(field, why))
}

/// A message holds one version of a rule, so the largest counts. Memory holds every version,
/// except a canary that a newer one is replacing on all its machines.
fn weigh(stored: &StoredRule) -> Weight {
    let mut open = Vec::from_iter(stored.open_canaries());
    let json = open.iter().map(|(_, record)| record.weight.json).fold(stored.bytes, usize::max);
    open.sort_by_key(|(_, record)| record.started_at);
    let latest: BTreeMap<_, _> =
        open.iter().map(|(key, it)| (&key.machine, (&key.token, it.weight.regexes))).collect();
    let canaries: usize = BTreeMap::from_iter(latest.into_values()).values().sum();
    let json = json + stored.settings.by_label.bytes();
    Weight { json, regexes: canaries + stored.rule.as_ref().map_or(0, |rule| rule.regex_bytes()) }
}
