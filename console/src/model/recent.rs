//! Counts of the keys that were seen lately, in bounded memory.

use std::collections::HashMap;

const GENERATION: usize = 14_000;

/// It forgets a key only after a generation of others has come since its last time.
#[derive(Default)]
pub(crate) struct Recent {
    newer: HashMap<i64, u32>,
    older: HashMap<i64, u32>,
}

impl Recent {
    /// How often the key has been seen, with this time.
    pub fn count(&mut self, key: i64) -> u32 {
        if self.newer.len() >= GENERATION {
            self.older = std::mem::take(&mut self.newer);
        }
        let count = self.newer.entry(key).or_insert_with(|| self.older.remove(&key).unwrap_or(0));
        *count = count.saturating_add(1);
        *count
    }
}
