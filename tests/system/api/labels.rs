//! Enabling and disabling by label, for machines that come and go.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::TestApp;
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, in_zone, path, zone_setting};

async fn latest_event(shop: &Shop) -> Value {
    shop.get("/apps/shop/audit").await.ok()["events"][0].take()
}

#[tokio::test]
async fn a_label_setting_holds_for_later_machines_and_through_a_restart() {
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let written = shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    assert_eq!(written["label_settings"], json!([zone_setting("b", false)]));
    assert_eq!((&written["machines"], &written["delivery"]), (&json!({}), &json!({})));
    let event = latest_event(&shop).await;
    assert_eq!(event["action"], "rule.disable");
    assert_eq!(event["after"]["labels"], json!({"zone": "b"}));

    for deploy in 0..2 {
        let a = Agent::join_in(&shop, &format!("a-{deploy}"), "a").await;
        let b = Agent::join_in(&shop, &format!("b-{deploy}"), "b").await;
        assert!(a.refuses("place") && !b.refuses("place"));
        let shown = shop.in_sync(&format!("b-{deploy}")).await;
        assert_eq!(shown["rules"][0]["enabled"], false);
        drop((a, b));
        shop.restart().await;
    }
    // It goes by the labels that it comes back with.
    assert!(Agent::join_in(&shop, "b-0", "a").await.refuses("place"));
    assert!(!Agent::join_in(&shop, "a-0", "b").await.refuses("place"));
}

#[tokio::test]
async fn an_own_setting_beats_a_label_and_a_later_label_an_earlier() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let mut agents = Vec::new();
    for (name, zone, tier) in [("1", "b", "web"), ("2", "b", "db"), ("3", "a", "web")] {
        let builder = tidegate_agent::Guard::builder().console(&shop.url).app("shop");
        let builder = builder.token(&shop.agent_token).label("zone", zone).label("tier", tier);
        agents.push(builder.machine(name).start().unwrap());
        shop.in_sync(name).await;
    }
    let web = json!({"machines": {"labels": {"tier": "web"}}});
    for (verb, body, expected, overruled) in [
        ("/disable", in_zone("b"), [false, false, true], Value::Null),
        ("/enable", web.clone(), [true, false, true], Value::Null),
        ("/disable", in_zone("b"), [false, false, true], Value::Null),
        ("/enable", json!({"machines": ["2"]}), [false, true, true], Value::Null),
        ("/enable", in_zone("b"), [true, true, true], Value::Null),
        ("/disable", in_zone("b"), [false, true, true], json!(["2"])),
        ("/clear", json!({"machines": ["2"]}), [false, false, true], Value::Null),
        ("/disable", web.clone(), [false, false, false], Value::Null),
        ("/clear", in_zone("b"), [false, true, false], Value::Null),
        ("/clear", json!({}), [true, true, true], Value::Null),
        ("/disable", web.clone(), [false, true, false], Value::Null),
        ("/enable", json!({}), [true, true, true], Value::Null),
        ("/enable", web, [true, true, true], Value::Null),
        ("/disable", json!({}), [false, false, false], Value::Null),
    ] {
        let written = shop.post(&path(&stored, verb), body.clone()).await.ok();
        let refusing = agents.iter().map(|it| it.method("Orders", "place").try_enter().is_err());
        assert_eq!(Vec::from_iter(refusing), expected, "{verb} {body}");
        assert_eq!(written["overruled"], overruled, "{verb} {body}");
        assert_eq!(latest_event(&shop).await["action"], verb.replace('/', "rule."), "{body}");
    }
}

#[tokio::test]
async fn processes_that_share_a_name_each_go_by_their_own_labels() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let (b, a) = (Agent::join_in(&shop, "web", "b").await, Agent::join_in(&shop, "web", "a").await);
    shop.wait_for_machine("shop", "web", |it| it["name_clash"] == true && it["in_sync"] == true)
        .await;
    let written = shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    assert_eq!(written["delivery"], json!({"web": "applied"}));
    assert!(a.refuses("place") && !b.refuses("place"));
}

#[tokio::test]
async fn a_canary_ends_where_a_label_setting_disables_its_rule_and_nowhere_else() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("stored")).await;
    let a = Agent::join_in(&shop, "a", "a").await;
    let (b, own) = (Agent::join_in(&shop, "b", "b").await, Agent::join_in(&shop, "own", "b").await);
    shop.post(&path(&stored, "/enable"), json!({"machines": ["own"]})).await.ok();
    let pushed = shop.canary(&stored, blocking("canary"), json!(["a", "b", "own"])).await.ok();
    shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    assert!(a.refuses("canary") && !b.refuses("canary") && own.refuses("canary"));
    assert_eq!(shop.ending(&pushed, "b").await, "disabled");
    shop.post(&path(&stored, "/clear"), json!({"machines": ["own"]})).await.ok();
    assert!(a.refuses("canary") && !own.refuses("canary"));

    // A canary by label is resolved once. Promoting keeps it on its machines, and the label too.
    shop.canary(&stored, blocking("canary"), in_zone("b")["machines"].take()).await.ok();
    let later = Agent::join_in(&shop, "later", "b").await;
    assert!(b.refuses("canary") && !later.refuses("canary"));
    let body = json!({"revision": stored["revision"]});
    let promoted = shop.post(&path(&stored, "/canary/promote"), body).await.ok();
    assert_eq!(promoted["label_settings"], json!([zone_setting("b", false)]));
    assert!(a.refuses("canary") && b.refuses("canary") && !later.refuses("canary"));
}

