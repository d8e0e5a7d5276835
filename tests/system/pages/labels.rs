//! Label settings on the pages.

use serde_json::json;

use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, in_zone, path, zone_setting};
use crate::support::visitor::{Page, Visitor};

/// The address of the first link that holds `part`.
fn link(page: &Page, part: &str) -> String {
    let mut links = page.html.split("href=\"").filter_map(|rest| rest.split('"').next());
    links.find(|link| link.contains(part)).expect(part).replace("&#38;", "&")
}

#[tokio::test]
async fn a_label_setting_is_made_shown_cleared_and_brought_back_from_the_history() {
    let shop = Shop::start().await;
    let (stored, visitor) = (shop.add(blocking("place")).await, Visitor::log_in(&shop).await);
    visitor.get(&path(&stored, "")).await.assert_says("Choose by label");
    let disable = path(&stored, "/change?do=disable-selected&labels=zone%3D%3Cb%3E&percent=");
    let asked = visitor.get(&disable).await;
    asked.assert_says("Disable “orders” where zone=<b>?");
    asked.assert_says("No machine has these labels now.");
    visitor.follow(visitor.confirm(&disable).await).await;

    let pod = Agent::join_in(&shop, "pod", "<b>").await;
    assert!(!pod.refuses("place"));
    let page = visitor.get(&path(&stored, "")).await;
    for words in ["enabled except where zone=<b>", "decides for 1 online machine", "Enable on all"]
    {
        page.assert_says(words);
    }
    assert!(!page.html.contains("zone=<b>"));
    let clear = link(&page, "clear-labels");
    visitor.get(&clear).await.assert_says("Touches 1 machine");
    visitor.follow(visitor.confirm(&clear).await).await.assert_says("Cleared the setting");
    assert!(pod.refuses("place"));

    let history = visitor.get("/apps/shop/history").await;
    history.assert_says("cleared settings of the rule");
    history.assert_says("disabled where zone=<b>");
    visitor.follow(visitor.confirm(&link(&history, "/undo")).await).await;
    let now = shop.get(&path(&stored, "")).await.ok();
    assert_eq!(now["label_settings"], json!([zone_setting("<b>", false)]));
    assert!(!pod.refuses("place"));
}

#[tokio::test]
async fn the_form_of_a_disabled_rule_says_that_enabling_it_clears_its_label_settings() {
    let shop = Shop::start().await;
    let stored = shop.post("/apps/shop/rules", json!({"rule": blocking("place")})).await.ok();
    shop.post(&path(&stored, "/disable"), in_zone("b")).await.ok();
    let form = Visitor::log_in(&shop).await.get(&path(&stored, "/edit")).await;
    form.assert_says("Enabling it here clears its label settings");
}

#[tokio::test]
async fn undoing_a_promotion_leaves_a_label_setting_in_force() {
    let shop = Shop::start().await;
    let stored = shop.post("/apps/shop/rules", json!({"rule": blocking("stored")})).await.ok();
    let (pod, visitor) = (Agent::join_in(&shop, "pod", "a").await, Visitor::log_in(&shop).await);
    shop.post(&path(&stored, "/enable"), in_zone("a")).await.ok();
    shop.canary(&stored, blocking("canary"), json!(["pod"])).await.ok();
    let body = json!({"revision": stored["revision"]});
    shop.post(&path(&stored, "/canary/promote"), body).await.ok();

    let history = visitor.get("/apps/shop/history").await;
    assert!(!history.html.contains("disable-all"));
    visitor.follow(visitor.confirm(&link(&history, "/undo")).await).await;
    assert!(pod.refuses("stored"));
}

#[tokio::test]
async fn the_pages_say_what_beats_a_label_setting_and_what_clears_it() {
    let shop = Shop::start().await;
    let (stored, visitor) = (shop.add(blocking("place")).await, Visitor::log_in(&shop).await);
    let _pod = Agent::join_in(&shop, "pod", "b").await;
    shop.post(&path(&stored, "/enable"), json!({"machines": ["pod"]})).await.ok();
    let disable = path(&stored, "/change?do=disable-selected&labels=zone%3Db");
    let page = visitor.follow(visitor.confirm(&disable).await).await;
    page.assert_says("where zone=b, but not on pod");
    page.assert_says("enabled, with exceptions by label and machine");

    let enable = path(&stored, "/change?do=enable-all");
    visitor.get(&enable).await.assert_says("These label settings go: disabled where zone=b.");
    visitor.follow(visitor.confirm(&enable).await).await;
    visitor.get("/apps/shop/history").await.assert_says("<del>disabled where zone=b</del>");
    let late = visitor.post(&link(&page, "clear-labels"), &[]).await;
    visitor.follow(late).await.assert_says("That label setting has already been cleared.");
}
