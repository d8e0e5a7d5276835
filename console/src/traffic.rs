//! What agents have measured lately, in bounded memory. It has locks of its own, so no chart holds
//! up a push. Times are whole seconds since 1970, by the console's clock.

mod heard;
mod lists;
mod machine;
mod ranking;
mod refusals;
mod series;
mod streams;
mod sums;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tidegate_shared::protocol::Stats;

pub(crate) use self::heard::Heard;
pub(crate) use self::lists::Lists;
pub(crate) use self::machine::MachineTraffic;
pub(crate) use self::ranking::{LONGEST_FROM_AN_AGENT, Ranking};
use self::refusals::Sender;
use self::series::HOUR;
pub(crate) use self::series::{FINE_SECONDS, Series};
use self::sums::Sums;
pub(crate) use self::sums::VALUE_SECONDS;
use crate::clock::{self, Reading};
use crate::database::history::{Batch, Recorded};
use crate::model::{App, COARSE_STEP, Points, RefusalBatch, Sample, floor};

/// Which of an app's calls.
#[derive(Clone, Copy, Default)]
pub(crate) struct TrafficScope<'a> {
    /// Those that the rule with this id matched.
    pub rule: Option<&'a str>,
    pub machine: Option<&'a str>,
}

/// One app's traffic.
#[derive(Default)]
pub(crate) struct AppTraffic {
    machines: Mutex<HashMap<String, Arc<Mutex<MachineTraffic>>>>,
    sums: Mutex<Sums>,
}

/// Taking figures in.
impl AppTraffic {
    /// Goes on from an earlier run of the console, given what [`Sums::resume`] says.
    pub fn resume(&self, progress: Option<Option<String>>) {
        self.sums.lock().resume(progress, clock::read());
    }

    /// Begins a connection, and returns the number of the first second that is wanted of it.
    pub fn open(&self, machine: &str, process: &str, uptime_ms: u64) -> u32 {
        self.sums.lock().open(machine, process, uptime_ms, clock::read())
    }

    /// Takes in an agent's message, and returns the second that it counts for, unless it has come
    /// before. Of the message, only the app's own rules and a bounded number of short names are
    /// kept. Its lists are left empty.
    pub fn record(
        &self,
        app: &App,
        (machine, process): (&str, &str),
        stats: &mut Stats,
        now: Reading,
    ) -> Option<i64> {
        let tick = stats.tick.take();
        let refusals = std::mem::take(&mut stats.refusals);
        let is_idle = *stats == Stats::default();
        let lists = Lists::take(stats);
        let known = |id: &str| app.rules.contains_key(id);
        let values = std::mem::take(&mut stats.rule_keys);
        let rules = Sample::of_rules(stats, known);
        let whole = Sample::of_machine(stats, rules.iter().map(|(_, sample)| sample));

        let own = self.machine_or_new(machine);
        let arrival = own.lock().second_of_arrival(now.time);

        // Under one lock, so that a batch holds exactly the seconds that its progress says.
        let mut sums = self.sums.lock();
        let second = match tick {
            Some(tick) => sums.streams.place(machine, process, tick, now)?,
            None => arrival,
        };
        sums.hear(second);
        if !refusals.is_empty() {
            let now_ms = now.time.as_millisecond();
            let origin_ms = sums.streams.origin_ms(machine, process, now).unwrap_or(now_ms);
            let sender = Sender { app, machine, origin_ms, now_ms };
            let records = refusals.into_iter().filter_map(|sent| sender.read(sent));
            records.for_each(|record| sums.refusals.add(record));
        }
        if !is_idle {
            sums.add_totals(second, rules.iter().chain(&[("", whole.clone())]));
            sums.add_values(second, app, values);
            sums.lists.add(second, &lists);
        }
        drop(sums);

        let mut own = own.lock();
        own.on_message(second, now.time);
        if !is_idle {
            own.record(second, &whole, &rules, &lists);
        }
        Some(second)
    }

    /// Notes that a machine was there in a second, although it sent no message for it.
    pub fn record_idle(&self, machine: &str, second: i64) {
        self.sums.lock().hear(second);
        self.machine_or_new(machine).lock().heard.add(second);
    }

    /// Lets go of what is old, what exceeds a share that has shrunk, and what no longer exists.
    pub fn sweep(&self, app: &App, machine_exists: impl Fn(&str) -> bool, reading: Reading) {
        if self.sums.lock().start_anew_if_set_back(reading) {
            self.machines.lock().clear();
        }
        let now = reading.time.as_second();
        for (name, machine) in self.machines() {
            if !machine_exists(&name) || !machine.lock().sweep(now) {
                self.machines.lock().remove(&name);
            }
        }
        self.sums.lock().sweep(app, reading);
    }

