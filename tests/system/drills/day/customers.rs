//! The customers. New ones keep coming, so that quotas run out in the middle of every operation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::balancer::Balancer;
use super::fleet::MACHINES;
use super::ledger::Answer;
use super::rules::{RULES, Rule};

/// Twice the time in which a killed machine's share passes to its successor.
const PATIENCE_FOR_SHARES: Duration = Duration::from_secs(40);
/// Longer than a live machine keeps a lease that it does not use.
const QUIET: Duration = Duration::from_secs(3);

pub struct Customers {
    streams: JoinSet<()>,
    is_over: watch::Sender<bool>,
}

struct Visit {
    customer: u64,
    calls_left: u64,
}

impl Customers {
    pub fn start(balancer: &Arc<Balancer>, random: &mut StdRng) -> Self {
        let is_over = watch::Sender::new(false);
        let stream = |rule| {
            let random = StdRng::seed_from_u64(random.random());
            send(balancer.clone(), rule, random, is_over.subscribe())
        };
        Self { streams: RULES.map(stream).into_iter().collect(), is_over }
    }

    pub async fn finish(self) {
        self.is_over.send_replace(true);
        self.streams.join_all().await;
    }
}

/// One rule's calls, one at a time, so that the model knows what was spent before each.
async fn send(
    balancer: Arc<Balancer>,
    rule: Rule,
    mut random: StdRng,
    is_over: watch::Receiver<bool>,
) {
    let (pause_ms, at_once) = if rule.is_leased() { (4, 2) } else { (20, 3) };
    let (mut pace, mut visits, mut arrived) =
        (interval(Duration::from_millis(pause_ms)), vec![], 0);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !*is_over.borrow() {
        pace.tick().await;
        visits.retain(|visit: &Visit| visit.calls_left > 0);
        while visits.len() < at_once {
            let calls_left = random.random_range(rule.quota() / 2..=rule.quota() * 3 / 2 + 4) + 1;
            visits.push(Visit { customer: arrived, calls_left });
            arrived += 1;
        }
        let customer = if random.random_bool(0.15) {
            // Most stay away during an outage, and must find their quota as they left it.
            let earlier = random.random_range(0..arrived);
            let is_down = balancer.routes.read().await.circumstances.keeper_is_down;
            if is_down { earlier / 3 * 3 } else { earlier }
        } else {
            let visit = &mut visits[random.random_range(0..at_once)];
            visit.calls_left -= 1;
            visit.customer
        };
        // Each has a machine that gets most of its calls.
        let choice = if random.random_bool(0.6) { customer } else { random.random_range(0..12) };
        balancer.call(rule, customer, choice as usize).await;
    }
}

/// Has each customer take what is left of its cluster quota. What it cannot get is lost.
pub async fn use_up_quotas(balancer: &Balancer) {
    let (mut wanting, mut last_gain) = (balancer.ledger.lock().cluster_customers(), Instant::now());
    let mut deadline = None;
    loop {
        let mut told_to_retry = Vec::new();
        for (rule, customer) in wanting {
            let mut may_retry = false;
            for machine in 0..MACHINES {
                // One call past the quota, at most, since that is a fault already.
                loop {
                    let had_some_left = balancer.ledger.lock().left(rule, customer) > 0;
                    let answer = balancer.call(rule, customer, machine).await;
                    if answer != Answer::Admitted || !had_some_left {
                        may_retry |= had_some_left && !answer.is_final();
                        break;
                    }
                    last_gain = Instant::now();
                }
            }
            told_to_retry.extend(may_retry.then_some((rule, customer)));
        }
        wanting = told_to_retry;
        let deadline = *deadline.get_or_insert_with(|| Instant::now() + PATIENCE_FOR_SHARES);
        let is_settled = last_gain.elapsed() > QUIET && {
            let ledger = balancer.ledger.lock();
            wanting.iter().all(|(rule, customer)| ledger.may_lose_the_rest(*rule, *customer))
        };
        if wanting.is_empty() || is_settled || Instant::now() > deadline {
            return balancer.ledger.lock().close_quotas();
        }
        sleep(Duration::from_millis(500)).await;
    }
}

/// Has each customer call once more wherever it is banned, or has spent a machine's quota.
pub async fn return_to_each_machine(balancer: &Balancer) {
    for choice in 0..MACHINES {
        let name = balancer.routes.read().await.backends[choice].machine.name.clone();
        let shut_out = balancer.ledger.lock().shut_out_of(&name);
        for (rule, customer) in shut_out {
            balancer.call(rule, customer, choice).await;
        }
    }
}
