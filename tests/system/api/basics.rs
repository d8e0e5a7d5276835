//! The API's own behaviour, with no agent.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::shop::{Shop, blocking, named, path};
use crate::support::{Answer, TestApp, client, text};

#[tokio::test]
async fn a_rule_starts_disabled_and_can_be_deleted_only_while_disabled() {
    let shop = Shop::start().await;
    let created = shop.post("/apps/shop/rules", json!({"rule": blocking("place")})).await;
    assert_eq!(created.status, 201);
    let stored = created.ok();
    assert_eq!((&stored["enabled"], &stored["rule"]), (&json!(false), &blocking("place")));

    let without_body = shop.request(Method::POST, &path(&stored, "/enable"));
    assert_eq!(Answer::to(without_body).await.ok()["enabled"], true);
    assert_eq!(shop.delete(&path(&stored, "")).await.error(), (409, "in_use", ""));
    assert_eq!(shop.delete("/apps/shop").await.error(), (409, "in_use", ""));

    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    shop.delete(&path(&stored, "")).await.ok();
    assert_eq!(shop.get(&path(&stored, "")).await.error(), (404, "not_found", ""));
    assert_eq!(shop.get("/apps/shop/rules").await.ok(), json!({"rules": []}));
}

#[tokio::test]
async fn of_two_edits_from_one_revision_exactly_one_wins() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let (a, b) =
        tokio::join!(shop.submit(&stored, blocking("a")), shop.submit(&stored, blocking("b")));
    let (winner, loser) = if a.status == 200 { (a, b) } else { (b, a) };
    assert_eq!(loser.error(), (409, "stale_revision", "revision"));
    assert_eq!(shop.get(&path(&stored, "")).await.ok()["rule"], winner.ok()["rule"]);
}

#[tokio::test]
async fn revisions_outlive_their_rule() {
    let shop = Shop::start().await;
    let first = shop.add(blocking("place")).await;
    let second = shop.submit(&first, blocking("cancel")).await.ok();
    shop.post(&path(&first, "/disable"), json!({})).await.ok();
    shop.delete(&path(&first, "")).await.ok();

    let list = shop.get(&path(&first, "/revisions")).await.ok();
    let summary = |it: &Value| json!([it["revision"], it["rule"]]);
    let revisions: Vec<_> = list["revisions"].as_array().unwrap().iter().map(summary).collect();
    assert_eq!(revisions, [summary(&second), summary(&first)]);
    assert_eq!(list["revisions"][0]["author"], "admin-token");
}

#[tokio::test]
async fn names_are_unique_and_apps_are_apart() {
    let shop = Shop::start().await;
    let taken = (409, "name_taken", "name");
    let orders = shop.add(blocking("place")).await;
    let other = shop.add(named("其他 <b>", blocking("place"))).await;
    let again = json!({"rule": blocking("cancel")});
    assert_eq!(shop.post("/apps/shop/rules", again.clone()).await.error(), taken);
    assert_eq!(shop.submit(&other, blocking("place")).await.error(), taken);
    assert_eq!(shop.post("/apps", json!({"name": "shop"})).await.error(), taken);

    shop.add_app("blog").await;
    shop.post("/apps/blog/rules", again).await.ok();
    let through_blog = path(&orders, "").replace("shop", "blog");
    assert_eq!(shop.get(&through_blog).await.status, 404);
    assert_eq!(shop.get(&format!("{through_blog}/revisions")).await.status, 404);

    shop.delete("/apps/blog").await.ok();
    shop.add_app("blog").await;
    assert_eq!(shop.get("/apps/blog").await.ok()["rules"], 0);
}

#[tokio::test]
async fn invalid_input_is_refused_with_its_field() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let (rules, disable) = ("/apps/shop/rules", &*path(&stored, "/disable"));
    let rule = named("new", blocking("place"));
    let mut short_period = rule.clone();
    short_period["limits"][0]["period_ms"] = 5.into();
    for (path, body, field) in [
        ("/apps", json!({}), "name"),
        ("/apps", json!({"name": 7}), "name"),
        ("/apps", json!({"name": "a/b"}), "name"),
        ("/apps", json!(["shop"]), "body"),
        ("/apps?force=1", json!({"name": "blog"}), "force"),
        (rules, json!({"rule": short_period}), "limits[0].period_ms"),
        (rules, json!({"rule": null}), "rule"),
        (rules, json!({"rule": rule, "enable": true}), "enable"),
        (rules, json!({"rule": rule, "enabled": "yes"}), "enabled"),
        (rules, json!({"rule": rule, "machines": []}), "machines"),
        (disable, json!({"machine": "web-1"}), "machine"),
        (disable, json!({"machines": null}), "machines"),
        (disable, json!({"machines": []}), "machines"),
        (disable, json!({"machines": {}}), "machines"),
        (disable, json!({"machines": ["nobody"]}), "machines"),
        (disable, json!({"machines": [1]}), "machines[0]"),
        (disable, json!({"machines": {"percent": 0}}), "machines.percent"),
        (disable, json!({"machines": {"label": {}}}), "machines.label"),
        (&format!("{disable}?machine=web-1"), json!({}), "machine"),
    ] {
        let answer = shop.post(path, body.clone()).await;
        assert_eq!(answer.error(), (422, "invalid", field), "{path} {body}");
    }
    let withdraw = shop.delete(&path(&stored, "/canary?machine=")).await;
    assert_eq!(withdraw.error(), (422, "invalid", "machines"));
    let left = shop.get(rules).await.ok();
    assert_eq!((&left["rules"][0]["enabled"], &left["rules"][1]), (&json!(true), &Value::Null));
}

