//! Canaries and rules that end by themselves, on real agents.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, path};
use crate::support::visitor::Visitor;
use crate::support::{text, wait_for};

const RULES: &str = "/apps/shop/rules";

/// A body that makes a new rule, which refuses `canary`, a canary on web-1.
fn canary_with(mut terms: Value) -> Value {
    terms["rule"] = blocking("canary");
    terms["machines"] = json!(["web-1"]);
    terms
}

fn expiring(at: Timestamp) -> Value {
    let mut rule = blocking("stored");
    rule["expires_at"] = json!(at);
    rule
}

#[tokio::test]
async fn a_guard_that_fires_with_the_console_down_is_explained_with_its_counts() {
    let mut shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let stored = shop.add(blocking("stored")).await;
    let terms = json!({"revision": stored["revision"], "ttl_ms": 3_600_000,
                       "guard": {"max_refused_percent": 20}});
    let pushed = shop.put(&path(&stored, "/canary"), canary_with(terms)).await.ok();
    let live = &shop.get(&path(&stored, "/canary")).await.ok()["canaries"][0];
    assert_eq!(live["guard"], json!({"max_refused_percent": 20.0, "min_calls": 100}));
    let visitor = Visitor::log_in(&shop).await;
    let page = visitor.get(&path(&stored, "")).await;
    page.assert_says("1 hour, with about ");
    page.assert_says("more than 20% of at least 100 calls");

    shop.kill();
    assert!((0..100).all(|_| agent.refuses("canary")));
    wait_for("the guard to fire", async || agent.refuses("stored").then_some(())).await;
    shop.restart().await;
    assert_eq!(shop.ending(&pushed, "web-1").await, "guard");

    // With the agent gone, only the database can still tell.
    drop(agent);
    shop.restart().await;
    let ended = &shop.get(&path(&stored, "/canary")).await.ok()["ended"][0];
    assert_eq!(ended["judged"], json!({"web-1": {"calls": 100, "refused": 100}}));
    let page = visitor.get(&path(&stored, "")).await;
    page.assert_says("The guard ended the canary on 1 machine");
    page.assert_says("its guard fired");
    page.assert_says("refused 100 of 100 calls (100%) on web-1");
}

#[tokio::test]
async fn a_new_rules_canary_ends_on_time() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let pushed = shop.post(RULES, canary_with(json!({"ttl_ms": 1_000}))).await.ok();
    assert_eq!(pushed["delivery"], json!({"web-1": "applied"}));
    assert_eq!(shop.ending(&pushed, "web-1").await, "expired");
    assert!(!agent.refuses("canary"));
    let page = Visitor::log_in(&shop).await.get(&path(&pushed, "")).await;
    page.assert_says("its time was up");
    page.assert_says("Its time limit was 1 second.");
}

#[tokio::test]
async fn an_offline_machine_is_not_said_to_run_a_canary_past_its_time() {
    let mut shop = Shop::start().await;
    let (agent, cable) = Agent::join_by_cable(&shop, "web-1").await;
    let pushed = shop.post(RULES, canary_with(json!({"ttl_ms": 2_000}))).await.ok();
    cable.unplug(&shop, "web-1").await;
    wait_for("its time to pass", async || (!agent.refuses("canary")).then_some(())).await;
    shop.restart().await;
    assert_eq!(shop.ending(&pushed, "web-1").await, "expired");
    assert_eq!(shop.get(&path(&pushed, "/canary")).await.ok()["canaries"], json!([]));
}

#[tokio::test]
async fn bad_terms_are_refused_by_field() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    for (terms, field) in [
        (json!({"ttl_ms": 0}), "ttl_ms"),
        (json!({"ttl_ms": u64::MAX}), "ttl_ms"),
        (json!({"ttl_ms": "soon"}), "ttl_ms"),
        (json!({"guard": {}}), "guard.max_refused_percent"),
        (json!({"guard": {"max_refused_percent": 101}}), "guard.max_refused_percent"),
        (json!({"guard": {"max_refused_percent": 5, "min_calls": 0}}), "guard.min_calls"),
        (json!({"guard": {"max_refused_percent": 5, "calls": 9}}), "guard.calls"),
    ] {
        assert_eq!(shop.post(RULES, canary_with(terms)).await.error(), (422, "invalid", field));
    }
    let stored = json!({"rule": blocking("a"), "ttl_ms": 1_000});
    assert_eq!(shop.post(RULES, stored).await.error(), (422, "invalid", "ttl_ms"));
    assert_eq!(shop.get(RULES).await.ok()["rules"], json!([]));
}

