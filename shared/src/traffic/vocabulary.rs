//! Tells a route's words from its secrets. A token may look like any word, but it is seldom used.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

/// How often a word is seen before it may leave the machine.
pub(super) const SIGHTINGS: u8 = 3;
const CAPACITY: usize = 3_500;

/// Holds only hashes. A table that fills starts again, which hides more words and never fewer.
#[derive(Debug, Default)]
pub struct Vocabulary(Mutex<Words>);

#[derive(Debug, Default)]
struct Words {
    /// Apart, so that a flood of random paths does not push the common words out.
    rare: HashMap<u64, u8>,
    common: HashSet<u64>,
}

impl Vocabulary {
    pub(crate) fn see(&self, word: &str) {
        let Words { rare, common } = &mut *self.0.lock();
        let hash = common.hasher().hash_one(word);
        if common.contains(&hash) {
            return;
        }
        if rare.len() == CAPACITY {
            rare.clear();
        }
        let sightings = rare.entry(hash).or_default();
        *sightings += 1;
        if *sightings == SIGHTINGS {
            rare.remove(&hash);
            if common.len() == CAPACITY {
                common.clear();
            }
            common.insert(hash);
        }
    }

    /// Makes a word common at once.
    pub(crate) fn learn(&self, word: &str) {
        (0..SIGHTINGS).for_each(|_| self.see(word));
    }

    pub(crate) fn is_common(&self, word: &str) -> bool {
        let common = &self.0.lock().common;
        common.contains(&common.hasher().hash_one(word))
    }
}
