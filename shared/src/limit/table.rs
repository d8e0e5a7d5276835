//! Where a limit keeps its state: in one slot, or in a bounded table with one for each key.

mod newcomers;
mod saved;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use hashbrown::HashTable;
use newcomers::Newcomers;
use parking_lot::{Mutex, MutexGuard};

pub(super) use super::offer::KeyHash;
use super::{Gauge, Host, MAX_TRACKED_KEYS};
use crate::time::Nanos;

const SHARDS: usize = 16;
/// A tenth of the machine's keys is kept for tables up to this size, so one flood cannot blind all.
const SMALL_TABLE: u64 = 10_000;
/// A sweep or a save lets waiting calls have the lock after each so many buckets.
const VISITED_AT_ONCE: usize = 128;
/// How long a full table stays in the machine's report.
const OVERFLOW_MEMORY: Nanos = Nanos::seconds(10);

pub(super) enum KeyedState<T, Sole = Mutex<T>> {
    One(Sole),
    Many(Box<Table<T>>),
}

pub(super) struct Table<T> {
    shards: [Mutex<Shard<T>>; SHARDS],
    len: Gauge,
    max_keys: AtomicU64,
    overflowed_until: AtomicU64,
    next_sweep: AtomicUsize,
    host: Arc<Host>,
}

struct Shard<T> {
    /// A key stays here for as long as it has anything to remember.
    tracked: HashTable<(KeyHash, T)>,
    newcomers: Option<Box<Newcomers<T>>>,
}

impl<T, Sole> KeyedState<T, Sole> {
    /// A table for a limit with `per`, and otherwise one slot that starts as `sole`.
    pub fn new(is_keyed: bool, host: &Arc<Host>, sole: Sole) -> Self {
        if is_keyed { Self::Many(Box::new(Table::new(host))) } else { Self::One(sole) }
    }

    pub fn table(&self) -> Option<&Table<T>> {
        match self {
            Self::One(_) => None,
            Self::Many(table) => Some(table),
        }
    }

    pub fn max_keys(&self) -> u64 {
        self.table().map_or(1, |table| table.max_keys.load(Relaxed))
    }

    pub fn overflowed(&self, now: Nanos) -> bool {
        self.table().is_some_and(|table| now.0 < table.overflowed_until.load(Relaxed))
    }

    /// Frees those of one shard's keys that are not to be kept. Each call takes the next shard.
    pub fn retain_some(&self, keep: impl Fn(KeyHash, &mut T) -> bool) {
        if let Self::Many(table) = self {
            table.retain_some(keep);
        }
    }
}

impl<T> KeyedState<T> {
    /// Runs `work` on a key's state, and says whether the key is remembered afterwards.
    pub fn with<R>(
        &self,
        key: KeyHash,
        now: Nanos,
        fresh: impl FnOnce() -> T,
        is_in_use: impl Fn(&mut T) -> bool,
        work: impl FnOnce(&mut T) -> R,
    ) -> (R, bool) {
        match self {
            Self::One(state) => (work(&mut state.lock()), true),
            Self::Many(table) => table.with(key, now, fresh, is_in_use, |state, _| work(state)),
        }
    }

    /// Runs `work` on a key's state if it has any.
    pub fn if_tracked<R>(&self, key: KeyHash, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        match self {
            Self::One(state) => Some(work(&mut state.lock())),
            Self::Many(table) => table.if_tracked(key, work),
        }
    }

    pub fn for_each(&self, work: impl Fn(KeyHash, &mut T)) {
        match self {
            Self::One(state) => work(0, &mut state.lock()),
            Self::Many(table) => {
                for shard in &table.shards {
                    let mut shard = shard.lock();
                    shard.tracked.iter_mut().for_each(|(key, state)| work(*key, state));
                    let newcomers = shard.newcomers.iter_mut().flat_map(|it| it.iter_mut());
                    newcomers.for_each(|(_, (key, state))| work(*key, state));
                }
            }
        }
    }
}

impl<T> Table<T> {
    fn new(host: &Arc<Host>) -> Self {
        Self {
            shards: std::array::from_fn(|_| {
                Shard { tracked: HashTable::new(), newcomers: None }.into()
            }),
            len: Gauge::default(),
            max_keys: AtomicU64::new(0),
            overflowed_until: AtomicU64::new(0),
            next_sweep: AtomicUsize::new(0),
            host: host.clone(),
        }
    }

    pub fn set_max_keys(&self, max_keys: u64) {
        self.max_keys.store(max_keys, Relaxed);
    }

