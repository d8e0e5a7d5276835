//! What each rule has decided on each machine: a total and a present rate, in 80 bytes a pair.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use tidegate_shared::protocol::Counts;

use crate::clock;

/// Rates are averages over this many of a machine's latest seconds.
const RATE_SECONDS: usize = 4;
/// A machine whose latest second ended longer ago than this has no rate.
const FRESH_SECONDS: u64 = 3;

/// What a rule has decided.
#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    /// Since the console started.
    pub totals: Counts,
    /// Over the last few seconds.
    pub per_second: Rates,
    /// Whether any machine was heard in them. If not, the rates are unknown.
    pub is_heard: bool,
    /// The calls whose bodies it could not read, on all machines together.
    pub unreadable: u64,
    /// Whether it monitors with an adaptive limit, whose refusals `would_refuse` cannot count.
    pub may_refuse_more: bool,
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
    /// By slot: the machine's latest seconds.
    windows: Vec<Window>,
    /// The same for the machines that have decided nothing yet, and so have no slot.
    idle: HashMap<String, Window>,
}

/// Seconds that were heard in a row, and no more than a rate is over.
#[derive(Clone, Default)]
struct Window(Range<i64>);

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
        let slot = match self.slots.get(machine) {
            Some(slot) => *slot,
            None if by_rule.is_empty() => {
                return self.idle.entry(machine.to_owned()).or_default().add(second);
            }
            None => {
                let slot = self.vacant.pop().unwrap_or(self.slots.len());
                self.slots.insert(machine.to_owned(), slot);
                self.windows.resize(self.windows.len().max(slot + 1), Window::default());
                self.windows[slot] = self.idle.remove(machine).unwrap_or_default();
                slot
            }
        };
        self.windows[slot].add(second);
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
        self.idle.remove(name);
        let Some(slot) = self.slots.remove(name) else { return };
        self.windows[slot] = Window::default();
        self.vacant.push(slot);
        let held = self.rules.values_mut().filter_map(|rule| rule.machines.get_mut(slot));
        held.for_each(|counts| *counts = MachineCounts::default());
    }

    pub fn of_rule(&self, id: &str) -> Activity {
        let (none, now) = (RuleCounts::default(), clock::now().as_second());
        let rule = self.rules.get(id).unwrap_or(&none);
        let is_heard = self.windows.iter().chain(self.idle.values()).any(|it| it.is_fresh(now));
        let per_second = rates(rule.machines.iter().zip(&self.windows), now);
        let RuleCounts { totals, unreadable, .. } = *rule;
        Activity { totals, per_second, is_heard, unreadable, ..Activity::default() }
    }

    pub fn on_machine(&self, id: &str, machine: &str) -> Activity {
        let (slot, now) = (self.slots.get(machine), clock::now().as_second());
        let counts = self.rules.get(id).and_then(|rule| rule.machines.get(*slot?));
        let window = slot.map_or_else(|| self.idle.get(machine), |slot| self.windows.get(*slot));
        let window = window.filter(|window| window.is_fresh(now));
        Activity {
            totals: counts.map(|counts| counts.totals).unwrap_or_default(),
            per_second: rates(counts.zip(window), now),
            is_heard: window.is_some(),
            ..Activity::default()
        }
    }
}

impl Window {
    fn add(&mut self, second: i64) {
        let Range { start, end } = self.0;
        if second == end {
            self.0 = start.max(end + 1 - RATE_SECONDS as i64)..end + 1;
        } else if !(end - RATE_SECONDS as i64..end).contains(&second) {
            self.0 = second..second + 1;
        }
    }

    fn is_fresh(&self, now: i64) -> bool {
        self.0.end.abs_diff(now) <= FRESH_SECONDS
    }
}

impl MachineCounts {
    fn add(&mut self, counts: Counts, second: i64) {
        self.totals += counts;
        if second > self.latest || self.latest - second >= RATE_SECONDS as i64 {
            let passed = second.abs_diff(self.latest).min(RATE_SECONDS as u64) as usize;
            self.recent.rotate_right(passed);
            self.recent[..passed].fill([0; 3]);
            self.latest = second;
        }
        let new = [counts.admitted, counts.refused, counts.would_refuse];
        for (held, new) in self.recent[(self.latest - second) as usize].iter_mut().zip(new) {
            *held = held.saturating_add(u32::try_from(new).unwrap_or(u32::MAX));
        }
    }

