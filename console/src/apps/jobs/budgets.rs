//! Keeps cluster budgets on the disk, so that a restart does not hand out a fresh daily quota.

use std::time::Duration;

use tokio::time::MissedTickBehavior;

use crate::fleet::Hub;

/// This bounds what a crash can forget.
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// A sweep looks at every key, so it comes only once in so many saves.
const SWEEP_EVERY: u64 = 5;

/// Runs until the hub closes, and then saves once more.
pub(super) async fn run(hub: Hub) {
    let (mut timer, mut was_failing) = (tokio::time::interval(SAVE_EVERY), false);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for round in 1.. {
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
        } else if round % SWEEP_EVERY == 0 {
            hub.sweep_budgets();
        }
    }
}
