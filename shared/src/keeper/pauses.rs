//! A pool's pauses, numbered so that a machine fetches only those that are new to it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::budgets::{Saved, WORTH_SAVING_MS};
use crate::protocol::cluster::{KeyDigest, MAX_BATCH, Pause, Reply, Request};

const DAY_MS: u64 = 86_400_000;
/// The longest ban that a rule allows.
const LONGEST_MS: u64 = 30 * DAY_MS;
/// How much longer a pause can look for having been to a machine and back.
const DRIFT_MS: u64 = 1_000;
/// In place of an amount, this marks what is saved as a pause.
const PAUSE_MARK: f64 = -1.0;

#[derive(Default)]
pub(super) struct PoolPauses {
    /// By number.
    log: BTreeMap<u64, KeptPause>,
    numbers: HashMap<KeyDigest, u64>,
    /// When each ends, and its number.
    ends: BTreeSet<(u64, u64)>,
    latest: u64,
    pub unsaved: BTreeSet<KeyDigest>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct KeptPause {
    pub key: KeyDigest,
    pub began_at: u64,
    pub ends_at: u64,
}

impl PoolPauses {
    pub fn serve(&mut self, request: &Request, reply: &mut Reply) {
        let now = reply.now;
        let longest = match request.longest_pause_ms {
            0 => DAY_MS,
            ms => ms.min(LONGEST_MS),
        };
        for &Pause { key, ms, age_ms } in &request.pauses {
            let (began_at, ends_at) = (now.saturating_sub(age_ms), now + ms.min(longest));
            let known_end = self.get(key).map(|it| it.ends_at.min(it.began_at + longest));
            match known_end {
                Some(end) if end + age_ms.min(DRIFT_MS) >= ends_at => {}
                None if self.len() as u64 >= request.terms.max_keys => reply.is_full = true,
                _ => {
                    self.insert(KeptPause { key, began_at, ends_at });
                    let is_lasting = ms > WORTH_SAVING_MS || known_end.is_some();
                    self.unsaved.extend((is_lasting && !request.terms.is_canary).then_some(key));
                }
            }
        }
        reply.cursor = request.cursor;
        let mut unseen = self.log.range(request.cursor.saturating_add(1)..);
        for (number, pause) in unseen.by_ref().take(MAX_BATCH) {
            reply.cursor = *number;
            reply.pauses.extend(pause.as_of(now));
        }
        reply.has_more = unseen.next().is_some();
    }

    pub fn get(&self, key: KeyDigest) -> Option<KeptPause> {
        self.log.get(self.numbers.get(&key)?).copied()
    }

    pub fn take_unsaved(&mut self, most: usize) -> Vec<Saved> {
        let keys = Vec::from_iter(std::iter::from_fn(|| self.unsaved.pop_first()).take(most));
        let saved = |KeptPause { key, began_at, ends_at }| Saved {
            key,
            spent: vec![(began_at, PAUSE_MARK)],
            served_at: 0,
            expires_at: ends_at,
        };
        keys.into_iter().filter_map(|key| self.get(key)).map(saved).collect()
    }

    /// Puts back a pause from before a restart, and says whether this was one.
    pub fn restore(&mut self, saved: &Saved) -> bool {
        let [(began_at, PAUSE_MARK)] = saved.spent[..] else { return false };
        self.insert(KeptPause { key: saved.key, began_at, ends_at: saved.expires_at });
        true
    }

    fn insert(&mut self, pause: KeptPause) {
        self.latest += 1;
        if let Some(number) = self.numbers.insert(pause.key, self.latest) {
            self.log.remove(&number).inspect(|old| _ = self.ends.remove(&(old.ends_at, number)));
        }
        self.log.insert(self.latest, pause);
        self.ends.insert((pause.ends_at, self.latest));
    }

    pub fn len(&self) -> usize {
        self.log.len()
    }

    pub fn sweep(&mut self, now: u64) {
        for (_, number) in self.ends.extract_if(..=(now, u64::MAX), |_| true).take(MAX_BATCH * 10) {
            self.log.remove(&number).inspect(|pause| _ = self.numbers.remove(&pause.key));
        }
    }
}

impl KeptPause {
    /// None once it is over.
    pub fn as_of(&self, now: u64) -> Option<Pause> {
        let (ms, age_ms) = (self.ends_at.saturating_sub(now), now.saturating_sub(self.began_at));
        (ms > 0).then_some(Pause { key: self.key, ms, age_ms })
    }
}
