//! One record in the journal, and how much of it the console has been sent.

use std::time::Duration;

use tidegate_shared::digest::KeyDigest;
use tidegate_shared::protocol::{FOLD_SECONDS, MAX_RECORD_DIGESTS, Reference, RefusalRecord, Tick};
use tidegate_shared::time::Nanos;

use super::room::Share;

/// A console that is still connected this long after a record was sent has stored it.
const STORED_WITHIN_SECONDS: u32 = 30;

pub(super) struct Entry {
    record: RefusalRecord,
    /// None for a catch-all.
    pub share: Option<Share>,
    first: Nanos,
    last: Nanos,
    /// Hides the count in its references.
    secret: u64,
    /// The second with which it last went, and its count then.
    sent: Option<(u32, u64)>,
}

impl Entry {
    pub fn new(record: RefusalRecord, share: Option<Share>, secret: u64, now: Nanos) -> Self {
        Self { record, share, first: now, last: now, secret, sent: None }
    }

    pub fn id(&self) -> u64 {
        self.record.id
    }

    /// Lets a search by these find the record, while it has room for them.
    #[inline]
    pub fn name(&mut self, value: Option<KeyDigest>, address: Option<KeyDigest>) {
        let RefusalRecord { values, addresses, .. } = &mut self.record;
        for (known, digest) in [(values, value), (addresses, address)] {
            if let Some(digest) = digest
                && known.len() < MAX_RECORD_DIGESTS
                && !known.contains(&digest)
            {
                known.push(digest);
            }
        }
    }

    #[inline]
    pub fn add(&mut self, now: Nanos) -> Reference {
        self.record.count += 1;
        self.last = self.last.max(now);
        Reference::new(self.record.id, Duration::from(now - self.first).as_secs(), self.nonce())
    }

    #[inline]
    pub fn is_over(&self, now: Nanos) -> bool {
        now - self.first >= Nanos::seconds(FOLD_SECONDS)
    }

    pub fn has_news(&self) -> bool {
        self.sent.is_none_or(|(_, count)| count < self.record.count)
    }

    pub fn sent_in(&self) -> Option<u32> {
        self.sent.map(|(second, _)| second)
    }

    pub fn is_stored_by(&self, second: u32) -> bool {
        !self.has_news() && self.sent_in().is_some_and(|it| it + STORED_WITHIN_SECONDS <= second)
    }

    pub fn send(&mut self, tick: Tick, now: Nanos) -> RefusalRecord {
        self.sent = Some((tick.second, self.record.count));
        let uptime =
            |at| tick.uptime_ms.saturating_sub(Duration::from(now - at).as_millis() as u64);
        let (first_ms, last_ms) = (uptime(self.first), uptime(self.last));
        RefusalRecord { first_ms, last_ms, ..self.record.clone() }
    }

    pub fn unsend_from(&mut self, second: u32) {
        self.sent.take_if(|(sent_in, _)| *sent_in >= second);
    }

    /// Each step can be undone, so no two counts give the same nonce.
    #[inline]
    fn nonce(&self) -> u32 {
        let step = |nonce: u32, key: u32| {
            let nonce = nonce.wrapping_add(key >> 8).wrapping_mul(key | 1) & Reference::NONCE_MASK;
            nonce ^ nonce >> 12
        };
        step(step(self.record.count as u32, self.secret as u32), (self.secret >> 32) as u32)
    }
}
