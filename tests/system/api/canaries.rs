//! A canary's whole life, on real agents.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::{Answer, wait_for};

/// A shop whose enabled rule refuses `stored`.
async fn shop_with_rule() -> (Shop, Value) {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("stored")).await;
    (shop, stored)
}

/// Pushes a canary that refuses `canary`.
async fn push(shop: &Shop, stored: &Value, machines: Value) -> Value {
    shop.canary(stored, blocking("canary"), machines).await.ok()
}

async fn promote(shop: &Shop, stored: &Value, token: &Value) -> Answer {
    let body = json!({"revision": stored["revision"], "canary": token});
    shop.post(&path(stored, "/canary/promote"), body).await
}

#[tokio::test]
async fn a_canary_changes_only_its_machine_until_it_is_promoted() {
    let (shop, stored) = shop_with_rule().await;
    let (one, two) = (Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await);
    let pushed = push(&shop, &stored, json!(["web-1"])).await;
    assert_eq!(pushed["delivery"], json!({"web-1": "applied"}));
    assert_eq!(pushed["rule"], blocking("stored"));
    assert!(one.refuses("canary") && !one.refuses("stored"));
    assert!(two.refuses("stored") && !two.refuses("canary"));
    assert_eq!(shop.in_sync("web-1").await["rules"][0]["source"], "canary");
    assert_eq!(shop.in_sync("web-2").await["rules"][0]["source"], "stored");

    let promoted = promote(&shop, &stored, &Value::Null).await.ok();
    assert_eq!(promoted["rule"], blocking("canary"));
    assert!(one.refuses("canary") && two.refuses("canary"));
    assert_eq!(shop.ending(&pushed, "web-1").await, "promoted");
}

#[tokio::test]
async fn a_canary_outlives_a_lost_connection_and_a_console_restart() {
    let (mut shop, stored) = shop_with_rule().await;
    let (agent, cable) = Agent::join_by_cable(&shop, "web-1").await;
    push(&shop, &stored, json!(["web-1"])).await;

    cable.unplug(&shop, "web-1").await;
    shop.restart().await;
    assert!(agent.refuses("canary"));
    let away = &shop.get(&path(&stored, "/canary")).await.ok()["canaries"][0];
    assert_eq!((&away["away"], &away["rule"]), (&json!(["web-1"]), &Value::Null));
    assert_eq!(promote(&shop, &stored, &Value::Null).await.error(), (409, "conflict", ""));

    cable.plug_in(&shop, "web-1").await;
    assert!(agent.refuses("canary"));
    let back = &shop.get(&path(&stored, "/canary")).await.ok()["canaries"][0];
    assert_eq!((&back["rule"], &back["author"]), (&blocking("canary"), &json!("admin-token")));
}

#[tokio::test]
async fn a_restart_ends_the_canary() {
    let (mut shop, stored) = shop_with_rule().await;
    let agent = Agent::join(&shop, "web-1").await;
    let pushed = push(&shop, &stored, json!(["web-1"])).await;
    // With the console down too, only its records can tell what happened.
    shop.kill();
    drop(agent);
    shop.restart().await;
    let agent = Agent::join(&shop, "web-1").await;
    assert!(agent.refuses("stored") && !agent.refuses("canary"));
    assert_eq!(shop.ending(&pushed, "web-1").await, "restarted");
}

#[tokio::test]
async fn withdraw_submit_and_disable_end_a_canary_even_while_its_agent_is_away() {
    let (mut shop, mut stored) = shop_with_rule().await;
    let near = Agent::join(&shop, "near").await;
    let (far, cable) = Agent::join_by_cable(&shop, "far").await;
    let both = json!(["far", "near"]);
    for (ending, each) in [
        ("withdrawn", false),
        ("withdrawn", true),
        ("submitted", false),
        ("disabled", false),
        ("disabled", true),
    ] {
        let pushed = push(&shop, &stored, both.clone()).await;
        assert!(near.refuses("canary") && far.refuses("canary"));
        cable.unplug(&shop, "far").await;
        let answer = match (ending, each) {
            ("withdrawn", false) => shop.delete(&path(&stored, "/canary")).await,
            ("withdrawn", true) => {
                shop.delete(&path(&stored, "/canary?machine=far&machine=near")).await
            }
            ("submitted", _) => shop.submit(&stored, blocking("stored")).await,
            (_, false) => shop.post(&path(&stored, "/disable"), json!({})).await,
            (_, true) => shop.post(&path(&stored, "/disable"), json!({"machines": both})).await,
        };
        stored = answer.ok();
        assert_eq!(stored["delivery"], json!({"far": "offline", "near": "applied"}));
        assert!(!near.refuses("canary") && far.refuses("canary"), "{ending}");

        // Neither of these may bring the canary back before its agent hears of its end.
        shop.post(&path(&stored, "/enable"), json!({})).await.ok();
        shop.restart().await;
        cable.plug_in(&shop, "far").await;
        shop.in_sync("near").await;
        assert!(!far.refuses("canary") && far.refuses("stored"), "{ending}");
        assert_eq!(shop.ending(&pushed, "far").await, ending);
    }
}

