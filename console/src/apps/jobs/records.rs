//! Writing down what agents' reports reveal: how canaries ended, and when machines were seen.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tidegate_shared::protocol::{Counts, EndReason};
use tokio_util::sync::CancellationToken;

use crate::Console;
use crate::fleet::Machine;
use crate::model::error::Result;
use crate::model::{CanaryKey, CanaryRecord, Ending, Judged, StoredRule};

/// How stale a machine's `last_seen` can be after a crash, and how soon a failure is retried.
const SAVE_EVERY: Duration = Duration::from_secs(30);
/// So that a submit never waits for a whole fleet's records.
const MACHINES_IN_A_TURN: usize = 250;

/// Runs until `stop`, and then saves once more.
pub(crate) async fn keep_records(console: Console, stop: CancellationToken) {
    let mut timer = tokio::time::interval(SAVE_EVERY);
    while !stop.is_cancelled() {
        let periodic = tokio::select! {
            () = console.fleet.has_news() => false,
            _ = timer.tick() => true,
            () = stop.cancelled() => true,
        };
        // A failure has been logged, and the next round tries again.
        for hub in console.fleet.hubs() {
            if hub.take_news() || periodic {
                let _ = console.record_canaries(&hub.app().name).await;
            }
            if periodic {
                let _ = console.record_machines(&hub.app().name).await;
            }
        }
    }
}

impl Console {
    async fn record_machines(&self, app: &str) -> Result<()> {
        let mut after = String::new();
        loop {
            let turn = self.store.turn().await;
            let seen = self.fleet.hub(app)?.lock().take_seen(&after, MACHINES_IN_A_TURN);
            let Some(last) = seen.last() else { return Ok(()) };
            after.clone_from(&last.name);
            turn.save_machines(app, &seen).await?;
        }
    }

    async fn record_canaries(&self, app: &str) -> Result<()> {
        let mut draft = self.draft("agent", app).await?;
        let mut changed = false;
        for stored in draft.app.rules.values_mut().filter(|stored| !stored.canaries.is_empty()) {
            let live = draft.hub.lock();
            let mut corrections = Vec::new();
            for (key, record) in &stored.canaries {
                let recorded = record.ended.map(|(why, _)| why);
                if recorded.is_none_or(Ending::is_inferred)
                    && let Some(machine) = live.machines.get(&key.machine)
                    && let Some(found) =
                        finding(stored, key, machine).or_else(|| lapse(record, machine, draft.now))
                    && found.corrects(recorded)
                {
                    corrections.push((key.clone(), found));
                }
            }
            for (key, found) in corrections {
                if let Some(record) = Arc::make_mut(stored).canaries.get_mut(&key) {
                    found.write(record, draft.now);
                    changed = true;
                }
            }
        }
        if changed {
            draft.commit().await?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Finding {
    Running,
    Ended(Ending),
    GuardFired(Option<Counts>),
}

impl Finding {
    fn ending(self) -> Option<Ending> {
        match self {
            Self::Running => None,
            Self::Ended(why) => Some(why),
            Self::GuardFired(_) => Some(Ending::Guard),
        }
    }

    fn corrects(self, recorded: Option<Ending>) -> bool {
        // A later restart, or an agent that no longer remembers, does not undo a time limit.
        let is_vaguer = recorded == Some(Ending::Expired)
            && matches!(self, Self::Ended(Ending::Restarted | Ending::Lost | Ending::Replaced));
        self.ending() != recorded && !is_vaguer
    }

    fn write(self, record: &mut CanaryRecord, now: Timestamp) {
        // The console may hear of it late, but a canary never outlasts its time limit.
        let at = record.terms.deadline(record.started_at).map_or(now, |at| at.min(now));
        record.ended = self.ending().map(|why| (why, at));
        if let Self::GuardFired(Some(Counts { admitted, refused, would_refuse })) = self {
            let calls = admitted.saturating_add(refused).saturating_add(would_refuse);
            record.judged = Some(Judged { calls, refused });
        }
    }
}

/// An agent ends a canary on time even while it cannot say so.
fn lapse(record: &CanaryRecord, machine: &Machine, now: Timestamp) -> Option<Finding> {
    let is_unheard = record.ended.is_none() && !machine.is_online();
    let is_over = is_unheard && record.terms.deadline(record.started_at)? <= now;
    is_over.then_some(Finding::Ended(Ending::Expired))
}

/// What a machine's reports say of one canary, if they say anything yet.
fn finding(stored: &StoredRule, key: &CanaryKey, machine: &Machine) -> Option<Finding> {
    let Some(process) = machine.processes.iter().find(|process| process.id == key.process) else {
        return machine.is_online().then_some(Finding::Ended(Ending::Restarted));
    };
    let report = process.report.as_ref()?;
    if let Some(canary) = process.canary(&stored.id).filter(|canary| canary.token == key.token) {
        return (canary.base == stored.base_on(&key.machine)).then_some(Finding::Running);
    }
    let ended = report.ending_of(&key.token);
    let why = match ended.map(|ended| ended.reason) {
        Some(EndReason::Guard) => return Some(Finding::GuardFired(ended?.counts)),
        Some(EndReason::Expired) => Ending::Expired,
        Some(EndReason::Replaced) => Ending::Replaced,
        Some(EndReason::Rejected) => Ending::Rejected,
        Some(_) => Ending::Dropped,
        None if process.awaited.contains_key(&stored.id) => return None,
        None if process.canary(&stored.id).is_some() => Ending::Replaced,
        None => Ending::Lost,
    };
    Some(Finding::Ended(why))
}
