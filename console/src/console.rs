//! The parts of a running console, as handlers reach them.

use std::sync::Arc;

use crate::accounts::Accounts;
use crate::accounts::sessions::Sessions;
use crate::apps::Apps;
use crate::apps::history::TrafficHistory;
use crate::database::Database;
use crate::fleet::Refusals;

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Console {
    pub apps: Arc<Apps>,
    pub accounts: Arc<Accounts>,
    pub sessions: Arc<Sessions>,
    pub history: Arc<TrafficHistory>,
    pub refusals: Arc<Refusals>,
    pub database: Database,
}
