//! The history file, and the console's life without it.

use std::path::PathBuf;

use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};

use crate::api::traffic::{second_of, tell, until};
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, path};
use crate::support::wait_for;

fn file(shop: &Shop) -> PathBuf {
    shop.dir().join("tidegate.db-history")
}

async fn open(shop: &Shop) -> Option<SqliteConnection> {
    SqliteConnectOptions::new().filename(file(shop)).connect().await.ok()
}

/// Reports some calls, and waits until the rule's total is `total`.
async fn admit(shop: &Shop, stored: &Value, calls: u64, total: u64) {
    let mut agent = Scripted::join(shop, hello("web-1", "1")).await;
    tell(&mut agent, second_of(stored, calls, 0)).await;
    until(shop, &path(stored, "/stats"), "/admitted", total).await;
}

async fn saved(shop: &Shop, admitted: i64) {
    let sql = "SELECT coalesce(sum(admitted), 0) FROM steps WHERE seconds = 10 AND rule_id = ''";
    wait_for("a batch to be saved", async || {
        let sum: i64 = sqlx::query_scalar(sql).fetch_one(&mut open(shop).await?).await.ok()?;
        (sum == admitted).then_some(())
    })
    .await;
}

#[tokio::test]
async fn totals_survive_kill_9_once_saved_and_a_clean_stop_at_once() {
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    admit(&shop, &stored, 5, 5).await;
    saved(&shop, 5).await;
    shop.restart().await;
    admit(&shop, &stored, 7, 12).await;
    assert!(shop.terminate().await.success());
    shop.restart().await;
    assert_eq!(shop.get(&path(&stored, "/stats")).await.ok()["admitted"], 12);
    assert_eq!(shop.get("/apps/shop/stats").await.ok()["admitted"], 12);
}

#[tokio::test]
async fn a_damaged_or_deleted_history_file_is_started_anew() {
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    assert!(shop.terminate().await.success());
    std::fs::write(file(&shop), "not a database".repeat(100)).unwrap();
    shop.restart().await;
    admit(&shop, &stored, 5, 5).await;
    saved(&shop, 5).await;
    assert_eq!(shop.files_holding("not a databasenot").len(), 1, "the damaged file is kept");

    std::fs::remove_file(file(&shop)).unwrap();
    wait_for("a new file", async || file(&shop).exists().then_some(())).await;
    admit(&shop, &stored, 3, 3).await;
    saved(&shop, 3).await;
}

#[tokio::test]
async fn with_no_usable_history_file_series_come_from_memory() {
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    assert!(shop.terminate().await.success());
    std::fs::remove_file(file(&shop)).unwrap();
    std::fs::create_dir(file(&shop)).unwrap();
    shop.restart().await;
    admit(&shop, &stored, 5, 5).await;
    assert_eq!(shop.log().matches("history is kept only in memory").count(), 1);
}

#[tokio::test]
async fn a_rule_write_does_not_wait_for_a_locked_history_file() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let mut holder = open(&shop).await.unwrap();
    sqlx::query("BEGIN IMMEDIATE").execute(&mut holder).await.unwrap();
    admit(&shop, &stored, 5, 5).await;
    // The batch waits 5 seconds for the lock before it gives up, and writes go on all that time.
    let mut latest = stored;
    wait_for("a batch to give up", async || {
        let start = std::time::Instant::now();
        latest = shop.submit(&latest, blocking("cancel")).await.ok();
        assert!(start.elapsed().as_secs() < 4);
        shop.log().contains("history is kept only in memory").then_some(())
    })
    .await;
}

#[tokio::test]
async fn an_app_does_not_inherit_the_history_of_a_removed_one_of_its_name() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    admit(&shop, &stored, 5, 5).await;
    saved(&shop, 5).await;
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    shop.delete("/apps/shop").await.ok();
    shop.add_app("shop").await;
    assert_eq!(shop.get("/apps/shop/stats").await.ok()["admitted"], 0);
    saved(&shop, 0).await;
}
