//! New machines that start from an exported file while the console is down.

use serde_json::json;

use super::redis::Redis;
use super::servers::hourly;
use crate::support::shop::Shop;
use crate::support::sidecar::{self, Sidecar};
use crate::support::{TOKEN, tidegate, wait_for};

async fn admitted(sidecar: &Sidecar, calls: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..calls {
        admitted += usize::from(sidecar.status("/q").await == 200);
    }
    admitted
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn fallback_rules_share_the_stored_rule_s_budget_in_a_store() {
    let (mut shop, redis) = (Shop::start().await, Redis::start().await);
    let mut rule = hourly("quota", json!({"path": "/q"}), 10, None);
    (rule["limits"][0]["scope"], rule["limits"][0]["strict"]) = ("cluster".into(), true.into());
    shop.add(rule).await;
    let (file, mut export) = (shop.dir().join("rules.yaml"), tidegate());
    export.env("TIDEGATE_CONSOLE", &shop.url).env("TIDEGATE_TOKEN", TOKEN);
    let exported = export.args(["rules", "export", "--app", "shop"]).output().unwrap();
    std::fs::write(&file, exported.stdout).unwrap();
    let start = async |shop: &Shop, name: &str| {
        let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), name).await;
        command.env("TIDEGATE_CLUSTER_STORE", redis.url()).arg("--fallback-rules").arg(&file);
        command.args(["--cluster-timeout-ms", "5000"]);
        Sidecar::start(&mut command, &shop.dir().join(format!("{name}.log"))).await
    };

    let old = start(&shop, "old").await;
    shop.in_sync("old").await;
    assert_eq!(admitted(&old, 4).await, 4);
    let has_id = async || redis.run(&["hlen", "tidegate:1:{shop:rules}:ids"]).await.trim() == "1";
    wait_for("the rule's id", async || has_id().await.then_some(())).await;
    shop.kill();
    let new = start(&shop, "new").await;
    assert_eq!(admitted(&new, 4).await, 4);

    shop.restart().await;
    shop.in_sync("new").await;
    assert_eq!(admitted(&new, 10).await + admitted(&old, 10).await, 2);
}
