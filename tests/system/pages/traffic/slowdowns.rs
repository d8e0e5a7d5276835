//! What the pages say of a service that has slowed, and the adaptive rule that they offer.

use std::time::Duration;

use serde_json::{Value, json};
use tidegate_shared::protocol::{Answers, Counts, Stats};

use super::charts;
use super::jumps::second;
use crate::push::statistics::{join_after, play};
use crate::support::accounts::add_user;
use crate::support::adaptive::second_with;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, path};
use crate::support::visitor::{Page, Visitor};
use crate::support::wait_for;

const TRAFFIC: &str = "/apps/shop/traffic";

/// A second with 20 checkouts and so many searches, of which so many in all are answered.
fn load(searches: u64, answered: u64, latency_ms: u64) -> Stats {
    let calls = [("198.51.100.1", "POST /checkout", 20), ("198.51.100.2", "GET /search", searches)];
    Stats {
        calls: Counts { admitted: 20 + searches, ..Counts::default() },
        answers: Answers { calls: answered, errors: 0, micros: answered * latency_ms * 1_000 },
        ..second(&calls)
    }
}

/// An agent tells of a calm time and then of `trouble`, which counts as current for some seconds.
async fn tell(shop: &Shop, trouble: Stats) -> Scripted {
    let mut agent = join_after(shop, "web-1", 45).await;
    play(&mut agent, 0..30, &load(80, 100, 40)).await;
    play(&mut agent, 30..45, &trouble).await;
    agent
}

/// The agent then leaves, so that no change waits for its answer.
async fn lose_capacity(shop: &Shop) {
    drop(tell(shop, load(80, 60, 1_500)).await);
    shop.offline("web-1").await;
}

async fn logged_in() -> (Shop, Visitor) {
    let shop = Shop::start().await;
    let visitor = Visitor::log_in(&shop).await;
    (shop, visitor)
}

async fn page_after(trouble: Stats) -> Page {
    let (shop, visitor) = logged_in().await;
    let _agent = tell(&shop, trouble).await;
    visitor.get(TRAFFIC).await
}

fn adaptive(name: &str, path: &str) -> Value {
    json!({"name": name, "type": "web", "targets": [{"path": path}], "limits": [{"kind": "adaptive"}]})
}

async fn rules(shop: &Shop) -> Vec<Value> {
    serde_json::from_value(shop.get("/apps/shop/rules").await.ok()["rules"].take()).unwrap()
}

/// The value of an attribute that follows this id.
fn attribute(page: &Page, id: &str, name: &str) -> String {
    let rest = page.html.split_once(&format!("id=\"{id}\"")).expect(id).1;
    rest.split_once(&format!("{name}=\"")).unwrap().1.split_once('"').unwrap().0.to_owned()
}

async fn turn_on(visitor: &Visitor, page: &Page) -> Page {
    visitor.press(&attribute(page, "slowdown-form", "action"), &page.fields(), "").await
}

#[tokio::test]
async fn a_loss_of_capacity_is_told_in_figures_and_one_click_adds_the_starter_s_rule() {
    let (shop, visitor) = logged_in().await;
    lose_capacity(&shop).await;
    let page = visitor.get(TRAFFIC).await;
    page.assert_says("Latency rose from 40 ms to 1.5 s");
    page.assert_says("may have lost capacity: it gets 100 calls a second, and got 100 before.");
    page.assert_says("in flight rose from 4.0 to at least 90. 40% of calls fail or get no answer");
    visitor.get("/apps/shop").await.assert_says("Turn on for all machines");

    let form = visitor.get(&attribute(&page, "slowdown-link", "href")).await.fields();
    let starter = visitor.get("/apps/shop/rules/new?template=stay-up").await.fields();
    let mut own = starter.iter().filter(|(name, _)| name.starts_with("limits["));
    assert!(own.all(|(name, text)| form.get(name) == Some(text)), "{form:?} {starter:?}");

    visitor.follow(turn_on(&visitor, &page).await).await.assert_says("and enabled “stay-up”");
    let [stored] = &rules(&shop).await[..] else { panic!("one rule") };
    assert_eq!(stored["enabled"], true);
    assert_eq!(stored["rule"]["limits"][0]["priorities"]["critical"][0]["path"], "/checkout");

    let again = visitor.follow(turn_on(&visitor, &page).await).await;
    again.assert_says("Nothing was done: someone added an adaptive rule");
    let event = shop.get("/apps/shop/audit?q=stay-up").await.ok()["events"][0]["id"].take();
    visitor.confirm(&format!("/apps/shop/history/{event}/undo")).await;
    assert!(rules(&shop).await.is_empty());
}

