//! Every connection has a slot in the budget. When there is none for a newcomer, idle connections
//! are evicted: first those that never sent a request, then those that have been idle longest.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use tidegate_shared::time::Nanos;
use tokio::sync::Notify;

use super::budget::{CONNECTION_BYTES, ResourceBudget};
use super::slot_table::{Cap, ConnectionStage, SlotGroup, SlotState, SlotTable, SlotUsage};
use crate::clock;

/// A connection that has been idle for less is probably about to be used.
const MIN_IDLE: Nanos = Nanos::millis(20);
/// How long a first request waits for a connection to have been idle that long.
const EVICTION_WAIT: Nanos = Nanos::millis(50);
/// One search of a large table makes room for many newcomers.
const SLOTS_FOR_EACH_VICTIM: usize = 64;

/// One connection's file and memory. Dropping it gives them back.
pub(crate) struct Slot {
    budget: Arc<ResourceBudget>,
    state: Arc<SlotState>,
}

enum Full {
    OfCalls,
    /// The next to be evicted has not been idle for long enough.
    ForNow,
}

impl ResourceBudget {
    pub(crate) fn add_group(&self, cap: Cap) -> SlotGroup {
        let groups = &mut self.table.lock().groups;
        groups.push((cap, HashMap::default()));
        SlotGroup(groups.len() - 1)
    }

    /// A slot, if there is one or an idle connection can give one up now.
    pub(super) fn try_slot(self: &Arc<Self>, group: SlotGroup) -> Option<Slot> {
        self.occupy(group, false).ok()
    }

    /// The same, after a short wait if that helps.
    pub(crate) async fn slot(self: &Arc<Self>, group: SlotGroup) -> Option<Slot> {
        retry_briefly(|is_urgent| self.occupy(group, is_urgent)).await
    }

    /// Whether there is memory for `bytes` more, once idle connections have given up theirs.
    pub(super) fn free(&self, bytes: usize) -> bool {
        while !self.fits(bytes) {
            if !self.evict_any() {
                return false;
            }
        }
        true
    }

    pub(crate) fn evict_any(&self) -> bool {
        self.evict(&mut self.table.lock(), None, true).is_ok()
    }

    pub(super) fn alert_all(&self) {
        let table = self.table.lock();
        table.groups.iter().flat_map(|(_, all)| all.values()).for_each(|it| it.alert.notify_one());
    }

    fn make_room(
        &self,
        table: &mut SlotTable,
        group: SlotGroup,
        is_urgent: bool,
    ) -> Result<(), Full> {
        let files = self.files_allowed(table);
        loop {
            let (cap, slots) = &table.groups[group.0];
            let has_budget = || table.files() < files.all && self.fits(CONNECTION_BYTES);
            if slots.len() >= cap.connections(files) {
                self.evict(table, Some(group), is_urgent)?;
            } else if cap.is_spare() || has_budget() {
                return Ok(());
            } else {
                self.evict(table, None, is_urgent)?;
            }
        }
    }

    fn occupy(self: &Arc<Self>, group: SlotGroup, is_urgent: bool) -> Result<Slot, Full> {
        let table = &mut *self.table.lock();
        self.make_room(table, group, is_urgent)?;
        table.last_id += 1;
        let (cap, slots) = &mut table.groups[group.0];
        let usage = SlotUsage {
            group,
            bytes: CONNECTION_BYTES,
            is_spare: cap.is_spare(),
            is_closed: false,
            calls: 0,
            since: clock::now(),
            stage: ConnectionStage::Silent,
        };
        self.recharge(0, usage.bytes);
        let (id, usage) = (table.last_id, usage.into());
        let state = Arc::new(SlotState { id, usage, close: OnceLock::new(), alert: Notify::new() });
        slots.insert(id, state.clone());
        Ok(Slot { budget: self.clone(), state })
    }

