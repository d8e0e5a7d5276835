//! A monthly quota through restarts of its store.

use serde_json::json;

use super::{Fleet, Redis, shared};

/// Ten calls a month for each user.
async fn fleet(redis: &Redis) -> Fleet {
    let (fleet, mut rule) = (Fleet::patient(Some(&redis.url())).await, shared("pay", 10, None));
    rule["limits"] = json!([{
        "kind": "rate", "threshold": 10, "calendar": "month", "scope": "cluster",
        "per": {"key": "query.user"},
    }]);
    fleet.shop.add(rule).await;
    fleet
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn a_quota_outlives_a_store_s_crash_that_no_sidecar_outlives() {
    let flags = |port: &str| format!("--port {port} --appendonly yes --appendfsync always");
    let mut redis = Redis::start_with(flags).await;
    let mut fleet = fleet(&redis).await;
    assert_eq!(fleet.admitted("/pay?user=ann", 4).await, 4);
    assert_eq!(fleet.admitted("/pay?user=bob", 12).await, 10);
    (fleet.sidecars, fleet.proxies) = Default::default();
    redis.restart().await;
    for machine in ["web-4", "web-5", "web-6"] {
        fleet.add(machine, Some(&redis.url())).await;
    }
    fleet.until_a_user_gets(10).await;
    assert_eq!(fleet.admitted("/pay?user=ann", 12).await, 6);
    assert_eq!(fleet.admitted("/pay?user=bob", 12).await, 0);
}

#[tokio::test]
#[ignore = "needs nginx and redis-server"]
async fn a_store_that_comes_back_from_a_snapshot_learns_what_was_spent_since() {
    let mut redis = Redis::start().await;
    let fleet = fleet(&redis).await;
    assert_eq!(fleet.admitted("/pay?user=ann", 3).await, 3);
    redis.run(&["save"]).await;
    assert_eq!(fleet.admitted("/pay?user=ann", 4).await, 4);
    redis.process = None;
    fleet.until_all(|rule| rule["fallback"] == true).await;
    redis.restart().await;
    fleet.until_all(|rule| rule["fallback"].is_null()).await;
    fleet.until_a_user_gets(10).await;
    assert_eq!(fleet.admitted("/pay?user=ann", 12).await, 3);
}
