//! The busiest of any number of names.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;

use super::vocabulary::SIGHTINGS;
use crate::protocol::Busy;

const CAPACITY: usize = 256;
const REPORTED_BUSIEST: usize = 20;
const REPORTED_MOST_REFUSED: usize = 10;
const MAX_NAME_CHARS: usize = 200;

/// Counts names. When it is full it forgets its quieter half, so a flood of distinct names can
/// hide only those that are hardly busier than the flood's own.
#[derive(Debug, Default)]
pub(crate) struct Ranking(HashMap<u64, Entry>);

#[derive(Debug)]
struct Entry {
    busy: Busy,
    /// How often it was counted, whatever the weights.
    sightings: u8,
}

impl Ranking {
    /// `name` runs only for a `key` that is not yet known. Returns the name for as many counts as
    /// a `Vocabulary` needs to learn it, so a busy name costs the vocabulary nothing.
    pub fn count(
        &mut self,
        key: impl Hash,
        weight: u64,
        refused: bool,
        name: impl FnOnce() -> String,
    ) -> Option<&str> {
        if self.0.len() == CAPACITY {
            let mut ranked: Vec<_> = self.0.drain().collect();
            ranked.select_nth_unstable_by_key(CAPACITY / 2, |(_, it)| Reverse(it.busy.calls));
            self.0.extend(ranked.into_iter().take(CAPACITY / 2));
        }
        let new = || {
            let name = name().chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect();
            Entry { busy: Busy { name, ..Busy::default() }, sightings: 0 }
        };
        let hash = self.0.hasher().hash_one(key);
        let Entry { busy, sightings } = self.0.entry(hash).or_insert_with(new);
        busy.calls += weight;
        busy.refused += if refused { weight } else { 0 };
        *sightings = sightings.saturating_add(1);
        (*sightings <= SIGHTINGS).then_some(&busy.name)
    }

    /// Whether more new names would soon make it forget some.
    pub(super) fn is_crowded(&self) -> bool {
        self.0.len() >= CAPACITY / 2
    }

    /// Empties some rankings into one list of their busiest and most refused names. Those that
    /// `mask` makes equal are added up.
    pub fn take<'a>(
        rankings: impl IntoIterator<Item = &'a mut Self>,
        mask: impl Fn(&mut String),
    ) -> Vec<Busy> {
        let drained = rankings.into_iter().flat_map(|ranking| ranking.0.drain());
        let mut all: Vec<Busy> = drained.map(|(_, entry)| entry.busy).collect();
        all.iter_mut().for_each(|busy| mask(&mut busy.name));
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|next, kept| {
            let same = next.name == kept.name;
            if same {
                (kept.calls, kept.refused) = (kept.calls + next.calls, kept.refused + next.refused);
            }
            same
        });
        all.sort_by_key(|busy| Reverse(busy.calls));
        let mut others = all.split_off(all.len().min(REPORTED_BUSIEST));
        others.sort_by_key(|busy| Reverse(busy.refused));
        all.extend(others.into_iter().take(REPORTED_MOST_REFUSED).filter(|busy| busy.refused > 0));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_busiest_and_the_most_refused_stand_out_of_a_flood_of_names() {
        let mut ranking = Ranking::default();
        for n in 0..100_000u32 {
            let (name, refused) = match n % 100 {
                0..5 => ("busy".to_owned(), false),
                5..7 => ("refused".to_owned(), true),
                7..82 => (format!("regular {}", n % 25), false),
                _ => (n.to_string(), false),
            };
            ranking.count(&name, 1, refused, || name.clone());
            assert!(ranking.0.len() <= CAPACITY);
        }
        let top = Ranking::take([&mut ranking], |_| ());
        assert_eq!(top[0], Busy { name: "busy".into(), calls: 5_000, refused: 0 });
        assert_eq!(top[20..], [Busy { name: "refused".into(), calls: 2_000, refused: 2_000 }]);
    }
}
