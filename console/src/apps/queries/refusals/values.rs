//! The digests that a typed value may have, under the app's limits of today and of the last week.

use std::collections::{BTreeMap, HashMap};

use tidegate_shared::digest::{AppKey, KeyDigest};
use tidegate_shared::rule::{Key, Limit, Missing, Per, Place, Rule, typed_address};

use crate::database::history::Candidate;

const MAX_KEYS: usize = 8;

/// `rules` are by id.
pub(super) fn candidates<'a>(
    text: &str,
    key: &AppKey,
    rules: impl IntoIterator<Item = (&'a str, &'a Rule)>,
) -> Vec<Candidate> {
    let mut all = BTreeMap::<KeyDigest, Candidate>::new();
    // A rule may be gone, so these need none.
    let anywhere = Place::Method { interface: String::new(), method: String::new() };
    for keys in shapes(text) {
        for ignore_case in [false, true] {
            let Ok(typed) = plain_per(keys.clone(), ignore_case).typed(text, &anywhere) else {
                continue;
            };
            let candidate = all.entry(typed.digest(key)).or_default();
            candidate.is_exact |= !ignore_case;
            candidate.if_case_is_ignored |= ignore_case;
        }
    }
    // Some keys, such as a host, have more spellings. Most rules share theirs with others.
    let mut known = HashMap::new();
    for (id, rule) in rules {
        for per in rule.limits.iter().filter_map(Limit::per) {
            let keys = Vec::from_iter(per.key.iter().map(Key::to_string));
            let places = rule.targets.iter().map(|it| (path_is_exact(&it.place), &it.place));
            for (kind, place) in BTreeMap::from_iter(places) {
                let spell = || Some(per.typed(text, place).ok()?.digest(key));
                let known = known.entry((keys.clone(), per.ignore_case, kind));
                let Some(digest) = *known.or_insert_with(spell) else { continue };
                let Candidate { is_exact, rule_ids, .. } = all.entry(digest).or_default();
                if !*is_exact && rule_ids.last().is_none_or(|last| last != id) {
                    rule_ids.push(id.to_owned());
                }
            }
        }
    }
    all.into_iter().map(|(digest, candidate)| Candidate { digest, ..candidate }).collect()
}

/// Why no limit of the rule can read the value, if it has a `per` at all.
pub(super) fn misfit(text: &str, rule: &Rule) -> Option<String> {
    let place = &rule.targets.first()?.place;
    let errors = rule.limits.iter().filter_map(Limit::per).map(|per| per.typed(text, place).err());
    errors.collect::<Option<Vec<_>>>()?.into_iter().next()
}

/// The lists of keys that the text could be a value of. Any key but `ip` is counted as text.
fn shapes(text: &str) -> impl Iterator<Item = Vec<Key>> {
    (1..=text.splitn(MAX_KEYS, '|').count()).flat_map(|count| {
        let is_ip = |part: &str| typed_address(part.trim()).is_some();
        let keys = text.splitn(count, '|').map(|it| if is_ip(it) { Key::Ip } else { Key::Caller });
        [keys.collect(), vec![Key::Caller; count]]
    })
}

fn plain_per(key: Vec<Key>, ignore_case: bool) -> Per {
    let (overrides, missing) = (BTreeMap::new(), Missing::Shared);
    Per { key, overrides, missing, max_keys: None, show_values: false, ignore_case }
}

/// All that spelling needs to know of a place.
fn path_is_exact(place: &Place) -> Option<bool> {
    match place {
        Place::Web { case_sensitive, .. } => Some(*case_sensitive),
        Place::Method { .. } => None,
    }
}
