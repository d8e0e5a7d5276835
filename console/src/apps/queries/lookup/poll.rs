//! What the machines say in one lookup, and which of them cannot.

use std::collections::BTreeSet;

use tidegate_shared::protocol::lookup::{Found, Holding, Peeked, Question};

use super::answer::MissingReason;
use super::plan::Plan;
use crate::fleet::{Hub, Live, Respondent};

/// More than a rule has limits, so that a faulty agent cannot swell the answer.
const MAX_COUNTS: usize = 64;

#[derive(Default)]
pub(super) struct Poll {
    /// In the order of the machines' names.
    pub answers: Vec<(Respondent, Found)>,
    pub missing: BTreeSet<(String, MissingReason)>,
    /// Whether an online agent has a cluster store, and whether one has none.
    pub any_has_store: bool,
    pub any_lacks_store: bool,
}

impl Poll {
    pub async fn take(hub: &Hub, plan: &Plan) -> Self {
        let mut poll = Self::default();
        let agents = hub.read(|live| poll.call_roll(live, plan));
        let answers = Respondent::ask_all(agents.iter(), plan.question()).await;
        for (agent, found) in agents.into_iter().zip(answers) {
            match found.filter(|found| found.counts.len() <= MAX_COUNTS) {
                Some(found) => poll.answers.push((agent, found)),
                None => _ = poll.missing.insert(silence_of(&agent)),
            }
        }
        poll
    }

    /// Asks again those that have business with the keeper, and says whether none has done any.
    pub async fn still_holds(&mut self, plan: &Plan) -> bool {
        let is_busy = |found: &Found| found.holdings.iter().flatten().any(Holding::is_busy);
        let mut busy = Vec::from_iter(self.answers.iter_mut().filter(|(_, found)| is_busy(found)));
        let question = Question { value: None, ..plan.question() };
        let agents = Vec::from_iter(busy.iter().map(|(agent, _)| agent.clone()));
        let (answers, mut holds) = (Respondent::ask_all(agents.iter(), question).await, true);
        for ((agent, found), again) in busy.iter_mut().zip(answers) {
            let holdings = again.map(|it| it.holdings).unwrap_or_else(|| {
                self.missing.insert(silence_of(agent));
                Vec::new()
            });
            let before = std::mem::replace(&mut found.holdings, holdings);
            let mut both = before.iter().flatten().zip(found.holdings.iter().flatten());
            holds &= both.all(|(a, b)| a.version == b.version && !a.is_asking && !b.is_asking);
        }
        holds
    }

    /// Whether a machine is about to tell the console, as its new keeper, what was spent.
    pub fn has_news_for_console(&self, kept: &[Peeked]) -> bool {
        let with_console = self.answers.iter().filter(|(_, found)| found.store.is_none());
        let mut both = with_console.flat_map(|(_, found)| found.holdings.iter().zip(kept));
        both.any(|(holding, kept)| holding.as_ref().is_some_and(|it| it.has_news_for(kept.epoch)))
    }

    /// Notes the machines that cannot answer although they may have counts, and returns the rest.
    fn call_roll(&mut self, live: &Live, plan: &Plan) -> Vec<Respondent> {
        let (mut agents, stored) = (Vec::new(), &plan.stored);
        let trying: BTreeSet<_> = stored.open_canaries().map(|(key, _)| &key.machine).collect();
        for (name, machine) in &live.machines {
            let may_count = stored.enabled_on(&machine.record) || trying.contains(name);
            // One that was shut down gave its leases back, but its own counts return with it.
            let absence = match machine.has_stopped() {
                true => plan.value.is_some().then_some(MissingReason::Stopped),
                false => (!machine.is_online()).then_some(MissingReason::Offline),
            };
            self.missing.extend(absence.filter(|_| may_count).map(|why| (name.clone(), why)));
            for process in &machine.processes {
                let has_store = process.report.as_ref().map(|report| report.has_cluster_store);
                self.any_has_store |= has_store == Some(true);
                self.any_lacks_store |= has_store == Some(false);
                match Respondent::of(process) {
                    Some(agent) => agents.push(agent),
                    None => self
                        .missing
                        .extend(may_count.then(|| (name.clone(), MissingReason::TooOld))),
                }
            }
        }
        agents
    }
}

fn silence_of(agent: &Respondent) -> (String, MissingReason) {
    let reason = if agent.is_connected() { MissingReason::Stalled } else { MissingReason::Offline };
    (agent.machine().to_owned(), reason)
}
