//! What `docs/rollout.md` promises, as plain values. It shares no code with the product.

use std::collections::{BTreeMap, BTreeSet};

pub const MACHINES: [&str; 3] = ["web-0", "web-1", "web-2"];
pub const ALL: [usize; 3] = [0, 1, 2];

/// Each submit and each canary has content of its own, which this number stands for.
pub type Version = u32;

#[derive(Default)]
pub struct Model {
    pub database: Database,
    pub machines: [Machine; 3],
    /// The versions that were ever submitted or promoted, and so may be on a disk.
    pub stored: BTreeSet<Version>,
    endings: u32,
}

#[derive(Clone, Default)]
pub struct Database {
    /// By name.
    pub rules: BTreeMap<String, Rule>,
    /// An index into [`SWITCH`].
    pub switch: usize,
}

pub const SWITCH: [&str; 3] = ["on", "monitor", "off"];

#[derive(Clone, Default)]
pub struct Rule {
    /// The console chooses these two.
    pub id: String,
    pub revision: String,
    /// None for a rule that is only a canary.
    pub version: Option<Version>,
    pub enabled: bool,
    pub own: BTreeMap<usize, bool>,
    /// For each machine, the last write that ended its canaries. A restore takes this back too.
    last_ending: [u32; 3],
}

#[derive(Default)]
pub struct Machine {
    pub is_cut_off: bool,
    /// The database as it last heard of it.
    pub heard: Database,
    /// By the rule's name.
    pub canaries: BTreeMap<String, Canary>,
}

#[derive(Clone)]
pub struct Canary {
    pub version: Version,
    pub token: String,
    after_ending: u32,
}

impl Rule {
    pub fn is_enabled_on(&self, machine: usize) -> bool {
        self.own.get(&machine).copied().unwrap_or(self.enabled)
    }
}

impl Model {
    pub fn rule(&mut self, name: &str) -> &mut Rule {
        self.database.rules.entry(name.to_owned()).or_default()
    }

    pub fn end_canaries(&mut self, name: &str, machines: &[usize]) {
        self.endings += 1;
        for &machine in machines {
            self.rule(name).last_ending[machine] = self.endings;
        }
    }

    pub fn submit(&mut self, name: &str, version: Version) {
        self.rule(name).version = Some(version);
        self.stored.insert(version);
        self.end_canaries(name, &ALL);
    }

    pub fn set_enabled(&mut self, name: &str, enabled: bool, machines: Option<&[usize]>) {
        let rule = self.rule(name);
        match machines {
            Some(machines) => rule.own.extend(machines.iter().map(|machine| (*machine, enabled))),
            None => (rule.enabled, rule.own) = (enabled, BTreeMap::new()),
        }
        if !enabled {
            self.end_canaries(name, machines.unwrap_or(&ALL));
        }
    }

    pub fn push(&mut self, name: &str, version: Version, token: &str, machines: &[usize]) {
        for &machine in machines {
            let after_ending = self.rule(name).last_ending[machine];
            if !self.machines[machine].is_cut_off {
                let canary = Canary { version, token: token.to_owned(), after_ending };
                self.machines[machine].canaries.insert(name.to_owned(), canary);
            }
        }
    }

    pub fn promote(&mut self, name: &str, version: Version) {
        for machine in ALL {
            let canary = self.machines[machine].canaries.get(name);
            if canary.is_some_and(|it| it.version == version)
                && self.rule(name).own.get(&machine) == Some(&false)
            {
                self.rule(name).own.remove(&machine);
            }
        }
        self.submit(name, version);
        if !self.rule(name).enabled {
            self.set_enabled(name, true, None);
        }
    }

    /// Every machine that can hears of the database.
    pub fn spread(&mut self) {
        for (index, machine) in self.machines.iter_mut().enumerate() {
            if !machine.is_cut_off {
                machine.heard = self.database.clone();
                machine.canaries.retain(|name, canary| {
                    let rule = self.database.rules.get(name);
                    rule.is_some_and(|rule| rule.last_ending[index] == canary.after_ending)
                });
            }
        }
    }

    /// The versions that refuse calls on a machine.
    pub fn enforced(&self, index: usize) -> BTreeSet<Version> {
        let Machine { heard, canaries, .. } = &self.machines[index];
        let running = heard.rules.iter().filter_map(|(name, rule)| match canaries.get(name) {
            Some(canary) => Some(canary.version),
            None => rule.version.filter(|_| rule.is_enabled_on(index)),
        });
        running.filter(|_| SWITCH[heard.switch] == "on").collect()
    }

    /// The canaries that connected machines run, each with its rule's name and its machine.
    pub fn reported(&self) -> impl Iterator<Item = (&String, &Canary, usize)> {
        let connected = ALL.into_iter().filter(|index| !self.machines[*index].is_cut_off);
        connected.flat_map(|index| {
            self.machines[index].canaries.iter().map(move |(name, it)| (name, it, index))
        })
    }
}
