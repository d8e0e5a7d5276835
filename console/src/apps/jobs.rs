//! What is done for one app in the background, for as long as its hub is open.

pub(crate) mod absent;
mod budgets;
mod records;

use std::time::Duration;

use tokio_util::task::TaskTracker;

use crate::fleet::Hub;

const SWEEP_TRAFFIC_EVERY: Duration = Duration::from_secs(2);

/// Each ends once the hub is closed, and what it had unsaved is saved.
pub(super) fn start(hub: &Hub, forget_after: Duration) -> TaskTracker {
    let jobs = TaskTracker::new();
    jobs.spawn(records::run(hub.clone()));
    jobs.spawn(budgets::run(hub.clone()));
    jobs.spawn(absent::run(hub.clone(), forget_after));
    jobs.spawn(sweep_traffic(hub.clone()));
    jobs.close();
    jobs
}

async fn sweep_traffic(hub: Hub) {
    while hub.until_closed(tokio::time::sleep(SWEEP_TRAFFIC_EVERY)).await.is_some() {
        hub.sweep_traffic();
    }
}
