//! Forgetting machines that are gone. Under Kubernetes, every deploy leaves some behind.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::Console;
use crate::fleet::Hub;
use crate::model::Ending;
use crate::model::error::Result;

pub(crate) const FORGET_AFTER: Duration = Duration::from_secs(3_600);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Runs until it is dropped.
pub(crate) async fn keep_forgetting(console: Console, after: Duration) {
    loop {
        tokio::time::sleep(SWEEP_EVERY.min(after / 4)).await;
        for hub in console.fleet.hubs() {
            // A failure has been logged, and the next round tries again.
            let _ = console.forget_absent(&hub, after).await;
        }
    }
}

impl Console {
    /// All at once, so that a fleet's departure costs two writes and at most one push.
    async fn forget_absent(&self, hub: &Hub, after: Duration) -> Result<()> {
        if absent(hub, after).is_empty() {
            return Ok(());
        }
        let app = hub.app().name.clone();
        let mut names = self.end_canaries_of_absent(&app, after).await?;
        let turn = self.store.turn().await;
        // One may have come back, or been given a setting, between the two turns.
        names = &names & &absent(&*self.fleet.hub(&app)?, after);
        turn.forget_machines(&app, &names).await?;
        names.iter().for_each(|name| hub.lock().forget(name));
        tracing::info!(app, machines = names.len(), "forgot machines that stayed offline");
        Ok(())
    }

    /// Returns the absent machines. Should one return after all, it drops these canaries.
    async fn end_canaries_of_absent(&self, app: &str, after: Duration) -> Result<BTreeSet<String>> {
        let mut draft = self.draft("console", app).await?;
        let (names, mut changed) = (absent(&draft.hub, after), false);
        for stored in draft.app.rules.values_mut() {
            let trying = stored.open_canaries().map(|(key, _)| &key.machine);
            let gone: BTreeSet<_> = trying.filter(|name| names.contains(*name)).cloned().collect();
            if !gone.is_empty() {
                Arc::make_mut(stored).end_canaries_on(&gone, draft.now, Ending::Forgotten);
                changed = true;
            }
        }
        if changed {
            draft.commit().await?;
        }
        Ok(names)
    }
}

/// The machines that have been offline for `after`, and have no setting of their own.
fn absent(hub: &Hub, after: Duration) -> BTreeSet<String> {
    let mut names: BTreeSet<String> = (hub.lock().machines.iter())
        .filter(|(_, machine)| machine.absence().is_some_and(|absence| absence >= after))
        .map(|(name, _)| name.clone())
        .collect();
    for stored in hub.app().rules.values().filter(|stored| !stored.machines.is_empty()) {
        names.retain(|name| !stored.machines.contains_key(name));
    }
    names
}
