//! Shares the room for records, so that a flood cannot take a quiet client's.
//!
//! A source is a rule, one of its limits and a cause. Each source, and each address within it, may
//! hold only a multiple of what is still free, as queues share a switch's buffer under dynamic
//! thresholds. So a flood stops short of the last places, and whoever holds nothing gets one.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use foldhash::quality::FixedState;

/// Racing threads can each pass it by one.
pub(super) const MAX_RECORDS: u32 = 8_192;
/// A source may hold this many times what is free, which is 3/4 of the room if it is alone.
const SOURCE_FACTOR: u32 = 3;
/// An address may hold this part of what its source could still take: 1/5 of that if it is alone.
const ADDRESS_DIVISOR: u32 = 4;

#[derive(Default)]
pub(super) struct Room {
    held: AtomicU32,
    by_source: Sketch<512>,
    by_address: Sketch<4_096>,
}

/// Whose place a record holds.
#[derive(Clone, Copy)]
pub(super) struct Share {
    source: u64,
    /// The address and the source together.
    address: Option<u64>,
}

/// A count-min sketch of hashes, which needs no lock.
struct Sketch<const CELLS: usize>(Box<[AtomicU32]>);

impl Room {
    /// `source` is a hash with a random seed.
    pub fn take(&self, source: u64, address: Option<u64>) -> Option<Share> {
        let address = address.map(|address| FixedState::with_seed(source).hash_one(address));
        let free = MAX_RECORDS.saturating_sub(self.held.load(Relaxed));
        let allowed = (free * SOURCE_FACTOR).saturating_sub(self.by_source.count(source));
        // Each place that it takes is also one fewer that is free.
        let left = allowed.div_ceil(SOURCE_FACTOR + 1);
        if address.map_or(0, |address| self.by_address.count(address)) * ADDRESS_DIVISOR >= left {
            return None;
        }
        let share = Share { source, address };
        self.counters(share).for_each(|counter| _ = counter.fetch_add(1, Relaxed));
        Some(share)
    }

    pub fn give_back(&self, share: Option<Share>) {
        let counters = share.into_iter().flat_map(|share| self.counters(share));
        counters.for_each(|counter| _ = counter.fetch_sub(1, Relaxed));
    }

    /// How many places a share's source and its address hold.
    pub fn crowding(&self, share: Option<Share>) -> u32 {
        share.map_or(0, |Share { source, address }| {
            self.by_source.count(source) + address.map_or(0, |it| self.by_address.count(it))
        })
    }

    fn counters(&self, share: Share) -> impl Iterator<Item = &AtomicU32> {
        let of_address = share.address.into_iter().flat_map(|it| self.by_address.cells(it));
        of_address.chain(self.by_source.cells(share.source)).chain([&self.held])
    }
}

impl<const CELLS: usize> Sketch<CELLS> {
    fn count(&self, hash: u64) -> u32 {
        let [first, second] = self.cells(hash).map(|cell| cell.load(Relaxed));
        first.min(second)
    }

    /// One in each of two rows.
    fn cells(&self, hash: u64) -> [&AtomicU32; 2] {
        [&self.0[hash as usize % CELLS], &self.0[CELLS + (hash >> 32) as usize % CELLS]]
    }
}

impl<const CELLS: usize> Default for Sketch<CELLS> {
    fn default() -> Self {
        Self((0..2 * CELLS).map(|_| AtomicU32::new(0)).collect())
    }
}
