//! Slows each account's questions about single clients, so that nobody can try every address.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::model::error::{Error, Result};

/// A token bucket for each account, kept as the time at which it is full again.
pub(crate) struct Pace {
    burst: u32,
    interval: Duration,
    accounts: Mutex<HashMap<String, Instant>>,
}

impl Pace {
    pub fn of_searches() -> Self {
        Self { burst: 30, interval: Duration::from_secs(1), accounts: Mutex::default() }
    }

    /// A whole support desk, or a customers' portal, may share one token.
    pub fn of_lookups() -> Self {
        Self { burst: 1_000, interval: Duration::from_millis(100), accounts: Mutex::default() }
    }

    /// Counts one search or lookup, or refuses it at once.
    pub fn admit(&self, account: &str) -> Result<()> {
        self.admit_at(account, Instant::now())
    }

    fn admit_at(&self, account: &str, now: Instant) -> Result<()> {
        let mut accounts = self.accounts.lock();
        accounts.retain(|_, full_at| *full_at > now);
        let full_at = accounts.entry(account.to_owned()).or_insert(now);
        if *full_at + self.interval > now + self.burst * self.interval {
            return Err(Error::TooManySearches);
        }
        *full_at += self.interval;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_gets_its_burst_and_then_one_a_second_whatever_it_tries() {
        let (pace, start) = (Pace::of_searches(), Instant::now());
        let admitted = |account, seconds| {
            let now = start + Duration::from_secs(seconds);
            (0..100).filter(|_| pace.admit_at(account, now).is_ok()).count()
        };
        assert_eq!([0, 0, 1, 4].map(|seconds| admitted("ana", seconds)), [30, 0, 1, 3]);
        assert_eq!([admitted("kim", 4), admitted("ana", 1_000)], [30, 30]);
    }

    #[test]
    fn lookups_get_a_thousand_at_once_and_then_ten_a_second() {
        let (pace, start) = (Pace::of_lookups(), Instant::now());
        let admitted = |seconds| {
            let now = start + Duration::from_secs(seconds);
            (0..2_000).filter(|_| pace.admit_at("ana", now).is_ok()).count()
        };
        assert_eq!([0, 0, 2].map(admitted), [1_000, 0, 20]);
    }
}
