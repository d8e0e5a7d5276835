//! Short byte strings by key, side by side in the pages of a B-tree. Unlike a hash table, it has no
//! spare room and never moves all of its entries at once, and a walk can stop and go on later.

use std::collections::BTreeMap;
use std::ops::Range;

use super::varint;

/// A page is split once it is larger, and is copied whenever an entry changes its size.
const PAGE_BYTES: usize = 2_048;

#[derive(Default)]
pub(super) struct Table {
    /// By the lowest key that each may hold. A page is its entries in the order of their keys.
    pages: BTreeMap<u64, Box<[u8]>>,
    len: usize,
}

/// In a page it is the key, the value's length and the value.
struct Entry<'a> {
    key: u64,
    value: &'a [u8],
    place: Range<usize>,
}

impl Table {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, key: u64) -> Option<&[u8]> {
        let (_, page) = self.pages.range(..=key).next_back()?;
        entries(page).find(|it| it.key >= key).filter(|it| it.key == key).map(|it| it.value)
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.pages.values().flat_map(|page| entries(page)).map(|entry| entry.value)
    }

    pub fn insert(&mut self, key: u64, value: &[u8]) {
        let mut entry = Vec::with_capacity(value.len() + 10);
        entry.extend(key.to_le_bytes());
        varint::write(&mut entry, value.len() as u64);
        entry.extend(value);

        let page = self.pages.entry(self.page_of(key)).or_default();
        let place = match entries(page).find(|it| it.key >= key) {
            Some(old) if old.key == key => old.place,
            Some(next) => next.place.start..next.place.start,
            None => page.len()..page.len(),
        };
        self.len += usize::from(place.is_empty());
        if place.len() == entry.len() {
            return page[place].copy_from_slice(&entry);
        }
        *page = [&page[..place.start], &entry, &page[place.end..]].concat().into();
        if page.len() <= PAGE_BYTES {
            return;
        }
        let middle = entries(page).find(|it| it.place.start >= page.len() / 2);
        if let Some(middle) = middle {
            let (lowest, (left, right)) = (middle.key, page.split_at(middle.place.start));
            let right = right.into();
            *page = left.into();
            self.pages.insert(lowest, right);
        }
    }

    pub fn remove(&mut self, key: u64) {
        self.retain_near(key, |other, _| other != key);
    }

    /// Filters the page that `key` belongs in, and returns a key of the next page if there is one.
    pub fn retain_near(
        &mut self,
        key: u64,
        mut keep: impl FnMut(u64, &[u8]) -> bool,
    ) -> Option<u64> {
        let lowest = self.page_of(key);
        if let Some(page) = self.pages.get_mut(&lowest) {
            let gone = entries(page).filter(|it| !keep(it.key, it.value)).map(|it| it.place);
            let gone = Vec::from_iter(gone);
            if !gone.is_empty() {
                let mut kept = std::mem::take(page).into_vec();
                gone.iter().rev().for_each(|place| drop(kept.drain(place.clone())));
                *page = kept.as_slice().into();
                self.len -= gone.len();
            }
            if page.is_empty() {
                self.pages.remove(&lowest);
            }
        }
        self.pages.range(key.checked_add(1)?..).next().map(|(lowest, _)| *lowest)
    }

    fn page_of(&self, key: u64) -> u64 {
        self.pages.range(..=key).next_back().map_or(0, |(lowest, _)| *lowest)
    }
}

fn entries(page: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (key, mut rest) = page[end..].split_first_chunk()?;
        let length = varint::read(&mut rest) as usize;
        let start = std::mem::replace(&mut end, page.len() - rest.len() + length);
        Some(Entry { key: u64::from_le_bytes(*key), value: &rest[..length], place: start..end })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_map_holds() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut map) = (Table::default(), BTreeMap::new());
        for step in 1..=20_000 {
            let key = random.u64(..2_000).wrapping_sub(1_000);
            if random.u8(..4) == 0 {
                table.remove(key);
                map.remove(&key);
            } else {
                let longest = if random.u8(..100) == 0 { 3 * PAGE_BYTES } else { 60 };
                let value = vec![random.u8(..); random.usize(..longest)];
                table.insert(key, &value);
                map.insert(key, value);
            }
            assert_eq!(table.get(key), map.get(&key).map(Vec::as_slice));
            if step % 2_000 == 0 {
                let (kept, mut next) = (random.u64(..2_000), Some(0));
                while let Some(key) = next {
                    next = table.retain_near(key, |key, _| key % 2_000 < kept);
                }
                map.retain(|key, _| key % 2_000 < kept);
                assert!(table.values().eq(map.values()));
            }
            assert_eq!(table.len(), map.len());
        }
    }
}
