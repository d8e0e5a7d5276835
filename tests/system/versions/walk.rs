//! The walk over every writing route, with a second editor in between.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use serde_json::json;

use super::routes::{Case, WITHOUT_A_VERSION, Way, cases};
use super::scene::{Scene, form_of};
use crate::pages::import;
use crate::support::agent::Agent;
use crate::support::routes::{in_full, served};
use crate::support::shop::{Shop, blocking, path};
use crate::support::visitor::{Page, Visitor};
use crate::support::{Answer, text};

#[tokio::test]
async fn every_writing_route_does_nothing_once_a_second_editor_has_changed_its_thing() {
    let mut writing = served(&Shop::start().await).await;
    writing.retain(|(method, _)| method != "GET");
    let writing =
        BTreeSet::from_iter(writing.iter().map(|(method, path)| format!("{method} {path}")));
    let exempt = WITHOUT_A_VERSION.iter().flat_map(|(_, routes)| routes.split(", "));
    let listed = BTreeSet::from_iter(cases().iter().map(|it| it.route).chain(exempt).map(in_full));
    let unlisted = Vec::from_iter(writing.symmetric_difference(&listed));
    assert!(unlisted.is_empty(), "routes.rs must list the writing routes: {unlisted:#?}");

    futures_util::stream::iter(cases()).for_each_concurrent(3, walk).await;
}

/// The stale action does nothing. Sent again it works, whatever else has changed since.
async fn walk(case: Case) {
    let (scene, at) = (Scene::start().await, format!("{} after {}", case.route, case.meanwhile));
    match case.way {
        Way::Api(read, pointer, write) => {
            let etag = async || text(scene.call(read).await.pointer(pointer).expect(&at));
            let send = async |etag: &str| {
                let request = scene.request(write, &scene.mine);
                Answer::to(request.header("if-match", format!("\"{etag}\""))).await
            };
            let stale = etag().await;
            scene.call(case.meanwhile).await;
            let told = send(&stale).await;
            assert_eq!(
                (told.status, &told.json["error"]["code"]),
                (412, &json!("stale_version")),
                "{at}"
            );
            assert_eq!(scene.my_changes().await, 0, "{at}");
            let fresh = etag().await;
            scene.bustle().await;
            assert_eq!(send(&fresh).await.status, 200, "{at}");
        }
        Way::Form(url, typed, button) => {
            let (visitor, url) = (Visitor::log_in(&scene.shop).await, scene.fill(url));
            let type_in = |page: &Page| {
                typed.iter().fold(form_of(page), |fields, (name, text)| fields.with(name, text))
            };
            let stale = type_in(&visitor.get(&url).await);
            scene.call(case.meanwhile).await;
            let mut told = visitor.press(&url, &stale, button).await;
            let is_form_again = told.status == 409;
            if !is_form_again {
                told = visitor.follow(told).await;
            }
            assert_eq!(scene.my_changes().await, 0, "{at}");
            told.assert_says("someone ");
            told.assert_says(case.shows);
            if !is_form_again && typed.is_empty() {
                return assert!(case.meanwhile.starts_with("DELETE"), "{at} left its page");
            }
            // A password is never sent back, and the switch's state is a button.
            for (name, text) in typed.iter().filter(|it| !["password", "state"].contains(&it.0)) {
                assert_eq!(form_of(&told).get(name), Some(*text), "{at}");
            }
            scene.bustle().await;
            visitor.press(&action_of(&told).unwrap_or(url), &type_in(&told), button).await;
        }
        Way::Import => {
            let visitor = Visitor::log_in(&scene.shop).await;
            let stale = import::preview(&visitor, &import::file([blocking("mine")]), &[]).await;
            scene.call(case.meanwhile).await;
            let told = import::apply(&visitor, &stale.fields().with("force", "true")).await;
            assert_eq!((told.status, scene.my_changes().await), (409, 0), "{at}");
            told.assert_says(case.shows);
            scene.bustle().await;
            import::apply(&visitor, &told.fields().with("force", "true")).await;
        }
    }
    assert_ne!(scene.my_changes().await, 0, "{at}, sent again");
}

