//! Undoing the events of an app's history.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::accounts::{add_user, column};
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, in_zone, named, path, zone_setting};
use crate::support::visitor::Visitor;
use crate::support::{Answer, TestApp};

/// The path that undoes the app's latest event, in the API.
async fn latest(shop: &Shop) -> String {
    let events = shop.get("/apps/shop/audit?limit=1").await.ok();
    format!("/apps/shop/audit/{}/undo", events["events"][0]["id"])
}

fn page_of(undo: &str) -> String {
    undo.replace("/audit/", "/history/")
}

async fn undo(shop: &Shop, path: &str) -> Answer {
    shop.post(path, json!({})).await
}

/// All that an undo must put back.
async fn state(shop: &Shop) -> Value {
    let rules = shop.get("/apps/shop/rules").await.ok()["rules"].take();
    let kept = |it: &Value| {
        ["id", "rule", "enabled", "machines", "label_settings"].map(|field| it[field].clone())
    };
    let rules = Vec::from_iter(rules.as_array().unwrap().iter().map(kept));
    let behaviors = shop.get("/apps/shop/export").await.ok()["behaviors"].take();
    json!([rules, behaviors, shop.get("/apps/shop").await.ok()["switch"]])
}

/// Makes a change, undoes it, and undoes that.
async fn there_and_back(shop: &Shop, change: impl Future<Output = Answer>) -> Value {
    let before = state(shop).await;
    let answer = change.await.ok();
    let (after, event) = (state(shop).await, latest(shop).await);
    assert_ne!(before, after);
    assert_eq!(shop.get(&event).await.ok()["refusal"], Value::Null);
    assert_eq!(state(shop).await, after, "a dry run changes nothing");
    undo(shop, &event).await.ok();
    assert_eq!(state(shop).await, before);
    assert_eq!(undo(shop, &event).await.error(), (409, "conflict", ""));
    undo(shop, &latest(shop).await).await.ok();
    assert_eq!(state(shop).await, after);
    answer
}

async fn current(shop: &Shop, stored: &Value) -> Value {
    shop.get(&path(stored, "")).await.ok()
}

fn file(rules: impl IntoIterator<Item = Value>) -> Value {
    let entries = rules.into_iter().map(|rule| json!({"enabled": true, "rule": rule}));
    json!({"version": 1, "rules": Value::from_iter(entries)})
}

fn rule(name: &str) -> Value {
    named(name, blocking(name))
}

fn depending_on(name: &str) -> Value {
    let mut job = rule("job");
    job["limits"] = json!([{"kind": "dependencies", "resources": [name, "other"],
                            "check_type": "key_resource", "key_resources": [name]}]);
    job
}

#[tokio::test]
async fn every_kind_of_change_is_undone_and_so_is_its_undoing() {
    let shop = Shop::start().await;
    let _agent = Agent::join_in(&shop, "web-1", "a").await;
    let new = json!({"rule": blocking("first"), "enabled": true});
    let stored = there_and_back(&shop, shop.post("/apps/shop/rules", new)).await;
    there_and_back(&shop, shop.submit(&current(&shop, &stored).await, blocking("second"))).await;
    for (verb, body) in [
        ("/disable", in_zone("a")),
        ("/enable", in_zone("b")),
        ("/enable", json!({"machines": ["web-1"]})),
        ("/enable", in_zone("a")),
        ("/clear", in_zone("b")),
        ("/disable", json!({})),
    ] {
        there_and_back(&shop, shop.post(&path(&stored, verb), body)).await;
    }
    let now = current(&shop, &stored).await;
    shop.canary(&now, blocking("third"), json!(["web-1"])).await.ok();
    let promotion = json!({"revision": now["revision"]});
    there_and_back(&shop, shop.post(&path(&stored, "/canary/promote"), promotion)).await;
    let back =
        json!({"to": stored["revision"], "revision": current(&shop, &stored).await["revision"]});
    there_and_back(&shop, shop.post(&path(&stored, "/rollback"), back)).await;
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    there_and_back(&shop, shop.delete(&path(&stored, ""))).await;
    for kind in ["empty", "default"] {
        let action = json!({"action": {"kind": kind}});
        there_and_back(&shop, shop.put("/apps/shop/behaviors/quiet", action)).await;
    }
    there_and_back(&shop, shop.delete("/apps/shop/behaviors/quiet")).await;
    there_and_back(&shop, shop.put("/apps/shop/switch", json!({"state": "off"}))).await;
}

