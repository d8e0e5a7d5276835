//! Slows password guessing without ever locking an account.
//!
//! Logins to one account from one address take turns, and each waits longer the more have failed
//! before it. So a stranger costs the real user nothing from elsewhere, and a colleague nothing from
//! the same address. Only that account's own password ends the delay.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard};
use tokio::time::{Instant, sleep, timeout};

use crate::model::error::{Error, Result};

/// To push a pair out, a guesser must spend this many hashes, and wins only the free failures.
const MAX_PAIRS: usize = 10_000;
/// Addresses are hashed into this many queues, so memory is fixed.
const QUEUES: usize = 1_024;
const FREE_FAILURES: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_QUEUE: Duration = Duration::from_secs(15);
const FORGIVEN_AFTER: Duration = Duration::from_secs(15 * 60);

pub(super) struct Throttle {
    /// By the hash of an address and an account, since a name may be long, or be a password.
    pairs: parking_lot::Mutex<HashMap<u64, Pair>>,
    /// One address checks one password at a time, so its flood leaves others their turn.
    addresses: Vec<Mutex<()>>,
    hasher: RandomState,
}

struct Pair {
    failures: Arc<Mutex<u32>>,
    last_attempt: Instant,
}

/// A turn to check one password. It counts as a failure unless told otherwise.
pub(super) struct PasswordCheck<'a> {
    failures: OwnedMutexGuard<u32>,
    _address: MutexGuard<'a, ()>,
}

impl Throttle {
    pub fn new() -> Self {
        let addresses = (0..QUEUES).map(|_| Mutex::default()).collect();
        Self { pairs: <_>::default(), addresses, hasher: RandomState::new() }
    }

    pub async fn wait_for_turn(&self, client: IpAddr, account: &str) -> Result<PasswordCheck<'_>> {
        let network = network(client);
        let turn = self.failures(self.hasher.hash_one((network, account))).lock_owned();
        let mut failures = timeout(LONGEST_QUEUE, turn).await.or(Err(Error::TooManyLogins))?;
        if let Some(doublings) = failures.checked_sub(FREE_FAILURES) {
            sleep(LONGEST_DELAY.min(FIRST_DELAY * 2u32.pow(doublings.min(8)))).await;
        }
        let _address = self.addresses[self.hasher.hash_one(network) as usize % QUEUES].lock().await;
        *failures = failures.saturating_add(1);
        Ok(PasswordCheck { failures, _address })
    }

    fn failures(&self, key: u64) -> Arc<Mutex<u32>> {
        let (mut pairs, now) = (self.pairs.lock(), Instant::now());
        let known = pairs.remove(&key).filter(|pair| now - pair.last_attempt <= FORGIVEN_AFTER);
        if pairs.len() >= MAX_PAIRS {
            // One that never got its turn goes first, or hanging up would push others out for free.
            let rank = |pair: &Pair| {
                (pair.failures.try_lock().map_or(u32::MAX, |it| *it), pair.last_attempt)
            };
            let least = pairs.iter().min_by_key(|(_, pair)| rank(pair)).map(|(key, _)| *key);
            least.and_then(|key| pairs.remove(&key));
        }
        let failures = known.map(|pair| pair.failures).unwrap_or_default();
        pairs.insert(key, Pair { failures: failures.clone(), last_attempt: now });
        failures
    }
}

impl PasswordCheck<'_> {
    pub fn succeeded(mut self) {
        *self.failures = 0;
    }
}

/// One IPv6 client commands a whole /64.
fn network(client: IpAddr) -> IpAddr {
    match client.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::task::unconstrained;

    use super::*;

    /// None if it would have to wait.
    fn at_once<'a>(throttle: &'a Throttle, client: &str, name: &str) -> Option<PasswordCheck<'a>> {
        unconstrained(throttle.wait_for_turn(client.parse().unwrap(), name)).now_or_never()?.ok()
    }

    fn after_guesses() -> Throttle {
        let throttle = Throttle::new();
        for host in 0..FREE_FAILURES {
            assert!(at_once(&throttle, &format!("2001:db8::{host}"), "admin").is_some());
        }
        throttle
    }

    #[tokio::test]
    async fn failures_slow_their_own_network_and_account_and_no_other() {
        let throttle = after_guesses();
        assert!(at_once(&throttle, "2001:db8::ffff", "admin").is_none());
        assert!(at_once(&throttle, "192.0.2.1", "admin").is_some());
        assert!(at_once(&throttle, "2001:db8::1", "ana").is_some());
    }

    #[tokio::test]
    async fn only_the_accounts_own_password_ends_its_delay() {
        let throttle = after_guesses();
        at_once(&throttle, "2001:db8::1", "viewer").unwrap().succeeded();
        assert!(at_once(&throttle, "2001:db8::1", "admin").is_none());

        throttle.wait_for_turn("2001:db8::1".parse().unwrap(), "admin").await.unwrap().succeeded();
        assert!(at_once(&throttle, "2001:db8::1", "admin").is_some());
    }

    #[tokio::test]
    async fn a_flood_of_names_takes_bounded_memory_and_ends_no_delay() {
        let throttle = after_guesses();
        for name in 0..MAX_PAIRS + 10 {
            assert!(at_once(&throttle, "2001:db8::1", &name.to_string()).is_some());
        }
        assert_eq!(throttle.pairs.lock().len(), MAX_PAIRS);
        assert!(at_once(&throttle, "2001:db8::1", "admin").is_none());
    }
}
