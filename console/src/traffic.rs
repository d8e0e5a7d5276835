//! What agents have measured lately, in bounded memory. It has locks of its own, so no chart holds
//! up a push. Times are whole seconds since 1970, by the console's clock.

mod machine;
mod ranking;
mod series;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tidegate_shared::protocol::Stats;

pub(crate) use self::machine::{BusiestLists, MachineTraffic};
pub(crate) use self::ranking::{LONGEST_FROM_AN_AGENT, Ranking};
use self::series::{APP_LISTS, HOUR, TOTALS, VALUES};
pub(crate) use self::series::{FINE_SECONDS, Series};
use crate::model::{App, COARSE_STEP, Points, Sample, floor};

/// How long a per-key rule's values are kept.
pub(crate) const VALUE_SECONDS: i64 = 60;

/// Which of an app's calls.
#[derive(Clone, Copy, Default)]
pub(crate) struct TrafficScope<'a> {
    /// Those that the rule with this id matched.
    pub rule: Option<&'a str>,
    pub machine: Option<&'a str>,
}

/// One app's traffic.
pub(crate) struct AppTraffic {
    /// Memory knows nothing of the time before this.
    pub started: i64,
    machines: Mutex<HashMap<String, Arc<Mutex<MachineTraffic>>>>,
    sums: Mutex<Sums>,
}

/// Over all machines. Maps are by rule id, and the empty id stands for the whole app.
struct Sums {
    totals: HashMap<String, Series<Sample>>,
    /// What the history file does not have yet, in coarse steps.
    unsaved: HashMap<String, Points>,
    values: HashMap<String, Series<Ranking>>,
    lists: BusiestLists,
}

impl Default for AppTraffic {
    fn default() -> Self {
        let (totals, unsaved, values) = Default::default();
        // An hour, so that whoever is paged still finds the level before the flood.
        let lists = BusiestLists::new([&APP_LISTS; 3], HOUR);
        let sums = Mutex::new(Sums { totals, unsaved, values, lists });
        Self { started: Timestamp::now().as_second(), machines: Mutex::default(), sums }
    }
}

impl AppTraffic {
    /// Takes in an agent's message, and returns the second that it counts for. Of the message, only
    /// the app's own rules and a bounded number of short names are kept. Its lists are left empty.
    pub fn record(&self, app: &App, machine: &str, stats: &mut Stats, now: Timestamp) -> i64 {
        let rank = |list: &mut Vec<_>| Ranking::of(std::mem::take(list));
        let lists = [
            [&mut stats.routes, &mut stats.methods].map(rank),
            [&mut stats.callers, &mut stats.clients].map(rank),
            [&mut stats.caller_flows, &mut stats.client_flows].map(rank),
        ];
        let known = |id: &str| app.rules.contains_key(id);
        let values = std::mem::take(&mut stats.rule_keys);
        let rules = Sample::of_rules(stats, known);
        let whole = Sample::of_machine(stats, rules.iter().map(|(_, sample)| sample));

        let own = self.machines.lock().entry(machine.to_owned()).or_default().clone();
        let second = own.lock().record(now, &whole, &rules, &lists);

        let sums = &mut *self.sums.lock();
        for (id, sample) in rules.iter().chain(&[("", whole)]) {
            let totals = sums.totals.entry((*id).to_owned());
            totals.or_insert_with(|| Series::new(&TOTALS, FINE_SECONDS, HOUR)).add(second, sample);
            let unsaved = sums.unsaved.entry((*id).to_owned()).or_default();
            unsaved.entry(floor(second, COARSE_STEP)).or_default().merge(sample);
        }
        for (id, values) in values.into_iter().filter(|(id, _)| known(id)) {
            let new = || Series::new(&VALUES, VALUE_SECONDS + 2, 0);
            sums.values.entry(id).or_insert_with(new).add(second, &Ranking::of(values));
        }
        sums.lists.add(second, &lists);
        second
    }