#[tokio::test]
async fn a_flood_that_slows_the_service_gets_one_banner_with_both_offers() {
    let page = page_after(load(480, 500, 300)).await;
    page.assert_says("GET /search jumped from 80 to 480 calls a second");
    page.assert_says("<b>Latency rose from 40 ms to 300 ms.</b> Calls in flight rose from 4.0");
    for once in ["callout jump", "id=\"jump-heading", "primary", "jump-offer", "slowdown-offer"] {
        assert_eq!(page.html.matches(once).count(), 1, "{once}");
    }
}

#[tokio::test]
async fn a_rise_too_small_to_be_a_jump_is_named_as_the_cause() {
    page_after(load(130, 150, 300)).await.assert_says("Load rose from 100 to 150 calls a second.");
}

#[tokio::test]
async fn a_flood_that_leaves_latency_alone_gets_no_adaptive_offer() {
    let page = page_after(load(480, 500, 45)).await;
    assert!(page.html.contains("jumped") && !page.html.contains("slowdown"));
}

#[tokio::test]
async fn a_viewer_gets_the_figures_and_no_button() {
    let shop = Shop::start().await;
    let viewer = add_user(&shop, "vera", "viewer", &Value::Null).await;
    lose_capacity(&shop).await;
    let page = viewer.get(TRAFFIC).await;
    page.assert_says("Latency rose from 40 ms to 1.5 s");
    assert!(!page.html.contains("slowdown-offer") && !page.html.contains("slowdown-link"));
}

#[tokio::test]
async fn only_a_blocking_adaptive_rule_on_most_calls_takes_the_offer_away() {
    let (shop, visitor) = logged_in().await;
    let changed = |name: &str, field: &str, value: &str| {
        let mut rule = adaptive(name, "/**");
        rule[field] = value.into();
        rule
    };
    shop.add(adaptive("narrow", "/checkout")).await;
    shop.add(changed("drill", "traffic", "stress")).await;
    lose_capacity(&shop).await;
    visitor.get(TRAFFIC).await.assert_says("To keep the service up");

    shop.add(changed("watch", "mode", "monitor")).await;
    visitor.get(TRAFFIC).await.assert_says("“watch” is made for this, but only monitors");
    shop.add(adaptive("wide", "/**")).await;
    assert!(!visitor.get(TRAFFIC).await.html.contains("slowdown"));
}

#[tokio::test]
async fn a_disabled_adaptive_rule_is_enabled_in_one_click_unless_it_has_changed() {
    let (shop, visitor) = logged_in().await;
    let stored = shop.add(adaptive("wide", "/**")).await;
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    lose_capacity(&shop).await;
    let stale = visitor.get(TRAFFIC).await;
    stale.assert_says("“wide” is made for this, but is disabled:");

    shop.submit(&stored, adaptive("wide", "/search")).await.ok();
    let fresh = visitor.get(TRAFFIC).await;
    assert_eq!(turn_on(&visitor, &stale).await.status, 409);
    assert_eq!(rules(&shop).await[0]["enabled"], false);
    assert_eq!(turn_on(&visitor, &fresh).await.status, 303);
    assert_eq!(rules(&shop).await[0]["enabled"], true);
}

#[tokio::test]
async fn a_rule_that_is_disabled_on_a_machine_that_is_online_does_not_cover_the_app() {
    let (shop, visitor) = logged_in().await;
    let stored = shop.add(adaptive("wide", "/**")).await;
    drop(Scripted::join(&shop, hello("web-1", "0")).await);
    shop.offline("web-1").await;
    shop.post(&path(&stored, "/disable"), json!({"machines": ["web-1"]})).await.ok();
    let _agent = tell(&shop, load(80, 60, 1_500)).await;
    visitor.get(TRAFFIC).await.assert_says("but is disabled on some machines:");
}

