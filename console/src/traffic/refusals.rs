//! An app's records of refusals between two saves. When there is no room, the flood gives way.

mod intake;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use tidegate_shared::digest::KeyDigest;

pub(super) use self::intake::Sender;
use crate::model::{Lack, NewRefusal, Recent, RefusalBatch, RefusalGroup, fair_level};

/// All that one agent sends as it stops. Saving more would leave the file no time for its readers.
const MAX_RECORDS: usize = 10_000;
const MAX_LACKS: usize = 10_000;
/// So many records of one rule in a second, or of one address in an hour, are a flood.
const CROWD: u32 = 16;

#[derive(Default)]
pub(super) struct UnsavedRefusals {
    /// By number.
    records: HashMap<i64, NewRefusal>,
    lacks: HashMap<RefusalGroup, Lack>,
    /// Digests of values and addresses, each within its group.
    clients: Recent,
    /// Numbers. A record comes again each second that it grows, and is still one record.
    dropped: Recent,
}

impl UnsavedRefusals {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// A record weighs more the more often its value and its address have been refused.
    pub fn add(&mut self, mut new: NewRefusal) {
        let group = new.group.id();
        let mut times = |digests: &[KeyDigest], role: i64| {
            digests.first().map_or(0, |digest| self.clients.count(group ^ role ^ digest.0 as i64))
        };
        let refusals = new.record.count.max(times(&new.values, 0).into());
        let is_busy_address = times(&new.addresses, 1) >= CROWD;
        new.weight = match new.record.grounds.is_catch_all {
            true => -1,
            false => 2 * i64::from(refusals.ilog2()) + 4 * i64::from(is_busy_address),
        };
        match self.records.entry(new.record.number) {
            Entry::Vacant(place) => drop(place.insert(new)),
            Entry::Occupied(mut held) => {
                let old = &held.get().record;
                if old.machine == new.record.machine && old.count < new.record.count {
                    held.insert(new);
                }
            }
        }
        if self.records.len() > MAX_RECORDS {
            self.shed(MAX_RECORDS / 4);
        }
    }

    pub fn take(&mut self) -> RefusalBatch {
        let mut records = Vec::from_iter(std::mem::take(&mut self.records).into_values());
        let crowded = crowded(records.iter());
        for (new, points) in records.iter_mut().zip(crowded) {
            new.weight += points;
        }
        RefusalBatch { records, lacks: std::mem::take(&mut self.lacks) }
    }

    /// Keeps count of a batch that could not be saved.
    pub fn note_lost(&mut self, batch: RefusalBatch) {
        batch.records.into_iter().for_each(|new| self.note_dropped(new));
        batch.lacks.into_iter().for_each(|(group, lack)| self.note(group, lack));
    }

    fn shed(&mut self, excess: usize) {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (new, points) in self.records.values().zip(crowded(self.records.values())) {
            groups.entry(&new.group).or_default().push((new.weight + points, new.record.number));
        }
        let level = fair_level(groups.values().map(|it| it.len() as i64), excess as i64) as usize;
        let mut heaviest = Vec::new();
        for mut group in groups.into_values() {
            group.sort_unstable();
            heaviest.extend(group.into_iter().skip(level));
        }
        heaviest.sort_unstable();
        for (_, number) in heaviest.into_iter().rev().take(excess) {
            if let Some(new) = self.records.remove(&number) {
                self.note_dropped(new);
            }
        }
    }

    fn note_dropped(&mut self, NewRefusal { record, group, .. }: NewRefusal) {
        let dropped = (self.dropped.count(record.number) == 1).into();
        self.note(group, Lack { dropped, merged: 0, from: record.first_at, until: record.last_at });
    }

    fn note(&mut self, mut group: RefusalGroup, lack: Lack) {
        if self.lacks.len() >= MAX_LACKS && !self.lacks.contains_key(&group) {
            group.rule_id.clear();
        }
        self.lacks.entry(group).or_default().add(lack);
    }
}

/// What each record's weight gains if many of its rule's began in the same second.
fn crowded<'a>(records: impl Iterator<Item = &'a NewRefusal> + Clone) -> Vec<i64> {
    let moment = |new: &'a NewRefusal| (&new.group, new.record.first_at / 1_000);
    let mut crowds = HashMap::<_, u32>::new();
    records.clone().for_each(|new| *crowds.entry(moment(new)).or_default() += 1);
    records.map(|new| 6 * i64::from(new.weight >= 0 && crowds[&moment(new)] >= CROWD)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Refusal;

    fn new(number: i64, rule: &str, address: u64) -> NewRefusal {
        NewRefusal {
            record: Refusal { number, count: 1, first_at: 5, last_at: 9, ..Refusal::default() },
            group: RefusalGroup { rule_id: rule.to_owned(), ..RefusalGroup::default() },
            values: vec![KeyDigest((number as u64) << 8)],
            addresses: vec![KeyDigest(address << 40)],
            ..NewRefusal::default()
        }
    }

    #[test]
    fn a_flood_takes_bounded_memory_and_pushes_out_only_its_own_records() {
        let mut unsaved = UnsavedRefusals::default();
        for number in 0..20_000 {
            unsaved.add(match number {
                7 => new(number, "other", 1),
                9_000 => new(number, "flooded", 2),
                _ => new(number, "flooded", 1),
            });
            assert!(unsaved.records.len() <= MAX_RECORDS);
        }
        assert!([7, 9_000].iter().all(|quiet| unsaved.records.contains_key(quiet)));
        let RefusalBatch { records, lacks } = unsaved.take();
        let dropped = 20_000 - records.len() as i64;
        let lack = Lack { dropped, merged: 0, from: 5, until: 9 };
        assert_eq!(lacks, [(new(0, "flooded", 0).group, lack)].into());
    }

    #[test]
    fn a_record_that_cannot_be_saved_counts_as_dropped_once_however_often_it_comes() {
        let mut unsaved = UnsavedRefusals::default();
        for _ in 0..3 {
            unsaved.add(new(1, "a", 1));
            let batch = unsaved.take();
            unsaved.note_lost(batch);
        }
        assert!(unsaved.take().lacks.values().map(|lack| lack.dropped).eq([1]));
    }
}