#[tokio::test]
async fn errors_below_the_handlers_have_the_same_shape() {
    let app = TestApp::start().await;
    let post = async |body: String| Answer::to(app.request(Method::POST, "/apps").body(body)).await;
    assert_eq!(post("{".into()).await.error(), (400, "not_json", ""));
    assert_eq!(post(" ".repeat((2 << 20) + 1)).await.error(), (413, "too_large", ""));
    assert_eq!(post(r#"{"name": "no-content-type"}"#.into()).await.status, 201);
    for unknown in ["", "/", "/nothing", "/apps/", "/apps/shop/rules/1/nothing", "/apps/none"] {
        assert_eq!(app.get(unknown).await.error(), (404, "not_found", ""), "{unknown}");
    }
    assert_eq!(app.get("/apps/%ff/rules").await.error(), (400, "bad_path", "app"));
    assert_eq!(app.delete("/apps").await.error(), (405, "method_not_allowed", ""));
}

#[tokio::test]
async fn every_documented_route_needs_the_api_token() {
    let shop = Shop::start().await;
    let url = |path: &str| format!("{}/api/v1{}", shop.url, path.replace("{app}", "shop"));
    let document = Answer::to(client().get(url("/openapi.json"))).await.ok();
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/apps/{app}/rules/{id}/canary/promote"));
    for (path, operations) in paths {
        for method in operations.as_object().unwrap().keys() {
            let request = || client().request(method.to_uppercase().parse().unwrap(), url(path));
            for request in [request(), request().bearer_auth(&shop.agent_token)] {
                let answer = Answer::to(request).await;
                assert_eq!(answer.error(), (401, "unauthorized", ""), "{method} {path}");
            }
        }
    }
    assert_eq!(client().get(format!("{}/healthz", shop.url)).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn every_reference_in_the_openapi_document_resolves() {
    let document = TestApp::start().await.get("/openapi.json").await.ok();
    let source = document.to_string();
    let references: Vec<_> = source.split(r##""$ref":"#"##).skip(1).collect();
    assert!(!references.is_empty());
    for pointer in references.iter().map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

#[tokio::test]
async fn a_behaviour_must_suit_every_rule_that_uses_it() {
    let shop = Shop::start().await;
    let sorry = "/apps/shop/behaviors/sorry";
    let exception = json!({"kind": "exception", "message": "Sorry"});
    let for_the_web = json!({"action": {"kind": "json"}});
    let mut rule = blocking("place");
    rule["action"] = json!({"kind": "behavior", "name": "sorry"});
    let add = async || shop.post("/apps/shop/rules", json!({"rule": rule})).await;

    assert_eq!(add().await.error(), (422, "invalid", "action.name"));
    shop.put(sorry, for_the_web.clone()).await.ok();
    assert_eq!(add().await.error(), (422, "invalid", "action.name"));
    shop.put(sorry, json!({"action": exception})).await.ok();
    let stored = add().await.ok();

    assert_eq!(shop.put(sorry, for_the_web).await.error(), (422, "invalid", "action"));
    assert_eq!(shop.delete(sorry).await.error(), (409, "in_use", ""));
    let listed = json!({"name": "sorry", "action": exception, "used_by": ["orders"],
        "used_by_canaries": [], "etag": text(&shop.get(sorry).await.ok()["etag"])});
    assert_eq!(shop.get("/apps/shop/behaviors").await.ok()["behaviors"], json!([listed]));

    shop.delete(&path(&stored, "")).await.ok();
    shop.delete(sorry).await.ok();
    assert_eq!(shop.get(sorry).await.status, 404);
}

#[tokio::test]
async fn an_app_holds_at_most_16_mib() {
    let shop = Shop::start().await;
    let add = async |number: usize| {
        let mut rule = named(&number.to_string(), blocking("place"));
        rule["action"] = json!({"kind": "value", "value": "x".repeat(65_000)});
        shop.post("/apps/shop/rules", json!({"rule": rule})).await
    };
    for number in 0..257 {
        add(number).await.ok();
    }
    let refused = add(257).await;
    assert_eq!(refused.error(), (422, "invalid", "rule"));
    assert!(text(&refused.json["error"]["message"]).contains("16 MiB"));
}
