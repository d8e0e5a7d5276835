//! The load balancer: sends each call to a machine in service, and has its answer entered.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::RwLock;

use super::ledger::{Answer, Call, Circumstances, Ledger, Machine};
use super::rules::{CUSTOMER, Rule};
use crate::support::wait_for;

/// How many calls make a stretch of traffic. It is not a time, so a slow computer tests as much.
const STRETCH: u64 = 700;

#[derive(Default)]
pub struct Balancer {
    /// Each call holds it for reading, so a writer finds no call in flight.
    pub routes: RwLock<Routes>,
    pub ledger: Mutex<Ledger>,
    answered: AtomicU64,
}

#[derive(Default)]
pub struct Routes {
    pub backends: Vec<Backend>,
    pub circumstances: Circumstances,
}

pub struct Backend {
    pub machine: Machine,
    pub url: String,
    pub client: reqwest::Client,
}

impl Balancer {
    /// `choice` picks among the machines in service.
    pub async fn call(&self, rule: Rule, customer: u64, choice: usize) -> Answer {
        let (routes, sent) = (self.routes.read().await, Instant::now());
        let Backend { machine, url, client } = &routes.backends[choice % routes.backends.len()];
        let request = client.get(format!("{url}/{}", rule.name())).header(CUSTOMER, customer);
        let response = request.send().await.unwrap();
        let wait = response.headers().get("retry-after");
        let wait = wait.map_or(0, |seconds| seconds.to_str().unwrap().parse().unwrap());
        let answer = match (response.status().as_u16(), &*response.text().await.unwrap()) {
            (200, "ok") => Answer::Admitted,
            (429, _) => Answer::Refused { retry_after: Duration::from_secs(wait) },
            (503, text) if text.contains("no rules yet") => Answer::NotReady,
            other => panic!("{} answered {other:?}", machine.name),
        };
        let call = Call { rule, customer, machine, sent, circumstances: routes.circumstances };
        self.ledger.lock().enter(&call, answer);
        self.answered.fetch_add(1, Relaxed);
        answer
    }

    /// Lets a stretch of traffic go by.
    pub async fn pass(&self) {
        let mut seen = self.answered.load(Relaxed);
        let wanted = seen + STRETCH;
        while seen < wanted {
            let more = async || Some(self.answered.load(Relaxed)).filter(|now| *now > seen);
            seen = wait_for("another answer", more).await;
        }
    }
}
