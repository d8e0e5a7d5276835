//! The state that every request shares.

use std::sync::Arc;

use crate::accounts::sessions::Auth;
use crate::apps::history::History;
use crate::fleet::Fleet;
use crate::store::Store;
use crate::webhooks::Webhooks;

/// A running console, cheap to clone. Its operations are in `rollout`, `view` and `auth`.
#[derive(Clone)]
pub(crate) struct Console {
    pub store: Store,
    pub fleet: Arc<Fleet>,
    pub history: Arc<History>,
    pub auth: Arc<Auth>,
    pub webhooks: Arc<Webhooks>,
}
