//! Tickets: the permits of calls that the check API admitted, until they are done or lapse.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_shared::time::Nanos;

use crate::task::every;
use crate::{Permit, clock};

const SHARDS: usize = 16;
/// Past this, callers are evidently not reporting their ends, and calls go ahead without a ticket.
const MAX_OPEN: usize = 1_000_000;
const LAPSE_STEP: Duration = Duration::from_millis(20);

/// A ticket is its deadline and a random number, so each shard is in the order of lapsing.
#[derive(Default)]
pub(super) struct Tickets([Mutex<BTreeMap<(Nanos, u64), Permit>>; SHARDS]);

impl Tickets {
    /// A ticket, if any limit needs the call's end.
    pub fn issue(&self, permit: Permit, ttl: Nanos) -> Option<String> {
        if permit.needs_end() {
            let (deadline, number) = (clock::now() + ttl, fastrand::u64(..));
            let mut open = self.0[number as usize % SHARDS].lock();
            if open.len() < MAX_OPEN / SHARDS {
                open.insert((deadline, number), permit);
                return Some(format!("{:016x}{number:016x}", deadline.0));
            }
        }
        permit.lapse();
        None
    }

    pub fn redeem(&self, ticket: &str) -> Option<Permit> {
        let both = u128::from_str_radix(ticket, 16).ok()?;
        let (deadline, number) = (Nanos((both >> 64) as u64), both as u64);
        self.0[number as usize % SHARDS].lock().remove(&(deadline, number))
    }

    /// Ends the calls whose callers never came back.
    pub async fn lapse(&self) {
        let mut steps = every(LAPSE_STEP);
        loop {
            steps.tick().await;
            let now = clock::now();
            for shard in &self.0 {
                let mut open = shard.lock();
                while let Some(lapsed) = open.first_entry().filter(|first| first.key().0 <= now) {
                    lapsed.remove().lapse();
                }
            }
        }
    }
}
