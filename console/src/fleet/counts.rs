//! What each rule has decided on each machine: a total and a present rate, in 80 bytes a pair.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use tidegate_shared::protocol::Counts;

/// Rates are averages over this many of an agent's once-a-second messages.
const RATE_SECONDS: usize = 4;

/// What a rule has decided.
#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    /// Since the console started.
    pub totals: Counts,
    /// Over the last few seconds.
    pub per_second: Rates,
    /// The calls whose bodies it could not read, on all machines together.
    pub unreadable: u64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Rates {
    pub admitted: f64,
    pub refused: f64,
    pub would_refuse: f64,
}

/// An app's counts.
#[derive(Default)]
pub(crate) struct AppCounts {
    /// By id.
    rules: HashMap<String, RuleCounts>,
    /// Each machine's slot in every rule's list, so that no rule holds a copy of its name.
    slots: HashMap<String, usize>,
    /// The slots of forgotten machines.
    vacant: Vec<usize>,
}

#[derive(Default)]
struct RuleCounts {
    totals: Counts,
    unreadable: u64,
    machines: Vec<MachineCounts>,
}

#[derive(Clone, Copy, Default)]
struct MachineCounts {
    totals: Counts,
    /// The three counts of the second `latest`, and of those before it.
    recent: [[u32; 3]; RATE_SECONDS],
    latest: i64,
}

impl AppCounts {
    pub(super) fn add(&mut self, machine: &str, by_rule: BTreeMap<String, Counts>, second: i64) {
        if by_rule.is_empty() {
            return;
        }
        let slot = self.slots.get(machine).copied().unwrap_or_else(|| {
            let slot = self.vacant.pop().unwrap_or(self.slots.len());
            self.slots.insert(machine.to_owned(), slot);
            slot
        });
        for (id, counts) in by_rule {
            let rule = self.rules.entry(id).or_default();
            rule.totals += counts;
            if rule.machines.len() <= slot {
                rule.machines.resize((slot + 1).next_power_of_two(), MachineCounts::default());
            }
            rule.machines[slot].add(counts, second);
        }
    }

    pub(super) fn add_unreadable(&mut self, by_rule: &BTreeMap<String, u64>) {
        for (id, calls) in by_rule {
            if let Some(rule) = self.rules.get_mut(id) {
                rule.unreadable = rule.unreadable.saturating_add(*calls);
            }
        }
    }

    pub(super) fn retain_rules(&mut self, exists: impl Fn(&str) -> bool) {
        self.rules.retain(|id, _| exists(id));
    }

    pub(super) fn forget_machine(&mut self, name: &str) {
        let Some(slot) = self.slots.remove(name) else { return };
        self.vacant.push(slot);
        let held = self.rules.values_mut().filter_map(|rule| rule.machines.get_mut(slot));
        held.for_each(|counts| *counts = MachineCounts::default());
    }

    pub fn of_rule(&self, id: &str) -> Activity {
        let Some(rule) = self.rules.get(id) else { return Activity::default() };
        Activity {
            totals: rule.totals,
            per_second: rates(&rule.machines, Timestamp::now()),
            unreadable: rule.unreadable,
        }
    }

    pub fn on_machine(&self, id: &str, machine: &str) -> Activity {
        let slot = self.slots.get(machine);
        let counts = self.rules.get(id).and_then(|rule| rule.machines.get(*slot?));
        let Some(counts) = counts else { return Activity::default() };
        Activity {
            totals: counts.totals,
            per_second: rates([counts], Timestamp::now()),
            unreadable: 0,
        }
    }
}

impl MachineCounts {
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

fn rates<'a>(machines: impl IntoIterator<Item = &'a MachineCounts>, now: Timestamp) -> Rates {
    let (mut sums, now) = ([0.0; 3], now.as_second());
    for counts in machines.into_iter().flat_map(|machine_counts| machine_counts.in_window(now)) {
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
        let mut machine_counts = MachineCounts::default();
        (100..=105).for_each(|second| machine_counts.add(TEN, second));
        let rate =
            |second| rates([&machine_counts], Timestamp::from_second(second).unwrap()).admitted;
        assert_eq!([105, 106, 107, 109, 111].map(rate), [10.0, 10.0, 10.0, 5.0, 0.0]);
    }

    #[test]
    fn machines_that_decide_nothing_take_no_room_in_a_rule() {
        let mut app = AppCounts::default();
        (0..100).for_each(|machine| app.add(&machine.to_string(), BTreeMap::new(), 1));
        app.add("busy", BTreeMap::from([("rule".to_owned(), TEN)]), 1);
        assert_eq!(app.rules["rule"].machines.len(), 1);
    }

    #[test]
    fn a_new_machine_inherits_no_counts_from_a_forgotten_one() {
        let (mut app, ten) = (AppCounts::default(), || BTreeMap::from([("rule".to_owned(), TEN)]));
        ["old", "kept"].iter().for_each(|machine| app.add(machine, ten(), 1));
        app.forget_machine("old");
        ["new", "newer"].iter().for_each(|machine| app.add(machine, ten(), 2));
        let admitted = |machine| app.on_machine("rule", machine).totals.admitted;
        assert_eq!(["old", "kept", "new", "newer"].map(admitted), [0, 10, 10, 10]);
        assert_eq!(app.of_rule("rule").totals.admitted, 40);
    }
}
