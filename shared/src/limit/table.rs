//! Where a limit keeps its state: in one slot, or in a bounded table with one for each key.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use hashbrown::HashTable;
use parking_lot::{Mutex, MutexGuard};

use super::{Gauge, Host, MAX_TRACKED_KEYS};
use crate::time::Nanos;

const SHARDS: usize = 16;
/// A tenth of the machine's keys is kept for tables up to this size, so one flood cannot blind all.
const SMALL_TABLE: u64 = 10_000;
const SAMPLES: usize = 8;
/// A sweep lets waiting calls have the lock after each so many buckets.
const SWEPT_AT_ONCE: usize = 128;
/// How long a full table stays in the machine's report.
const OVERFLOW_MEMORY: Nanos = Nanos::seconds(10);

/// A key's seeded hash. It stands for the value, so a long value costs no more than a short one.
pub(crate) type KeyHash = u64;

/// How much of its budget a key has spent. At 0 there is nothing to remember, and at 1 or more the
/// key is never evicted.
pub(super) type Spent = f64;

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

type Shard<T> = HashTable<(KeyHash, T)>;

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

    pub fn sweep(&self, spent: impl Fn(&mut T) -> Spent) {
        if let Self::Many(table) = self {
            table.sweep(spent);
        }
    }
}

impl<T> KeyedState<T> {
    /// Runs `work` on a key's state, and says whether the key is tracked afterwards.
    pub fn with<R>(
        &self,
        key: KeyHash,
        now: Nanos,
        fresh: impl FnOnce() -> T,
        spent: impl Fn(&mut T) -> Spent,
        work: impl FnOnce(&mut T) -> R,
    ) -> (R, bool) {
        match self {
            Self::One(state) => (work(&mut state.lock()), true),
            Self::Many(table) => table.with(key, now, fresh, spent, work),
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
                    shard.lock().iter_mut().for_each(|(key, state)| work(*key, state));
                }
            }
        }
    }
}

impl<T> Table<T> {
    fn new(host: &Arc<Host>) -> Self {
        Self {
            shards: std::array::from_fn(|_| Mutex::default()),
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

    /// A new key gets a slot only once it has spent something, so checks and refusals cost nothing.
    pub fn with<R>(
        &self,
        key: KeyHash,
        now: Nanos,
        fresh: impl FnOnce() -> T,
        spent: impl Fn(&mut T) -> Spent,
        work: impl FnOnce(&mut T) -> R,
    ) -> (R, bool) {
        let mut shard = self.shard(key).lock();
        if let Some((_, state)) = shard.find_mut(key, |(own, _)| *own == key) {
            return (work(state), true);
        }
        let mut state = fresh();
        let result = work(&mut state);
        if spent(&mut state) == 0.0 {
            return (result, false);
        }
        let has_slot = self.grow() || self.evict(&mut shard, key, &spent);
        if has_slot {
            shard.insert_unique(key, (key, state), |(own, _)| *own);
        } else {
            self.overflowed_until.store((now + OVERFLOW_MEMORY).0, Relaxed);
        }
        (result, has_slot)
    }

    pub fn if_tracked<R>(&self, key: KeyHash, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let mut shard = self.shard(key).lock();
        Some(work(&mut shard.find_mut(key, |(own, _)| *own == key)?.1))
    }

    /// Frees the keys of one shard that have nothing to remember, and those that a lowered
    /// `max_keys` has no room for.
    fn sweep(&self, spent: impl Fn(&mut T) -> Spent) {
        if self.len.get() == 0 {
            return;
        }
        let mut shard = self.shards[self.next_sweep.fetch_add(1, Relaxed) % SHARDS].lock();
        let mut excess = self.len.get().saturating_sub(self.max_keys.load(Relaxed));
        // A call that comes between may move keys. The next sweep finds any that this one misses.
        for bucket in 0..shard.num_buckets() {
            if let Ok(mut entry) = shard.get_bucket_entry(bucket) {
                let spent = spent(&mut entry.get_mut().1);
                if spent == 0.0 || (spent < 1.0 && excess > 0) {
                    entry.remove();
                    self.shrink(1);
                    excess = excess.saturating_sub(1);
                }
            }
            if bucket % SWEPT_AT_ONCE == 0 {
                MutexGuard::bump(&mut shard);
            }
        }
        if shard.len() < shard.capacity() / 4 {
            shard.shrink_to_fit(|(own, _)| *own);
        }
    }

    fn shard(&self, key: KeyHash) -> &Mutex<Shard<T>> {
        // The map itself uses the hash's lowest and highest bits.
        &self.shards[(key >> 32) as usize % SHARDS]
    }

    fn grow(&self) -> bool {
        if !self.len.raise_below(self.max_keys.load(Relaxed)) {
            return false;
        }
        let reserved = if self.len.get() > SMALL_TABLE { MAX_TRACKED_KEYS / 10 } else { 0 };
        let has_room = self.host.keys.raise_below(MAX_TRACKED_KEYS - reserved);
        if !has_room {
            self.len.lower(1);
        }
        has_room
    }

    fn shrink(&self, by: u64) {
        self.len.lower(by);
        self.host.keys.lower(by);
    }

    /// Frees a slot for a newcomer. Other shards matter only in a table too small to fill them all.
    fn evict(&self, own: &mut Shard<T>, seed: u64, spent: &impl Fn(&mut T) -> Spent) -> bool {
        let mut others = self.shards.iter().filter_map(Mutex::try_lock);
        evict_from(own, seed, spent)
            || (own.len() < SAMPLES && others.any(|mut other| evict_from(&mut other, seed, spent)))
    }
}

fn evict_from<T>(shard: &mut Shard<T>, seed: u64, spent: &impl Fn(&mut T) -> Spent) -> bool {
    // Keys lie in the order of their hashes, so neighbours are a fair sample. These bits of the
    // seed chose neither the newcomer's shard nor its bucket.
    let (buckets, start) = (shard.num_buckets(), (seed >> 36) as usize);
    let samples = shard.len().min(SAMPLES);
    let least = (0..buckets)
        .map(|step| (start + step) % buckets)
        .filter_map(|index| Some((index, spent(&mut shard.get_bucket_mut(index)?.1))))
        .take(samples)
        .filter(|(_, spent)| *spent < 1.0)
        .min_by(|a, b| a.1.total_cmp(&b.1));
    least.and_then(|(index, _)| Some(shard.get_bucket_entry(index).ok()?.remove())).is_some()
}

impl<T> Drop for Table<T> {
    fn drop(&mut self) {
        self.shrink(self.len.get());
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
        (0..KEYS).for_each(|key| assert!(table.with(key, Nanos::ZERO, || (), |_| 1.0, |_| ()).1));
        let (swept, served) = (AtomicU64::new(0), AtomicBool::new(false));
        let slowly = |_: &mut ()| {
            swept.fetch_add(1, Relaxed);
            if !served.load(Relaxed) {
                std::thread::sleep(Duration::from_millis(1));
            }
            1.0
        };
        std::thread::scope(|scope| {
            scope.spawn(|| table.sweep(slowly));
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
