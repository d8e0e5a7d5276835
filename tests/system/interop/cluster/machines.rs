//! Sidecars that are killed and replaced, that share a name, or that lack the store.

use serde_json::Value;

use super::{ANY_PORT, Fleet, Redis, Sidecar, shared};
use crate::support::shop::Shop;
use crate::support::visitor::Visitor;
use crate::support::{client, sidecar, text, wait_for};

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

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_sidecar_with_a_store_finds_no_second_budget_there_while_another_has_none() {
    let (mut shop, redis) = (Shop::start().await, Redis::start().await);
    let mut rule = shared("pay", 5, Some("query.user"));
    rule["limits"][0]["strict"] = true.into();
    shop.add(rule).await;
    let start = async |shop: &Shop, name: &str, store: Option<String>| {
        let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), name).await;
        command.args(["--cluster-timeout-ms", "5000", "--require-rules"]);
        command.envs(store.map(|url| ("TIDEGATE_CLUSTER_STORE", url)));
        sidecar::Sidecar::start(&mut command, &shop.dir().join(format!("{name}.log"))).await
    };
    // From the first call that meets the rule.
    let admitted = async |sidecar: &sidecar::Sidecar, user: &str| {
        let (client, mut statuses) = (client(), Vec::new());
        while statuses.len() < 10 {
            let answer = client.get(format!("{}/pay?user={user}", sidecar.url)).send().await;
            statuses.extend(Some(answer.unwrap().status()).filter(|status| *status != 503));
        }
        statuses.iter().filter(|status| **status == 200).count()
    };
    let without = start(&shop, "web-1", None).await;
    assert_eq!([admitted(&without, "ann").await, admitted(&without, "bob").await], [5, 5]);

    let mut with = start(&shop, "web-2", Some(redis.url())).await;
    assert_eq!(admitted(&with, "ann").await, 0);
    shop.in_sync("web-2").await;
    shop.kill();
    with.terminate().await;
    let with = start(&shop, "web-2", Some(redis.url())).await;
    assert_eq!(admitted(&with, "bob").await, 0);
    assert_eq!(redis.run(&["keys", "*:budgets"]).await.trim(), "");
}
