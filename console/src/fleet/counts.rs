//! What each rule has decided on each machine: a total and a present rate, in 80 bytes a pair.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use tidegate_shared::protocol::Counts;

/// Rates are averages over this many of an agent's once-a-second messages.
const RATE_SECONDS: usize = 4;

/// What a rule has decided.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Activity {
    /// Since the console started.
    pub totals: Counts,
    /// Over the last few seconds.
    pub per_second: Rates,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Rates {
    pub admitted: f64,
    pub refused: f64,
    pub would_refuse: f64,
}

/// An app's counts.
#[derive(Default)]
pub(crate) struct Tally {
    /// By id.
    rules: HashMap<String, RuleTally>,
    /// Each machine's place among a rule's meters, so that no rule holds a copy of its name.
    places: HashMap<String, usize>,
    /// The places of forgotten machines.
    vacant: Vec<usize>,
}

#[derive(Default)]
struct RuleTally {
    totals: Counts,
    meters: Vec<Meter>,
}

#[derive(Clone, Copy, Default)]
struct Meter {
    totals: Counts,
    /// The three counts of the second `latest`, and of those before it.
    recent: [[u32; 3]; RATE_SECONDS],
    latest: i64,
}

impl Tally {
    pub(super) fn add(&mut self, machine: &str, by_rule: BTreeMap<String, Counts>, second: i64) {
        if by_rule.is_empty() {
            return;
        }
        let place = self.places.get(machine).copied().unwrap_or_else(|| {
            let place = self.vacant.pop().unwrap_or(self.places.len());
            self.places.insert(machine.to_owned(), place);
            place
        });
        for (id, counts) in by_rule {
            let rule = self.rules.entry(id).or_default();
            rule.totals += counts;
            if rule.meters.len() <= place {
                rule.meters.resize((place + 1).next_power_of_two(), Meter::default());
            }
            rule.meters[place].add(counts, second);
        }
    }

    pub(super) fn retain_rules(&mut self, exists: impl Fn(&str) -> bool) {
        self.rules.retain(|id, _| exists(id));
    }

    pub(super) fn forget_machine(&mut self, name: &str) {
        let Some(place) = self.places.remove(name) else { return };
        self.vacant.push(place);
        for meter in self.rules.values_mut().filter_map(|rule| rule.meters.get_mut(place)) {
            *meter = Meter::default();
        }
    }

    pub fn of_rule(&self, id: &str) -> Activity {
        let Some(rule) = self.rules.get(id) else { return Activity::default() };
        Activity { totals: rule.totals, per_second: rates(&rule.meters, Timestamp::now()) }
    }

    pub fn on_machine(&self, id: &str, machine: &str) -> Activity {
        let meter = self.rules.get(id).and_then(|rule| rule.meters.get(*self.places.get(machine)?));
        let Some(meter) = meter else { return Activity::default() };
        Activity { totals: meter.totals, per_second: rates([meter], Timestamp::now()) }
    }
}

impl Meter {
    fn add(&mut self, counts: Counts, second: i64) {
        self.totals += counts;
        let passed = (second - self.latest).clamp(0, RATE_SECONDS as i64) as usize;
        self.recent.rotate_right(passed);
        self.recent[..passed].fill([0; 3]);
        self.latest = second;
        let new = [counts.admitted, counts.refused, counts.would_refuse];
        for (held, new) in self.recent[0].iter_mut().zip(new) {
            *held = held.saturating_add(u32::try_from(new).unwrap_or(u32::MAX));
        }
    }

    /// While messages keep coming, the window ends at the latest, so that it holds a steady number
    /// of them whenever it is read.
    fn in_window(&self, now: i64) -> &[[u32; 3]] {
        let missed = (now - 2 - self.latest).clamp(0, RATE_SECONDS as i64) as usize;
        &self.recent[..RATE_SECONDS - missed]
    }
}

fn rates<'a>(meters: impl IntoIterator<Item = &'a Meter>, now: Timestamp) -> Rates {
    let (mut sums, now) = ([0.0; 3], now.as_second());
    for counts in meters.into_iter().flat_map(|meter| meter.in_window(now)) {
        sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += f64::from(*count));
    }
    let [admitted, refused, would_refuse] = sums.map(|sum| sum / RATE_SECONDS as f64);
    Rates { admitted, refused, would_refuse }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN: Counts = Counts { admitted: 10, refused: 0, would_refuse: 0 };

    #[test]
    fn a_steady_rate_reads_steady_between_messages_and_then_falls_to_zero() {
        let mut meter = Meter::default();
        (100..=105).for_each(|second| meter.add(TEN, second));
        let rate = |second| rates([&meter], Timestamp::from_second(second).unwrap()).admitted;
        assert_eq!([105, 106, 107, 109, 111].map(rate), [10.0, 10.0, 10.0, 5.0, 0.0]);
    }

    #[test]
    fn machines_that_decide_nothing_take_no_room_in_a_rule() {
        let mut tally = Tally::default();
        (0..100).for_each(|machine| tally.add(&machine.to_string(), BTreeMap::new(), 1));
        tally.add("busy", BTreeMap::from([("rule".to_owned(), TEN)]), 1);
        assert_eq!(tally.rules["rule"].meters.len(), 1);
    }

    #[test]
    fn a_new_machine_inherits_no_counts_from_a_forgotten_one() {
        let (mut tally, ten) = (Tally::default(), || BTreeMap::from([("rule".to_owned(), TEN)]));
        ["old", "kept"].iter().for_each(|machine| tally.add(machine, ten(), 1));
        tally.forget_machine("old");
        ["new", "newer"].iter().for_each(|machine| tally.add(machine, ten(), 2));
        let admitted = |machine| tally.on_machine("rule", machine).totals.admitted;
        assert_eq!(["old", "kept", "new", "newer"].map(admitted), [0, 10, 10, 10]);
        assert_eq!(tally.of_rule("rule").totals.admitted, 40);
    }
}
