//! Slows each account's questions about single clients, so that nobody can try every address.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::model::error::{Error, Result};

const BURST: u32 = 30;
const INTERVAL: Duration = Duration::from_secs(1);

/// A token bucket for each account, kept as the time at which it is full again.
#[derive(Default)]
pub(crate) struct Pace(Mutex<HashMap<String, Instant>>);

impl Pace {
    /// Counts one search or lookup, or refuses it at once.
    pub fn admit(&self, account: &str) -> Result<()> {
        self.admit_at(account, Instant::now())
    }

    fn admit_at(&self, account: &str, now: Instant) -> Result<()> {
        let mut accounts = self.0.lock();
        accounts.retain(|_, full_at| *full_at > now);
        let full_at = accounts.entry(account.to_owned()).or_insert(now);
        if *full_at + INTERVAL > now + BURST * INTERVAL {
            return Err(Error::TooManySearches);
        }
        *full_at += INTERVAL;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_gets_its_burst_and_then_one_a_second_whatever_it_tries() {
        let (pace, start) = (Pace::default(), Instant::now());
        let admitted = |account, seconds| {
            let now = start + Duration::from_secs(seconds);
            (0..100).filter(|_| pace.admit_at(account, now).is_ok()).count()
        };
        assert_eq!([0, 0, 1, 4].map(|seconds| admitted("ana", seconds)), [30, 0, 1, 3]);
        assert_eq!([admitted("kim", 4), admitted("ana", 1_000)], [30, 30]);
    }
}
