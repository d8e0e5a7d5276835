//! When a rule was last switched off for each machine. An agent lifts the rule's bans when that
//! time grows, so one that was stopped through a disable and an enable still does.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidegate_shared::file::Labels;

use super::machine::MachineRecord;
use super::settings::Settings;

/// Past these the oldest go, and an agent that was stopped all that while keeps its bans.
const MAX_BY_NAME: usize = 10_000;
const MAX_BY_LABEL: usize = 100;

/// Times are microseconds since the Unix epoch, so they also grow after a backup is restored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Disables {
    /// When it was last switched off everywhere, or 0. That makes all earlier ones needless.
    pub everywhere: u64,
    /// For machines that had a setting of their own, before or after.
    by_name: BTreeMap<String, u64>,
    /// For the others, oldest first. These go by labels, so they also reach a forgotten machine.
    by_label: Vec<Switched>,
    latest: u64,
}

/// A change of the settings that are not machines' own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Switched {
    at: u64,
    sides: [Settings; 2],
    /// The machines that `by_name` speaks for.
    except: BTreeSet<String>,
}

impl Disables {
    /// As if the rule had just been disabled on all machines.
    pub fn as_of(now: Timestamp) -> Self {
        Self { everywhere: micros(now), latest: micros(now), ..Self::default() }
    }

    /// Takes in a change of settings. `labels_of` gives a known machine's labels.
    pub fn note(
        &mut self,
        [old, new]: [&Settings; 2],
        now: Timestamp,
        labels_of: impl Fn(&str) -> Labels,
    ) {
        if !old.any_says(true) || !new.any_says(false) {
            return;
        }
        let at = micros(now).max(self.latest + 1);
        if !new.any_says(true) {
            *self = Self { everywhere: at, latest: at, ..Self::default() };
            return;
        }
        self.latest = at;
        let named = BTreeSet::from_iter(old.machines.keys().chain(new.machines.keys()).cloned());
        for name in named.iter().filter(|it| old.machines.get(*it) != new.machines.get(*it)) {
            let labels = labels_of(name);
            if old.enabled_on(name, &labels) && !new.enabled_on(name, &labels) {
                self.by_name.insert(name.clone(), at);
            }
        }
        let sides = [old, new]
            .map(|it| Settings { by_label: it.by_label.clone(), ..Settings::all(it.enabled) });
        if sides[0] != sides[1] && sides[0].any_says(true) && sides[1].any_says(false) {
            self.by_label.retain(|it| it.sides != sides || !named.is_subset(&it.except));
            self.by_label.push(Switched { at, sides, except: named });
        }
        self.drop_oldest();
    }

    /// None if nothing has switched it off there since `everywhere`.
    pub fn on(&self, machine: &MachineRecord) -> Option<u64> {
        let by_label = self.by_label.iter().rfind(|Switched { at, sides: [old, new], except }| {
            let labels = machine.labels_at(*at);
            old.enabled_for(labels) && !new.enabled_for(labels) && !except.contains(&machine.name)
        });
        by_label.map(|it| it.at).max(self.by_name.get(&machine.name).copied())
    }

    pub fn are_uniform(&self) -> bool {
        self.by_name.is_empty() && self.by_label.is_empty()
    }

    fn drop_oldest(&mut self) {
        self.by_label.drain(..self.by_label.len().saturating_sub(MAX_BY_LABEL));
        if let Some(excess) = self.by_name.len().checked_sub(MAX_BY_NAME) {
            let mut times = Vec::from_iter(self.by_name.values().copied());
            let oldest_kept = *times.select_nth_unstable(excess).1;
            self.by_name.retain(|_, at| *at >= oldest_kept);
        }
    }
}

fn micros(time: Timestamp) -> u64 {
    time.as_microsecond().try_into().unwrap_or(0)
}
