//! The agents that are connected: what is pushed to them, and what they report.

mod contents;
mod counts;
mod delivery;
mod hub;
mod keeper;
mod liveness;
mod machine;
mod replies;
mod report;
mod snapshot;
mod socket;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(crate) use self::counts::Activity;
pub(crate) use self::delivery::{Deliveries, Delivery, Expected};
pub(crate) use self::hub::{CanaryPush, Hub, Live};
pub(crate) use self::keeper::{Keeper, SavedBudget};
pub(crate) use self::liveness::{Pulses, Watched};
pub(crate) use self::machine::{Machine, Process};
pub(crate) use self::socket::router;
use crate::model::error::{Error, Result};
use crate::model::{App, MachineRecord};

/// Every app's [`Hub`].
#[derive(Default)]
pub(crate) struct Fleet {
    hubs: RwLock<BTreeMap<String, Arc<Hub>>>,
    news: Arc<Notify>,
    closing: CancellationToken,
}

impl Fleet {
    pub fn add(&self, app: App, machines: Vec<MachineRecord>) {
        let name = app.name.clone();
        let hub = Hub::new(app, machines, self.news.clone(), self.closing.child_token());
        self.hubs.write().insert(name, Arc::new(hub));
    }

    /// Removes an app, and disconnects its agents.
    pub fn remove(&self, app: &str) {
        if let Some(hub) = self.hubs.write().remove(app) {
            hub.closing.cancel();
        }
    }

    pub fn hub(&self, app: &str) -> Result<Arc<Hub>> {
        self.hubs.read().get(app).cloned().ok_or_else(|| Error::not_found("app", app))
    }

    /// In name order.
    pub fn hubs(&self) -> Vec<Arc<Hub>> {
        self.hubs.read().values().cloned().collect()
    }

    /// Completes when some hub has heard something that bears on its canaries' records.
    pub async fn has_news(&self) {
        self.news.notified().await;
    }

    /// Disconnects every agent.
    pub fn close(&self) {
        self.closing.cancel();
    }
}
