//! The keys that came when their table was full, in fixed memory.
//!
//! They are counted like any other for as long as they are remembered, so none is ever refused for
//! another's calls. Those that called least recently are forgotten. Keys that have called again are
//! kept apart, so that no flood of new values can push a heavy one out.

use hashbrown::HashTable;

use crate::limit::Gauge;
use crate::limit::offer::KeyHash;

/// What fits in 1,024 buckets. With 16 shards, a key outlasts about 14,000 that come after it.
const GENERATION: usize = 896;
/// The most that one agent remembers, over all of its tables.
const MAX_NEWCOMERS: u64 = 200_000;

pub(super) struct Newcomers<T> {
    first_calls: Generations<T>,
    returned: Generations<T>,
}

/// When the young are many they become the old, and the old are forgotten.
struct Generations<T> {
    young: HashTable<(KeyHash, T)>,
    old: HashTable<(KeyHash, T)>,
}

impl<T> Newcomers<T> {
    pub fn get(&mut self, key: KeyHash) -> Option<&mut T> {
        let found = self.tables().find_map(|table| table.find_mut(key, |(own, _)| *own == key));
        found.map(|(_, state)| state)
    }

    /// `all` counts the agent's newcomers.
    pub fn take(&mut self, key: KeyHash, all: &Gauge) -> Option<T> {
        let entry = self.tables().find_map(|it| it.find_entry(key, |(own, _)| *own == key).ok())?;
        all.lower(1);
        Some(entry.remove().0.1)
    }

    pub fn insert(&mut self, key: KeyHash, state: T, has_returned: bool, all: &Gauge) {
        let Generations { young, old } =
            if has_returned { &mut self.returned } else { &mut self.first_calls };
        if young.len() >= GENERATION || (all.get() >= MAX_NEWCOMERS && !young.is_empty()) {
            all.lower(old.len() as u64);
            *old = std::mem::take(young);
        }
        all.raise_below(u64::MAX);
        young.insert_unique(key, (key, state), |(own, _)| *own);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(KeyHash, &mut T) -> bool, all: &Gauge) {
        for table in self.tables() {
            let before = table.len();
            table.retain(|(key, state)| keep(*key, state));
            all.lower((before - table.len()) as u64);
        }
    }

    /// The older first, each after whether it has called again.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (bool, &mut (KeyHash, T))> {
        let both = [(true, &mut self.returned), (false, &mut self.first_calls)].into_iter();
        both.flat_map(|(has_returned, Generations { young, old })| {
            old.iter_mut().chain(young).map(move |entry| (has_returned, entry))
        })
    }

    pub fn is_empty(&mut self) -> bool {
        self.tables().all(|table| table.is_empty())
    }

    fn tables(&mut self) -> impl Iterator<Item = &mut HashTable<(KeyHash, T)>> {
        let both = [&mut self.returned, &mut self.first_calls].into_iter();
        both.flat_map(|Generations { young, old }| [young, old])
    }
}

impl<T> Default for Newcomers<T> {
    fn default() -> Self {
        let empty = || Generations { young: HashTable::new(), old: HashTable::new() };
        Self { first_calls: empty(), returned: empty() }
    }
}
