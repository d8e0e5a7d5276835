//! Passes this machine's pauses on to the keeper, and takes in those of the others.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::table::{ActivePause, PauseTable};
use crate::limit::Host;
use crate::limit::cluster::membership::{Contact, ExchangeResult, Member, Membership, PoolName};
use crate::limit::table::KeyHash;
use crate::protocol::cluster::{KeyDigest, MAX_BATCH, Pause, PoolConfig, Reply, Request};
use crate::time::Nanos;

pub(super) struct Relay {
    membership: Membership,
    pauses: Arc<PauseTable>,
    /// The keys whose pauses the keeper has yet to hear of.
    unsent: Mutex<BTreeSet<KeyHash>>,
    cursor: AtomicU64,
    /// Whether the keeper has more than fitted in its last reply.
    has_more: AtomicBool,
    has_caught_up: AtomicBool,
}

impl Relay {
    pub fn new(name: PoolName, pauses: Arc<PauseTable>, host: &Arc<Host>) -> Self {
        let terms = PoolConfig { period_ms: 1_000, ..PoolConfig::default() };
        let (unsent, cursor, has_more, has_caught_up) = Default::default();
        let membership = Membership::new(name, terms, host);
        Self { membership, pauses, unsent, cursor, has_more, has_caught_up }
    }

    pub fn share(&self, key: KeyHash) {
        let mut unsent = self.unsent.lock();
        if (unsent.len() as u64) < self.pauses.states.max_keys() {
            unsent.insert(key);
        }
        drop(unsent);
        self.membership.wake();
    }

    pub fn is_catching_up(&self, now: Nanos) -> bool {
        !self.has_caught_up.load(Relaxed) && self.membership.contact(now) == Contact::Reachable
    }

    fn take_in(&self, reply: &Reply, now: Nanos) {
        for &Pause { key, ms, age_ms } in &reply.pauses {
            let since = now - Nanos::millis(age_ms);
            self.pauses.extend(
                key.0,
                ActivePause { since, length: now - since + Nanos::millis(ms) },
                now,
            );
        }
        self.cursor.store(reply.cursor, Relaxed);
        self.has_more.store(reply.has_more, Relaxed);
        self.has_caught_up.fetch_or(!reply.has_more, Relaxed);
    }
}

impl Member for Relay {
    fn membership(&self) -> &Membership {
        &self.membership
    }

    fn due(&self) -> Nanos {
        let has_work = self.has_more.load(Relaxed) || !self.unsent.lock().is_empty();
        self.membership.due(has_work.then_some(Nanos::ZERO))
    }

    fn request(&self, leaves: bool, now: Nanos) -> Request {
        let mut request = self.membership.begin(leaves, self.pauses.states.max_keys(), now);
        request.cursor = self.cursor.load(Relaxed);
        request.longest_pause_ms = self.pauses.longest().as_millis();
        if request.epoch != 0 {
            // The table is locked before this set, never after.
            let keys = std::iter::from_fn(|| self.unsent.lock().pop_first()).take(MAX_BATCH);
            let told = |key| {
                let pause = self.pauses.get(key, now)?;
                let [ms, age_ms] = [pause.left(now), now - pause.since].map(Nanos::as_millis);
                Some(Pause { key: KeyDigest(key), ms, age_ms })
            };
            request.pauses = keys.filter_map(told).collect();
            request.leaves &= self.unsent.lock().is_empty();
        }
        request
    }

    fn settle(&self, request: &Request, reply: Option<&Reply>, now: Nanos) {
        self.membership.end(request, reply, now, |result| match result {
            ExchangeResult::Served { reply, .. } => self.take_in(reply, now),
            ExchangeResult::NewEpoch => {
                self.cursor.store(0, Relaxed);
                self.pauses.for_each(now, |key, _| self.share(key));
            }
            ExchangeResult::Unserved => request.pauses.iter().for_each(|it| self.share(it.key.0)),
        });
    }
}
