//! Slows password guessing without ever locking an account.
//!
//! Logins from one address take turns, and each waits longer the more have failed before it. A
//! stranger elsewhere costs the real user nothing, and one at the same address only a short wait.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep, timeout};

use crate::model::error::{Error, Result};

/// Addresses are hashed into this many shards, so memory is fixed.
const SHARDS: usize = 4096;
const FREE_FAILURES: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_QUEUE: Duration = Duration::from_secs(15);
const FORGIVEN_AFTER: Duration = Duration::from_secs(15 * 60);

pub(super) struct Throttle {
    addresses: Vec<Mutex<AddressState>>,
    hasher: RandomState,
}

#[derive(Default)]
struct AddressState {
    failures: u32,
    last_attempt: Option<Instant>,
}

/// A turn to check one password. It counts as a failure unless told otherwise.
pub(super) struct PasswordCheck<'a>(MutexGuard<'a, AddressState>);

impl Throttle {
    pub fn new() -> Self {
        let addresses = (0..SHARDS).map(|_| Mutex::default()).collect();
        Self { addresses, hasher: RandomState::new() }
    }

    pub async fn wait_for_turn(&self, client: IpAddr) -> Result<PasswordCheck<'_>> {
        let state = &self.addresses[self.hasher.hash_one(network(client)) as usize % SHARDS];
        let mut state = timeout(LONGEST_QUEUE, state.lock()).await.or(Err(Error::TooManyLogins))?;
        if state.last_attempt.is_some_and(|at| at.elapsed() > FORGIVEN_AFTER) {
            state.failures = 0;
        }
        if let Some(doublings) = state.failures.checked_sub(FREE_FAILURES) {
            sleep(LONGEST_DELAY.min(FIRST_DELAY * 2u32.pow(doublings.min(8)))).await;
        }
        state.failures = state.failures.saturating_add(1);
        state.last_attempt = Some(Instant::now());
        Ok(PasswordCheck(state))
    }
}

impl PasswordCheck<'_> {
    pub fn succeeded(mut self) {
        self.0.failures = 0;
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

    use super::*;

    #[tokio::test]
    async fn failures_slow_their_own_network_and_no_other() {
        let throttle = Throttle::new();
        let at_once =
            |client: &str| throttle.wait_for_turn(client.parse().unwrap()).now_or_never().is_some();
        for host in 0..FREE_FAILURES {
            assert!(at_once(&format!("2001:db8::{host}")));
        }
        assert!(!at_once("2001:db8::ffff"));
        // One address in thousands shares the shard by chance, but not two.
        assert!(at_once("192.0.2.1") || at_once("192.0.2.2"));
    }
}
