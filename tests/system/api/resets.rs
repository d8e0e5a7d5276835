//! Resetting one value's counts and ban.

mod outages;

use serde_json::{Value, json};
use sqlx::Connection;

use crate::support::accounts::{add_token, call};
use crate::support::agent::Agent;
use crate::support::receiver::Receiver;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::{Answer, text, wait_for};

const DAY: u64 = 86_400_000;
const ANN: &str = "ann-s3cret-key";

/// The rule `orders`, which gives each caller so many calls a day.
pub fn daily(threshold: u64, scope: &str) -> Value {
    let mut rule = blocking("place");
    rule["limits"] = json!([{"kind": "rate", "threshold": threshold, "period_ms": DAY,
        "scope": scope, "per": {"key": "caller"}}]);
    rule
}

async fn reset(shop: &Shop, stored: &Value, value: &str) -> Answer {
    shop.post(&path(stored, "/keys/reset"), json!({"value": value})).await
}

/// Spends all that a caller has left, and says how much that was.
pub async fn drain(agent: &Agent, caller: &str) -> usize {
    let mut admitted = 0;
    while agent.admits(caller).await {
        admitted += 1;
    }
    admitted
}

#[tokio::test]
async fn each_reset_gives_one_value_one_new_budget_and_is_audited_without_it() {
    let shop = Shop::start().await;
    let (agent, stored) = (Agent::join(&shop, "web-1").await, shop.add(daily(2, "machine")).await);
    let support = add_token(&shop, "support", &json!(["shop"])).await;
    assert_eq!([drain(&agent, ANN).await, drain(&agent, "bob").await], [2, 2]);

    let (route, mut tags) = (format!("POST {}", path(&stored, "/keys/reset")), Vec::new());
    for _ in 0..2 {
        let answer = call(&shop, &support, &route, json!({"value": ANN})).await.ok();
        assert_eq!(answer["delivery"], json!({"web-1": "applied"}));
        assert_eq!([drain(&agent, ANN).await, drain(&agent, "bob").await], [2, 0]);
        tags.push(text(&answer["tag"]));
    }
    assert_eq!(tags[0], tags[1]);

    let event = &shop.get("/apps/shop/audit").await.ok()["events"][0];
    assert_eq!([&event["action"], &event["actor"]], ["key.reset", "token:ci"]);
    assert_eq!((&event["rule_id"], &event["after"]), (&stored["id"], &json!({"tag": tags[0]})));
    let undo = shop.post(&format!("/apps/shop/audit/{}/undo", event["id"]), json!({})).await;
    assert_eq!(undo.status, 409);
    assert_ne!(text(&reset(&shop, &stored, "bob").await.ok()["tag"]), tags[0]);
    assert_eq!(shop.files_holding(ANN), [""; 0]);
}

#[tokio::test]
async fn a_reset_reaches_a_canary_and_changes_nothing_else_of_its_rule() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let file = json!({"version": 1, "rules": [{"enabled": true, "rule": daily(5, "machine")}]});
    shop.post("/apps/shop/apply", file.clone()).await.ok();
    let stored = shop.get("/apps/shop/rules").await.ok()["rules"][0].take();
    let pushed = shop.canary(&stored, daily(2, "cluster"), json!(["web-1"])).await.ok();
    let receiver = Receiver::answering(&[]).await;
    let hook = json!({"name": "hook", "url": receiver.url, "events": ["rule_changed"]});
    shop.post("/webhooks", hook).await.ok();
    let state = async || {
        let mut state = vec![shop.post("/apps/shop/diff", file.clone()).await.ok()];
        for route in [path(&stored, ""), path(&stored, "/revisions"), "/apps/shop/export".into()] {
            state.push(shop.get(&route).await.ok());
        }
        state
    };
    let before = state().await;
    assert_eq!(drain(&agent, ANN).await, 2);

    reset(&shop, &stored, ANN).await.ok();
    assert_eq!(drain(&agent, ANN).await, 2);
    assert_eq!(state().await, before);
    assert_eq!(shop.get(&path(&stored, "")).await.ok()["etag"], pushed["etag"]);
    shop.put("/apps/shop/switch", json!({"state": "off"})).await.ok();
    assert!(receiver.wait_for(1).await[0].body.contains("app.switch"));
}

#[tokio::test]
async fn a_reset_outlives_an_edit_a_rollback_a_disable_and_an_undone_delete() {
    let shop = Shop::start().await;
    let (agent, first) = (Agent::join(&shop, "web-1").await, shop.add(daily(9, "cluster")).await);
    assert_eq!(drain(&agent, ANN).await, 9);
    reset(&shop, &first, ANN).await.ok();
    let mut watcher = Scripted::join(&shop, hello("watcher", "1")).await;

    let follow = async {
        let mut seen = Vec::new();
        while seen.len() < 6 {
            let body = watcher.apply().await;
            seen.extend(body.rules.first().map(|entry| entry.resets.clone()));
        }
        seen
    };
    let change = async {
        let edited = shop.submit(&first, daily(8, "cluster")).await.ok();
        assert!(agent.admits(ANN).await);
        let back = json!({"to": first["revision"], "revision": edited["revision"]});
        shop.post(&path(&first, "/rollback"), back).await.ok();
        for step in ["/disable", "/enable"] {
            shop.post(&path(&first, step), json!({})).await.ok();
        }
        assert_eq!(drain(&agent, ANN).await, 8);
        shop.post(&path(&first, "/disable"), json!({})).await.ok();
        shop.delete(&path(&first, "")).await.ok();
        let event = shop.get("/apps/shop/audit").await.ok()["events"][0]["id"].take();
        shop.post(&format!("/apps/shop/audit/{event}/undo"), json!({})).await.ok();
    };
    let (seen, ()) = tokio::join!(follow, change);
    assert!(seen.iter().all(|resets| resets.len() == 1 && *resets == seen[0]), "{seen:?}");
}

