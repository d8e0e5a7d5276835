//! One machine's recent traffic, which is kept only in memory.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use tidegate_shared::protocol::{Answers, Counts};

use super::series::{FINE_SECONDS, HOUR, MACHINE_LISTS, MACHINE_RULES, MACHINES, Series, Step};
use super::{Heard, Lists};
use crate::model::{AdaptationSums, Sample};

/// How late an agent's once-a-second message may be.
const JITTER_MS: i64 = 500;

pub(crate) struct MachineTraffic {
    pub lists: Series<Lists>,
    pub(super) heard: Heard,
    whole: Series<Sample>,
    rules: Series<ByRule>,
    /// The second that the latest message counted for, and the millisecond at which it came.
    last_message: (i64, i64),
}

/// In the order of a hash of each rule's id, which takes less room than the id.
#[derive(Default)]
struct ByRule {
    calls: Vec<(u64, (Counts, Answers))>,
    adaptation: Vec<(u64, AdaptationSums)>,
}

impl Default for MachineTraffic {
    fn default() -> Self {
        Self {
            lists: Series::new(&MACHINE_LISTS, FINE_SECONDS, 0),
            heard: Heard::default(),
            whole: Series::new(&MACHINES, FINE_SECONDS, HOUR),
            rules: Series::new(&MACHINE_RULES, FINE_SECONDS, HOUR),
            last_message: (0, 0),
        }
    }
}

impl MachineTraffic {
    /// The second that a message counts for, if it does not say.
    pub(super) fn second_of_arrival(&self, now: Timestamp) -> i64 {
        second_after(self.last_message.0, now.as_millisecond())
    }

    pub(super) fn on_message(&mut self, second: i64, now: Timestamp) {
        self.last_message = (second, now.as_millisecond());
        self.heard.add(second);
    }

    pub(super) fn record(
        &mut self,
        second: i64,
        whole: &Sample,
        rules: &[(&str, Sample)],
        lists: &Lists,
    ) {
        let calls = rules.iter().map(|(id, it)| (key(id), (it.counts, it.answers))).collect();
        let adaptation =
            rules.iter().filter_map(|(id, it)| it.adaptation.as_ref().map(|it| (key(id), **it)));
        self.rules.add(second, &ByRule { calls, adaptation: adaptation.collect() });
        self.whole.add(second, whole);
        self.lists.add(second, lists);
    }

    /// Says whether anything is left.
    pub(super) fn sweep(&mut self, now: i64) -> bool {
        self.lists.sweep(now);
        self.heard.forget_before(now - HOUR);
        self.rules.sweep(now) | self.whole.sweep(now) | self.heard.end().is_some()
    }

    /// Visits the steps that begin at `from` or later, of one rule's calls or of all calls.
    pub(super) fn each(&self, rule: Option<&str>, from: i64, mut visit: impl FnMut(i64, &Sample)) {
        match rule.map(key) {
            None => (self.whole.steps().rev().take_while(|(at, _)| *at >= from))
                .for_each(|(at, sample)| visit(*at, sample)),
            Some(key) => (self.rules.steps().rev().take_while(|(at, _)| *at >= from))
                .filter_map(|(at, rules)| Some((*at, rules.get(key)?)))
                .for_each(|(at, sample)| visit(at, &sample)),
        }
    }

    /// The sum of the steps that begin at `from` or later.
    pub fn sum_from(&self, rule: Option<&str>, from: i64) -> Sample {
        let mut sum = Sample::default();
        self.each(rule, from, |_, sample| sum.merge(sample));
        sum
    }

    pub fn was_heard(&self, seconds: std::ops::Range<i64>) -> bool {
        self.heard.count(seconds) > 0
    }

    /// Whether its latest second has only just ended.
    pub(super) fn is_current(&self, now: Timestamp) -> bool {
        self.heard.end().is_some_and(|end| end >= now.as_second() - 2)
    }

    pub(super) fn latest(&self, rule: Option<&str>, now: Timestamp) -> Option<Sample> {
        let (second, at) = self.last_message;
        if now.as_millisecond() - at > 2_000 + JITTER_MS {
            return Some(Sample::default());
        }
        (self.complete_since(rule, 1) <= second).then(|| self.sum_from(rule, second))
    }

    pub(super) fn complete_since(&self, rule: Option<&str>, step: i64) -> i64 {
        rule.map_or(self.whole.complete_since(step), |_| self.rules.complete_since(step))
    }
}

impl ByRule {
    fn get(&self, key: u64) -> Option<Sample> {
        let (counts, answers) = find(&self.calls, key)?;
        let adaptation = find(&self.adaptation, key).map(Box::new);
        Some(Sample { adaptation, ..Sample::new(counts, answers) })
    }
}

impl Step for ByRule {
    fn merge(&mut self, other: &Self) {
        merge(&mut self.calls, &other.calls, |kept, (counts, answers)| {
            kept.0 += counts;
            kept.1 += answers;
        });
        merge(&mut self.adaptation, &other.adaptation, |kept, sums| *kept += sums);
    }

    fn heap_bytes(&self) -> usize {
        size_of_val(self.calls.as_slice()) + size_of_val(self.adaptation.as_slice())
    }
}

fn find<T: Copy>(list: &[(u64, T)], key: u64) -> Option<T> {
    Some(list[list.binary_search_by_key(&key, |(key, _)| *key).ok()?].1)
}

fn merge<T: Copy>(list: &mut Vec<(u64, T)>, other: &[(u64, T)], add: impl Fn(&mut T, T)) {
    list.extend(other);
    list.sort_by_key(|(key, _)| *key);
    list.dedup_by(|(key, value), kept| {
        if *key == kept.0 {
            add(&mut kept.1, *value);
        }
        *key == kept.0
    });
    list.shrink_to_fit();
}

fn key(id: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}

/// A message that just misses its second still counts for it. Otherwise an agent that reports near
/// the turn of a second would draw a comb of empty and doubled ones.
fn second_after(last: i64, now_ms: i64) -> i64 {
    let second = now_ms.div_euclid(1_000);
    if second == last + 2 && now_ms.rem_euclid(1_000) < JITTER_MS { last + 1 } else { second }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_around_the_turn_of_a_second_get_one_second_each() {
        let arrivals = [10_999, 12_001, 12_998, 14_020, 15_010, 30_100];
        let seconds = arrivals.iter().scan(0, |last, ms| {
            *last = second_after(*last, *ms);
            Some(*last)
        });
        assert_eq!(Vec::from_iter(seconds), [10, 11, 12, 13, 14, 30]);
    }
}