#[tokio::test]
async fn one_undo_takes_back_a_whole_file_on_every_machine() {
    let mut shop = Shop::start().await;
    let agent = Agent::join_in(&shop, "web-1", "a").await;
    let mut old = file([rule("changed"), rule("pruned"), rule("labelled"), rule("same")]);
    old["behaviors"] = json!({"gone": {"kind": "empty"}, "edited": {"kind": "empty"}});
    old["rules"][1]["label_settings"] = json!([zone_setting("b", false)]);
    shop.post("/apps/shop/apply", old).await.ok();
    let mut new =
        file([named("changed", blocking("other")), rule("labelled"), rule("same"), rule("added")]);
    new["rules"][1]["label_settings"] = json!([zone_setting("a", false)]);
    new["rules"][3]["rule"]["action"] = json!({"kind": "behavior", "name": "fresh"});
    new["behaviors"] = json!({"fresh": {"kind": "default"}, "edited": {"kind": "default"}});
    there_and_back(&shop, shop.post("/apps/shop/apply?prune=true", new.clone())).await;
    let refusals = || ["changed", "pruned", "labelled", "added"].map(|it| agent.refuses(it));
    assert_eq!(refusals(), [false, false, false, true]);

    shop.restart().await;
    shop.in_sync("web-1").await;
    let (admin, url) = (Visitor::log_in(&shop).await, page_of(&latest(&shop).await));
    admin.get("/apps/shop/history").await.assert_says(&format!("{url}\">Undo all…"));
    let asked = admin.get(&url).await;
    for words in
        ["Deletes 2", "Changes 3", "Brings back 2", "7 changes at once", "Touches 1 machine"]
    {
        asked.assert_says(words);
    }
    admin.follow(admin.confirm(&url).await).await.assert_says("Undone: ");
    assert_eq!(refusals(), [true, true, true, false]);
    let again = shop.post("/apps/shop/apply?prune=true", new).await;
    assert_eq!(again.status, 409, "a pipeline does not redo what a hand undid");
}

#[tokio::test]
async fn a_later_change_stands_in_the_way_until_it_is_undone() {
    let shop = Shop::start().await;
    shop.post("/apps/shop/apply", file([rule("a"), rule("b")])).await.ok();
    let (apply, admin) = (latest(&shop).await, Visitor::log_in(&shop).await);
    let a = shop.get("/apps/shop/rules").await.ok()["rules"][0].take();
    shop.submit(&a, named("a", blocking("urgent"))).await.ok();
    let before = state(&shop).await;

    let plan = shop.get(&apply).await.ok();
    assert_eq!(
        plan["obstacles"],
        json!([{"name": "a", "rule_id": a["id"], "why": "has been edited since"}])
    );
    let refused = undo(&shop, &apply).await;
    assert_eq!((refused.status, &refused.json["error"]["message"]), (409, &plan["refusal"]));
    let asked = admin.get(&page_of(&apply)).await;
    asked.assert_says("has been edited since");
    assert!(!asked.html.contains("id=\"confirm\""));
    assert_eq!(state(&shop).await, before);

    undo(&shop, &latest(&shop).await).await.ok();
    assert_eq!(column(&undo(&shop, &apply).await.ok()["rules"], "verb"), ["remove"; 2]);
}

#[tokio::test]
async fn an_undo_leaves_later_changes_to_other_settings_alone() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    let stored = shop.submit(&shop.add(blocking("first")).await, blocking("second")).await.ok();
    let edit = latest(&shop).await;
    shop.post(&path(&stored, "/disable"), in_zone("a")).await.ok();
    let by_label = latest(&shop).await;
    shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    shop.post(&path(&stored, "/disable"), json!({"machines": ["web-1"]})).await.ok();
    let own = latest(&shop).await;
    undo(&shop, &edit).await.ok();
    undo(&shop, &by_label).await.ok();
    let now = current(&shop, &stored).await;
    assert_eq!((&now["rule"], &now["machines"]), (&blocking("first"), &json!({"web-1": false})));
    assert_eq!(now["label_settings"], json!([zone_setting("b", false)]));

    shop.post(&path(&stored, "/enable"), json!({"machines": ["web-1"]})).await.ok();
    assert_eq!(
        shop.get(&own).await.ok()["obstacles"][0]["why"],
        "has been enabled or disabled since"
    );
}

#[tokio::test]
async fn what_would_not_fit_the_app_any_more_is_refused() {
    let shop = Shop::start().await;
    let why = async |path: &str| {
        assert_eq!(undo(&shop, path).await.status, 409);
        shop.get(path).await.ok()["refusal"].to_string()
    };
    shop.put("/apps/shop/behaviors/quiet", json!({"action": {"kind": "empty"}})).await.ok();
    let (added, mut user) = (latest(&shop).await, blocking("place"));
    user["action"] = json!({"kind": "behavior", "name": "quiet"});
    let stored = shop.post("/apps/shop/rules", json!({"rule": user})).await.ok();
    assert!(why(&added).await.contains("uses the behaviour “quiet” now"));
    shop.delete(&path(&stored, "")).await.ok();
    let deleted = latest(&shop).await;
    undo(&shop, &added).await.ok();
    assert!(why(&deleted).await.contains("needs the behaviour “quiet”"));
    shop.add(blocking("other")).await;
    assert!(why(&deleted).await.contains("is the name of another rule now"));

    shop.post("/apps/shop/agent-tokens", json!({})).await.ok();
    assert_eq!(undo(&shop, &latest(&shop).await).await.error(), (409, "conflict", ""));
    shop.add_app("bank").await;
    for path in [&deleted.replace("shop", "bank"), "/apps/shop/audit/x/undo"] {
        assert_eq!(undo(&shop, path).await.status, 404);
    }
}

