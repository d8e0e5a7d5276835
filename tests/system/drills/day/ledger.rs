//! The model: what each customer has had, and so whether each answer was right.

mod cluster;
mod machine;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::rules::{RULES, Rule};

#[derive(Clone)]
pub struct Machine {
    /// That of its state directory too.
    pub name: String,
    pub zone: &'static str,
    pub has_canaries: bool,
}

#[derive(Default, Clone, Copy)]
pub struct Circumstances {
    /// The number of the latest step.
    pub step: usize,
    /// From just before the keeper goes, until every machine has it again.
    pub keeper_is_down: bool,
    /// The part of that in which no machine can have it.
    pub keeper_is_gone: bool,
    /// How many outages have begun.
    pub outages: u64,
    pub switch_is_off: bool,
    pub exempt_zone: &'static str,
}

pub struct Call<'a> {
    pub rule: Rule,
    pub customer: u64,
    pub machine: &'a Machine,
    pub sent: Instant,
    pub circumstances: Circumstances,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Answer {
    Admitted,
    Refused {
        retry_after: Duration,
    },
    /// The machine has no rules yet.
    NotReady,
}

#[derive(Default)]
pub struct Ledger {
    cluster: BTreeMap<(Rule, u64), cluster::Account>,
    /// By machine first.
    machines: BTreeMap<String, BTreeMap<(Rule, u64), machine::Account>>,
    /// By rule, and by whether an outage of the keeper had a part in it.
    figures: BTreeMap<(Rule, bool), Figures>,
    /// Operations and faults, in order.
    story: Vec<String>,
    faults: usize,
}

#[derive(Default)]
struct Figures {
    calls: u64,
    /// Those refused at their limit.
    rightly_refused: u64,
    admitted_over: u64,
    refused_under: u64,
    /// Of customers' cluster quotas: their sum, and how much of that they could never have.
    quotas: u64,
    lost: u64,
}

/// What the model makes of one answer.
struct Verdict {
    /// `None` if either answer is right.
    had_room: Option<bool>,
    is_in_outage: bool,
    /// Which promise it broke, if any. Not every wrong answer breaks one.
    fault: Option<String>,
}

impl Answer {
    /// Whether it sends a customer away for the day, and not for seconds.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Refused { retry_after } if retry_after > Duration::from_secs(60))
    }
}

impl Ledger {
    pub fn enter(&mut self, call: &Call, answer: Answer) {
        let (Call { rule, customer, machine, circumstances, .. }, key) =
            (call, (call.rule, call.customer));
        let is_admitted = answer == Answer::Admitted;
        let certain = |has_room, why: &str| Verdict {
            had_room: Some(has_room),
            is_in_outage: circumstances.keeper_is_down,
            fault: (has_room != is_admitted).then(|| why.to_owned()),
        };
        let verdict = match rule {
            _ if answer == Answer::NotReady => return,
            _ if circumstances.switch_is_off => certain(true, "the switch is off"),
            Rule::Zoned => certain(machine.zone == circumstances.exempt_zone, "a label was lost"),
            Rule::Cluster { .. } => self.cluster.entry(key).or_default().enter(call, answer),
            Rule::Machine { .. } | Rule::Ban => {
                let accounts = self.machines.entry(machine.name.clone()).or_default();
                accounts.entry(key).or_default().enter(call, is_admitted)
            }
        };
        let figures = self.figures.entry((*rule, verdict.is_in_outage)).or_default();
        figures.calls += 1;
        match (verdict.had_room, is_admitted) {
            (Some(false), true) => figures.admitted_over += 1,
            (Some(false), false) => figures.rightly_refused += 1,
            (Some(true), false) => figures.refused_under += 1,
            _ => {}
        }
        if let Some(why) = verdict.fault {
            let (rule, machine) = (rule.name(), &machine.name);
            self.fault(format!("{rule}, customer {customer}, {answer:?} by {machine}: {why}"));
        }
    }

    pub fn note_kill(&mut self, machine: &str) {
        self.cluster.values_mut().for_each(|account| account.note_kill(machine));
        let accounts = self.machines.entry(machine.to_owned()).or_default();
        accounts.values_mut().for_each(machine::Account::note_crash);
    }

    pub fn cluster_customers(&self) -> Vec<(Rule, u64)> {
        self.cluster.keys().copied().collect()
    }

    pub fn left(&self, rule: Rule, customer: u64) -> u64 {
        self.cluster[&(rule, customer)].left(rule)
    }

    pub fn may_lose_the_rest(&self, rule: Rule, customer: u64) -> bool {
        self.left(rule, customer) <= self.cluster[&(rule, customer)].may_lose(rule)
    }

    /// Takes whatever is left of a cluster quota for lost.
    pub fn close_quotas(&mut self) {
        for ((rule, customer), account) in std::mem::take(&mut self.cluster) {
            let (lost, allowed) = (account.lost(rule), account.may_lose(rule));
            let figures = self.figures.entry((rule, account.has_met_outage())).or_default();
            figures.quotas += rule.quota();
            figures.lost += lost;
            if account.left(rule) > allowed {
                let (rule, left) = (rule.name(), account.left(rule));
                self.fault(format!("{rule}, customer {customer} lost {left}, not {allowed}"));
            }
        }
    }

    pub fn shut_out_of(&self, machine: &str) -> Vec<(Rule, u64)> {
        let accounts = self.machines.get(machine).into_iter().flatten();
        accounts.filter(|((rule, _), it)| it.is_shut_out(*rule)).map(|(key, _)| *key).collect()
    }

    pub fn tell(&mut self, event: String) {
        self.story.push(event);
    }

    pub fn figures(&self) -> String {
        let mut table = String::from(
            "rule         keeper    calls  admitted over  refused under  quota lost\n",
        );
        for ((rule, is_down), it) in &self.figures {
            let (rule, keeper) = (rule.name(), if *is_down { "down" } else { "up" });
            let Figures { calls, admitted_over, refused_under, quotas, lost, .. } = it;
            let lost = if *quotas > 0 { format!("{lost} of {quotas}") } else { String::new() };
            let row = format!(
                "{rule:12} {keeper:6} {calls:8} {admitted_over:14} {refused_under:14}  {lost}"
            );
            table += &format!("{}\n", row.trim_end());
        }
        table
    }

    pub fn assert_no_faults(&self) {
        assert!(self.faults == 0, "{} faults:\n{}", self.faults, self.story.join("\n"));
        for rule in RULES {
            let both = [false, true].map(|is_down| self.figures.get(&(rule, is_down)));
            // Every cluster quota was used up, though a lost lease can keep it just short of its limit.
            let was_tested =
                both.iter().flatten().any(|it| it.rightly_refused > 0 || it.quotas > 0);
            assert!(was_tested, "no customer reached the limit of {}", rule.name());
        }
    }

    /// The story has only the first few after each operation.
    fn fault(&mut self, what: String) {
        const MARK: &str = "  FAULT ";
        self.faults += 1;
        if self.story.iter().rev().take_while(|line| line.starts_with(MARK)).count() < 6 {
            self.story.push(format!("{MARK}{what}"));
        }
    }
}
