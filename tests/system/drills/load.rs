//! Paced requests through a sidecar, each of which must get the answer that it expects.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{RwLock, RwLockWriteGuard};
use tokio::task::JoinSet;

use crate::support::{client, wait_for};

const CLIENTS: usize = 4;

/// The path of the request with this number, and the statuses that it may get.
pub type Plan = fn(u64) -> (String, &'static [u16]);

pub struct Load {
    state: Arc<State>,
    _clients: JoinSet<()>,
}

#[derive(Default)]
struct State {
    /// Each request holds it for reading.
    url: RwLock<String>,
    sent: AtomicU64,
    answered: AtomicU64,
    refused: AtomicU64,
    first_failure: Mutex<Option<String>>,
}

impl Load {
    /// Sends at most `per_second` requests a second.
    pub fn start(url: &str, per_second: u32, plan: Plan) -> Self {
        let state = Arc::new(State { url: RwLock::new(url.to_owned()), ..State::default() });
        let pause = Duration::from_secs(CLIENTS as u64) / per_second;
        let clients = (0..CLIENTS).map(|_| state.clone().send(pause, plan));
        Self { _clients: clients.collect(), state }
    }

    /// Waits for the requests in flight, and holds back the next while their URL is changed.
    pub async fn redirect(&self) -> RwLockWriteGuard<'_, String> {
        self.state.url.write().await
    }

    /// Waits for this many more answers.
    pub async fn pass(&self, requests: u64) {
        let mut seen = self.answered();
        for wanted in seen + 1..=seen + requests {
            if seen < wanted {
                let more = async || Some(self.answered()).filter(|it| *it >= wanted);
                seen = wait_for("an answer from the sidecar", more).await;
            }
        }
    }

    /// The count so far. It fails the drill if any request has failed.
    pub fn answered(&self) -> u64 {
        assert_eq!(*self.state.first_failure.lock(), None, "a proxied request failed");
        self.state.answered.load(Relaxed)
    }

    pub fn refused(&self) -> u64 {
        self.state.refused.load(Relaxed)
    }

    /// Returns how many requests there were, once the last has been answered.
    pub async fn finish(self) -> u64 {
        let _none_in_flight = self.redirect().await;
        self.answered()
    }
}

impl State {
    async fn send(self: Arc<Self>, pause: Duration, plan: Plan) {
        let (client, mut pace) = (client(), tokio::time::interval(pause));
        pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            pace.tick().await;
            let (url, number) = (self.url.read().await, self.sent.fetch_add(1, Relaxed));
            let (path, statuses) = plan(number);
            let mut request = client.get(format!("{url}{path}"));
            // Some connections end, so that accepting and closing are under test too.
            if number % 50 == 0 {
                request = request.header("connection", "close");
            }
            let answer = async {
                let answer = request.send().await?;
                reqwest::Result::Ok((answer.status().as_u16(), answer.text().await?))
            };
            match answer.await {
                Ok((status, body))
                    if statuses.contains(&status) && (status == 200) == (body == "ok") =>
                {
                    self.refused.fetch_add((status == 429).into(), Relaxed);
                    self.answered.fetch_add(1, Relaxed);
                }
                other => {
                    self.first_failure.lock().get_or_insert(format!("{path}: {other:?}"));
                }
            }
        }
    }
}
