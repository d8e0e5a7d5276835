//! A confirmation promises only what will happen, and an action reports only what did.

use serde_json::{Value, json};

use super::scene::{Scene, form_of};
use crate::support::accounts::{add_token, add_user};
use crate::support::agent::Agent;
use crate::support::receiver::Receiver;
use crate::support::scripted::Scripted;
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::visitor::{Page, Visitor};
use crate::support::{text, wait_for};

#[track_caller]
fn assert_refuses(page: &Page, why: &str) {
    page.assert_says(why);
    assert!(!page.html.contains("id=\"confirm\""), "a button under {why:?}");
}

#[tokio::test]
async fn no_button_is_offered_for_what_would_be_refused_or_would_do_nothing() {
    let scene = Scene::start().await;
    scene.call("DELETE /users/ana").await;
    let deleted = scene.call("DELETE $IDLE").await;
    let usurper = json!({"rule": deleted["rule"]});
    let usurper = scene.shop.post("/apps/shop/rules", usurper).await.ok();
    let visitor = Visitor::log_in(&scene.shop).await;
    for (url, why) in [
        ("$RULE/change?do=delete", "still enabled"),
        ("$RULE/change?do=withdraw-chosen&machine=gone", "There is no canary of “orders” on gone."),
        ("$RULE/change?do=disable-chosen&machine=gone", "already disabled on gone."),
        ("$RULE/change?do=clear-chosen&machine=web-1", "no setting to clear on web-1."),
        ("$RULE/change?do=enable-chosen&machine=nobody", "no machine of this app"),
        (&path(&usurper, "/change?do=disable-all"), "“idle” is already disabled."),
        ("$IDLE/rollback?to=$OF_IDLE", "is taken by another rule"),
        ("/apps/shop/machines/forget?name=web-1", "This machine is online."),
        ("/users/admin/remove", "the last admin"),
    ] {
        assert_refuses(&visitor.get(&scene.fill(url)).await, why);
    }
    assert_eq!(scene.my_changes().await, 0);
}

#[tokio::test]
async fn a_confirmation_stores_and_sends_nothing() {
    let shop = Shop::start().await;
    let (agent, visitor) = (Agent::join(&shop, "web-1").await, Visitor::log_in(&shop).await);
    let stored = shop.add(blocking("stored")).await;
    let pushed = shop.canary(&stored, blocking("tried"), json!(["web-1"])).await.ok();
    let (trail, token) = (shop.get("/apps/shop/audit").await.ok(), text(&pushed["canary"]));
    for verb in ["disable-all", "promote", "withdraw"] {
        let url = path(&stored, &format!("/change?do={verb}&canary={token}"));
        visitor.get(&url).await.assert_says("Touches 1 machine");
    }
    assert_eq!(shop.get("/apps/shop/audit").await.ok(), trail);
    assert_eq!(shop.get(&path(&stored, "")).await.ok()["etag"], pushed["etag"]);
    assert!(agent.refuses("tried"));
}

#[tokio::test]
async fn an_action_that_did_nothing_says_so() {
    let scene = Scene::start().await;
    let visitor = Visitor::log_in(&scene.shop).await;
    for call in ["DELETE $RULE/canary?machine=gone", "POST $IDLE/disable", "POST $IDLE/clear"] {
        let answer = scene.call(call).await;
        assert_eq!((&answer["changed"], &answer["canary_ended_on"]), (&json!(false), &json!([])));
    }
    for (url, field, button, says) in [
        ("$RULE/change?do=withdraw-chosen&machine=gone", "", "", "There is no canary"),
        ("/apps/shop/behaviors/edit?name=busy", "", "save", "“busy” already answers so"),
        ("/apps/shop/switch", "state", "", "shop is already set to"),
        ("/users/ana", "role", "", "ana is already admin"),
    ] {
        let (url, value) = (scene.fill(url), if field == "role" { "admin" } else { "on" });
        let mut fields = form_of(&visitor.get(&url).await);
        if !field.is_empty() {
            fields = fields.with(field, value);
        }
        let page = visitor.follow(visitor.press(&url, &fields, button).await).await;
        page.assert_says("Nothing changed.");
        page.assert_says(says);
    }

    let both = scene.fill("$RULE/change?do=withdraw-chosen&machine=gone&machine=web-1");
    visitor.get(&both).await.assert_says("Withdraw from 1 machine");
    let done = visitor.follow(visitor.confirm(&both).await).await;
    done.assert_says("Withdrew the canary of “orders” on web-1. There was none on gone.");
}

