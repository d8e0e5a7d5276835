//! What a write stores: all of a large one, and nothing of one from a stale console.

use serde_json::{Value, json};

use crate::support::accounts::{add_token, call, post_with_late_body};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::{TestApp, text};

#[tokio::test]
async fn a_console_whose_memory_is_stale_changes_nothing_and_then_catches_up() {
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("first")).await;
    shop.add_app("blog").await;
    // Without the lock's file, a second console starts on the same database.
    std::fs::remove_file(shop.dir().join("tidegate.db-lock")).unwrap();
    let database = shop.database();
    let standby = TestApp::start_with(|serve| _ = serve.arg("--database").arg(database)).await;
    let latest = shop.submit(&stored, blocking("second")).await.ok();
    shop.post("/apps/blog/rules", json!({"rule": blocking("post"), "enabled": true})).await.ok();
    let events = shop.get("/apps/shop/audit").await.ok();

    let edit = |from: &Value| json!({"rule": blocking("third"), "revision": from["revision"]});
    assert_eq!(standby.put(&path(&stored, ""), edit(&stored)).await.error(), (409, "conflict", ""));
    assert_eq!(standby.delete("/apps/blog").await.error(), (409, "conflict", ""));
    assert_eq!(shop.get("/apps/shop/audit").await.ok(), events);
    assert_eq!(standby.get(&path(&stored, "")).await.ok()["rule"], blocking("second"));

    standby.put(&path(&stored, ""), edit(&latest)).await.ok();
    drop(standby);
    shop.restart().await;
    assert_eq!(shop.get(&path(&stored, "")).await.ok()["rule"], blocking("third"));
    assert_eq!(shop.get("/apps/blog").await.ok()["enabled"], 1);
}

#[tokio::test]
async fn a_write_of_many_statements_stores_every_rule_revision_and_event() {
    const RULES: usize = 1_100;
    let mut shop = Shop::start().await;
    for method in ["first", "second"] {
        let rule = |number| json!({"rule": named(&format!("rule-{number}"), blocking(method))});
        let rules = Value::from_iter((0..RULES).map(rule));
        shop.post("/apps/shop/apply", json!({"version": 1, "rules": rules})).await.ok();
    }
    let before = shop.get("/apps/shop/export").await.ok();
    shop.restart().await;
    assert_eq!(shop.get("/apps/shop/export").await.ok(), before);

    let database = sqlx::SqlitePool::connect(shop.database().to_str().unwrap()).await.unwrap();
    for (rows, count) in [
        ("revisions WHERE position = 1 AND content LIKE '%first%'", RULES),
        ("revisions WHERE position = 2 AND content LIKE '%second%'", RULES),
        ("audit WHERE action = 'rule.update'", RULES),
        ("audit WHERE id > (SELECT id FROM audit WHERE action = 'app.apply')", RULES + 1),
    ] {
        let sql = sqlx::AssertSqlSafe(format!("SELECT count(*) FROM {rows}"));
        let found: u64 = sqlx::query_scalar(sql).fetch_one(&database).await.unwrap();
        assert_eq!(found, count as u64, "{rows}");
    }
}

#[tokio::test]
async fn an_apply_that_outlasts_its_app_writes_nothing_to_a_new_one_of_that_name() {
    let shop = Shop::start().await;
    let token = add_token(&shop, "operator", &json!(["shop"])).await;
    let rule = |number| json!({"rule": named(&format!("rule-{number}"), blocking("place"))});
    let file = json!({"version": 1, "rules": Value::from_iter((0..3_000).map(rule))});
    let replace = async {
        shop.delete("/apps/shop").await.ok();
        shop.add_app("shop").await;
    };
    tokio::join!(call(&shop, &token, "POST /apps/shop/apply", file), replace);
    assert_eq!(shop.get("/apps/shop/rules").await.ok()["rules"], json!([]));
}

#[tokio::test]
async fn a_file_that_arrives_after_its_app_was_replaced_is_refused() {
    let shop = Shop::start().await;
    let token = add_token(&shop, "operator", &json!(["shop"])).await;
    let login = format!("Authorization: Bearer {}", text(&token["token"]));
    let file = json!({"version": 1, "rules": [{"rule": blocking("place")}]}).to_string();
    let replace = async {
        shop.delete("/apps/shop").await.ok();
        shop.add_app("shop").await;
    };
    let path = "/api/v1/apps/shop/apply";
    assert_eq!(post_with_late_body(&shop, path, &login, &file, replace).await, 403);
    assert_eq!(shop.get("/apps/shop/rules").await.ok()["rules"], json!([]));
}
