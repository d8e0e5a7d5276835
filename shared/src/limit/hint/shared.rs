//! The `hint` limit with `scope: cluster`: passes this machine's pauses on, and takes in the rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::pauses::Pauses;
use crate::limit::BuildContext;
use crate::limit::cluster::{ExchangeResult, Member, Membership, PoolName};
use crate::limit::table::KeyHash;
use crate::protocol::cluster::{KeyDigest, MAX_BATCH, Pause, PoolConfig, Reply, Request};
use crate::time::Nanos;

pub(super) struct SharedPauses {
    membership: Membership,
    pauses: Arc<Pauses>,
    /// When each pause that the keeper has yet to hear of ends.
    unsent: Mutex<BTreeMap<KeyHash, Nanos>>,
    cursor: AtomicU64,
}

impl SharedPauses {
    pub fn new(name: PoolName, pauses: Arc<Pauses>, context: &BuildContext) -> Self {
        let terms = PoolConfig { period_ms: 1_000, ..PoolConfig::default() };
        let membership = Membership::new(name, terms, context.host);
        Self { membership, pauses, unsent: Mutex::default(), cursor: 0.into() }
    }

    pub fn share(&self, key: KeyHash, ends_at: Nanos) {
        let mut unsent = self.unsent.lock();
        if (unsent.len() as u64) < self.pauses.states.max_keys() || unsent.contains_key(&key) {
            let end = unsent.entry(key).or_default();
            *end = ends_at.max(*end);
        }
        drop(unsent);
        self.membership.wake();
    }
}

impl Member for SharedPauses {
    fn membership(&self) -> &Membership {
        &self.membership
    }

    fn due(&self) -> Nanos {
        let has_work = !self.unsent.lock().is_empty();
        self.membership.due(has_work.then_some(Nanos::ZERO))
    }

    fn request(&self, leaves: bool, now: Nanos) -> Request {
        let mut request = self.membership.begin(leaves, self.pauses.states.max_keys(), now);
        request.cursor = self.cursor.load(Relaxed);
        let mut unsent = self.unsent.lock();
        unsent.retain(|_, ends_at| *ends_at > now);
        if request.epoch != 0 {
            let batch = std::iter::from_fn(|| unsent.pop_first()).take(MAX_BATCH);
            let pause =
                |(key, end): (_, Nanos)| Pause { key: KeyDigest(key), ms: (end - now).as_millis() };
            request.pauses = batch.map(pause).collect();
        }
        request
    }

    fn settle(&self, request: &Request, reply: Option<&Reply>, now: Nanos) {
        self.membership.end(request, reply, now, |result| match result {
            ExchangeResult::Served { reply, .. } => {
                self.cursor.store(reply.cursor, Relaxed);
                for pause in &reply.pauses {
                    self.pauses.extend(pause.key.0, Nanos::millis(pause.ms), now);
                }
            }
            ExchangeResult::NewEpoch if request.machines > 0 => {
                self.cursor.store(0, Relaxed);
                self.pauses.for_each(now, |key, left| self.share(key, now + left));
            }
            ExchangeResult::NewEpoch | ExchangeResult::Unserved => {
                for Pause { key, .. } in &request.pauses {
                    self.share(key.0, now + self.pauses.left(key.0, now));
                }
            }
        });
    }
}
