//! Keeps cluster budgets on the disk, so that a restart does not hand out a fresh daily quota.

use std::time::Duration;

use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use crate::Console;
use crate::fleet::{Fleet, Hub, Keeper};
use crate::store::Store;

/// This bounds what a crash can forget.
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// A sweep looks at every key, so it comes only once in so many saves.
const SWEEP_EVERY: u64 = 5;
/// So that a rule's change never queues long behind one write.
const ROWS_AT_ONCE: usize = 2_000;

pub(crate) async fn restore(store: &Store, fleet: &Fleet) -> sqlx::Result<()> {
    for hub in fleet.hubs() {
        let budgets = store.budgets(&hub.app().name, Keeper::now()).await?;
        budgets.into_iter().for_each(|budget| hub.keeper.restore(budget));
    }
    Ok(())
}

/// Runs until `stop`, and then saves once more.
pub(crate) async fn keep(console: Console, stop: CancellationToken) {
    let (mut timer, mut was_failing) = (tokio::time::interval(SAVE_EVERY), false);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for round in 0.. {
        let is_last = stop.run_until_cancelled(timer.tick()).await.is_none();
        let mut failure = None;
        for hub in console.fleet.hubs() {
            failure = save(&console.store, &hub).await.err().or(failure);
            if round % SWEEP_EVERY == 0 {
                hub.keeper.sweep(&hub.app());
            }
        }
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

async fn save(store: &Store, hub: &Hub) -> sqlx::Result<()> {
    let unsaved = hub.keeper.take_unsaved();
    for budgets in unsaved.chunks(ROWS_AT_ONCE) {
        let saved = store.turn().await.save_budgets(budgets, Keeper::now()).await;
        saved.inspect_err(|_| hub.keeper.mark_unsaved(&unsaved))?;
    }
    Ok(())
}
