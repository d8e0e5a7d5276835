//! The calls that are sent, and how each of them ends.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use reqwest::{Client, StatusCode};
use tokio::time::{Instant, sleep_until, timeout_at};

pub const WORKERS: usize = 16;
pub const MEAN_WORK: Duration = Duration::from_millis(100);
pub const CRITICAL_PATH: &str = "/checkout";
const TIMEOUT: Duration = Duration::from_secs(2);
const CLIENTS: u32 = 100;

/// Shares of the calls.
#[derive(Clone, Copy, Default)]
pub struct Mix {
    pub critical: f64,
    pub heavy: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Call {
    /// From the start of the timeline.
    pub due: Duration,
    pub critical: bool,
    client: u32,
    work: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// With the time since the call was due.
    Served(Duration),
    Refused,
    /// It timed out, or got an error.
    Failed,
}

/// What the service does with no limit before it.
#[derive(Clone, Copy)]
pub struct Baseline {
    /// Calls a second.
    pub capacity: f64,
    pub p99: Duration,
}

impl Call {
    pub fn is_heavy(&self) -> bool {
        self.client == 0
    }

    async fn send(self, http: Client, url: String, due: Instant) -> Outcome {
        let path = if self.critical { CRITICAL_PATH } else { "/browse" };
        let request = http.get(format!("{url}{path}?micros={}", self.work.as_micros()));
        let answer = async {
            let response = request.header("x-caller", self.client).send().await?;
            let status = response.status();
            // Only a response that was read leaves its connection fit for the next call.
            response.bytes().await.map(|_| status)
        };
        let (answer, latency) = (timeout_at(due + TIMEOUT, answer).await, due.elapsed());
        match answer {
            Ok(Ok(StatusCode::NO_CONTENT)) if latency <= TIMEOUT => Outcome::Served(latency),
            Ok(Ok(StatusCode::TOO_MANY_REQUESTS)) => Outcome::Refused,
            _ => Outcome::Failed,
        }
    }
}

impl Outcome {
    pub fn latency(self) -> Option<Duration> {
        match self {
            Self::Served(latency) => Some(latency),
            Self::Refused | Self::Failed => None,
        }
    }
}

/// The work that this share of the calls exceeds. Half of the mean is fixed, and half exponential.
fn work(share: f64) -> Duration {
    MEAN_WORK.mul_f64((1.0 - share.ln()) / 2.0)
}

/// A Poisson process that is held to its mean count, so that a short stretch has the stated load.
pub fn arrivals(
    random: &mut fastrand::Rng,
    from: Duration,
    length: Duration,
    rate: f64,
    mix: Mix,
) -> Vec<Call> {
    let count = (rate * length.as_secs_f64()).round() as usize;
    let mut calls = Vec::from_iter((0..count).map(|_| Call {
        due: from + length.mul_f64(random.f64()),
        critical: random.f64() < mix.critical,
        client: if random.f64() < mix.heavy { 0 } else { random.u32(1..=CLIENTS) },
        work: work(1.0 - random.f64()),
    }));
    calls.sort_by_key(|call| call.due);
    calls
}

/// An open loop: each call is sent when it is due, whatever became of those before it.
pub async fn offer(url: String, calls: Vec<Call>, start: Instant) -> Vec<(Call, Outcome)> {
    let (http, mut sent) = (client(), Vec::new());
    for call in &calls {
        sleep_until(start + call.due).await;
        sent.push(tokio::spawn(call.send(http.clone(), url.clone(), start + call.due)));
    }
    calls.into_iter().zip(join_all(sent).await.into_iter().map(Result::unwrap)).collect()
}

/// Two closed loops: one that keeps every worker busy, and one that leaves half of them idle.
pub async fn baseline(url: &str) -> Baseline {
    let http = client();
    let run = async |count: u32, callers: usize| -> Vec<Duration> {
        // Even quantiles have no luck in them. The longest go first, so the workers end together.
        let works = (0..count).map(|n| work((f64::from(n) + 0.5) / f64::from(count)));
        let sent = stream::iter(works).map(|work| {
            Call { work, ..Call::default() }.send(http.clone(), url.to_owned(), Instant::now())
        });
        let outcomes = sent.buffer_unordered(callers);
        outcomes.map(|outcome| outcome.latency().expect("the service answers")).collect().await
    };
    let started = Instant::now();
    let capacity = run(800, 2 * WORKERS).await.len() as f64 / started.elapsed().as_secs_f64();
    Baseline { capacity, p99: p99(run(400, WORKERS / 2).await).unwrap() }
}

/// Waits for the service to answer, and has it load and compile its code.
pub async fn warm_up(url: &str) {
    let (http, deadline) = (client(), Instant::now() + Duration::from_secs(60));
    let send = || Call::default().send(http.clone(), url.to_owned(), Instant::now());
    while send().await.latency().is_none() {
        assert!(Instant::now() < deadline, "{url} does not answer");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    stream::repeat_with(send).take(1_000).buffer_unordered(2 * WORKERS).count().await;
}

pub fn p99(mut latencies: Vec<Duration>) -> Option<Duration> {
    latencies.sort();
    latencies.get(latencies.len() * 99 / 100).copied()
}

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}
