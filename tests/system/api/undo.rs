//! The audit trail, rolling back, and an app's switch.

use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use crate::support::accounts::{add_token, add_user, call, column};
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::visitor::{Page, Visitor};
use crate::support::{PASSWORD, TestApp, text, wait_for};

/// Where the link with these words leads.
fn link(page: &Page, words: &str) -> String {
    let before = page.html.split_once(&format!("\">{words}</a>")).unwrap().0;
    before.rsplit_once("href=\"").unwrap().1.replace("&#38;", "&")
}

#[tokio::test]
async fn every_change_to_an_app_is_recorded_but_no_canary_content() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let token = add_token(&shop, "operator", &Value::Null).await;
    let first = shop.add(blocking("first")).await;
    let edit = json!({"rule": blocking("second"), "revision": first["revision"]});
    let stored = call(&shop, &token, &format!("PUT {}", path(&first, "")), edit).await.ok();
    shop.canary(&stored, blocking("neverStored"), json!(["web-1"])).await.ok();
    shop.delete(&path(&stored, "/canary")).await.ok();
    shop.canary(&stored, blocking("third"), json!(["web-1"])).await.ok();
    shop.post(&path(&stored, "/canary/promote"), json!({"revision": stored["revision"]}))
        .await
        .ok();
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    shop.post(&path(&stored, "/enable"), json!({"machines": ["web-1"]})).await.ok();
    drop(agent);
    shop.offline("web-1").await;
    shop.delete("/apps/shop/machines/web-1").await.ok();
    shop.delete(&path(&stored, "")).await.ok();
    shop.put("/apps/shop/behaviors/quiet", json!({"action": {"kind": "empty"}})).await.ok();
    shop.put("/apps/shop/behaviors/quiet", json!({"action": {"kind": "default"}})).await.ok();
    shop.delete("/apps/shop/behaviors/quiet").await.ok();
    let added = shop.post("/apps/shop/agent-tokens", json!({})).await.ok();
    shop.delete(&format!("/apps/shop/agent-tokens/{}", text(&added["id"]))).await.ok();
    for _ in 0..2 {
        shop.put("/apps/shop/switch", json!({"state": "off"})).await.ok();
    }

    let mut events = shop.get("/apps/shop/audit").await.ok()["events"].take();
    events.as_array_mut().unwrap().reverse();
    let expected = "app.create rule.create rule.update canary.start canary.withdraw canary.start \
        rule.promote rule.disable rule.enable machine.forget rule.delete behavior.create \
        behavior.update behavior.delete agent_token.create agent_token.delete app.switch";
    assert_eq!(column(&events, "action").join(" "), expected);
    let update = &events[2];
    assert_eq!((&update["actor"], &update["rule_id"]), (&json!("token:ci"), &first["id"]));
    assert_eq!(
        (&update["before"]["rule"], &update["after"]["rule"]),
        (&first["rule"], &stored["rule"])
    );
    assert_eq!(events[3]["after"]["machines"], json!(["web-1"]));
    assert_eq!(shop.files_holding("neverStored"), [""; 0]);
    assert!(!events.to_string().contains(&text(&added["token"])));
}

#[tokio::test]
async fn a_change_that_cannot_be_recorded_does_not_happen() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("first")).await;
    let mut db = SqliteConnection::connect(shop.database().to_str().unwrap()).await.unwrap();
    let jam = "CREATE TRIGGER jam BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'jammed'); END";
    sqlx::query(jam).execute(&mut db).await.unwrap();
    assert_eq!(shop.submit(&stored, blocking("second")).await.status, 500);
    assert_eq!(shop.post("/tokens", json!({"name": "ci", "role": "admin"})).await.status, 500);
    let revisions = shop.get(&path(&stored, "/revisions")).await.ok();
    assert_eq!(column(&revisions["revisions"], "revision"), [text(&stored["revision"])]);
    assert_eq!(shop.get("/tokens").await.ok()["tokens"], json!([]));
}

#[tokio::test]
async fn account_changes_and_removed_apps_have_a_trail_without_secrets() {
    let shop = Shop::start().await;
    add_user(&shop, "ana", "viewer", &Value::Null).await;
    shop.put("/users/ana", json!({"role": "operator", "apps": ["shop"]})).await.ok();
    shop.put("/users/ana/password", json!({"password": "another secret"})).await.ok();
    shop.delete("/users/ana").await.ok();
    let token = add_token(&shop, "viewer", &Value::Null).await;
    shop.delete(&format!("/tokens/{}", text(&token["id"]))).await.ok();
    let hook =
        shop.post("/webhooks", json!({"url": format!("{}/secret-path", shop.url)})).await.ok();
    shop.delete(&format!("/webhooks/{}", text(&hook["id"]))).await.ok();
    shop.delete("/apps/shop").await.ok();
    shop.add_app("shop").await;

    let events = shop.get("/audit").await.ok()["events"].take();
    let expected = "app.delete webhook.delete webhook.create token.delete token.create user.delete \
        user.password user.update user.create app.create user.create";
    assert_eq!(column(&events, "action").join(" "), expected);
    let page = Visitor::log_in(&shop).await.get("/history").await;
    page.assert_says("<ins>operator</ins>");
    let (token, key) = (text(&token["token"]), text(&hook["secret"]));
    for secret in [PASSWORD, "another secret", "argon2", "secret-path", &token, &key] {
        assert!(!events.to_string().contains(secret) && !page.html.contains(secret), "{secret}");
    }
    assert_eq!(
        column(&shop.get("/apps/shop/audit").await.ok()["events"], "action"),
        ["app.create"]
    );
}

