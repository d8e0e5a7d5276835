//! What is done for one app in the background, for as long as its hub is open.

pub(crate) mod absent;
mod budgets;
mod records;

use std::time::Duration;

use crate::fleet::Hub;

const SWEEP_TRAFFIC_EVERY: Duration = Duration::from_secs(2);

/// Ends once the hub is closed, and what was unsaved is saved.
pub(super) async fn run(hub: Hub, forget_after: Duration) {
    let sweep_traffic = async {
        while hub.until_closed(tokio::time::sleep(SWEEP_TRAFFIC_EVERY)).await.is_some() {
            hub.sweep_traffic();
        }
    };
    tokio::join!(
        records::run(&hub),
        budgets::run(&hub),
        absent::run(&hub, forget_after),
        sweep_traffic
    );
}