#[tokio::test]
async fn no_lease_from_before_a_reset_is_spent_or_given_back_after_it() {
    let shop = Shop::start().await;
    let agents = [Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await];
    let stored = shop.add(daily(1_000, "cluster")).await;
    for agent in agents.iter().cycle().take(600) {
        assert!(agent.admits(ANN).await);
    }
    reset(&shop, &stored, ANN).await.ok();
    let found = shop.post(&path(&stored, "/keys/lookup"), json!({"value": ANN})).await.ok();
    assert_eq!(found["limits"][0]["used"], 0);

    let mut admitted = 0;
    wait_for("the new budget to be spent", async || {
        admitted += drain(&agents[0], ANN).await + drain(&agents[1], ANN).await;
        (admitted >= 1_000).then_some(())
    })
    .await;
    // Stopping gives back whatever an agent still holds.
    drop(agents);
    assert_eq!(admitted + drain(&Agent::join(&shop, "web-3").await, ANN).await, 1_000);
}

#[tokio::test]
async fn an_agent_that_does_not_know_resets_is_not_counted_as_having_one() {
    let shop = Shop::start().await;
    let stored = shop.add(daily(2, "machine")).await;
    let mut old = Scripted::join(&shop, hello("old", "1")).await;
    let (answer, _) = tokio::join!(reset(&shop, &stored, ANN), old.apply());
    let answer = answer.ok();
    assert_eq!(answer["delivery"], json!({"old": "rejected"}));
    assert!(text(&answer["errors"]["old"]).contains("too old"));
}

#[tokio::test]
async fn a_value_that_fits_no_limit_is_refused_without_being_quoted_or_recorded() {
    let shop = Shop::start().await;
    let mut rule = daily(2, "machine");
    (rule["type"], rule["targets"]) = ("web".into(), json!([{"path": "/"}]));
    rule["limits"][0]["per"]["key"] = json!(["ip", "query.user"]);
    let (stored, plain) = (shop.add(rule).await, shop.add(named("b", blocking("b"))).await);
    let before = shop.get("/apps/shop/audit").await.ok();

    let long = format!("10.0.0.1|{}", ANN.repeat(1_000));
    for value in [json!(ANN), json!(format!("{ANN}|x")), json!(""), json!(long), json!([ANN])] {
        let answer = shop.post(&path(&stored, "/keys/reset"), json!({"value": value})).await;
        assert_eq!(answer.error(), (422, "invalid", "value"));
        assert!(!answer.json.to_string().contains(ANN), "{answer:?}");
    }
    assert_eq!(shop.post(&path(&stored, "/keys/reset"), json!({})).await.status, 422);
    assert_eq!(reset(&shop, &plain, ANN).await.status, 422);
    assert_eq!(reset(&shop, &json!({"id": "none"}), ANN).await.status, 404);
    assert_eq!(shop.get("/apps/shop/audit").await.ok(), before);
}

#[tokio::test]
async fn an_app_with_10_000_resets_drops_one_that_is_no_longer_needed_and_then_refuses() {
    let mut shop = Shop::start().await;
    let stored = shop.add(daily(2, "machine")).await;
    shop.terminate().await;
    let url = format!("sqlite:{}", shop.database().display());
    let mut db = sqlx::SqliteConnection::connect(&url).await.unwrap();
    let fill = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000) \
                INSERT INTO resets SELECT 'shop', $1, i, i, (i > 1) * $2, 0 FROM n";
    let now = jiff::Timestamp::now().as_microsecond();
    sqlx::query(fill).bind(text(&stored["id"])).bind(now).execute(&mut db).await.unwrap();
    shop.restart().await;

    let agent = Agent::join(&shop, "web-1").await;
    assert_eq!([drain(&agent, ANN).await, drain(&agent, "bob").await], [2, 2]);
    reset(&shop, &stored, ANN).await.ok();
    let refused = reset(&shop, &stored, "bob").await;
    assert_eq!(refused.status, 409);
    assert!(text(&refused.json["error"]["message"]).contains("at most 10,000"));
    assert_eq!([drain(&agent, ANN).await, drain(&agent, "bob").await], [2, 0]);
    let kept = sqlx::query_as("SELECT COUNT(*), SUM(digest = 1) FROM resets").fetch_one(&mut db);
    assert_eq!(kept.await.ok(), Some((10_000, 0)));
}