    /// Over the machine's latest `seconds`, less those before the rule's first call.
    fn rates(&self, seconds: &Range<i64>) -> [f64; 3] {
        let Counts { admitted, refused, would_refuse } = self.totals;
        let sums = self.sums(seconds.clone());
        let per_second =
            |sums: [u64; 3], from| sums.map(|it| it as f64 / (seconds.end - from) as f64);
        let oldest = self.recent.iter().rposition(|counts| *counts != [0; 3]);
        let Some(ago) = oldest.filter(|_| sums == [admitted, refused, would_refuse]) else {
            return per_second(sums, seconds.start);
        };
        let first = self.latest - ago as i64;
        let (all, later) = (per_second(sums, first), self.sums(first + 1..seconds.end));
        // The rule took hold partway through its first second, which can only make a rate too low.
        let later = (ago > 0).then(|| per_second(later, first + 1));
        later.filter(|later| later.iter().sum::<f64>() > all.iter().sum()).unwrap_or(all)
    }

    fn sums(&self, seconds: Range<i64>) -> [u64; 3] {
        let within =
            (0..).zip(&self.recent).filter(|(ago, _)| seconds.contains(&(self.latest - ago)));
        within
            .fold([0; 3], |sums, (_, counts)| [0, 1, 2].map(|at| sums[at] + u64::from(counts[at])))
    }
}

/// Each machine's window ends at its own latest second, so a rate is steady whenever it is read.
fn rates<'a>(
    machines: impl IntoIterator<Item = (&'a MachineCounts, &'a Window)>,
    now: i64,
) -> Rates {
    let mut sums = [0.0; 3];
    for (machine, Window(seconds)) in machines.into_iter().filter(|it| it.1.is_fresh(now)) {
        if machine.latest >= seconds.start {
            sums.iter_mut().zip(machine.rates(seconds)).for_each(|(sum, rate)| *sum += rate);
        }
    }
    let [admitted, refused, would_refuse] = sums;
    Rates { admitted, refused, would_refuse }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN: Counts = Counts { admitted: 10, refused: 0, would_refuse: 0 };

    #[test]
    fn a_rate_is_over_the_seconds_that_were_heard_and_a_silent_machine_has_none() {
        let (mut app, now) = (AppCounts::default(), clock::now().as_second());
        let mut add = |machine, seconds: Range<i64>, is_busy: bool| {
            let by_rule = BTreeMap::from_iter(is_busy.then(|| ("rule".to_owned(), TEN)));
            seconds.for_each(|second| app.add(machine, by_rule.clone(), now + second));
        };
        add("steady", -9..1, true);
        add("new", 0..1, true);
        add("slowing", -9..-1, true);
        add("slowing", -1..1, false);
        add("idle", 0..1, false);
        add("set back", 590..600, true);
        add("set back", -1..1, true);
        add("silent", -20..-10, true);
        let rate = |machine| {
            Some(app.on_machine("rule", machine))
                .filter(|it| it.is_heard)
                .map(|it| it.per_second.admitted)
        };
        let heard = ["steady", "new", "slowing", "idle", "set back"].map(rate);
        assert_eq!((heard, rate("silent")), ([10.0, 10.0, 5.0, 0.0, 10.0].map(Some), None));
        assert_eq!(app.of_rule("rule").per_second.admitted, 35.0);
        assert!(!AppCounts::default().of_rule("rule").is_heard);
    }

    #[test]
    fn a_young_rule_s_rate_is_over_the_whole_seconds_since_it_took_hold() {
        let (mut app, now) = (AppCounts::default(), clock::now().as_second());
        (now - 9..now - 1).for_each(|second| app.add("web", BTreeMap::new(), second));
        let rates = [(-1, 12), (0, 40), (1, 40)].map(|(second, refused)| {
            let counts = Counts { refused, ..Counts::default() };
            app.add("web", BTreeMap::from([("rule".to_owned(), counts)]), now + second);
            app.of_rule("rule").per_second.refused
        });
        assert_eq!(rates, [12.0, 40.0, 40.0]);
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
