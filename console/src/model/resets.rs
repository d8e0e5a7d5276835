//! The `per` values of an app that have been reset.
//!
//! A reset deletes nothing. It gives the value a new key, and the old counts run out unused. So it
//! has to be kept: without it, the value is back under its first key.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tidegate_shared::digest::KeyDigest;
use tidegate_shared::protocol;
use tidegate_shared::rule::{Limit, Rate, Rule};

use super::differences::differences;
use super::error::{Error, Result};

/// So many digests add under 0.5 MiB to a snapshot.
const MAX_RESETS: usize = 10_000;
/// For windows that count in steps, and for machines that hear of a reset late.
const MARGIN: Duration = Duration::from_secs(3_600);

/// By rule id. They are apart from the rule, whose edits, undos and version never touch them.
/// Copies share all but the rule that was reset.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Resets(Arc<BTreeMap<String, Arc<OfRule>>>);

type OfRule = BTreeMap<KeyDigest, Reset>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Reset {
    pub salt: u64,
    pub made_at: Timestamp,
    /// When all that it put out of reach has run out, by the rule as it was.
    pub needed_until: Timestamp,
}

impl Resets {
    /// A rule's, as agents get them.
    pub fn of(&self, id: &str) -> Arc<protocol::Resets> {
        let resets = self.0.get(id).into_iter().flat_map(|it| it.iter());
        Arc::new(resets.map(|(digest, reset)| (*digest, reset.salt)).collect())
    }

    pub fn get(&self, id: &str, digest: KeyDigest) -> Option<&Reset> {
        self.0.get(id)?.get(&digest)
    }

    pub fn insert(&mut self, id: &str, digest: KeyDigest, reset: Reset) {
        let of_rule = Arc::make_mut(&mut self.0).entry(id.to_owned()).or_default();
        Arc::make_mut(of_rule).insert(digest, reset);
    }

    /// Gives one value's `digests` a new salt. `lasts` says how long a count or ban of a rule can
    /// last. After an error, drop this copy.
    pub fn add(
        &mut self,
        id: &str,
        digests: &BTreeSet<KeyDigest>,
        now: Timestamp,
        lasts: impl Fn(&str) -> Duration,
    ) -> Result<()> {
        let (salt, until) = (rand::random_range(1..=u64::MAX), after(now, lasts(id)));
        for &digest in digests {
            let needed_until = self.get(id, digest).map_or(until, |it| it.needed_until.max(until));
            self.insert(id, digest, Reset { salt, made_at: now, needed_until });
        }
        self.make_room(now, lasts)
    }

    /// Each row that `self` adds or changes, or drops, and so has None.
    pub fn changes_since<'a>(
        &'a self,
        old: &'a Self,
    ) -> Vec<(&'a str, KeyDigest, Option<&'a Reset>)> {
        static NONE: OfRule = BTreeMap::new();
        let mut changes = Vec::new();
        if Arc::ptr_eq(&old.0, &self.0) {
            return changes;
        }
        for (id, old, new) in differences(&old.0, &self.0, Arc::ptr_eq) {
            let [old, new] = [old, new].map(|it| it.map_or(&NONE, Arc::as_ref));
            let rows = differences(old, new, PartialEq::eq).into_iter();
            changes.extend(rows.map(|(digest, _, reset)| (id.as_str(), *digest, reset)));
        }
        changes
    }

    /// Drops the oldest of those that can bring no count or ban back.
    fn make_room(&mut self, now: Timestamp, lasts: impl Fn(&str) -> Duration) -> Result<()> {
        let held: usize = self.0.values().map(|of_rule| of_rule.len()).sum();
        let Some(excess @ 1..) = held.checked_sub(MAX_RESETS) else { return Ok(()) };
        let (resets, mut spare) = (self.0.clone(), Vec::new());
        for (id, of_rule) in &*resets {
            let lasts = lasts(id);
            let is_spare = |it: &Reset| it.needed_until.max(after(it.made_at, lasts)) < now;
            let old = of_rule.iter().filter(|(_, reset)| is_spare(reset));
            spare.extend(old.map(|(digest, reset)| (reset.made_at, id, digest)));
        }
        if spare.len() < excess {
            let why = "Nothing was reset. An app keeps at most 10,000 resets, and all of this \
                       app's still hold back a count or a ban. Try again once the oldest is older \
                       than its rule's period and ban, or give this value an override.";
            return Err(Error::Conflict(why.to_owned()));
        }
        spare.select_nth_unstable(excess - 1);
        let rules = Arc::make_mut(&mut self.0);
        for (_, id, digest) in &spare[..excess] {
            rules.get_mut(*id).map(|of_rule| Arc::make_mut(of_rule).remove(digest));
        }
        rules.retain(|_, of_rule| !of_rule.is_empty());
        Ok(())
    }
}