    pub fn take_unsaved(&self) -> Batch {
        self.sums.lock().take_unsaved()
    }

    pub fn has_unsaved_refusals(&self) -> bool {
        !self.sums.lock().refusals.is_empty()
    }

    /// After a batch could not be saved, so that a later one says what is missing.
    pub fn note_lost(&self, refusals: RefusalBatch) {
        self.sums.lock().refusals.note_lost(refusals);
    }

    fn machine_or_new(&self, name: &str) -> Arc<Mutex<MachineTraffic>> {
        self.machines.lock().entry(name.to_owned()).or_default().clone()
    }
}

/// Reading them.
impl AppTraffic {
    /// Memory lacks nothing that was reported of this second and later ones, but for its bounds.
    pub fn started(&self) -> i64 {
        self.sums.lock().started
    }

    /// The first second for which messages may still be on their way.
    pub fn settled(&self, machine: Option<&str>) -> i64 {
        let now = clock::read();
        machine.map_or_else(|| self.sums.lock().streams.settled(now), |_| now.time.as_second() - 1)
    }

    /// The seconds for which memory has complete figures, of one machine or of the app. A rate is
    /// the calls of such seconds, over their number.
    pub fn heard(&self, machine: Option<&str>) -> Heard {
        self.reported(machine).within(self.started()..self.settled(machine))
    }

    /// The seconds that have had any message.
    pub fn reported(&self, machine: Option<&str>) -> Heard {
        match machine {
            Some(name) => self.with_machine(name, |it| it.heard.clone()).unwrap_or_default(),
            None => self.sums.lock().heard.clone(),
        }
    }

    /// The machines that have lately fallen silent without stopping, each with since when. Sums
    /// lack their calls until they are back.
    pub fn silent(&self) -> BTreeMap<String, i64> {
        self.sums.lock().streams.silent(clock::read())
    }

    pub fn with_machine<T>(
        &self,
        name: &str,
        read: impl FnOnce(&MachineTraffic) -> T,
    ) -> Option<T> {
        self.machine(name).map(|machine| read(&machine.lock()))
    }

    /// Each has its own lock, so a reader of a large fleet holds up one agent at a time.
    pub fn each_machine(&self, mut read: impl FnMut(&str, &MachineTraffic)) {
        self.machines().iter().for_each(|(name, machine)| read(name, &machine.lock()));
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
        since.unwrap_or_default().max(self.started()).max(now - kept)
    }

    /// The sum of each machine's latest message, unless none is recent, machines are still coming
    /// back, or memory was too tight to keep the messages apart.
    pub fn latest(&self, scope: TrafficScope) -> Option<Sample> {
        let now = clock::now();
        if self.settled(scope.machine) < now.as_second() - 2 {
            return None;
        }
        let machines = match scope.machine {
            Some(name) => Vec::from_iter(self.machine(name)),
            None => self.machines.lock().values().cloned().collect(),
        };
        let mut sum: Option<Sample> = None;
        for machine in machines.iter().map(|it| it.lock()).filter(|it| it.is_current(now)) {
            sum.get_or_insert_default().merge(&machine.latest(scope.rule, now)?);
        }
        sum
    }

    /// Reads the busiest names of one machine, or of them all.
    pub fn with_lists<T>(
        &self,
        machine: Option<&str>,
        read: impl Fn(&Series<Lists>) -> T,
    ) -> Option<T> {
        match machine {
            Some(name) => self.with_machine(name, |machine| read(&machine.lists)),
            None => Some(read(&self.sums.lock().lists)),
        }
    }

    /// Reads a per-key rule's values, with the first second in which it had any.
    pub fn with_values<T>(
        &self,
        id: &str,
        read: impl FnOnce(&Series<Ranking>, i64) -> T,
    ) -> Option<T> {
        self.sums.lock().values.get(id).map(|values| read(&values.series, values.began))
    }

    /// What the history file does not have yet of a rule, or of the app if `id` is empty.
    pub fn unsaved(&self, id: &str) -> Recorded {
        let Batch { steps, heard, .. } = &self.sums.lock().unsaved;
        Recorded { points: steps.get(id).cloned().unwrap_or_default(), heard: heard.clone() }
    }
}
