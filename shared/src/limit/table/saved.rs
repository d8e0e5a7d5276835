//! A table's keys, for the next process.

use super::{KeyHash, KeyedState, Shard, Table};
use crate::limit::{MAX_TRACKED_KEYS, Reader, Writer};

/// Before each key stands where it was kept.
const END: u64 = 0;
const TRACKED: u64 = 1;
const NEWCOMER: u64 = 2;
const RETURNED_NEWCOMER: u64 = 3;

impl<T> KeyedState<T> {
    /// Writes each key, and has `write` add its state. Calls go on meanwhile.
    pub fn save(&self, out: &mut Writer, write: impl Fn(&mut T, &mut Writer)) {
        let entry = |kept_as, key, state: &mut T, out: &mut Writer| {
            out.number(kept_as);
            out.bits(key);
            write(state, out);
        };
        match self {
            Self::One(state) => entry(TRACKED, 0, &mut state.lock(), out),
            Self::Many(table) => {
                for shard in &table.shards {
                    let mut shard = shard.lock();
                    Shard::retain(&mut shard, |key, state| {
                        entry(TRACKED, key, state, out);
                        true
                    });
                    let newcomers = shard.newcomers.iter_mut().flat_map(|it| it.iter_mut());
                    for (has_returned, (key, state)) in newcomers {
                        let kept_as = if has_returned { RETURNED_NEWCOMER } else { NEWCOMER };
                        entry(kept_as, *key, state, out);
                    }
                    drop(shard);
                    out.flush();
                }
            }
        }
        out.number(END);
    }

    /// Reads what [`Self::save`] wrote. `read` takes each key's state, and puts it in the table.
    pub fn restore(
        &self,
        from: &mut Reader,
        mut read: impl FnMut(KeyHash, &mut Reader) -> Option<()>,
    ) -> Option<()> {
        while let kept_as @ TRACKED.. = from.number()? {
            let key = from.bits()?;
            read(key, from)?;
            if let Self::Many(table) = self {
                table.keep_as(kept_as, key);
            }
        }
        Some(())
    }
}

impl<T> Table<T> {
    /// Moves a restored key to where it was. By order of arrival, a flood's keys would take the room
    /// of tracked ones that are read after them.
    fn keep_as(&self, kept_as: u64, key: KeyHash) {
        let (Shard { tracked, newcomers }, all) =
            (&mut *self.shard(key).lock(), &self.host.newcomers);
        let state = match tracked.find_entry(key, |(own, _)| *own == key) {
            Ok(_) if kept_as == TRACKED => return,
            Ok(entry) => {
                self.shrink(1);
                Some(entry.remove().0.1)
            }
            Err(_) => newcomers.as_mut().and_then(|it| it.take(key, all)),
        };
        let Some(state) = state else { return };
        if kept_as == TRACKED && self.host.keys.raise_below(MAX_TRACKED_KEYS) {
            self.len.raise_below(u64::MAX);
            tracked.insert_unique(key, (key, state), |(own, _)| *own);
        } else {
            newcomers.get_or_insert_default().insert(key, state, kept_as != NEWCOMER, all);
        }
    }
}
