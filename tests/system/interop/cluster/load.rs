//! The same sidecars under load, while their keeper is killed, stalled and restarted.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Fleet, Redis};

const BUDGET: usize = 300;

impl Fleet {
    /// Sends twice the budget, 70% of it to one machine, until told to stop. Returns how many
    /// requests were admitted. None may fail.
    fn overload(
        &self,
        stop: tokio_util::sync::CancellationToken,
    ) -> impl Future<Output = usize> + use<> {
        let (client, proxies) = (self.client.clone(), self.proxies.clone());
        async move {
            let (mut requests, start) = (tokio::task::JoinSet::new(), Instant::now());
            for sent in (0..).take_while(|_| !stop.is_cancelled()) {
                sleep_until(start + Duration::from_secs(sent) / (2 * BUDGET) as u32).await;
                let proxy = &proxies[[0, 0, 1, 0, 0, 2, 0, 0, 1, 0][sent as usize % 10]];
                let request = client.get(format!("http://{proxy}/pay")).send();
                requests.spawn(async move {
                    let answer = request.await.unwrap();
                    let status = answer.status().as_u16();
                    assert!(matches!(status, 200 | 429), "{answer:?}");
                    answer.bytes().await.unwrap();
                    usize::from(status == 200)
                });
            }
            requests.join_all().await.into_iter().sum()
        }
    }

    /// Waits until every sidecar has logged this so many times.
    async fn all_log(&self, words: &str, times: usize) {
        let has_logged = |it: &super::Sidecar| it.0.output().matches(words).count() >= times;
        crate::support::wait_for(words, async || {
            self.sidecars.iter().all(has_logged).then_some(())
        })
        .await;
    }
}

async fn assert_one_budget_holds(mut redis: Option<Redis>) {
    let mut fleet = Fleet::start(redis.as_ref().map(Redis::url).as_deref(), &[]).await;
    let limits = json!([{"kind": "rate", "threshold": BUDGET, "scope": "cluster"}]);
    let rule =
        json!({"name": "pay", "type": "web", "targets": [{"path": "/pay"}], "limits": limits});
    fleet.shop.add(rule).await;
    let (stop, start) = (tokio_util::sync::CancellationToken::new(), Instant::now());
    let load = tokio::spawn(fleet.overload(stop.clone()));
    let a_while = || sleep(Duration::from_secs(2));

    a_while().await;
    match &mut redis {
        Some(redis) => redis.process = None,
        None => fleet.shop.kill(),
    }
    fleet.all_log("is on its fallback", 1).await;
    a_while().await;
    match &mut redis {
        Some(redis) => redis.restart().await,
        None => fleet.shop.restart().await,
    }
    fleet.all_log("has its keeper again", 1).await;
    let signal = |name| match &redis {
        Some(redis) => redis.process.as_ref().unwrap().signal(name),
        None => fleet.shop.signal(name),
    };
    signal("STOP");
    fleet.all_log("does not answer in time", 1).await;
    a_while().await;
    signal("CONT");
    fleet.all_log("has its keeper again", 2).await;
    a_while().await;

    stop.cancel();
    let admitted = load.await.unwrap() as f64;
    let periods = start.elapsed().as_secs_f64();
    println!("{:.1}% of the budget", admitted * 100.0 / BUDGET as f64 / periods);
    assert!(admitted <= 1.2 * BUDGET as f64 * periods.ceil(), "{admitted} in {periods}");
    assert!(admitted >= 0.6 * BUDGET as f64 * periods.floor(), "{admitted} in {periods}");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn one_budget_holds_while_the_console_dies_stalls_and_returns() {
    assert_one_budget_holds(None).await;
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn one_budget_holds_while_redis_dies_stalls_and_returns() {
    assert_one_budget_holds(Some(Redis::start().await)).await;
}