    /// A new key gets a slot only once it is in use, so checks and refusals cost nothing.
    /// `work` hears whether the key is tracked, and not one of the [`Newcomers`] to a full table.
    #[inline]
    pub fn with<R>(
        &self,
        key: KeyHash,
        now: Nanos,
        fresh: impl FnOnce() -> T,
        is_in_use: impl Fn(&mut T) -> bool,
        work: impl FnOnce(&mut T, bool) -> R,
    ) -> (R, bool) {
        let Shard { tracked, newcomers } = &mut *self.shard(key).lock();
        if let Some((_, state)) = tracked.find_mut(key, |(own, _)| *own == key) {
            return (work(state, true), true);
        }
        let known = newcomers.as_mut().and_then(|it| it.take(key, &self.host.newcomers));
        let (has_returned, mut state) = (known.is_some(), known.unwrap_or_else(fresh));
        let result = work(&mut state, self.has_room());
        if !is_in_use(&mut state) {
            return (result, false);
        }
        if self.grow() {
            tracked.insert_unique(key, (key, state), |(own, _)| *own);
        } else {
            self.overflowed_until.store((now + OVERFLOW_MEMORY).0, Relaxed);
            newcomers.get_or_insert_default().insert(
                key,
                state,
                has_returned,
                &self.host.newcomers,
            );
        }
        (result, true)
    }

    pub fn if_tracked<R>(&self, key: KeyHash, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let Shard { tracked, newcomers } = &mut *self.shard(key).lock();
        let found = tracked.find_mut(key, |(own, _)| *own == key).map(|(_, state)| state);
        found.or_else(|| newcomers.as_mut()?.get(key)).map(work)
    }

    fn retain_some(&self, keep: impl Fn(KeyHash, &mut T) -> bool) {
        let mut shard = self.shards[self.next_sweep.fetch_add(1, Relaxed) % SHARDS].lock();
        self.shrink(Shard::retain(&mut shard, &keep));
        let Shard { tracked, newcomers } = &mut *shard;
        if tracked.len() < tracked.capacity() / 4 {
            tracked.shrink_to_fit(|(own, _)| *own);
        }
        newcomers.take_if(|newcomers| {
            newcomers.retain(keep, &self.host.newcomers);
            newcomers.is_empty()
        });
    }

    fn shard(&self, key: KeyHash) -> &Mutex<Shard<T>> {
        // The map itself uses the hash's lowest and highest bits.
        &self.shards[(key >> 32) as usize % SHARDS]
    }

    /// The most keys that the whole machine may track, for this table to get one more.
    fn machine_cap(&self) -> u64 {
        let reserved = if self.len.get() > SMALL_TABLE { MAX_TRACKED_KEYS / 10 } else { 0 };
        MAX_TRACKED_KEYS - reserved
    }

    fn has_room(&self) -> bool {
        self.len.get() < self.max_keys.load(Relaxed) && self.host.keys.get() < self.machine_cap()
    }

    fn grow(&self) -> bool {
        if !self.len.raise_below(self.max_keys.load(Relaxed)) {
            return false;
        }
        let has_room = self.host.keys.raise_below(self.machine_cap());
        if !has_room {
            self.len.lower(1);
        }
        has_room
    }

    fn shrink(&self, by: u64) {
        self.len.lower(by);
        self.host.keys.lower(by);
    }
}

impl<T> Shard<T> {
    /// Returns how many tracked keys it freed. A call that comes between may move keys, and the next
    /// pass finds any that this one misses.
    fn retain(shard: &mut MutexGuard<Self>, mut keep: impl FnMut(KeyHash, &mut T) -> bool) -> u64 {
        let (mut bucket, mut freed) = (0, 0);
        while bucket < shard.tracked.num_buckets() {
            if let Ok(mut entry) = shard.tracked.get_bucket_entry(bucket) {
                let (key, state) = entry.get_mut();
                if !keep(*key, state) {
                    entry.remove();
                    freed += 1;
                }
            }
            if bucket % VISITED_AT_ONCE == 0 {
                MutexGuard::bump(shard);
            }
            bucket += 1;
        }
        freed
    }
}

impl<T> Drop for Table<T> {
    fn drop(&mut self) {
        self.shrink(self.len.get());
        for newcomers in self.shards.iter_mut().filter_map(|it| it.get_mut().newcomers.as_mut()) {
            newcomers.retain(|_, _| false, &self.host.newcomers);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_call_gets_its_key_in_the_middle_of_a_sweep() {
        const KEYS: u64 = 10_000;
        let table = Table::<()>::new(&Arc::default());
        table.set_max_keys(KEYS);
        // Such small hashes all fall in the shard that is swept first.
        (0..KEYS)
            .for_each(|key| assert!(table.with(key, Nanos::ZERO, || (), |_| true, |_, _| ()).1));
        let (swept, served) = (AtomicU64::new(0), AtomicBool::new(false));
        let slowly = |_, _: &mut ()| {
            swept.fetch_add(1, Relaxed);
            if !served.load(Relaxed) {
                std::thread::sleep(Duration::from_millis(1));
            }
            true
        };
        std::thread::scope(|scope| {
            scope.spawn(|| table.retain_some(slowly));
            while swept.load(Relaxed) == 0 {
                std::thread::yield_now();
            }
            let swept_before = table.if_tracked(0, |_| swept.load(Relaxed));
            served.store(true, Relaxed);
            assert!(swept_before.unwrap() < KEYS);
        });
        assert_eq!(swept.into_inner(), KEYS);
    }
}
