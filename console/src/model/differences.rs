//! What differs between two maps.

use std::collections::BTreeMap;

/// The keys that were removed, and then those that were added or changed, each with its old and
/// new value.
pub(crate) fn differences<'a, K: Ord, V>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
    same: fn(&V, &V) -> bool,
) -> Vec<(&'a K, Option<&'a V>, Option<&'a V>)> {
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let changed = new.iter().filter(|(key, new)| !old.get(*key).is_some_and(|old| same(old, new)));
    let keys = removed.chain(changed.map(|(key, _)| key));
    keys.map(|key| (key, old.get(key), new.get(key))).collect()
}
