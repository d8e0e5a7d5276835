//! Forgetting machines that are gone. Under Kubernetes, every deploy leaves some behind.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::fleet::Hub;
use crate::model::error::Result;

pub(crate) const FORGET_AFTER: Duration = Duration::from_secs(3_600);
/// A day by default, so that a host keeps its settings through a repair.
const LONGER_WITH_A_SETTING: u32 = 24;
const SWEEP_EVERY: Duration = Duration::from_secs(60);

pub(super) async fn run(hub: Hub, after: Duration) {
    while hub.until_closed(tokio::time::sleep(SWEEP_EVERY.min(after / 4))).await.is_some() {
        if !absent(&hub, after).is_empty() {
            // A failure has been logged, and the next round tries again.
            let _ = forget_absent(&hub, after).await;
        }
    }
}

/// All at once, so that a fleet's departure costs one write and at most one push.
async fn forget_absent(hub: &Hub, after: Duration) -> Result<()> {
    let mut edit = hub.edit_as_job("console").await?;
    // One may have come back, or been given a setting, while another edit held the app.
    let names = absent(hub, after);
    let machines = names.len();
    edit.forget_machines(names);
    edit.commit().await?;
    tracing::info!(app = hub.name(), machines, "forgot machines that stayed offline");
    Ok(())
}

/// The machines that have been offline for `after`, or longer if they have a setting of their own.
fn absent(hub: &Hub, after: Duration) -> BTreeSet<String> {
    let app = hub.app();
    let with_settings: BTreeSet<_> =
        app.rules.values().flat_map(|stored| stored.settings.machines.keys()).collect();
    hub.read(|live| {
        let absent = live.machines.iter().filter(|(name, machine)| {
            let times = if with_settings.contains(name) { LONGER_WITH_A_SETTING } else { 1 };
            machine.absence().is_some_and(|time| time >= after.saturating_mul(times))
        });
        absent.map(|(name, _)| name.clone()).collect()
    })
}