    /// Lets go of what is old, what exceeds a share that has shrunk, and what no longer exists.
    pub fn sweep(&self, app: &App, machine_exists: impl Fn(&str) -> bool, now: i64) {
        for (name, machine) in self.machines() {
            if !machine_exists(&name) || !machine.lock().sweep(now) {
                self.machines.lock().remove(&name);
            }
        }
        let sums = &mut *self.sums.lock();
        let exists = |id: &str| id.is_empty() || app.rules.contains_key(id);
        // A deleted rule keeps its totals, since it may be restored.
        sums.totals.retain(|_, series| series.sweep(now));
        sums.values.retain(|id, series| exists(id) && series.sweep(now));
        sums.lists.sweep(now);
    }

    pub fn with_machine<T>(
        &self,
        name: &str,
        read: impl FnOnce(&MachineTraffic) -> T,
    ) -> Option<T> {
        self.machine(name).map(|machine| read(&machine.lock()))
    }

    /// Each has its own lock, so a reader of a large fleet holds up one agent at a time.
    pub fn each_machine(&self, mut read: impl FnMut(&MachineTraffic)) {
        self.machines().iter().for_each(|(_, machine)| read(&machine.lock()));
    }

    fn machine(&self, name: &str) -> Option<Arc<Mutex<MachineTraffic>>> {
        self.machines.lock().get(name).cloned()
    }

    fn machines(&self) -> Vec<(String, Arc<Mutex<MachineTraffic>>)> {
        self.machines.lock().iter().map(|(name, it)| (name.clone(), it.clone())).collect()
    }

    /// What memory holds of the steps that begin within `seconds`, summed into steps of `step`.
    pub fn points(&self, scope: TrafficScope, seconds: std::ops::Range<i64>, step: i64) -> Points {
        let mut points = Points::new();
        let mut add = |at: i64, sample: &Sample| {
            if seconds.contains(&at) {
                points.entry(floor(at, step)).or_default().merge(sample);
            }
        };
        if let Some(name) = scope.machine {
            self.with_machine(name, |machine| machine.each(scope.rule, 0, &mut add));
        } else if let Some(series) = self.sums.lock().totals.get(scope.rule.unwrap_or_default()) {
            series.steps().for_each(|(at, sample)| add(*at, sample));
        }
        points
    }

    /// From when memory lacks nothing, in steps of `step`.
    pub fn complete_since(&self, scope: TrafficScope, step: i64, now: i64) -> i64 {
        let since = match scope.machine {
            Some(name) => self.with_machine(name, |it| it.complete_since(scope.rule, step)),
            None => (self.sums.lock().totals.get(scope.rule.unwrap_or_default()))
                .map(|series| series.complete_since(step)),
        };
        let kept = if step < COARSE_STEP { FINE_SECONDS } else { HOUR };
        since.unwrap_or_default().max(self.started).max(now - kept)
    }

    /// The sum of each machine's latest message, unless memory was too tight to keep them apart.
    pub fn latest(&self, scope: TrafficScope, now: Timestamp) -> Option<Sample> {
        let machines = match scope.machine {
            Some(name) => Vec::from_iter(self.machine(name)),
            None => self.machines.lock().values().cloned().collect(),
        };
        machines.iter().try_fold(Sample::default(), |mut sum, machine| {
            sum.merge(&machine.lock().latest(scope.rule, now)?);
            Some(sum)
        })
    }

    /// Reads the busiest names of one machine, or of them all.
    pub fn with_lists<T>(
        &self,
        machine: Option<&str>,
        read: impl Fn(&BusiestLists) -> T,
    ) -> Option<T> {
        match machine {
            Some(name) => self.with_machine(name, |machine| read(&machine.lists)),
            None => Some(read(&self.sums.lock().lists)),
        }
    }

    /// A per-key rule's values from the second `from` on, and from when it has them all.
    pub fn values(&self, id: &str, from: i64) -> (Ranking, i64) {
        let sums = self.sums.lock();
        let Some(series) = sums.values.get(id) else { return (Ranking::default(), from) };
        let steps = series.steps().filter(|(at, _)| *at >= from);
        (Ranking::sum(steps.map(|(_, values)| values)), series.complete_since(1).max(from))
    }

    pub fn take_unsaved(&self) -> HashMap<String, Points> {
        std::mem::take(&mut self.sums.lock().unsaved)
    }

    pub fn unsaved(&self, id: &str) -> Points {
        self.sums.lock().unsaved.get(id).cloned().unwrap_or_default()
    }
}
