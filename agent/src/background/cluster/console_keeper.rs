//! The console as the keeper. Requests travel over the link, while it has a connection.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tidegate_shared::protocol::ToConsole;
use tidegate_shared::protocol::cluster::{Reply, Request};
use tokio::sync::{Notify, oneshot};

#[derive(Default)]
pub(crate) struct ConsoleKeeper {
    state: Mutex<State>,
    has_unsent: Notify,
}

#[derive(Default)]
struct State {
    /// Not during the first attempt to connect, so that a start is not taken for an outage.
    is_lost: bool,
    last_id: u64,
    unsent: BTreeMap<u64, ToConsole>,
    /// Dropping a sender says that no reply will come.
    awaited: BTreeMap<u64, oneshot::Sender<Reply>>,
}

/// Forgets a request when whoever asked gives up.
struct Pending<'a>(&'a ConsoleKeeper, u64);

impl ConsoleKeeper {
    pub(super) async fn ask(&self, request: &Request) -> Result<Reply, String> {
        let (reply_to, reply) = oneshot::channel();
        let _pending = self.queue(request, reply_to);
        reply.await.map_err(|_| "the console cannot be reached".to_owned())
    }

    fn queue(&self, request: &Request, reply_to: oneshot::Sender<Reply>) -> Option<Pending<'_>> {
        let mut state = Some(self.state.lock()).filter(|state| !state.is_lost)?;
        state.last_id += 1;
        let id = state.last_id;
        state.unsent.insert(id, ToConsole::Lease { id, request: Box::new(request.clone()) });
        state.awaited.insert(id, reply_to);
        self.has_unsent.notify_one();
        Some(Pending(self, id))
    }

    /// Waits for requests.
    pub async fn take_unsent(&self) -> Vec<ToConsole> {
        self.has_unsent.notified().await;
        std::mem::take(&mut self.state.lock().unsent).into_values().collect()
    }

    pub(super) fn on_grant(&self, id: u64, reply: Reply) {
        let _given_up = self.state.lock().awaited.remove(&id).map(|reply_to| reply_to.send(reply));
    }

    pub fn set_lost(&self, is_lost: bool) {
        let mut state = self.state.lock();
        state.is_lost = is_lost;
        if is_lost {
            state.unsent.clear();
            state.awaited.clear();
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.unsent.remove(&self.1);
        state.awaited.remove(&self.1);
    }
}
