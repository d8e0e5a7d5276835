//! Keys that are refused for a while: by a `hint` limit, or by a cluster limit's ban.

mod relay;
mod table;

use std::sync::Arc;

use relay::Relay;
use table::{ActivePause, PauseTable};

use super::membership::{Member, PoolName, SharedMember};
use crate::limit::table::{KeyHash, Table};
use crate::limit::{BuildContext, Earlier, Reader, Trouble, Writer};
use crate::time::Nanos;

/// One limit's pauses.
pub(in crate::limit) struct Pauses {
    own: Arc<PauseTable>,
    /// For a canary, the stored rule's pauses. It obeys them, and adds none.
    stored: Option<Arc<PauseTable>>,
    relay: Option<Arc<Relay>>,
}

impl Pauses {
    /// With a `pool`, all machines share them. `longest_ms` also cuts short those that have begun.
    pub fn new(
        longest_ms: u64,
        is_keyed: bool,
        pool: Option<PoolName>,
        Earlier { stored, canary }: Earlier<&Self>,
        context: &BuildContext,
    ) -> Self {
        let goes_on = canary.filter(|_| context.canary_goes_on);
        let earlier = if context.canary.is_some() { goes_on } else { stored };
        let fresh = || Arc::new(PauseTable::new(is_keyed, context.host));
        let own = earlier.map_or_else(fresh, |earlier| earlier.own.clone());
        own.set_longest(longest_ms);
        let relay = pool.map(|name| {
            let earlier = earlier.and_then(|earlier| earlier.relay.clone());
            let same = earlier.filter(|relay| relay.membership().name == name);
            same.unwrap_or_else(|| Arc::new(Relay::new(name, own.clone(), context.host)))
        });
        let stored = context.canary.and(stored).map(|stored| stored.own.clone());
        let pauses = Self { own, stored, relay };
        if let (Some(promoted), None) = (goes_on, context.canary) {
            promoted.own.for_each(context.now, |key, pause| pauses.add(key, pause, context.now));
        }
        pauses
    }

    pub fn left(&self, key: KeyHash, now: Nanos) -> Nanos {
        let of_stored = self.stored.as_ref().map(|stored| self.own.left_in(stored, key, now));
        self.own.left_in(&self.own, key, now).max(of_stored.unwrap_or_default())
    }

    /// A later pause can lengthen one that has begun, but never shortens it.
    pub fn start(&self, key: KeyHash, length: Nanos, now: Nanos) {
        self.add(key, ActivePause { since: now, length }, now);
    }

    /// Whether it has yet to hear of the pauses that began before this machine joined.
    pub fn is_catching_up(&self, now: Nanos) -> bool {
        self.relay.as_ref().is_some_and(|relay| relay.is_catching_up(now))
    }

    /// None if there is one pause for all calls.
    pub fn table(&self) -> Option<&Table<impl Sized>> {
        self.own.states.table()
    }

    pub fn member(&self) -> Option<SharedMember> {
        Some(self.relay.clone()?)
    }

    pub fn sweep(&self, now: Nanos) {
        self.own.sweep(now);
    }

    pub fn trouble(&self, now: Nanos) -> Option<Trouble> {
        let membership = self.relay.as_ref().map(|relay| relay.membership());
        if membership.is_some_and(|membership| membership.is_on_fallback()) {
            return Some(Trouble::PausesNotShared);
        }
        let is_full = self.own.states.overflowed(now);
        (is_full || membership.is_some_and(|it| it.is_keeper_full(now)))
            .then_some(Trouble::TableFull)
    }

    pub fn save(&self, out: &mut Writer) {
        self.own.save(out);
    }

    pub fn restore(&self, from: &mut Reader) -> Option<()> {
        self.own.restore(from)
    }

    fn add(&self, key: KeyHash, pause: ActivePause, now: Nanos) {
        if self.own.extend(key, pause, now)
            && let Some(relay) = &self.relay
        {
            relay.share(key);
        }
    }
}
