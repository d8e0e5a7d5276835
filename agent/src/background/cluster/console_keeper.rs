//! The console as the keeper. Requests travel over the link, while it has a connection.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tidegate_shared::protocol::ToConsole;
use tidegate_shared::protocol::cluster::{Reply, Request};
use tokio::sync::{Notify, oneshot};

#[derive(Default)]
pub(crate) struct ConsoleKeeper {
    requests: Mutex<Requests>,
    has_unsent: Notify,
}

#[derive(Default)]
struct Requests {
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
        let mut requests = Some(self.requests.lock()).filter(|requests| !requests.is_lost)?;
        requests.last_id += 1;
        let id = requests.last_id;
        requests.unsent.insert(id, ToConsole::Lease { id, request: Box::new(request.clone()) });
        requests.awaited.insert(id, reply_to);
        self.has_unsent.notify_one();
        Some(Pending(self, id))
    }

    /// Waits until there are some.
    pub async fn take_unsent(&self) -> Vec<ToConsole> {
        self.has_unsent.notified().await;
        std::mem::take(&mut self.requests.lock().unsent).into_values().collect()
    }

    pub(super) fn on_grant(&self, id: u64, reply: Reply) {
        let _given_up =
            self.requests.lock().awaited.remove(&id).map(|reply_to| reply_to.send(reply));
    }

    pub(super) fn set_lost(&self, is_lost: bool) {
        let mut requests = self.requests.lock();
        requests.is_lost = is_lost;
        if is_lost {
            requests.unsent.clear();
            requests.awaited.clear();
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut requests = self.0.requests.lock();
        requests.unsent.remove(&self.1);
        requests.awaited.remove(&self.1);
    }
}
