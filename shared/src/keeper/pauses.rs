//! A pool's pauses, numbered so that a machine fetches only those that are new to it.

use std::collections::{BTreeMap, HashMap};

use crate::protocol::cluster::{KeyDigest, MAX_BATCH, Pause, Reply, Request};

/// The longest pause that a rule allows.
const LONGEST_MS: u64 = 86_400_000;

#[derive(Default)]
pub(super) struct PoolPauses {
    /// By number: the key, and when its pause ends.
    log: BTreeMap<u64, (KeyDigest, u64)>,
    numbers: HashMap<KeyDigest, u64>,
    latest: u64,
}

impl PoolPauses {
    pub fn serve(&mut self, request: &Request, reply: &mut Reply) {
        for pause in &request.pauses {
            let ends_at = reply.now + pause.ms.min(LONGEST_MS);
            match self.numbers.get(&pause.key) {
                Some(number) if self.log.get(number).is_some_and(|it| it.1 >= ends_at) => continue,
                Some(number) => drop(self.log.remove(number)),
                None if self.len() as u64 >= request.terms.max_keys => {
                    reply.is_full = true;
                    continue;
                }
                None => {}
            }
            self.latest += 1;
            self.numbers.insert(pause.key, self.latest);
            self.log.insert(self.latest, (pause.key, ends_at));
        }
        reply.cursor = request.cursor;
        let unseen = self.log.range(request.cursor.saturating_add(1)..);
        for (number, (key, ends_at)) in unseen.take(MAX_BATCH) {
            reply.cursor = *number;
            if *ends_at > reply.now {
                reply.pauses.push(Pause { key: *key, ms: ends_at - reply.now });
            }
        }
    }

    /// It is 0 for a key that has no pause.
    pub fn ends_at(&self, key: KeyDigest) -> u64 {
        self.numbers.get(&key).and_then(|number| self.log.get(number)).map_or(0, |pause| pause.1)
    }

    pub fn len(&self) -> usize {
        self.log.len()
    }

    pub fn sweep(&mut self, now: u64) {
        for (_, (key, _)) in self.log.extract_if(.., |_, (_, ends_at)| *ends_at <= now) {
            self.numbers.remove(&key);
        }
    }
}
