//! Writing down what agents' reports reveal: how canaries ended, and when machines were seen.

use std::time::Duration;

use jiff::Timestamp;
use tidegate_shared::protocol::{Counts, EndReason};

use crate::clock;
use crate::fleet::{Hub, Live, Machine};
use crate::model::error::Result;
use crate::model::{CanaryKey, CanaryRecord, Ending, Judged, StoredRule};

/// How stale a machine's `last_seen` can be after a crash, and how soon a failure is retried.
const SAVE_EVERY: Duration = Duration::from_secs(30);

/// Runs until the hub closes, and then saves once more.
pub(super) async fn run(hub: Hub) {
    let mut timer = tokio::time::interval(SAVE_EVERY);
    loop {
        let is_periodic = hub.until_closed(async {
            tokio::select! {
                () = hub.dirty() => false,
                _ = timer.tick() => true,
            }
        });
        let is_periodic = is_periodic.await;
        if is_periodic != Some(false) {
            hub.queue_last_seen();
        }
        // A failure has been logged, and the next round tries again.
        let _ = save(&hub).await;
        if is_periodic.is_none() {
            return;
        }
    }
}

/// Each commit takes along some of the machines that are unsaved.
async fn save(hub: &Hub) -> Result<()> {
    let mut is_due = !corrections(hub, clock::now()).is_empty();
    while std::mem::take(&mut is_due) || hub.read(Live::has_unsaved_machines) {
        let mut edit = hub.edit_as_job("agent").await?;
        // Found anew, since another edit may have come first.
        for (id, key, found) in corrections(hub, edit.now) {
            if let Some(record) = edit.app.rule_mut(&id)?.canaries.get_mut(&key) {
                found.write(record, edit.now);
            }
        }
        edit.commit().await?;
    }
    Ok(())
}

/// Where the records of canaries differ from what machines report, with the id of each one's rule.
fn corrections(hub: &Hub, now: Timestamp) -> Vec<(String, CanaryKey, Finding)> {
    let mut corrections = Vec::new();
    for stored in hub.app().rules.values().filter(|stored| !stored.canaries.is_empty()) {
        hub.read(|live| {
            for (key, record) in &stored.canaries {
                let recorded = record.ended.map(|(why, _)| why);
                if recorded.is_none_or(Ending::is_inferred)
                    && let Some(machine) = live.machines.get(&key.machine)
                    && let Some(found) =
                        finding(stored, key, machine).or_else(|| lapse(record, machine, now))
                    && found.corrects(recorded)
                {
                    corrections.push((stored.id.clone(), key.clone(), found));
                }
            }
        });
    }
    corrections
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
        // The console may learn of it late, but a canary never outlasts its time limit.
        let at = record.limits.deadline(record.started_at).map_or(now, |at| at.min(now));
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
    let is_over = is_unheard && record.limits.deadline(record.started_at)? <= now;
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