#[tokio::test]
async fn the_editor_pushes_terms_and_offers_them_again() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    let stored = shop.add(blocking("stored")).await;
    let (visitor, edit) = (Visitor::log_in(&shop).await, path(&stored, "/edit"));
    let fields = visitor.get(&edit).await.fields().with("machine", "web-1");
    let fields = fields.with("ttl_ms", "10 min").with("guard.max_refused_percent", "120");
    let refused = visitor.press(&edit, &fields, "canary").await;
    refused.assert_says("“End if it refuses over (%)” must be from 0 to 100.");

    let mended = refused.fields().with("guard.max_refused_percent", "12.5%");
    visitor.follow(visitor.press(&edit, &mended, "canary").await).await;
    let live = &shop.get(&path(&stored, "/canary")).await.ok()["canaries"][0];
    assert_eq!(live["ttl_ms"], 600_000);
    assert_eq!(live["guard"], json!({"max_refused_percent": 12.5, "min_calls": 100}));
    let again = visitor.get(&format!("{edit}?canary={}", text(&live["token"]))).await.fields();
    assert_eq!(again.get("ttl_ms"), Some("10 minutes"));
    assert_eq!(again.get("guard.max_refused_percent"), Some("12.5"));
}

#[tokio::test]
async fn a_rule_that_expires_is_shown_as_expired() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let stored = shop.add(expiring(Timestamp::now() + SignedDuration::from_secs(1))).await;
    let machine = shop.wait_for_machine("shop", "web-1", |it| it["rules"][0]["expired"] == true);
    assert_eq!(machine.await["rules"][0]["enabled"], false);
    assert!(!agent.refuses("stored"));
    let visitor = Visitor::log_in(&shop).await;
    for page in [visitor.get("/apps/shop").await, visitor.get(&path(&stored, "")).await] {
        page.assert_says(">expired<");
        assert!(!page.html.contains(">enabled<") && !page.html.contains("still enforced"));
    }
}

#[tokio::test]
async fn an_agent_whose_clock_disagrees_is_shown_as_it_reports() {
    let shop = Shop::start().await;
    let stored = shop.add(expiring(Timestamp::UNIX_EPOCH)).await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let visitor = Visitor::log_in(&shop).await;
    visitor.get("/apps/shop").await.assert_says("still enforced on 1 machine");

    agent.state.expired.push(text(&stored["id"]));
    let later = expiring(Timestamp::now() + SignedDuration::from_hours(1));
    tokio::join!(shop.submit(&stored, later), agent.apply());
    shop.in_sync("web-1").await;
    visitor.get("/apps/shop").await.assert_says("expired on 1 machine");
}

#[tokio::test]
async fn the_form_sets_an_expiry_from_now_or_exactly_and_refuses_the_past() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("stored")).await;
    let (visitor, edit) = (Visitor::log_in(&shop).await, path(&stored, "/edit"));
    let submit = async |lifetime: &str, time: &str| {
        let fields = visitor.get(&edit).await.fields().with("lifetime", lifetime);
        let page = visitor.press(&edit, &fields.with("expires_at", time), "submit").await;
        (page, shop.get(&path(&stored, "")).await.ok()["rule"]["expires_at"].clone())
    };
    let before = Timestamp::now().as_second();
    let end: Timestamp = text(&submit("3600000", "").await.1).parse().unwrap();
    assert!((before..=Timestamp::now().as_second()).contains(&(end.as_second() - 3_600)));

    assert_eq!(submit("until", "2999-01-31 19:00 +01:00").await.1, "2999-01-31T18:00:00Z");
    for (time, why) in
        [("2001-01-01 00:00", "has passed"), ("soon", "must be"), ("", "is required")]
    {
        let (page, kept) = submit("until", time).await;
        page.assert_says(&format!("“Ends at” {why}"));
        assert_eq!(page.fields().get("expires_at"), Some(time));
        assert_eq!(kept, "2999-01-31T18:00:00Z");
    }
    assert_eq!(submit("", "2999-01-31 18:00").await.1, Value::Null);
}