/// The limits that count each value apart, and that a reset therefore reaches.
pub(crate) fn rates_per_value(rule: &Rule) -> impl Iterator<Item = &Rate> {
    rule.limits.iter().filter_map(Limit::rate).filter(|rate| rate.per.is_some())
}

/// The longest that a value's count or ban can last under a rule.
pub(crate) fn longest_memory(rule: &Rule) -> Duration {
    let of_rate = |rate: &Rate| {
        // A calendar's window is longer when the clocks change in it, or are set back.
        let windows = if rate.calendar.is_some() { 2 } else { 1 };
        let periods = rate.burst.map_or(windows, |burst| burst.div_ceil(rate.threshold.max(1)));
        Duration::from_millis(rate.period().length_ms().saturating_mul(periods).max(rate.ban_ms))
    };
    rates_per_value(rule).map(of_rate).max().unwrap_or_default()
}

fn after(time: Timestamp, lasts: Duration) -> Timestamp {
    // A bucket can take longer to refill than a timestamp reaches.
    time + (lasts + MARGIN).min(Duration::from_secs(100 * 366 * 86_400))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    fn day(number: u32) -> Timestamp {
        Timestamp::UNIX_EPOCH + DAY * number
    }

    fn add(resets: &mut Resets, id: &str, digest: u64, at: u32, lasts: [u32; 2]) -> Result<()> {
        let lasts = |id: &str| DAY * lasts[usize::from(id == "login")];
        resets.add(id, &[KeyDigest(digest)].into(), day(at), lasts)
    }

    /// The rule `quota` remembers for 31 days, and `login` for one.
    fn full() -> Resets {
        let mut resets = Resets::default();
        for digest in 2..MAX_RESETS as u64 {
            add(&mut resets, "quota", digest, 0, [31, 1]).unwrap();
        }
        add(&mut resets, "login", 1, 1, [31, 1]).unwrap();
        add(&mut resets, "login", 0, 2, [31, 1]).unwrap();
        resets
    }

    #[test]
    fn a_full_app_drops_its_oldest_reset_that_holds_nothing_back() {
        let old = full();
        let mut new = old.clone();
        add(&mut new, "quota", 0, 10, [31, 1]).unwrap();
        let changes = new.changes_since(&old).into_iter();
        let changes = Vec::from_iter(changes.map(|(id, digest, it)| (id, digest.0, it.is_some())));
        assert_eq!(changes, [("login", 1, false), ("quota", 0, true)]);
    }

    #[test]
    fn a_full_app_refuses_while_each_reset_is_needed_by_its_rule_as_it_was_or_is() {
        assert!(add(&mut full(), "quota", 0, 2, [31, 1]).is_err());
        assert!(add(&mut full(), "quota", 0, 2, [0, 0]).is_err());
        assert!(add(&mut full(), "quota", 0, 10, [31, 30]).is_err());
    }

    #[test]
    fn a_second_reset_draws_a_new_salt_takes_no_more_room_and_leaves_other_rules_shared() {
        let old = full();
        let mut new = old.clone();
        add(&mut new, "login", 0, 2, [31, 1]).unwrap();
        assert_ne!(old.of("login")[&KeyDigest(0)], new.of("login")[&KeyDigest(0)]);
        assert_eq!(new.changes_since(&old).len(), 1);
        assert!(Arc::ptr_eq(&old.0["quota"], &new.0["quota"]));
    }

    #[test]
    fn a_rule_remembers_for_its_period_its_ban_or_its_buckets_refill() {
        for (mut limit, days) in [
            (json!({"period_ms": 86_400_000}), 1),
            (json!({"ban_ms": 3 * 86_400_000}), 3),
            (json!({"period_ms": 86_400_000, "algorithm": "token_bucket", "burst": 45}), 5),
        ] {
            (limit["kind"], limit["threshold"]) = ("rate".into(), 10.into());
            limit["per"] = json!({"key": "ip"});
            let rule =
                json!({"name": "a", "type": "web", "targets": [{"path": "/"}], "limits": [limit]});
            assert_eq!(longest_memory(&Rule::from_json(&rule).unwrap()), DAY * days);
        }
    }
}
