//! Keeps cluster budgets on the disk, so that a restart does not hand out a fresh quota, and frees
//! those that have run out.

use std::time::Duration;

use tokio::time::MissedTickBehavior;

use crate::fleet::Hub;

/// This bounds what a crash can forget, while the disk keeps up.
const SAVE_EVERY: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(5);

/// Runs until the hub closes, and then saves once more.
pub(super) async fn run(hub: Hub) {
    tokio::join!(save(&hub), hub.until_closed(sweep(&hub)));
}

async fn save(hub: &Hub) {
    let (mut timer, mut was_failing) = (tokio::time::interval(SAVE_EVERY), false);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let is_last = hub.until_closed(timer.tick()).await.is_none();
        let failure = hub.save_budgets().await.err();
        if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
            tracing::error!(
                "cannot store cluster budgets, so a restart would forget some: {error}"
            );
        }
        was_failing = failure.is_some();
        if is_last {
            return;
        }
    }
}

async fn sweep(hub: &Hub) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        hub.sweep_budgets().await;
    }
}