#[tokio::test]
async fn disabling_or_deleting_a_rule_names_those_that_depend_on_it() {
    let shop = Shop::start().await;
    let (stored, visitor) = (shop.add(blocking("place")).await, Visitor::log_in(&shop).await);
    let follower = |name| {
        let mut rule = named(name, blocking("list"));
        rule["limits"] = json!([{"kind": "dependencies", "resources": ["orders"]}]);
        rule
    };
    shop.add(follower("checkout")).await;
    let [disable, delete] =
        ["disable-all", "delete"].map(|it| path(&stored, &format!("/change?do={it}")));
    visitor.get(&disable).await.assert_says(">checkout</a>");
    visitor.confirm(&disable).await;
    let asked = visitor.get(&delete).await;
    asked.assert_says(">checkout</a>");

    shop.add(follower("search")).await;
    let again = visitor.press(&delete, &asked.fields(), "").await;
    assert_eq!(again.status, 409);
    again.assert_says(">search</a>");
    visitor.follow(visitor.press(&delete, &again.fields(), "").await).await.assert_says("Deleted");
}

#[tokio::test]
async fn a_rollback_to_a_revision_that_has_expired_says_so_first() {
    let shop = Shop::start().await;
    let mut expired = blocking("place");
    expired["expires_at"] = "2001-01-31T18:00:00Z".into();
    let (first, visitor) = (shop.add(expired).await, Visitor::log_in(&shop).await);
    shop.submit(&first, blocking("place")).await.ok();
    let url = path(&first, &format!("/rollback?to={}", text(&first["revision"])));
    let asked = visitor.get(&url).await;
    asked.assert_says("expired at 2001-01-31 18:00:00 UTC. The rule stops being enforced at once");
    assert!(!asked.html.contains("stays enabled"));
    visitor.follow(visitor.confirm(&url).await).await.assert_says("It has expired");
}

