//! Sidecars that are killed and replaced, that share a name, or that lack the store.

use serde_json::Value;

use super::{ANY_PORT, Fleet, Redis, Sidecar, shared};
use crate::support::visitor::Visitor;
use crate::support::{text, wait_for};

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn new_sidecars_take_over_the_shares_of_killed_ones_with_each_keeper() {
    let redis = Redis::start().await;
    for store in [None, Some(&*redis.url())] {
        let mut fleet = Fleet::patient(store).await;
        fleet.shop.add(shared("pay", 18, Some("query.user"))).await;
        assert_eq!(fleet.admitted("/pay?user=ann", 12).await, 12);
        fleet.sidecars.truncate(1);
        fleet.proxies.truncate(1);
        fleet.until_a_user_gets(6).await;
        for machine in ["web-4", "web-5"] {
            fleet.add(machine, store).await;
        }
        fleet.until_a_user_gets(18).await;
        assert_eq!(fleet.admitted("/pay?user=ann", 12).await, 6);
    }
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn sidecars_of_one_name_each_have_a_share_with_each_keeper() {
    for has_store in [false, true] {
        let mut redis = Redis::start().await;
        let (mut fleet, url) = (Fleet::patient(None).await, redis.url());
        (fleet.sidecars, fleet.proxies) = Default::default();
        for machine in super::MACHINES {
            fleet.shop.offline(machine).await;
        }
        fleet.shop.add(shared("pay", 30, Some("query.user"))).await;
        let (site, logs) = (fleet.site.url(""), [(); 3].map(|()| tempfile::tempdir().unwrap()));
        let mut flags =
            vec!["--listen", ANY_PORT, "--upstream", &site, "--cluster-timeout-ms", "5000"];
        flags.extend(["--cluster-store", &url].into_iter().filter(|_| has_store));
        for log in &logs {
            let (console, token) = (&fleet.shop.url, &fleet.shop.agent_token);
            let mut sidecar = Sidecar::start(console, token, log.path(), "localhost", &flags);
            fleet.proxies.push(sidecar.address("proxy").await);
            fleet.sidecars.push(sidecar);
        }
        // Each answer tells a sidecar how many there are.
        fleet.until_a_user_gets(30).await;
        fleet.shop.kill();
        redis.process = None;
        assert_eq!(fleet.admitted("/pay?user=ann", 120).await, 30);
    }
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn the_console_keeps_the_budget_for_as_long_as_a_sidecar_lacks_the_store() {
    for strict in [false, true] {
        let redis = Redis::start().await;
        let mut fleet = Fleet::patient(Some(&redis.url())).await;
        let mut rule = shared("pay", 20, Some("query.user"));
        rule["limits"][0]["strict"] = strict.into();
        let stored = fleet.shop.add(rule).await;
        assert_eq!(fleet.admitted("/pay?user=ann", 15).await, 15);

        fleet.add("web-4", None).await;
        fleet.proxies.reverse();
        assert_eq!(fleet.admitted("/pay?user=ann", 40).await, 5);
        assert_eq!(fleet.admitted("/pay?user=bob", 60).await, 20);
        let visitor = Visitor::log_in(&fleet.shop).await;
        let page = visitor.get(&format!("/apps/shop/rules/{}", text(&stored["id"]))).await;
        page.assert_says("so the console keeps this budget for all of them");
        if strict {
            continue;
        }

        fleet.sidecars.pop();
        fleet.proxies.remove(0);
        let pool = redis.run(&["keys", "*:heard"]).await;
        let latest = async || redis.run(&["zrange", pool.trim(), "0", "0", "withscores"]).await;
        let before = latest().await;
        wait_for("the sidecars to return to the store", async || {
            (latest().await != before).then_some(())
        })
        .await;
        fleet.until_all(|rule: &Value| rule["fallback"].is_null()).await;
        assert_eq!(fleet.admitted("/pay?user=bob", 12).await, 0);
    }
}