#[tokio::test]
async fn the_trail_is_searched_and_paged() {
    let shop = Shop::start().await;
    for number in 0..26 {
        shop.add(named(&format!("r{number}"), blocking("place"))).await;
    }
    let odd = shop.add(named("<i>Ü 100%", blocking("refund"))).await;
    let subjects = async |query: &str| {
        let page = shop.get(&format!("/apps/shop/audit?{query}")).await.ok();
        (column(&page["events"], "subject"), page["next"].clone())
    };
    let (first, next) = subjects("limit=27").await;
    assert_eq!((first.len(), &*first[1]), (27, "r25"));
    assert_eq!(subjects(&format!("before={next}")).await, (vec!["shop".to_owned()], Value::Null));
    for query in ["q=%25", "q=ü", "q=added+REFUND", &format!("rule_id={}", text(&odd["id"]))] {
        assert_eq!(subjects(query).await.0, ["<i>Ü 100%"], "{query}");
    }
    for (query, field) in [("limit=0", "limit"), ("before=x", "before"), ("page=2", "page")] {
        assert_eq!(
            shop.get(&format!("/apps/shop/audit?{query}")).await.error(),
            (422, "invalid", field)
        );
    }
    let admin = Visitor::log_in(&shop).await;
    admin.get("/apps/shop/history?page=2").await.assert_says("26–28 of 28 changes");
    let found = admin.get("/apps/shop/history?q=refund").await;
    found.assert_says("<i>Ü 100%");
    assert!(!found.html.contains("<i>") && !found.html.contains(">r25<"));
}

#[tokio::test]
async fn a_rollback_is_a_new_revision_that_ends_canaries() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let first = shop.add(blocking("first")).await;
    let second = shop.submit(&first, blocking("second")).await.ok();
    let foreign = shop.add(named("other", blocking("other"))).await;
    shop.canary(&second, blocking("third"), json!(["web-1"])).await.ok();
    let roll_back = async |to: &Value, from: &Value| {
        let body = json!({"to": to["revision"], "revision": from["revision"]});
        shop.post(&path(&first, "/rollback"), body).await
    };
    assert_eq!(roll_back(&first, &first).await.error(), (409, "stale_revision", "revision"));
    assert_eq!(roll_back(&first, &Value::Null).await.error(), (422, "invalid", "revision"));
    assert_eq!(roll_back(&foreign, &second).await.error(), (422, "invalid", "to"));

    let back = roll_back(&first, &second).await.ok();
    assert_eq!((&back["rule"], &back["delivery"]), (&first["rule"], &json!({"web-1": "applied"})));
    assert_ne!(back["revision"], first["revision"]);
    assert_eq!(["first", "second", "third"].map(|it| agent.refuses(it)), [true, false, false]);
}

#[tokio::test]
async fn a_deleted_rule_returns_disabled_unless_its_name_is_taken() {
    let mut shop = Shop::start().await;
    shop.add_app("bank").await;
    let add = async || shop.post("/apps/shop/rules", json!({"rule": blocking("place")})).await.ok();
    let stored = add().await;
    shop.delete(&path(&stored, "")).await.ok();
    let usurper = add().await;
    let (url, body) = (path(&stored, "/rollback"), json!({"to": stored["revision"]}));
    assert_eq!(shop.post(&url, body.clone()).await.error(), (409, "name_taken", "name"));
    assert_eq!(shop.post(&url.replace("shop", "bank"), body.clone()).await.status, 404);
    shop.delete(&path(&usurper, "")).await.ok();
    shop.post(&url, body).await.ok();

    shop.restart().await;
    let restored = shop.get(&path(&stored, "")).await.ok();
    assert_eq!((&restored["rule"], &restored["enabled"]), (&stored["rule"], &json!(false)));
}