#[tokio::test]
async fn promoting_a_disabled_rule_does_not_bring_it_to_a_zone_that_is_kept_out() {
    let shop = Shop::start().await;
    let stored = shop.post("/apps/shop/rules", json!({"rule": blocking("stored")})).await.ok();
    let (a, b) = (Agent::join_in(&shop, "a", "a").await, Agent::join_in(&shop, "b", "b").await);
    let c = Agent::join_in(&shop, "c", "c").await;
    shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    shop.canary(&stored, blocking("canary"), json!(["a"])).await.ok();
    let body = json!({"revision": stored["revision"]});
    let promoted = shop.post(&path(&stored, "/canary/promote"), body).await.ok();
    assert_eq!(promoted["label_settings"], json!([zone_setting("b", false)]));
    assert!(a.refuses("canary") && !b.refuses("canary") && c.refuses("canary"));
}

#[tokio::test]
async fn promoting_a_rule_that_is_enabled_by_label_changes_only_its_content() {
    let shop = Shop::start().await;
    let stored = shop.post("/apps/shop/rules", json!({"rule": blocking("stored")})).await.ok();
    let (a, own) = (Agent::join_in(&shop, "a", "a").await, Agent::join_in(&shop, "own", "a").await);
    let c = Agent::join_in(&shop, "c", "c").await;
    shop.post(&path(&stored, "/enable"), in_zone("a")).await.ok();
    shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    let before = shop.post(&path(&stored, "/disable"), json!({"machines": ["own"]})).await.ok();
    shop.canary(&stored, blocking("canary"), json!(["a"])).await.ok();
    let body = json!({"revision": stored["revision"]});
    let promoted = shop.post(&path(&stored, "/canary/promote"), body).await.ok();
    for field in ["enabled", "machines", "label_settings"] {
        assert_eq!(promoted[field], before[field], "{field}");
    }
    assert!(a.refuses("canary") && !own.refuses("canary") && !c.refuses("canary"));
}

#[tokio::test]
async fn a_label_setting_outlives_a_rename_a_rollback_and_the_apps_switch() {
    let mut shop = Shop::start().await;
    let (stored, mut renamed) = (shop.add(blocking("place")).await, blocking("other"));
    shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    renamed["name"] = json!("renamed");
    let renamed = shop.submit(&stored, renamed).await.ok();
    let back = json!({"to": stored["revision"], "revision": renamed["revision"]});
    shop.post(&path(&stored, "/rollback"), back).await.ok();
    for state in ["off", "on"] {
        shop.put("/apps/shop/switch", json!({"state": state})).await.ok();
    }
    shop.restart().await;
    assert!(Agent::join_in(&shop, "a", "a").await.refuses("place"));
    assert!(!Agent::join_in(&shop, "b", "b").await.refuses("place"));
}

#[tokio::test]
async fn labels_that_no_machine_could_have_are_refused_and_so_are_too_many_settings() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let (disable, refused) = (path(&stored, "/disable"), (422, "invalid", "machines.labels"));
    for labels in [json!({"": "b"}), json!({"zone": "b "}), json!({"zone": "b".repeat(257)})] {
        let answer = shop.post(&disable, json!({"machines": {"labels": labels}})).await;
        assert_eq!(answer.error(), refused);
    }
    assert_eq!(shop.post(&path(&stored, "/clear"), in_zone("b")).await.error(), refused);
    for zone in 0..100 {
        shop.post(&disable, in_zone(&zone.to_string())).await.ok();
    }
    assert_eq!(shop.post(&disable, in_zone("more")).await.error(), refused);
    shop.post(&path(&stored, "/enable"), in_zone("7")).await.ok();
}

#[tokio::test]
async fn a_dead_machine_with_a_setting_is_forgotten_later_and_label_settings_stay() {
    let console = TestApp::start_with(|serve| _ = serve.args(["--forget-after", "1"])).await;
    let shop = Shop::on(console).await;
    let stored = shop.add(blocking("place")).await;
    let agent = Agent::join_in(&shop, "gone", "b").await;
    shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    shop.post(&path(&stored, "/enable"), json!({"machines": ["gone"]})).await.ok();
    let stopped = Instant::now();
    drop(agent);
    while latest_event(&shop).await["action"] != "machine.forget" {
        assert!(stopped.elapsed() < Duration::from_secs(60), "it was never forgotten");
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    assert!(stopped.elapsed() >= Duration::from_secs(24));
    assert_eq!(latest_event(&shop).await["before"], json!({"rules": {"orders": true}}));
    let left = shop.get(&path(&stored, "")).await.ok();
    assert_eq!(left["machines"], json!({}));
    assert_eq!(left["label_settings"], json!([zone_setting("b", false)]));
}