#[tokio::test]
async fn enabling_and_changes_on_other_machines_leave_a_canary_be() {
    let (shop, stored) = shop_with_rule().await;
    let (one, two) = (Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await);
    shop.post(&path(&stored, "/disable"), json!({"machines": ["web-1"]})).await.ok();
    push(&shop, &stored, json!(["web-1", "web-2"])).await;
    assert!(one.refuses("canary"), "a canary runs where the rule is disabled");

    shop.delete(&path(&stored, "/canary?machine=web-2")).await.ok();
    shop.post(&path(&stored, "/disable"), json!({"machines": ["web-2"]})).await.ok();
    shop.post(&path(&stored, "/enable"), json!({"machines": ["web-1"]})).await.ok();
    let enabled = shop.post(&path(&stored, "/enable"), json!({})).await.ok();
    assert_eq!(enabled["machines"], json!({}));
    assert!(one.refuses("canary") && !two.refuses("canary"));
}

#[tokio::test]
async fn forgetting_a_machine_ends_its_canary_and_revives_none() {
    let (shop, stored) = shop_with_rule().await;
    let (agent, cable) = Agent::join_by_cable(&shop, "web-1").await;
    assert_eq!(shop.delete("/apps/shop/machines/web-1").await.error(), (409, "in_use", ""));
    for ending in ["withdrawn", "forgotten"] {
        let pushed = push(&shop, &stored, json!(["web-1"])).await;
        cable.unplug(&shop, "web-1").await;
        if ending == "withdrawn" {
            shop.delete(&path(&stored, "/canary?machine=web-1")).await.ok();
        }
        shop.delete("/apps/shop/machines/web-1").await.ok();
        cable.plug_in(&shop, "web-1").await;
        assert!(!agent.refuses("canary"), "{ending}");
        assert_eq!(shop.ending(&pushed, "web-1").await, ending);
    }
}

#[tokio::test]
async fn a_canary_is_not_queued_for_an_offline_machine() {
    let (shop, stored) = shop_with_rule().await;
    let (agent, cable) = Agent::join_by_cable(&shop, "web-1").await;
    cable.unplug(&shop, "web-1").await;
    let pushed = push(&shop, &stored, json!(["web-1"])).await;
    assert_eq!(pushed["delivery"], json!({"web-1": "offline"}));
    cable.plug_in(&shop, "web-1").await;
    // A round trip, after which anything queued would have arrived.
    shop.post(&path(&stored, "/enable"), json!({"machines": ["web-1"]})).await.ok();
    assert!(!agent.refuses("canary"));
}

#[tokio::test]
async fn a_canary_of_a_new_rule_reaches_no_disk_until_it_is_promoted() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let body = json!({"rule": blocking("hushhush"), "machines": ["web-1"]});
    let pushed = shop.post("/apps/shop/rules", body).await.ok();
    assert_eq!((&pushed["rule"], &pushed["name"]), (&Value::Null, &json!("orders")));
    assert!(agent.refuses("hushhush"));
    let enable = shop.post(&path(&pushed, "/enable"), json!({})).await;
    assert_eq!(enable.error(), (409, "conflict", ""));
    // The agent rewrites its cache while it holds the canary.
    shop.add(named("other", blocking("cached"))).await;
    wait_for("the agent's cache", async || {
        shop.files_holding("cached").into_iter().find(|file| file.contains("web-1"))
    })
    .await;
    assert_eq!(shop.files_holding("hushhush"), [""; 0]);

    assert_eq!(promote(&shop, &pushed, &pushed["canary"]).await.ok()["enabled"], true);
    assert!(agent.refuses("hushhush"));
    assert_ne!(shop.files_holding("hushhush"), [""; 0]);
}

#[tokio::test]
async fn promoting_one_of_two_different_canaries_needs_its_token() {
    let (shop, stored) = shop_with_rule().await;
    let (one, _two) = (Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await);
    let first = push(&shop, &stored, json!(["web-1", "web-2"])).await;
    let second = shop.canary(&stored, blocking("other"), json!(["web-2"])).await.ok();
    assert_eq!(shop.ending(&first, "web-2").await, "replaced");
    assert_eq!(promote(&shop, &stored, &Value::Null).await.status, 409);
    assert_eq!(promote(&shop, &stored, &json!("unknown")).await.status, 409);

    promote(&shop, &stored, &second["canary"]).await.ok();
    assert!(one.refuses("other") && !one.refuses("canary"));
    assert_eq!(shop.ending(&first, "web-1").await, "submitted");
}

#[tokio::test]
async fn a_behaviour_stays_until_the_canary_that_uses_it_is_deleted() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let quiet = "/apps/shop/behaviors/quiet";
    shop.put(quiet, json!({"action": {"kind": "empty"}})).await.ok();
    let mut rule = blocking("canary");
    rule["action"] = json!({"kind": "behavior", "name": "quiet"});
    let pushed = shop.post("/apps/shop/rules", json!({"rule": rule, "machines": ["web-1"]})).await;
    assert!(agent.refuses("canary"));
    assert_eq!(shop.delete(quiet).await.error(), (409, "in_use", ""));

    shop.delete(&path(&pushed.ok(), "")).await.ok();
    assert!(!agent.refuses("canary"));
    shop.delete(quiet).await.ok();
}
