//! One customer's cluster quota, and the bounds that `docs/cluster.md` gives for it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Answer, Call, Verdict};
use crate::drills::day::fleet;
use crate::drills::day::rules::Rule;

const MACHINES: u64 = fleet::MACHINES as u64;
/// A machine may have last heard their number while one was restarting.
const FEWEST_MACHINES: u64 = MACHINES - 1;

#[derive(Default)]
pub struct Account {
    admitted: u64,
    /// Who admitted them, for the message of a fault. `pod-1*@4` is in an outage, in or after step 4.
    history: Vec<(String, u64)>,
    /// Those admitted past the quota while the keeper was up.
    passed_with_keeper: u64,
    /// The most that was left when the customer was sent away for the day.
    turned_away_from: u64,
    /// The machines that it has called, which may hold a lease for it, and how many were killed.
    lessees: BTreeSet<String>,
    killed_lessees: u64,
    /// For each outage in which it called, what each machine admitted on its own.
    outages: BTreeMap<u64, BTreeMap<String, u64>>,
}

impl Account {
    pub fn enter(&mut self, call: &Call, answer: Answer) -> Verdict {
        let Call { rule, machine, circumstances, .. } = *call;
        let (quota, left, is_admitted) =
            (rule.quota(), self.left(rule), answer == Answer::Admitted);
        let is_strict = matches!(rule, Rule::Cluster { is_strict: true, .. });
        let is_first_call = self.lessees.is_empty();
        self.lessees.insert(machine.name.clone());
        self.admitted += u64::from(is_admitted);
        if is_admitted {
            let mark = if circumstances.keeper_is_down { "*" } else { "" };
            self.record(format!("{}{mark}@{}", machine.name, circumstances.step));
        }
        let mut by_this_machine = 0;
        if circumstances.keeper_is_down {
            let outage = self.outages.entry(circumstances.outages).or_default();
            let admitted = outage.entry(machine.name.clone()).or_default();
            *admitted += u64::from(is_admitted && circumstances.keeper_is_gone);
            by_this_machine = *admitted;
        } else if is_admitted && left == 0 {
            self.passed_with_keeper += 1;
        } else if answer.is_final() {
            self.turned_away_from = self.turned_away_from.max(left);
        }

        let outages = self.outages.len() as u64;
        let may_pass_by = if is_strict { 0 } else { outages * MACHINES * quota.div_ceil(MACHINES) };
        let share = quota.div_ceil(FEWEST_MACHINES) + most_leased(rule);
        let fault = match (is_admitted, circumstances.keeper_is_down) {
            (true, _) if self.admitted > quota + may_pass_by => {
                Some(format!("that makes {} of {quota}", self.admitted))
            }
            // After an outage, the leases from before it can still be spent.
            (true, false) if left == 0 && self.passed_with_keeper > outages * most_leased(rule) => {
                Some(format!("that makes {} of {quota}, with the keeper back", self.admitted))
            }
            (true, true) if by_this_machine > share => {
                Some(format!("that makes {by_this_machine} there without the keeper"))
            }
            (false, true) if is_first_call && !is_strict => {
                Some("a first call needs no keeper".to_owned())
            }
            (false, false) if answer.is_final() && left > self.may_lose(rule) => {
                Some(format!("{left} were left, and it may lose {}", self.may_lose(rule)))
            }
            _ => None,
        };
        let fault = fault.map(|why| format!("{why}; it had {:?}", self.history));
        Verdict { had_room: Some(left > 0), is_in_outage: self.has_met_outage(), fault }
    }

    fn record(&mut self, admitter: String) {
        match self.history.iter_mut().find(|(known, _)| *known == admitter) {
            Some((_, calls)) => *calls += 1,
            None => self.history.push((admitter, 1)),
        }
    }

    pub fn note_kill(&mut self, machine: &str) {
        self.killed_lessees += u64::from(self.lessees.contains(machine));
    }

    pub fn has_met_outage(&self) -> bool {
        !self.outages.is_empty()
    }

    pub fn left(&self, rule: Rule) -> u64 {
        rule.quota().saturating_sub(self.admitted)
    }

    /// A customer that is told to come back tomorrow does not find what is freed later.
    pub fn lost(&self, rule: Rule) -> u64 {
        self.left(rule).max(self.turned_away_from)
    }

    /// 1%, what killed machines had leased, and what was on its way when the keeper went.
    pub fn may_lose(&self, rule: Rule) -> u64 {
        let in_outages = self.outages.len() as u64 * most_leased(rule).max(1);
        rule.quota() / 100
            + self.killed_lessees * (most_leased(rule) / FEWEST_MACHINES)
            + in_outages
    }
}

/// By all machines together.
fn most_leased(rule: Rule) -> u64 {
    rule.quota() / 100
}
