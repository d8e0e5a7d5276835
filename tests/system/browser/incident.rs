//! Incidents in `tidegate demo`, handled from Chromium.

mod floods;
mod overload;

use serde_json::{Value, json};

use crate::support::browser::Browser;
use crate::support::{TestApp, client, wait_for};

const FLOODED: &str = "GET /reviews/{id}";
const GREEDY: &str = "203.0.113.66";

/// Waits until the first number in the element that `css` selects satisfies `holds`.
async fn number(browser: &Browser, css: &str, holds: impl Fn(f64) -> bool) -> f64 {
    let script = format!(
        "parseFloat(document.querySelector('{css}')?.innerText.replaceAll(',', '').match(/[\\d.]+/))"
    );
    wait_for(&format!("the right number in {css}"), async || {
        browser.read(&script).await.as_f64().filter(|number| holds(*number))
    })
    .await
}

/// Clicks "Limit…" beside a busy name. Rows move as they are ranked, so this does not aim a pointer.
async fn limit(browser: &Browser, name: &str) {
    let link = format!("document.querySelector('a[aria-label=\"Limit {name}\"]')");
    browser.read(&format!("{link}.click()")).await;
    browser.sees("h1", "New rule").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_flood_is_found_previewed_tried_on_a_third_of_the_machines_promoted_and_rolled_back() {
    let demo = TestApp::demo(3, 250).await;
    let browser = Browser::log_in(&demo).await;

    browser.press("shop").await;
    browser.open("/apps/shop/traffic").await;
    browser.sees("#routes", "GET /search").await;
    browser.sees(".chart-calls", "Admitted").await;
    browser.read("document.querySelector('canvas').dataset.first = true").await;
    browser.sees("#routes tbody tr:first-child", FLOODED).await;
    number(&browser, ".chart-latency b", |ms| ms > 150.0).await;
    number(&browser, ".chart-errors b", |percent| percent > 5.0).await;
    let survived = browser.read("document.querySelector('canvas').dataset.first").await;
    assert_eq!(survived, json!("true"), "the page's refresh must leave its charts alone");

    limit(&browser, FLOODED).await;
    browser.fill("Period", "1 s").await;
    browser.sees("#sentence", &format!("{FLOODED} a second on each machine")).await;
    browser.fill("Name", "reviews").await;
    browser.fill("Calls allowed", "5000").await;
    browser.sees("#verdict", "Would have refused nothing").await;
    browser.fill("Calls allowed", "10").await;
    browser.sees("#estimate", "Your limit 10/s").await;
    number(&browser, "#verdict", |percent| (50.0..95.0).contains(&percent)).await;
    browser.choose("Choose machines", "By label or percentage").await;
    browser.fill("Percentage", "33").await;
    browser.sees("#meaning", "That means 1 machine").await;
    browser.press("Push canary").await;
    browser.sees("#flash", "web-1 applied").await;

    browser.sees(".comparison", "The rest do not run this rule").await;
    number(&browser, ".comparison .hint", |seconds| seconds >= 3.0).await;
    let cell =
        |row, column| format!(".comparison tbody tr:nth-child({row}) td:nth-child({column})");
    let (refused, latency, canary, rest) = (1, 3, 2, 3);
    let usual = number(&browser, &cell(refused, rest), |_| true).await;
    number(&browser, &cell(refused, canary), |percent| percent > usual + 20.0).await;
    let slow = number(&browser, &cell(latency, rest), |ms| ms > 150.0).await;
    number(&browser, &cell(latency, canary), |ms| ms < slow - 100.0).await;
    browser.sees(".chart-rate", "Canary's limit 10/s").await;
    browser.client.refresh().await.unwrap();
    browser.sees(".marks", "pushed a canary").await;
    number(&browser, ".chart-errors b", |percent| percent == 0.0).await;

    browser.press("Promote to all…").await;
    browser.press("Promote to all machines").await;
    browser.sees("#flash", "web-1 applied web-2 applied web-3 applied").await;
    browser.sees(".chart-rate", "Limit 10/s").await;
    number(&browser, ".chart-calls b", |admitted| admitted > 20.0).await;
    number(&browser, ".chart-errors b", |percent| percent == 0.0).await;

    // The next change goes too far, and shuts shoppers out as well.
    browser.press("Edit or canary").await;
    browser.fill("Calls allowed", "0").await;
    browser.sees("#verdict", "100%").await;
    browser.press("Submit").await;
    browser.sees("#flash", "Submitted").await;
    number(&browser, ".chart-calls b", |admitted| admitted == 0.0).await;
    browser.press("Roll back to this…").await;
    browser.press("Roll back on all machines").await;
    browser.sees("#flash", "web-1 applied web-2 applied web-3 applied").await;
    browser.sees("#sentence", "Allow 10 ").await;
    browser.sees(".marks", "admin rolled back the rule “reviews”").await;
    number(&browser, ".chart-calls b", |admitted| admitted > 10.0).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_payments_breaker_recovers_in_phases_and_the_greedy_client_alone_is_limited() {
    let demo = TestApp::demo(3_600, 250).await;
    let browser = Browser::log_in(&demo).await;

    browser.press("shop").await;
    browser.press("payments").await;
    // A busy machine may miss a short state, but the outage comes round again.
    let states = "[...document.querySelectorAll('[id^=machine-] .badge')].map(it => it.innerText)";
    for state in ["breaker open", "phase 1 of 3", "phase 2 of 3", "phase 3 of 3", "breaker closed"]
    {
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(120);
        while !browser.read(states).await.to_string().contains(state) {
            assert!(std::time::Instant::now() < deadline, "never saw {state:?}");
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }

    browser.open("/apps/shop/traffic").await;
    browser.sees("#clients tbody tr:first-child", GREEDY).await;
    limit(&browser, GREEDY).await;
    browser.fill("Calls allowed", "2").await;
    browser.sees("#estimate", "Your limit 2/s").await;
    number(&browser, "#verdict", |percent| percent > 70.0).await;
    browser.press("Submit and enable").await;
    browser.sees("#flash", "web-1 applied web-2 applied web-3 applied").await;

    let log = demo.log();
    let proxy = log.split_once("/coupon?").unwrap().0.rsplit('\'').next().unwrap();
    let refused = async |ip: &str| {
        let mut refused = 0;
        for _ in 0..10 {
            let search = client().get(format!("{proxy}/search")).header("x-forwarded-for", ip);
            refused += usize::from(search.send().await.unwrap().status() == 429);
        }
        refused
    };
    assert!(refused(GREEDY).await >= 5);
    assert_eq!(refused("198.51.100.200").await, 0);

    browser.open("/apps/shop/traffic").await;
    number(&browser, "#clients tbody td:nth-child(3)", |percent| percent > 50.0).await;
    browser.open("/apps/shop/explain").await;
    browser.fill("Path and query", "/search?q=boots").await;
    browser.fill("Client address", "198.51.100.200").await;
    browser.press("Test the call").await;
    browser.sees("#misses li", &format!("limit-{GREEDY} It applies only where")).await;
    let unlabelled = "[...document.querySelectorAll('input, select, textarea')]
        .filter(input => input.labels?.length !== 1).map(input => input.name)";
    assert_eq!(browser.read(unlabelled).await, Value::Array(Vec::new()));
}
