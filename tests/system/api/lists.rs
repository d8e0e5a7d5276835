//! Search and paging.

use serde_json::{Value, json};

use crate::support::browser::Browser;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::visitor::{Page, Visitor};

/// Sixty rules and sixty online machines, each numbered from 00. Every tenth machine is in the east.
async fn crowded_shop() -> (Shop, Value) {
    let (shop, mut stored) = (Shop::start().await, Value::Null);
    for number in (0..60).rev() {
        stored = shop.add(named(&format!("rule-{number:02}"), blocking("place"))).await;
    }
    for number in 0..60 {
        let mut hello = hello(&format!("web-{number:02}"), "1");
        hello.labels.extend((number % 10 == 0).then(|| ("zone".to_owned(), "east".to_owned())));
        let mut agent = Scripted::open(&shop, "shop", &shop.agent_token).await.unwrap();
        agent.send(tidegate_shared::protocol::ToConsole::Hello(hello)).await;
        agent.apply().await;
        tokio::spawn(async move { agent.stall().await });
    }
    (shop, stored)
}

/// How many rows or items have an id with this start.
fn rows(page: &Page, kind: &str) -> usize {
    ["tr", "li"].iter().map(|tag| page.html.matches(&format!("<{tag} id=\"{kind}-")).count()).sum()
}

#[tokio::test]
async fn every_list_is_searched_and_paged() {
    let (shop, mut stored) = crowded_shop().await;
    for number in 0..60 {
        shop.add_app(&format!("app-{number:02}")).await;
        let behavior = format!("/apps/app-00/behaviors/busy-{number:02}");
        shop.put(&behavior, json!({"action": {"kind": "json"}})).await.ok();
    }
    let (visitor, rule) = (Visitor::log_in(&shop).await, path(&stored, "?machines_"));
    for (list, kind, first, last, search, found) in [
        ("/?", "app", 50, 11, "APP-1", 10),
        ("/apps/shop?", "rule", 50, 10, "rule-5+enabled+orders", 10),
        ("/apps/shop/machines?", "machine", 50, 10, "zone%3Deast", 6),
        ("/apps/app-00/behaviors?", "behavior", 50, 10, "busy-07", 1),
        (&rule, "machine", 25, 10, "east+web-1", 1),
    ] {
        let get = async |query: &str| visitor.get(&format!("{list}{query}")).await;
        assert_eq!(rows(&get("page=no").await, kind), first, "{list}");
        assert_eq!(rows(&get(&format!("page={}", usize::MAX)).await, kind), last, "{list}");
        assert_eq!(rows(&get(&format!("q={search}")).await, kind), found, "{list}");
        let none = get("q=%22%3E%3Cblink%3E").await;
        none.assert_says("matches “\"><blink>”");
        assert!(rows(&none, kind) == 0 && !none.html.contains("<blink"), "{list}");
    }

    // More than the API lists, in an app whose writes wait for no machine.
    stored = shop.post("/apps/app-00/rules", json!({"rule": blocking("first")})).await.ok();
    let rule = path(&stored, "").replace("/shop/", "/app-00/");
    for number in 0..104 {
        let body = json!({"rule": blocking(&format!("m{number}")), "revision": stored["revision"]});
        stored = shop.put(&rule, body).await.ok();
    }
    let page = visitor.get(&format!("{rule}?revisions_page=10")).await;
    page.assert_says("91–100 of 105 revisions");
    assert_eq!(page.html.matches("What changed").count(), 10);
    assert_eq!(rows(&visitor.get(&format!("{rule}?revisions_q=first")).await, "revision"), 1);
}

#[tokio::test]
async fn the_api_lists_everything_unless_asked_for_less() {
    let (shop, _) = crowded_shop().await;
    for (list, stem) in [("rules", "rule"), ("machines", "web")] {
        let get = async |query: &str| shop.get(&format!("/apps/shop/{list}?{query}")).await;
        assert_eq!(get("").await.ok()[list].as_array().unwrap().len(), 60);
        let some = get(&format!("q={stem}-2&offset=8&limit=1")).await.ok();
        assert_eq!((some[list].as_array().unwrap().len(), &some["total"]), (1, &json!(10)));
        assert_eq!(some[list][0]["name"], format!("{stem}-28"));
        assert_eq!(get("offset=60").await.ok()[list], json!([]));
        for (query, field) in [("limit=-1", "limit"), ("q=a&q=b", "q"), ("page=2", "page")] {
            assert_eq!(get(query).await.error(), (422, "invalid", field));
        }
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_page_a_search_and_a_choice_of_machines_survive_the_live_refresh() {
    let (shop, stored) = crowded_shop().await;
    let browser = Browser::log_in(&shop).await;
    browser.open(&path(&stored, "")).await;
    browser.fill("Search machines", "web-\u{e007}").await;
    browser.sees("#machines_pager", "matching “web-”").await;
    browser.press("Next").await;
    browser.sees("#machines_pager", "26–50 of 60 machines").await;
    browser.press("web-30").await;
    browser.fill("Search machines", "half typed").await;
    let _newcomer = Scripted::join(&shop, hello("web-60", "1")).await;
    browser.sees("#machines_pager", "26–50 of 61 machines matching").await;
    assert_eq!(browser.read("document.getElementById('machines_q').value").await, "half typed");
    browser.press("Disable…").await;
    browser.sees("#touched", "web-30").await;

    browser.open(&path(&stored, "/edit")).await;
    browser.sees("#meaning", "1 machine ticked web-00").await;
    browser.press("web-00").await;
    for machine in ["web-58", "web-03"] {
        browser.fill("Find machines", machine).await;
        browser.press(machine).await;
        browser.sees("#meaning", machine).await;
    }
    browser.sees("#meaning", "2 machines ticked web-03, web-58").await;
    browser.fill("Choose machines", "By label").await;
    browser.fill("Labels", "zone=east").await;
    browser.fill("Percentage", "33").await;
    browser.sees("#meaning", "That means 2 machines web-00, web-10").await;
    browser.press("Push canary to 2 machines").await;
    browser.sees("#flash", "web-10").await;
}
