//! The versions of rules that a described call could meet: in the whole fleet, or on one machine.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use tidegate_shared::protocol::Switch;
use tidegate_shared::rule::Rule;

use crate::apps::queries::{RuleOnMachine, Runs};
use crate::fleet::Live;
use crate::model::StoredRule;
use crate::model::error::{Error, Result};

const EXPIRED: &str = "It has expired.";
const UNREADABLE: &str = "A machine runs a canary of it that the console cannot read.";

/// One version of a rule, as it stands where the call is imagined.
pub(super) struct Candidate {
    pub id: String,
    pub name: String,
    /// Its content, or why there is none.
    pub rule: Result<Rule, &'static str>,
    /// Why it is not running.
    pub idle: Option<&'static str>,
    pub note: Option<&'static str>,
    /// The revision to fetch in place of `rule`.
    pub older: Option<String>,
    pub is_canary: bool,
    pub machines: Machines,
}

/// Where a version runs.
pub(super) enum Machines {
    Only(BTreeSet<String>),
    AllBut(BTreeSet<String>),
}

impl Candidate {
    fn of(stored: &StoredRule, machines: Machines) -> Self {
        let unsubmitted = "It is not submitted, and no machine that is online runs its canary.";
        let rule = stored.rule.clone().ok_or(unsubmitted);
        let (id, name) = (stored.id.clone(), stored.name.clone());
        Self { id, name, rule, idle: None, note: None, older: None, is_canary: false, machines }
    }
}

/// Each stored rule, followed by its canaries.
pub(super) fn in_fleet(live: &Live) -> (Switch, Vec<Candidate>) {
    let mut canaries = BTreeMap::<&str, BTreeMap<&str, (&Option<Rule>, BTreeSet<String>)>>::new();
    for (name, machine) in &live.machines {
        for (id, canary) in machine.reports().flat_map(|report| &report.canaries) {
            let version = canaries.entry(id).or_default().entry(&canary.token);
            version.or_insert((&canary.rule, BTreeSet::new())).1.insert(name.clone());
        }
    }
    let expiry = |rule: &Option<Rule>| {
        rule.as_ref().is_some_and(|it| it.has_expired(SystemTime::now())).then_some(EXPIRED)
    };
    let mut candidates = Vec::new();
    for stored in live.app.rules.values() {
        let canaries = canaries.remove(stored.id.as_str()).unwrap_or_default();
        let varies = stored.settings.any_says(!stored.settings.enabled) || !canaries.is_empty();
        if stored.rule.is_some() || canaries.is_empty() {
            let trying = canaries.values().flat_map(|(_, machines)| machines).cloned().collect();
            let note = "Machines differ in this rule. Choose one to see what it runs.";
            candidates.push(Candidate {
                idle: match stored.enabled_anywhere() {
                    true => expiry(&stored.rule),
                    false => Some("It is disabled."),
                },
                note: varies.then_some(note),
                ..Candidate::of(stored, Machines::AllBut(trying))
            });
        }
        candidates.extend(canaries.into_values().map(|(rule, machines)| Candidate {
            rule: rule.clone().ok_or(UNREADABLE),
            idle: expiry(rule),
            is_canary: true,
            ..Candidate::of(stored, Machines::Only(machines))
        }));
    }
    (live.app.switch, candidates)
}

/// What one machine reports that it runs.
pub(super) fn on_machine(live: &Live, name: &str) -> Result<(Switch, Vec<Candidate>)> {
    let silent =
        || Error::Conflict(format!("{name} is not reporting, so what it runs is unknown."));
    let machine = live.machines.get(name).ok_or_else(silent)?;
    let applied = machine.processes.iter().find_map(|it| it.applied.as_ref()).ok_or_else(silent)?;
    // A machine that lags may still run a rule that has been deleted.
    let deleted = applied.app.rules.values().filter(|it| !live.app.rules.contains_key(&it.id));
    let candidates = live.app.rules.values().chain(deleted).map(|stored| {
        let state = RuleOnMachine::of(live, machine, stored);
        let idle = match (state.expired, state.active) {
            (true, _) => Some(EXPIRED),
            (false, active) => (!active).then_some("It is disabled on this machine."),
        };
        let here = Machines::Only(BTreeSet::from([name.to_owned()]));
        let candidate = Candidate { idle, ..Candidate::of(stored, here) };
        match state.runs {
            Runs::Stored => candidate,
            Runs::Canary { .. } => Candidate {
                rule: (machine.canaries(&stored.id).find_map(|it| it.rule.clone()))
                    .ok_or(UNREADABLE),
                note: Some("This machine runs it as a canary."),
                is_canary: true,
                ..candidate
            },
            Runs::Older { revision } => Candidate {
                older: Some(revision),
                note: Some("This machine runs an older revision."),
                ..candidate
            },
            Runs::Nothing | Runs::Unknown => {
                Candidate { rule: Err("This machine has no version of it."), ..candidate }
            }
        }
    });
    Ok((applied.app.switch, candidates.collect()))
}