#[tokio::test]
async fn an_undo_does_nothing_once_what_it_showed_has_changed() {
    let shop = Shop::start().await;
    let stored = shop.submit(&shop.add(blocking("first")).await, blocking("second")).await.ok();
    let (event, admin) = (latest(&shop).await, Visitor::log_in(&shop).await);
    let (asked, plan) = (admin.get(&page_of(&event)).await, shop.get(&event).await.ok());
    asked.assert_says("stays enabled on all machines");
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();

    let again = admin.press(&page_of(&event), &asked.fields(), "").await;
    assert_eq!(again.status, 409);
    again.assert_says("stays disabled on all machines");
    let stale =
        shop.request(Method::POST, &event).header("if-match", plan["etag"].as_str().unwrap());
    assert_eq!(Answer::to(stale).await.status, 412);
    let viewer = add_user(&shop, "vi", "viewer", &Value::Null).await;
    assert_eq!(viewer.press(&page_of(&event), &again.fields(), "").await.status, 403);
    assert_eq!(current(&shop, &stored).await["rule"], blocking("second"));
    assert_eq!(admin.press(&page_of(&event), &again.fields(), "").await.status, 303);
}

#[tokio::test]
async fn an_undo_says_first_that_a_rule_has_expired_and_that_a_canary_ends() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let mut expired = blocking("first");
    expired["expires_at"] = "2001-01-31T18:00:00Z".into();
    let stored = shop.submit(&shop.add(expired).await, blocking("second")).await.ok();
    let edit = latest(&shop).await;
    shop.canary(&stored, blocking("third"), json!(["web-1"])).await.ok();
    let asked = Visitor::log_in(&shop).await.get(&page_of(&edit)).await;
    asked.assert_says("has expired, so no machine will enforce it");
    asked.assert_says("Ends canaries");

    let withdrawn = undo(&shop, &latest(&shop).await).await.ok();
    assert_eq!(withdrawn["rules"][0]["ends_canaries_on"], json!(["web-1"]));
    assert_eq!(["second", "third"].map(|it| agent.refuses(it)), [true, false]);
}

#[tokio::test]
async fn undoing_the_promotion_of_a_new_rule_removes_it_and_names_its_dependents() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    shop.add(depending_on("orders")).await;
    let tried = json!({"rule": blocking("place"), "machines": ["web-1"]});
    let tried = shop.post("/apps/shop/rules", tried).await.ok();
    shop.post(&path(&tried, "/canary/promote"), json!({"revision": tried["revision"]})).await.ok();
    let step = undo(&shop, &latest(&shop).await).await.ok()["rules"][0].take();
    assert_eq!((&step["verb"], &step["dependents"]), (&json!("remove"), &json!(["job"])));
    assert!(!agent.refuses("place"));
}

#[tokio::test]
async fn a_file_whose_events_are_partly_trimmed_is_not_half_undone() {
    let app = TestApp::start_with(|command| _ = command.args(["--keep-events", "3"])).await;
    let shop = Shop::on(app).await;
    shop.post("/apps/shop/apply", file(["a", "b", "c"].map(rule))).await.ok();
    let refused = undo(&shop, &latest(&shop).await).await;
    assert!(refused.json.to_string().contains("no longer has all of this file"), "{refused:?}");
}

#[tokio::test]
async fn a_reference_follows_every_way_to_rename_a_rule() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    let (db, job) = (shop.add(rule("db")).await, shop.add(depending_on("db")).await);
    let lists = async |name| assert_eq!(current(&shop, &job).await["rule"], depending_on(name));
    let renamed = there_and_back(&shop, shop.submit(&db, named("store", blocking("db")))).await;
    lists("store").await;

    let now = current(&shop, &db).await;
    shop.canary(&now, named("tried", blocking("db")), json!(["web-1"])).await.ok();
    lists("store").await;
    let promotion = json!({"revision": now["revision"]});
    let now = shop.post(&path(&db, "/canary/promote"), promotion).await.ok();
    lists("tried").await;
    let events = shop.get("/apps/shop/audit?limit=2").await.ok()["events"].take();
    assert_eq!(column(&events, "action"), ["rule.promote", "rule.update"]);
    undo(&shop, &format!("/apps/shop/audit/{}/undo", events[1]["id"])).await.ok();
    lists("store").await;
    undo(&shop, &latest(&shop).await).await.ok();
    assert_eq!(current(&shop, &db).await["name"], now["name"]);

    let roll_back = async |stored: &Value, to: &Value| {
        let body =
            json!({"to": to["revision"], "revision": current(&shop, stored).await["revision"]});
        shop.post(&path(stored, "/rollback"), body).await.ok()
    };
    roll_back(&db, &renamed).await;
    lists("store").await;
    roll_back(&job, &job).await;
    lists("store").await;

    shop.canary(&current(&shop, &job).await, depending_on("store"), json!(["web-1"])).await.ok();
    let refused = shop.submit(&current(&shop, &db).await, rule("db")).await;
    assert!(refused.json.to_string().contains("A canary of “job” depends on"), "{refused:?}");
}
