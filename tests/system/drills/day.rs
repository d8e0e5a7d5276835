//! A day of operations under many customers' traffic, held against a model of what each may have.

mod balancer;
mod customers;
mod fleet;
mod ledger;
mod rules;

use rand::seq::SliceRandom;

use self::customers::Customers;
use self::fleet::{DECK, Fleet};
use super::Drill;
use crate::interop::redis::Redis;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn limits_mean_what_they_say_with_the_console_as_the_keeper() {
    play(Drill::new("day, console"), None).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn limits_mean_what_they_say_with_redis_as_the_keeper() {
    let keeps_its_state = |port: &str| format!("--port {port} --appendonly yes --appendfsync no");
    play(Drill::new("day, Redis"), Some(Redis::start_with(keeps_its_state).await)).await;
}

async fn play(mut drill: Drill, store: Option<Redis>) {
    // The short form shares its computer, where a keeper that is up can miss the default timeout.
    let flags = drill.size(&["--cluster-timeout-ms", "5000"][..], &[]);
    let mut fleet = Fleet::start(store, flags).await;
    let customers = Customers::start(&fleet.balancer, &mut drill.random);
    let rounds = drill.size(1, 12);
    for _ in 0..rounds {
        let mut deck = DECK;
        deck.shuffle(&mut drill.random);
        for step in deck {
            fleet.balancer.pass().await;
            fleet.take(step, &mut drill.random).await;
        }
    }
    customers.finish().await;
    customers::use_up_quotas(&fleet.balancer).await;
    // By now most of its bans are older than what a crash may forget.
    fleet.crash(fleet::HOST).await;
    customers::return_to_each_machine(&fleet.balancer).await;

    let ledger = fleet.balancer.ledger.lock();
    drill.report(format!("{} steps\n{}", rounds * DECK.len(), ledger.figures()));
    ledger.assert_no_faults();
}