#[tokio::test]
async fn a_behaviour_that_only_a_canary_uses_names_that_canary() {
    let scene = Scene::start().await;
    let mut rule = blocking("tried");
    rule["action"] = json!({"kind": "behavior", "name": "sorry"});
    scene.call(r#"PUT /apps/shop/behaviors/sorry {"action": {"kind": "default"}}"#).await;
    scene.shop.canary(&scene.call("GET $RULE").await, rule, json!(["web-1"])).await.ok();
    let listed = scene.call("GET /apps/shop/behaviors/sorry").await;
    assert_eq!(listed["used_by_canaries"], json!(["orders"]));
    let visitor = Visitor::log_in(&scene.shop).await;
    for rest in ["", "/edit?name=sorry"] {
        visitor.get(&format!("/apps/shop/behaviors{rest}")).await.assert_says("a canary of orders");
    }
    assert_refuses(
        &visitor.get("/apps/shop/behaviors/delete?name=sorry").await,
        "a canary of orders",
    );
}

#[tokio::test]
async fn removing_an_app_lists_the_rules_in_the_way_the_unheard_machines_and_who_loses_access() {
    let scene = Scene::start().await;
    scene.call("POST $IDLE/enable").await;
    add_user(&scene.shop, "bo", "viewer", &json!(["shop"])).await;
    add_token(&scene.shop, "viewer", &json!(["shop", "blog"])).await;
    let asked = Visitor::log_in(&scene.shop).await.get("/apps/shop/remove").await;
    assert_refuses(&asked, "Disable \"idle\", \"orders\" first.");
    for (name, detail) in [
        ("orders</a>", "enabled, and has a canary<"),
        ("gone", "offline<"),
        ("bo", "user, left with no app<"),
        ("ci", "API token<"),
    ] {
        asked.assert_says(&format!(">{name}</b> <span class=\"muted\">{detail}"));
    }

    let limited = add_user(&scene.shop, "cy", "admin", &json!(["shop"])).await;
    let asked = limited.get("/apps/shop/remove").await;
    asked.assert_says("with apps beyond yours");
    assert!(!asked.html.contains(">ci<"));
}

#[tokio::test]
async fn removing_an_empty_app_counts_nothing_that_it_lacks() {
    let shop = Shop::start().await;
    let asked = Visitor::log_in(&shop).await.get("/apps/shop/remove").await;
    asked.assert_says("This deletes the app, with its 1 agent token.");
}

#[tokio::test]
async fn a_machine_that_was_offline_drops_a_removed_apps_rules_and_no_other_refusal_does_that() {
    for is_token_deleted_first in [false, true] {
        let mut shop = Shop::start().await;
        let stored = shop.add(blocking("place")).await;
        let (agent, cable) = Agent::join_by_cable(&shop, "away").await;
        cable.unplug(&shop, "away").await;
        if is_token_deleted_first {
            let id = text(&shop.get("/apps/shop/agent-tokens").await.ok()["tokens"][0]["id"]);
            shop.delete(&format!("/apps/shop/agent-tokens/{id}")).await.ok();
            assert_eq!(Scripted::open(&shop, "shop", &shop.agent_token).await.err(), Some(401));
        }
        shop.post(&path(&stored, "/disable"), json!({})).await.ok();
        shop.delete("/apps/shop").await.ok();
        shop.restart().await;
        // Another app's agent that is given this token by mistake must keep its rules.
        shop.add_app("blog").await;
        assert_eq!(Scripted::open(&shop, "blog", &shop.agent_token).await.err(), Some(401));
        shop.add_app("shop").await;
        shop.add(blocking("place")).await;
        assert!(agent.refuses("place"));

        cable.reconnect();
        wait_for("the rule to go", async || (!agent.refuses("place")).then_some(())).await;
        wait_for("the cache to lose it", async || {
            let files = shop.files_holding(&text(&stored["id"]));
            files.iter().all(|file| !file.ends_with("cache.json")).then_some(())
        })
        .await;
        assert_eq!(shop.get("/apps/shop").await.ok()["machines"], 0);
        let machines = Visitor::log_in(&shop).await.get("/apps/shop/machines").await;
        machines.assert_says("<bdi>away</bdi>");
    }
}

#[tokio::test]
async fn deleting_an_agent_token_names_its_machines_also_those_that_are_offline() {
    let mut shop = Shop::start().await;
    let id = text(&shop.get("/apps/shop/agent-tokens").await.ok()["tokens"][0]["id"]);
    let _online = Agent::join(&shop, "online").await;
    drop([Agent::join(&shop, "away").await, Agent::join(&shop, "moved").await]);
    shop.offline("moved").await;
    shop.agent_token = text(&shop.post("/apps/shop/agent-tokens", json!({})).await.ok()["token"]);
    drop(Agent::join(&shop, "moved").await);
    shop.terminate().await;
    shop.restart().await;
    shop.in_sync("online").await;

    let asked = Visitor::log_in(&shop).await.get(&format!("/apps/shop/tokens/{id}/delete")).await;
    asked.assert_says(">online</b> <span class=\"muted\">online<");
    asked.assert_says(">away</b> <span class=\"muted\">offline<");
    assert!(!asked.html.contains(">moved<"));
}

#[tokio::test]
async fn removing_a_user_names_the_webhooks_and_tokens_that_they_added() {
    let (shop, receiver) = (Shop::start().await, Receiver::answering(&[]).await);
    let ana = add_user(&shop, "ana", "admin", &Value::Null).await;
    let hook = ana.get("/webhooks").await.fields().with("reach", "all").with("url", &receiver.url);
    ana.follow(ana.press("/webhooks", &hook.with("name", "pager"), "").await).await;
    ana.post("/tokens", &[("name", "deploy"), ("role", "viewer"), ("reach", "all")]).await;
    shop.post("/webhooks", json!({"name": "not-hers", "url": receiver.url})).await.ok();

    let admin = Visitor::log_in(&shop).await;
    let asked = admin.get("/users/ana/remove").await;
    asked.assert_says(">pager</a>");
    asked.assert_says(">deploy</a>");
    assert!(!asked.html.contains("not-hers"));
    let done = admin.follow(admin.confirm("/users/ana/remove").await).await;
    done.assert_says("still works: the webhook “pager”, the API token “deploy”.");
}
