//! A customer's quota through everything that could lose it, with the console as the keeper.

use std::time::Duration;

use serde_json::{Value, json};
use sqlx::SqlitePool;
use tidegate_agent::Guard;
use tokio::net::TcpStream;

use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, path};
use crate::support::wait_for;

fn plan(threshold: u32) -> Value {
    let mut rule = blocking("place");
    rule["limits"] = json!([{
        "kind": "rate", "threshold": threshold, "calendar": "month", "scope": "cluster",
        "per": {"key": "caller"},
    }]);
    rule
}

/// How many of a customer's calls a new machine admits, which then stops.
async fn admitted(shop: &Shop, customer: &str, calls: usize) -> usize {
    let (agent, mut admitted) = (Agent::join(shop, &format!("web-{}", fastrand::u64(..))).await, 0);
    for _ in 0..calls {
        admitted += usize::from(agent.admits(customer).await);
    }
    admitted
}

async fn open(shop: &Shop) -> SqlitePool {
    SqlitePool::connect(&format!("sqlite://{}", shop.database().display())).await.unwrap()
}

async fn until_rows(database: &SqlitePool, condition: &str, count: i64) {
    wait_for(condition, async || {
        let sql = sqlx::AssertSqlSafe(format!("SELECT count(*) FROM budgets WHERE {condition}"));
        let found: i64 = sqlx::query_scalar(sql).fetch_one(database).await.unwrap();
        (found == count).then_some(())
    })
    .await;
}

/// Adds other customers beside the only one that is stored. Theirs are read first.
async fn add_customers(database: &SqlitePool, count: i64, expires_at: Option<i64>) {
    let sql = "WITH RECURSIVE others (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM others WHERE n < $1) \
               INSERT INTO budgets SELECT app, rule_id, pool, $2 + n, spent, \
               coalesce($3, expires_at), served_at FROM others, budgets";
    sqlx::query(sql).bind(count).bind(i64::MIN).bind(expires_at).execute(database).await.unwrap();
}

#[tokio::test]
async fn a_quota_outlives_a_stop_and_a_crash_that_no_agent_outlives() {
    let mut shop = Shop::start().await;
    shop.add(plan(10)).await;
    assert_eq!([admitted(&shop, "ann", 3).await, admitted(&shop, "bob", 12).await], [3, 10]);
    assert!(shop.terminate().await.success());
    shop.restart().await;
    assert_eq!([admitted(&shop, "ann", 4).await, admitted(&shop, "bob", 2).await], [4, 0]);

    let database = open(&shop).await;
    until_rows(&database, "spent LIKE '%,7.0]]'", 1).await;
    database.close().await;
    shop.restart().await;
    assert_eq!([admitted(&shop, "ann", 12).await, admitted(&shop, "bob", 2).await], [3, 0]);
}

#[tokio::test]
async fn a_quota_outlives_an_edit_the_switch_and_a_deletion_that_is_rolled_back() {
    let mut shop = Shop::start().await;
    let stored = shop.add(plan(10)).await;
    assert_eq!(admitted(&shop, "ann", 4).await, 4);
    let edited = shop.submit(&stored, plan(20)).await.ok();
    shop.put("/apps/shop/switch", json!({"state": "off"})).await.ok();
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    shop.delete(&path(&stored, "")).await.ok();
    assert!(shop.terminate().await.success());
    shop.restart().await;

    shop.post(&path(&stored, "/rollback"), json!({"to": edited["revision"]})).await.ok();
    shop.post(&path(&stored, "/enable"), json!({})).await.ok();
    shop.put("/apps/shop/switch", json!({"state": "on"})).await.ok();
    assert_eq!(admitted(&shop, "ann", 20).await, 16);
}

#[tokio::test]
async fn a_console_that_is_still_loading_grants_no_fresh_quota() {
    let mut shop = Shop::start().await;
    shop.add(plan(1)).await;
    assert_eq!(admitted(&shop, "ann", 2).await, 1);
    assert!(shop.terminate().await.success());
    let database = open(&shop).await;
    add_customers(&database, 20_000, None).await;
    database.close().await;

    let address = shop.address().to_owned();
    let agent = Guard::builder().console(&shop.url).app("shop").token(&shop.agent_token);
    let earliest_call = async {
        // The port is open before the budgets are loaded.
        wait_for("the port", async || TcpStream::connect(&address).await.ok()).await;
        let agent = agent.cluster_timeout(Duration::from_secs(5)).start().unwrap();
        wait_for("the rules", async || agent.holds_rules().then_some(())).await;
        agent.method("Orders", "place").call().caller("ann").enter().await.is_ok()
    };
    let ((), is_admitted) = tokio::join!(shop.restart(), earliest_call);
    assert!(!is_admitted);
}

#[tokio::test]
async fn a_write_removes_only_some_of_the_quotas_that_ran_out_together() {
    let shop = Shop::start().await;
    shop.add(plan(10)).await;
    let database = open(&shop).await;
    assert_eq!(admitted(&shop, "ann", 1).await, 1);
    until_rows(&database, "TRUE", 1).await;
    add_customers(&database, 800, Some(1)).await;
    for left in [299, 0] {
        assert_eq!(admitted(&shop, "ann", 1).await, 1);
        until_rows(&database, "expires_at = 1", left).await;
    }
}

#[tokio::test]
async fn a_removed_app_leaves_no_quota_on_the_disk() {
    let shop = Shop::start().await;
    let (stored, database) = (shop.add(plan(10)).await, open(&shop).await);
    assert_eq!(admitted(&shop, "ann", 1).await, 1);
    until_rows(&database, "TRUE", 1).await;
    add_customers(&database, 2_500, None).await;
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    shop.delete("/apps/shop").await.ok();
    until_rows(&database, "TRUE", 0).await;
}
