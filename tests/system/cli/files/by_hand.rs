//! A pipeline must not undo what someone did in an emergency.

use serde_json::{Value, json};

use super::{allowing, file, rule, rules, state, stored};
use crate::support::agent::Agent;
use crate::support::shop::{Shop, named, path};

/// Checks that `wanted` applies only with force, and that it needs none from then on.
async fn needs_force(shop: &Shop, wanted: &Value, name: &str) {
    let before = state(shop).await;
    let said = rules(shop, "diff --prune -", wanted).await.exits(1);
    assert!(said.contains("by hand; applying this needs --force"), "{said}");
    rules(shop, "apply --prune -", wanted).await.refuses(&format!("by hand to \"{name}\"."));
    assert_eq!(state(shop).await, before);

    rules(shop, "apply --prune --force -", wanted).await.exits(0);
    assert_eq!(shop.get("/apps/shop/audit").await.ok()["events"][0]["after"]["forced"], 1);
    rules(shop, "diff --prune -", wanted).await.exits(0);
}

#[tokio::test]
async fn every_kind_of_edit_by_hand_needs_force_to_undo() {
    let shop = Shop::start().await;
    let mut wanted = file([rule("a"), rule("off")]);
    wanted["rules"][1]["enabled"] = false.into();
    wanted["behaviors"] = json!({"quiet": {"kind": "empty"}});
    rules(&shop, "apply -", &wanted).await.exits(0);

    shop.submit(&stored(&shop, "a").await, allowing(9, rule("a"))).await.ok();
    needs_force(&shop, &wanted, "a").await;
    shop.post(&path(&stored(&shop, "a").await, "/disable"), json!({})).await.ok();
    needs_force(&shop, &wanted, "a").await;
    shop.post(&path(&stored(&shop, "off").await, "/enable"), json!({})).await.ok();
    needs_force(&shop, &wanted, "off").await;
    shop.delete(&path(&stored(&shop, "off").await, "")).await.ok();
    needs_force(&shop, &wanted, "off").await;
    shop.add(rule("emergency")).await;
    needs_force(&shop, &wanted, "emergency").await;
    shop.put("/apps/shop/behaviors/quiet", json!({"action": {"kind": "default"}})).await.ok();
    needs_force(&shop, &wanted, "quiet").await;

    shop.submit(&stored(&shop, "a").await, named("renamed", rule("a"))).await.ok();
    rules(&shop, "apply -", &wanted).await.refuses("by hand to \"a\".");
}

#[tokio::test]
async fn pruning_a_rule_with_a_machines_own_setting_needs_force() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    rules(&shop, "apply -", file([rule("a"), rule("b")])).await.exits(0);
    let enable = path(&stored(&shop, "b").await, "/enable");
    shop.post(&enable, json!({"machines": ["web-1"]})).await.ok();
    needs_force(&shop, &file([rule("a")]), "b").await;
}

#[tokio::test]
async fn an_edit_that_was_taken_back_or_brought_into_the_file_needs_no_force() {
    let shop = Shop::start().await;
    let allow = |threshold| file([allowing(threshold, rule("a"))]);
    let a = shop.add(allowing(1, rule("a"))).await;
    rules(&shop, "apply -", allow(2)).await.refuses("by hand");
    rules(&shop, "apply -", allow(1)).await.exits(0);
    rules(&shop, "apply -", allow(2)).await.exits(0);

    shop.post(&path(&a, "/disable"), json!({})).await.ok();
    shop.post(&path(&a, "/enable"), json!({})).await.ok();
    rules(&shop, "apply -", allow(3)).await.exits(0);
}

#[tokio::test]
async fn a_restart_forgets_neither_what_a_file_wrote_nor_what_a_hand_did() {
    let mut shop = Shop::start().await;
    rules(&shop, "apply -", file([rule("a"), rule("b")])).await.exits(0);
    shop.post(&path(&stored(&shop, "b").await, "/disable"), json!({})).await.ok();
    shop.restart().await;
    needs_force(&shop, &file([allowing(1, rule("a")), rule("b")]), "b").await;
}
