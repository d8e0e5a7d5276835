//! Which of an app's agents have a cluster store. Two keepers would each grant a whole budget, so
//! while any agent has none, the others are told to use the console too.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_shared::protocol::ToAgent;
use tokio::time::{Instant, sleep_until, timeout};

use super::replies::Replies;
use super::wire::frame;

/// How long agents that come over from a store have, to say what it had granted.
const HANDOVER: Duration = Duration::from_millis(300);
/// An agent's first report follows its hello at once.
const FIRST_REPORT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Stores(Mutex<Agents>);

#[derive(Default)]
struct Agents {
    /// By the address of each.
    with_store: HashMap<usize, Arc<Replies>>,
    without_store: usize,
    handover_ends: Option<Instant>,
    /// Whether a store was the keeper when an agent was last connected.
    store_kept: Option<bool>,
    /// The same, as the database has it.
    saved: Option<bool>,
}

/// Counts one connection until it is dropped.
pub(super) struct Counted<'a> {
    stores: &'a Stores,
    address: usize,
}

impl Stores {
    /// An agent without a store is held up for any handover, so that it finds no fresh budget.
    pub async fn count(&self, has_store: bool, replies: &Arc<Replies>) -> Counted<'_> {
        let counted = Counted { stores: self, address: Arc::as_ptr(replies).addr() };
        let handover_ends = {
            let mut agents = self.0.lock();
            agents.store_kept = Some(has_store && agents.without_store == 0);
            agents.add(counted.address, has_store.then_some(replies))
        };
        if let Some(end) = handover_ends {
            sleep_until(end).await;
        }
        replies.is_counted.notify_one();
        counted
    }

    pub fn store_kept(&self) -> Option<bool> {
        let agents = self.0.lock();
        agents.store_kept.or(agents.saved)
    }

    /// The same, if the database has yet to get it.
    pub fn unsaved(&self) -> Option<bool> {
        let agents = self.0.lock();
        agents.store_kept.filter(|kept| Some(*kept) != agents.saved)
    }

    pub fn note_saved(&self, store_kept: Option<bool>) {
        self.0.lock().saved = store_kept;
    }

    /// What must come before an agent's rules, or its first calls would spend a second budget. One
    /// with a store hears who keeps the budgets, and one without waits for the others' handover.
    pub async fn before_rules(&self, awaits_keeper: bool, replies: &Replies) -> Option<ToAgent> {
        if !awaits_keeper && !self.0.lock().with_store.is_empty() {
            let _counted_or_late =
                timeout(FIRST_REPORT_TIMEOUT, replies.is_counted.notified()).await;
        }
        awaits_keeper.then(|| ToAgent::Keeper { is_console: self.0.lock().without_store > 0 })
    }
}

impl Agents {
    fn add(&mut self, address: usize, with_store: Option<&Arc<Replies>>) -> Option<Instant> {
        if let Some(replies) = with_store {
            self.with_store.insert(address, replies.clone());
            if self.without_store > 0 {
                replies.push(frame(&ToAgent::Keeper { is_console: true }));
            }
            return None;
        }
        self.without_store += 1;
        if self.without_store == 1 && !self.with_store.is_empty() {
            self.announce(true);
            self.handover_ends = Some(Instant::now() + HANDOVER);
        }
        self.handover_ends
    }

    fn announce(&self, is_console: bool) {
        let message = frame(&ToAgent::Keeper { is_console });
        self.with_store.values().for_each(|replies| replies.push(message.clone()));
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let mut agents = self.stores.0.lock();
        if agents.with_store.remove(&self.address).is_none() {
            agents.without_store -= 1;
            if agents.without_store == 0 {
                agents.store_kept = Some(!agents.with_store.is_empty());
                agents.announce(false);
            }
        }
    }
}
