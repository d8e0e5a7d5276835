//! The keys past a pool's cap, in the order in which they were last asked for.

use std::collections::{BTreeMap, HashMap};

use crate::protocol::cluster::KeyDigest;

#[derive(Default)]
pub(super) struct Overflow {
    order: BTreeMap<u64, KeyDigest>,
    numbers: HashMap<KeyDigest, u64>,
    latest: u64,
}

impl Overflow {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn push(&mut self, key: KeyDigest) {
        self.latest += 1;
        self.order.insert(self.latest, key);
        self.numbers.insert(key, self.latest);
    }

    pub fn remove(&mut self, key: KeyDigest) -> bool {
        self.numbers.remove(&key).and_then(|number| self.order.remove(&number)).is_some()
    }

    pub fn pop_oldest(&mut self) -> Option<KeyDigest> {
        let (_, key) = self.order.pop_first()?;
        self.numbers.remove(&key);
        Some(key)
    }
}
