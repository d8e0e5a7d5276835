//! One customer's count and ban on one machine, which last as long as its state directory.

use std::time::{Duration, Instant};

use super::{Call, Verdict};
use crate::drills::day::rules::Rule;

const A_CRASH_FORGETS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Account {
    /// When each call was sent that the machine must remember.
    counted: Vec<Instant>,
    /// Calls that it may remember: those just before a crash, and those that a canary admitted.
    uncertain: u64,
    banned_at: Option<Instant>,
}

impl Account {
    pub fn enter(&mut self, call: &Call, is_admitted: bool) -> Verdict {
        let Call { rule, machine, sent, circumstances, .. } = *call;
        let had_room = match self.counted.len() as u64 + self.uncertain {
            _ if machine.has_canaries => None,
            _ if self.is_shut_out(rule) => Some(false),
            most if most < rule.quota() => Some(true),
            _ => None,
        };
        match (is_admitted, machine.has_canaries) {
            (true, true) => self.uncertain += 1,
            (true, false) => self.counted.push(sent),
            (false, false) if rule == Rule::Ban => _ = self.banned_at.get_or_insert(sent),
            (false, _) => {}
        }
        let fault = match (had_room, is_admitted) {
            (Some(false), true) => Some("the machine forgot a count or a ban"),
            (Some(true), false) => Some("it had room on that machine"),
            _ => None,
        };
        let is_in_outage = circumstances.keeper_is_down;
        Verdict { had_room, is_in_outage, fault: fault.map(str::to_owned) }
    }

    pub fn is_shut_out(&self, rule: Rule) -> bool {
        match rule {
            Rule::Ban => self.banned_at.is_some(),
            _ => self.counted.len() as u64 >= rule.quota(),
        }
    }

    pub fn note_crash(&mut self) {
        let is_recent = |at: &mut Instant| at.elapsed() <= A_CRASH_FORGETS;
        self.uncertain += self.counted.extract_if(.., is_recent).count() as u64;
        self.banned_at.take_if(is_recent);
    }
}
