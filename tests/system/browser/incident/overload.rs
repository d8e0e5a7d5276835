//! One click on the adaptive starter keeps the demo's checkout working.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::browser::Browser;
use crate::support::{TestApp, text, wait_for};

/// Waits until checkouts have worked for longer than the page looks back.
async fn checkouts_keep_working(browser: &Browser) {
    let script = "document.querySelector('#checkouts')?.innerText ?? ''";
    let (began, mut good_since) = (Instant::now(), Instant::now());
    while good_since.elapsed() < Duration::from_secs(5) {
        let card = text(&browser.read(script).await);
        assert!(began.elapsed() < Duration::from_secs(90), "checkouts still fail: {card}");
        if !card.contains("working") {
            good_since = Instant::now();
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// Waits until the banner has a level to compare with, in which a slow start weighs little.
async fn calm_level(demo: &TestApp) {
    wait_for("a calm level", async || {
        let stats = demo.get("/apps/shop/stats").await.ok();
        let (mut calls, mut milliseconds) = (0.0, 0.0);
        for step in stats["series"].as_array()? {
            let [admitted, latency] =
                ["admitted", "latency_ms"].map(|name| step[name].as_f64().unwrap_or_default());
            calls += admitted;
            milliseconds += admitted * latency;
        }
        (calls >= 900.0 && (1.0..400.0).contains(&(milliseconds / calls))).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn one_click_keeps_checkout_working_through_a_loss_of_capacity_and_a_flood() {
    let demo = TestApp::demo(3_600, 250).await;
    let (browser, shop) = (Browser::log_in(&demo).await, demo.shop_page().await);
    calm_level(&demo).await;
    browser.client.goto(&shop).await.unwrap();
    browser.sees("#checkouts", "working").await;

    browser.press("Take half away").await;
    browser.sees("#checkouts", "failing").await;

    browser.open("/apps/shop/traffic").await;
    browser.sees("#jump", "may have lost capacity").await;
    browser.sees("#slowdown-rule", "/checkout").await;
    browser.press("Turn on for all machines").await;
    browser.sees("#flash", "web-1 applied web-2 applied web-3 applied").await;

    browser.client.goto(&shop).await.unwrap();
    browser.sees("#workers", "6 of 12").await;
    checkouts_keep_working(&browser).await;
    browser.press("Bring them back").await;
    browser.sees("#workers", "12 of 12").await;
    browser.press("Start the flood").await;
    browser.sees("#flood", "running").await;
    // By the time that the console sees the flood, it would have filled the queues.
    browser.open("/apps/shop/traffic").await;
    browser.sees("#jump h2", "jumped from").await;
    assert_eq!(browser.read("document.querySelector('#slowdown') === null").await, true);
    browser.client.goto(&shop).await.unwrap();
    checkouts_keep_working(&browser).await;

    // It was the rule that kept them working through the flood.
    let rules = demo.get("/apps/shop/rules").await.ok();
    let rules = rules["rules"].as_array().unwrap();
    let id = text(&rules.iter().find(|it| it["rule"]["name"] == "stay-up").unwrap()["id"]);
    demo.post(&format!("/apps/shop/rules/{id}/disable"), json!({})).await.ok();
    browser.sees("#checkouts", "failing").await;
}