    /// Evicts from one group, or from all but the spare ones. Unless it is urgent, nobody is evicted
    /// out of turn.
    fn evict(
        &self,
        table: &mut SlotTable,
        from: Option<SlotGroup>,
        is_urgent: bool,
    ) -> Result<(), Full> {
        let groups = table.groups.iter().enumerate().filter(|(index, (cap, _))| match from {
            Some(group) => group.0 == *index,
            None => !cap.is_spare(),
        });
        let size: usize = groups.clone().map(|(_, (_, slots))| slots.len()).sum();
        let (now, is_large) = (clock::now(), size > 1_000);
        if is_large && now < table.futile_until {
            return Err(Full::ForNow);
        }
        let slots = groups.flat_map(|(_, (_, slots))| slots.values());
        let mut idle =
            Vec::from_iter(slots.filter_map(|it| Some((it.usage.lock().rank(now)?, it.clone()))));
        idle.sort_unstable_by_key(|(rank, _)| *rank);
        let mut evicted = 0;
        for (rank, state) in &idle {
            let mut usage = state.usage.lock();
            let is_ripe = now - usage.since >= MIN_IDLE;
            if evicted > size / SLOTS_FOR_EACH_VICTIM || (!is_ripe && !is_urgent) {
                break;
            }
            let is_unchanged = usage.rank(now) == Some(*rank);
            if is_ripe && is_unchanged && state.close.get().is_some_and(|close| close()) {
                self.vacate(table, state, &mut usage);
                state.alert.notify_one();
                evicted += 1;
            }
        }
        if evicted > 0 {
            return Ok(());
        }
        if is_large {
            table.futile_until = now + Nanos((clock::now() - now).0 * 10).min(MIN_IDLE);
        }
        Err(if idle.is_empty() { Full::OfCalls } else { Full::ForNow })
    }

    fn vacate(&self, table: &mut SlotTable, state: &SlotState, usage: &mut SlotUsage) {
        table.groups[usage.group.0].1.remove(&state.id);
        self.recharge(std::mem::take(&mut usage.bytes), 0);
        usage.is_closed = true;
    }
}

/// Tries until it works, or waiting cannot help. The last try is urgent.
async fn retry_briefly<T>(mut attempt: impl FnMut(bool) -> Result<T, Full>) -> Option<T> {
    let until = clock::now() + EVICTION_WAIT;
    loop {
        let is_urgent = clock::now() >= until;
        match attempt(is_urgent) {
            Err(Full::ForNow) if !is_urgent => tokio::time::sleep(Duration::from_millis(5)).await,
            result => return result.ok(),
        }
    }
}

impl Slot {
    /// Says how to evict the connection. Until then it cannot be.
    pub fn closes_by(&self, close: impl Fn() -> bool + Send + Sync + 'static) {
        self.state.close.get_or_init(|| Box::new(close));
    }

    /// Protects the connection until `end`, unless it has been evicted already.
    #[must_use]
    pub fn begin(&self) -> bool {
        let mut usage = self.state.usage.lock();
        if usage.calls == 0 {
            (usage.since, usage.stage) = (clock::now(), ConnectionStage::Used);
        }
        usage.calls += 1;
        !usage.is_closed
    }

    pub fn end(&self) {
        let mut usage = self.state.usage.lock();
        usage.calls -= 1;
        if usage.calls == 0 {
            usage.since = clock::now();
        }
    }

    /// Gives the slot back, though something still refers to it.
    pub(super) fn release(&self) {
        if !self.usage().is_closed {
            let mut table = self.budget.table.lock();
            self.budget.vacate(&mut table, &self.state, &mut self.state.usage.lock());
        }
    }

    /// Whether it is in `group`, after moving there from a spare slot if it can.
    pub(super) async fn move_to(&self, group: SlotGroup) -> bool {
        if self.usage().group == group {
            return true;
        }
        let moved = retry_briefly(|is_urgent| {
            let mut table = self.budget.table.lock();
            if self.usage().group != group {
                self.budget.make_room(&mut table, group, is_urgent)?;
            }
            let mut usage = self.state.usage.lock();
            let state = table.groups[usage.group.0].1.remove(&self.state.id);
            table.groups[group.0].1.insert(self.state.id, state.ok_or(Full::OfCalls)?);
            (usage.group, usage.is_spare) = (group, false);
            Ok(())
        });
        Box::pin(moved).await.is_some()
    }

    pub(super) fn usage(&self) -> SlotUsage {
        *self.state.usage.lock()
    }

    /// The client has sent something, which has grown its connection's buffers by `bytes`.
    pub(super) fn grow(&self, bytes: usize) {
        let mut usage = self.state.usage.lock();
        if usage.stage == ConnectionStage::Silent {
            usage.stage = ConnectionStage::Opening;
        }
        if !usage.is_closed {
            usage.bytes += bytes;
            self.budget.recharge(0, bytes);
        }
    }

    /// An upgraded connection has left hyper's buffers behind, and is never idle again.
    pub(super) fn upgrade(&self) {
        let mut usage = self.state.usage.lock();
        usage.calls += 1;
        self.budget.recharge(std::mem::take(&mut usage.bytes), 0);
    }

    pub(super) fn alert(&self) {
        self.state.alert.notify_one();
    }

    pub(super) async fn alerted(&self) {
        self.state.alert.notified().await;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.release();
    }
}
