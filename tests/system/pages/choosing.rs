//! Choosing machines on the pages, and machines that come and go.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, path};
use crate::support::visitor::Visitor;
use crate::support::{TestApp, wait_for};

/// Joins, and then only keeps its connection alive.
async fn join(shop: &Shop, name: &str, zone: &str) {
    let mut hello = hello(name, "1");
    hello.labels.insert("zone".to_owned(), zone.to_owned());
    let mut agent = Scripted::join(shop, hello).await;
    tokio::spawn(async move { agent.stall().await });
}

async fn shop_with_zones() -> (Shop, Value, Visitor) {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("stored")).await;
    for (name, zone) in [("b", "east"), ("c", "west"), ("d", "east"), ("e", "east")] {
        join(&shop, name, zone).await;
    }
    let visitor = Visitor::log_in(&shop).await;
    (shop, stored, visitor)
}

async fn machine_names(console: &TestApp) -> Value {
    let list = console.get("/apps/shop/machines").await.ok();
    list["machines"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect()
}

#[tokio::test]
async fn the_editor_pushes_to_the_machines_that_it_showed_and_never_to_unseen_ones() {
    let (shop, stored, visitor) = shop_with_zones().await;
    let edit = path(&stored, "/edit");
    let fields = visitor.get(&edit).await.fields().with("by", "selector");
    let shown = visitor.press(&edit, &fields.with("percent", "100"), "refresh").await;
    let retyped = shown.fields().with("labels", "zone=east").with("percent", "50%");
    let shown = visitor.press(&edit, &retyped, "canary").await;
    assert_eq!(shown.status, 422);
    shown.assert_says("That means 2 machines");
    shown.assert_says(">b, d<");

    join(&shop, "a", "east").await;
    let done = visitor.follow(visitor.press(&edit, &shown.fields(), "canary").await).await;
    let touched = |name: &&str| done.html.contains(&format!("data-machine=\"{name}\""));
    assert_eq!(Vec::from_iter(["a", "b", "c", "d", "e"].into_iter().filter(touched)), ["b", "d"]);
}

#[tokio::test]
async fn a_rules_page_switches_the_machines_that_were_confirmed() {
    let (shop, stored, visitor) = shop_with_zones().await;
    let change = path(&stored, "/change?do=disable-selected&labels=zone%3Deast&percent=50");
    visitor.follow(visitor.post(&change, &[]).await).await.assert_says("was not confirmed");
    let asked = visitor.get(&change).await;
    asked.assert_says("Touches 2 machines");

    join(&shop, "a", "east").await;
    visitor.follow(visitor.press(&change, &asked.fields(), "").await).await;
    let own = &shop.get(&path(&stored, "")).await.ok()["machines"];
    assert_eq!(own, &json!({"b": false, "d": false}));
}

#[tokio::test]
async fn a_bad_selector_says_how_to_mend_it_and_keeps_what_was_typed() {
    let (_shop, stored, visitor) = shop_with_zones().await;
    let edit = path(&stored, "/edit");
    let opened = visitor.get(&edit).await.fields().with("by", "selector");
    for (labels, percent, why) in [
        ("", "", "Give labels, a percentage or both"),
        ("east", "", "“Labels” needs KEY=VALUE"),
        ("zone=east,zone=west", "", "gives “zone” two values"),
        ("zone=north", "5", "none that is online has zone=north"),
        ("", "0", "“Percentage” must be above 0, and at most 100"),
        ("", "half", "“Percentage” must be a number"),
    ] {
        let typed = opened.clone().with("labels", labels).with("percent", percent);
        let change = format!("/change?do=enable-selected&labels={labels}&percent={percent}");
        let sent_back = visitor.follow(visitor.get(&path(&stored, &change)).await).await;
        for page in [visitor.press(&edit, &typed, "canary").await, sent_back] {
            page.assert_says(why);
            let fields = page.fields();
            assert_eq!(
                (fields.get("labels"), fields.get("percent")),
                (Some(labels), Some(percent))
            );
        }
    }
}

#[tokio::test]
async fn promoting_leaves_the_canarys_machines_running_it_despite_their_own_setting() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("stored")).await;
    let (near, other) = (Agent::join(&shop, "near").await, Agent::join(&shop, "other").await);
    let (away, cable) = Agent::join_by_cable(&shop, "away").await;
    shop.post(&path(&stored, "/disable"), json!({"machines": ["near", "away", "other"]}))
        .await
        .ok();
    shop.canary(&stored, blocking("canary"), json!(["near", "away"])).await.ok();
    cable.unplug(&shop, "away").await;

    let body = json!({"revision": stored["revision"]});
    let promoted = shop.post(&path(&stored, "/canary/promote"), body).await.ok();
    assert_eq!(promoted["machines"], json!({"other": false}));
    cable.plug_in(&shop, "away").await;
    assert!(near.refuses("canary") && away.refuses("canary") && !other.refuses("canary"));
}

#[tokio::test]
async fn an_absent_machine_with_no_setting_is_forgotten_but_not_for_the_consoles_downtime() {
    const PATIENCE: Duration = Duration::from_secs(2);
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("stored")).await;
    let agents = [Agent::join(&shop, "gone").await, Agent::join(&shop, "set").await];
    shop.post(&path(&stored, "/disable"), json!({"machines": ["set"]})).await.ok();
    shop.canary(&stored, blocking("canary"), json!(["gone"])).await.ok();
    shop.kill();
    drop(agents);
    let down = Instant::now();
    wait_for("a long outage", async || (down.elapsed() > PATIENCE).then_some(())).await;

    let restarted = Instant::now();
    let console = TestApp::start_with(|serve| {
        serve.arg("--database").arg(shop.database()).args(["--forget-after", "2"]);
    })
    .await;
    let _online = Agent::start(&shop, &console.url, "online");
    let left = json!(["online", "set"]);
    wait_for("the machine to be forgotten", async || {
        (machine_names(&console).await == left).then_some(())
    })
    .await;
    assert!(restarted.elapsed() >= PATIENCE);
    let canaries = console.get(&path(&stored, "/canary")).await.ok();
    assert_eq!(canaries["ended"][0]["reason"], "forgotten");

    drop(console);
    shop.restart().await;
    assert_eq!(machine_names(&shop).await, left);
}