/// Where an editor posts to.
fn action_of(page: &Page) -> Option<String> {
    let tag = page.html.split_once("id=\"editor\"")?.1.split_once('>')?.0;
    Some(tag.split_once("action=\"")?.1.split_once('"')?.0.to_owned())
}

#[tokio::test]
async fn a_rules_version_outlasts_its_pods_and_a_restart() {
    let mut scene = Scene::start().await;
    let etag = scene.call("GET $RULE").await["etag"].take();
    scene.shop.restart().await;
    assert_eq!(scene.call("GET $RULE").await["etag"], etag);

    let pod = Agent::join(&scene.shop, "pod").await;
    let stored = scene.call("GET $RULE").await;
    let pushed = scene.shop.canary(&stored, blocking("tried"), json!(["pod"])).await.ok();
    drop(pod);
    scene.shop.offline("pod").await;
    scene.call("DELETE /apps/shop/machines/pod").await;
    scene.call("DELETE /apps/shop/machines/gone").await;
    let now = scene.shop.get(&path(&stored, "")).await.ok();
    assert_eq!((&now["machines"], &now["etag"]), (&json!({}), &pushed["etag"]));
}

#[tokio::test]
async fn a_version_that_would_be_ignored_is_refused() {
    let scene = Scene::start().await;
    for (call, etag) in [(r#"POST /apps {"name": "new"}"#, "a"), ("POST $RULE/disable", "a, b")] {
        let request = scene.request(call, &scene.mine).header("if-match", etag);
        assert_eq!(Answer::to(request).await.error(), (422, "invalid", "If-Match"));
    }
    let visitor = Visitor::log_in(&scene.shop).await;
    let bare = visitor.post(&scene.fill("$RULE/change?do=disable-all"), &[]).await;
    assert_eq!((bare.status, scene.my_changes().await), (409, 0));
}

#[tokio::test]
async fn a_canary_is_not_promoted_if_its_guard_has_fired_since_the_question() {
    let shop = Shop::start().await;
    let (hit, _quiet) = (Agent::join(&shop, "hit").await, Agent::join(&shop, "quiet").await);
    let (stored, visitor) = (shop.add(blocking("stored")).await, Visitor::log_in(&shop).await);
    let push = json!({"rule": blocking("tried"), "revision": stored["revision"],
        "machines": ["hit", "quiet"], "guard": {"max_refused_percent": 1, "min_calls": 1}});
    let pushed = shop.put(&path(&stored, "/canary"), push).await.ok();
    let url = path(&stored, &format!("/change?do=promote&canary={}", text(&pushed["canary"])));
    let asked = visitor.get(&url).await;
    assert!(hit.refuses("tried"));
    assert_eq!(shop.ending(&pushed, "hit").await, "guard");

    let told = visitor.press(&url, &asked.fields(), "").await;
    told.assert_says("A guard ended its canary on:</b> hit.");
    assert_eq!(shop.get(&path(&stored, "")).await.ok()["revision"], stored["revision"]);
}

#[tokio::test]
async fn a_stale_question_says_who_replaced_the_canary_or_the_rule() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    let (stored, visitor) = (shop.add(blocking("stored")).await, Visitor::log_in(&shop).await);
    let pushed = shop.canary(&stored, blocking("tried"), json!(["web-1"])).await.ok();
    let url = path(&stored, &format!("/change?do=promote&canary={}", text(&pushed["canary"])));
    let asked = visitor.get(&url).await;
    shop.canary(&stored, blocking("edited"), json!(["web-1"])).await.ok();
    let told = visitor.follow(visitor.press(&url, &asked.fields(), "").await).await;
    told.assert_says("already ended. What runs now is another, by admin-token.");

    let url = path(&stored, "/change?do=disable-all");
    let asked = visitor.get(&url).await;
    shop.submit(&stored, blocking("other")).await.ok();
    visitor.press(&url, &asked.fields(), "").await.assert_says("Stored now, by admin-token:");
}