#[tokio::test]
async fn pages_roll_back_undo_and_restore_after_asking() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let stored = shop.submit(&shop.add(blocking("first")).await, blocking("second")).await.ok();
    let admin = Visitor::log_in(&shop).await;
    let press = async |url: &str, words: &str| {
        let url = link(&admin.get(url).await, words);
        admin.get(&url).await.assert_says("Touches 1 machine");
        admin.follow(admin.confirm(&url).await).await
    };
    press(&path(&stored, ""), "Roll back to this…").await.assert_says("Rolled back “orders”");
    assert!(agent.refuses("first"));
    press("/apps/shop/history", "Undo…").await;
    assert!(agent.refuses("second"));
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    shop.delete(&path(&stored, "")).await.ok();
    press("/apps/shop/history", "Undo…").await.assert_says("Undone: admin-token deleted");
}

#[tokio::test]
async fn the_switch_covers_rules_and_canaries_and_loses_neither() {
    let mut shop = Shop::start().await;
    let (plain, trying) = (Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await);
    let stored = shop.add(blocking("stored")).await;
    shop.canary(&stored, blocking("canary"), json!(["web-2"])).await.ok();
    let refusals = || [plain.refuses("stored"), trying.refuses("canary")];
    let admin = Visitor::log_in(&shop).await;
    let bad = shop.put("/apps/shop/switch", json!({"state": "maybe"})).await;
    assert_eq!(bad.error(), (422, "invalid", "state"));

    for (state, badge, runs) in [("monitor", "monitor only", true), ("off", "rules off", false)] {
        let answer = shop.put("/apps/shop/switch", json!({"state": state})).await.ok();
        assert_eq!(answer["delivery"], json!({"web-1": "applied", "web-2": "applied"}));
        assert_eq!(refusals(), [false, false]);
        for name in ["web-1", "web-2"] {
            let machine = shop.in_sync(name).await;
            assert_eq!(
                (&machine["switch"], &machine["rules"][0]["enabled"]),
                (&json!(state), &json!(runs))
            );
        }
        admin.get("/").await.assert_says(badge);
        for url in ["", "/machines", "/behaviors", "/history", "/rules/new"] {
            admin.get(&format!("/apps/shop{url}")).await.assert_says("and every call is admitted");
        }
        for url in ["/apps/shop", &path(&stored, "")] {
            assert!(!admin.get(url).await.html.contains(r#"badge good">enabled"#), "{url}");
        }
    }
    let counted =
        async || (shop.get(&path(&stored, "/stats")).await.ok()["would_refuse"] == 2).then_some(());
    wait_for("the monitored calls to be counted", counted).await;

    shop.restart().await;
    for name in ["web-1", "web-2"] {
        assert_eq!(shop.in_sync(name).await["switch"], "off");
    }
    let on = admin.get("/apps/shop/switch").await.fields().with("state", "on");
    admin.follow(admin.press("/apps/shop/switch", &on, "").await).await.assert_says("applied");
    assert_eq!(refusals(), [true, true]);
    admin.get("/apps/shop").await.assert_says(r#"badge good">enabled"#);
}

#[tokio::test]
async fn a_trail_of_limited_length_keeps_the_revisions_that_its_events_name() {
    let app = TestApp::start_with(|command| _ = command.args(["--keep-events", "3"])).await;
    let shop = Shop::on(app).await;
    shop.add_app("quiet").await;
    let untouched = shop.add(named("untouched", blocking("old"))).await;
    let gone = shop.post("/apps/shop/rules", json!({"rule": named("gone", blocking("x"))}));
    let gone = gone.await.ok();
    shop.delete(&path(&gone, "")).await.ok();
    let mut versions = vec![shop.add(blocking("v0")).await];
    assert_eq!(shop.get(&path(&gone, "/revisions")).await.status, 200);
    for n in 1..=5 {
        versions.push(shop.submit(&versions[n - 1], blocking(&format!("v{n}"))).await.ok());
    }

    let actions = async |path| column(&shop.get(path).await.ok()["events"], "action");
    assert_eq!(actions("/apps/shop/audit").await, ["rule.update"; 3]);
    assert_eq!(actions("/apps/quiet/audit").await.last().unwrap(), "app.create");
    let revisions = async |stored| {
        column(&shop.get(&path(stored, "/revisions")).await.ok()["revisions"], "revision")
    };
    assert_eq!(revisions(&versions[0]).await, [5, 4, 3, 2].map(|n| text(&versions[n]["revision"])));
    assert_eq!(revisions(&untouched).await, [text(&untouched["revision"])]);
    assert_eq!(shop.get(&path(&gone, "/revisions")).await.status, 404);
    let back = json!({"to": versions[2]["revision"], "revision": versions[5]["revision"]});
    let stored = shop.post(&path(&versions[0], "/rollback"), back).await.ok();
    assert_eq!(stored["rule"], blocking("v2"));
    let page = Visitor::log_in(&shop).await.get(&path(&stored, "")).await;
    assert_eq!(page.status, 200);
}