#[tokio::test]
async fn the_offer_says_that_it_would_do_nothing_while_the_app_s_switch_is_off() {
    let (shop, visitor) = logged_in().await;
    shop.put("/apps/shop/switch", json!({"state": "off"})).await.ok();
    lose_capacity(&shop).await;
    visitor.get(TRAFFIC).await.assert_says("No rule refuses calls until the app's switch is on.");
}

#[tokio::test]
async fn a_rule_that_the_app_s_switch_holds_back_does_not_hide_the_slowdown() {
    let (shop, visitor) = logged_in().await;
    shop.add(adaptive("wide", "/**")).await;
    shop.put("/apps/shop/switch", json!({"state": "monitor"})).await.ok();
    lose_capacity(&shop).await;
    let page = visitor.get(TRAFFIC).await;
    page.assert_says("Latency rose from 40 ms to 1.5 s");
    page.assert_says("An adaptive rule is enabled. No rule refuses calls until the app's switch");
    assert_eq!(visitor.get(&attribute(&page, "slowdown-link", "href")).await.status, 200);
}

#[tokio::test]
async fn a_fair_adaptive_rule_at_work_on_one_client_s_flood_is_not_said_to_refuse_others() {
    for fair_by in [Some("ip"), None] {
        let (shop, visitor) = logged_in().await;
        let mut rule = adaptive("up", "/**");
        if let Some(key) = fair_by {
            rule["limits"][0]["fair_by"] = key.into();
        }
        let stored = shop.add(rule).await;
        let usual = [("198.51.100.1", "GET /search", 3), ("198.51.100.2", "GET /search", 3)];
        let mut flood = second(&[usual[0], usual[1], ("203.0.113.9", "GET /search", 194)]);
        let Stats { rules, rule_adaptation, .. } = second_with(&stored, Some(16), 15.0);
        (flood.rules, flood.rule_adaptation, flood.routes[2].refused) =
            (rules, rule_adaptation, 30);
        let mut agent = join_after(&shop, "web-1", 70).await;
        play(&mut agent, 0..50, &second(&usual)).await;
        play(&mut agent, 50..70, &flood).await;
        // A rule's figures are known for only a moment after its last second.
        let (mut pace, mut next) = (tokio::time::interval(Duration::from_secs(1)), 70);
        let page = wait_for("the rule to be named", async || {
            pace.tick().await;
            play(&mut agent, next..next + 1, &flood).await;
            next += 1;
            Some(visitor.get(TRAFFIC).await).filter(|page| {
                page.html.contains("“up” is limiting the calls at once")
                    && (fair_by.is_some() || page.html.contains("“up” refuses other clients"))
            })
        })
        .await;
        assert_eq!(page.html.contains("“up” refuses other clients"), fair_by.is_none());
        assert!(page.html.contains("jump warn") && !page.html.contains("button primary"));
    }
}

#[tokio::test]
async fn charts_of_latency_and_errors_say_when_they_leave_out_many_calls() {
    for (answered, note) in
        [(100, ""), (20, "Leaves out 80% of the latest calls: no answer was seen.")]
    {
        let (shop, visitor) = logged_in().await;
        let _agent = tell(&shop, load(80, answered, 2)).await;
        let board = charts(&visitor, "last=60").await;
        for id in ["latency", "errors"] {
            let chart = board["charts"].as_array().unwrap().iter().find(|it| it["id"] == id);
            assert_eq!(chart.unwrap()["note"].as_str().unwrap_or_default(), note);
        }
    }
}

#[tokio::test]
async fn an_offer_that_is_no_rule_is_refused() {
    let (shop, visitor) = logged_in().await;
    assert_eq!(visitor.post(TRAFFIC, &[("rule", "{")]).await.status, 400);
    let told = visitor.post(TRAFFIC, &[("rule", r#"{"name": "x", "type": "web"}"#)]).await;
    visitor.follow(told).await.assert_says("targets");
    assert!(rules(&shop).await.is_empty());
}
