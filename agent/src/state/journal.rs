//! Folds refusals into records, in bounded memory, and gives each refusal its reference.
//!
//! A record stays until the console has had time to store it. So an outage loses none: it only
//! uses up the room, after which refusals are counted in catch-all records.

mod entry;
mod room;
#[cfg(test)]
mod tests;

use std::collections::hash_map;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use entry::Entry;
use foldhash::HashMap;
use parking_lot::Mutex;
use room::Room;
use tidegate_shared::call::Call;
use tidegate_shared::engine::{Engine, Refusal};
use tidegate_shared::protocol::{Reference, RefusalRecord, Tick};
use tidegate_shared::time::Nanos;

const SHARDS: usize = 32;
/// The records in one second's statistics: those that the console lacks, and those that have grown.
const NEW_IN_A_SECOND: usize = 400;
const GROWN_IN_A_SECOND: usize = 50;

#[derive(Default)]
pub(crate) struct Journal {
    /// Without a console, nothing would ever read a record.
    pub is_off: AtomicBool,
    shards: [Mutex<Shard>; SHARDS],
    room: Room,
    hasher: foldhash::quality::RandomState,
    /// Its key is from the system's generator, so one reference gives no clue to another.
    secret: RandomState,
    drawn: AtomicU64,
}

/// Aligned, so that threads in different shards share no cache line.
#[derive(Default)]
#[repr(align(64))]
struct Shard {
    /// By a hash of all that their refusals have in common.
    open: HashMap<u64, Box<Entry>>,
    /// Those that a newer record of the same key has followed.
    closed: Vec<Entry>,
}

impl Journal {
    /// Counts a refusal. A repeat takes one shard's lock, and allocates nothing.
    #[inline]
    pub fn note(&self, engine: &Engine, refusal: &Refusal, call: &Call, now: Nanos) -> Reference {
        if self.is_off.load(Relaxed) {
            return Reference::new(fastrand::u64(..), 0, fastrand::u32(..));
        }
        let (value, address) = (refusal.other_value(call), refusal.address(call));
        let client = refusal.budget().or(value.or(address).map(|digest| digest.0));
        let source = self.hasher.hash_one(refusal.source());
        let of_anyone = self.hasher.hash_one((source, refusal.version()));
        let own = self.hasher.hash_one((of_anyone, client));
        let add_own = |entry: &mut Entry| {
            entry.name(value, address);
            entry.add(now)
        };
        if let Some(reference) = self.repeat(own, now, add_own) {
            return reference;
        }
        if let Some(share) = self.room.take(source, address.map(|digest| digest.0)) {
            let record = engine.record(self.new_id(), refusal, call, now);
            return self.open(own, Entry::new(record, Some(share), self.draw(), now), add_own);
        }
        let add = |entry: &mut Entry| entry.add(now);
        self.repeat(of_anyone, now, add).unwrap_or_else(|| {
            let record = engine.catch_all(self.new_id(), refusal, call, now);
            self.open(of_anyone, Entry::new(record, None, self.draw(), now), add)
        })
    }

    /// The records for one second's statistics, for a console that is there. Records that it has
    /// stored are forgotten once they are closed.
    pub fn take_changed(&self, tick: Tick, now: Nanos) -> Vec<RefusalRecord> {
        let (mut new, mut grown) = (Vec::new(), Vec::new());
        for shard in &self.shards {
            let Shard { open, closed } = &mut *shard.lock();
            let ended = open.extract_if(|_, entry| entry.is_over(now));
            closed.extend(ended.map(|(_, entry)| *entry));
            let stored = closed.extract_if(.., |entry| entry.is_stored_by(tick.second));
            stored.for_each(|entry| self.room.give_back(entry.share));
            if closed.is_empty() {
                closed.shrink_to_fit();
            }
            for entry in open.values().map(Box::as_ref).chain(&*closed).filter(|it| it.has_news()) {
                match entry.sent_in() {
                    // A quiet client's record does not wait behind a flood's.
                    None => new.push((self.room.crowding(entry.share), entry.id())),
                    Some(second) => grown.push((second, entry.id())),
                }
            }
        }
        let mut chosen = foldhash::HashSet::default();
        for (mut waiting, most) in [(new, NEW_IN_A_SECOND), (grown, GROWN_IN_A_SECOND)] {
            waiting.sort_unstable();
            let most = if tick.is_last { usize::MAX } else { most };
            chosen.extend(waiting.into_iter().take(most).map(|(_, id)| id));
        }
        let mut records = Vec::with_capacity(chosen.len());
        self.for_each(|entry| {
            records.extend(chosen.contains(&entry.id()).then(|| entry.send(tick, now)));
        });
        records
    }

    /// Has the records sent again that went with this second or a later one, which the console lacks.
    pub fn resend_from(&self, second: u32) {
        self.for_each(|entry| entry.unsend_from(second));
    }

    #[inline]
    fn repeat(
        &self,
        key: u64,
        now: Nanos,
        add: impl Fn(&mut Entry) -> Reference,
    ) -> Option<Reference> {
        let Shard { open, closed } = &mut *self.shard(key).lock();
        let entry = open.get_mut(&key)?;
        // A catch-all takes no room, so only one that can be sent may be followed by another.
        if entry.share.is_none() || !entry.is_over(now) {
            return Some(add(entry));
        }
        closed.extend(open.remove(&key).map(|entry| *entry));
        None
    }

    #[cold]
    fn open(&self, key: u64, entry: Entry, add: impl Fn(&mut Entry) -> Reference) -> Reference {
        match self.shard(key).lock().open.entry(key) {
            hash_map::Entry::Vacant(place) => add(place.insert(Box::new(entry))),
            // Another thread was first.
            hash_map::Entry::Occupied(mut first) => {
                self.room.give_back(entry.share);
                add(first.get_mut())
            }
        }
    }

    fn for_each(&self, mut work: impl FnMut(&mut Entry)) {
        for shard in &self.shards {
            let Shard { open, closed } = &mut *shard.lock();
            open.values_mut().map(Box::as_mut).chain(closed).for_each(&mut work);
        }
    }

    #[inline]
    fn shard(&self, key: u64) -> &Mutex<Shard> {
        &self.shards[key as usize % SHARDS]
    }

    fn new_id(&self) -> u64 {
        self.draw() & Reference::RECORD_MASK
    }

    fn draw(&self) -> u64 {
        self.secret.hash_one(self.drawn.fetch_add(1, Relaxed))
    }
}
