//! From the list of apps to a promoted rule in four clicks, with no typing and no scrolling. With
//! `SCREENSHOTS=1`, the flood from many clients also takes the README's pictures.

use fantoccini::Locator;
use serde_json::{Value, json};

use super::{FLOODED, number};
use crate::support::browser::Browser;
use crate::support::visitor::Visitor;
use crate::support::{TestApp, client, wait_for};

const LAPTOP: (u32, u32) = (1366, 657);
const PHONE: (u32, u32) = (375, 553);
const FLOODER: &str = "192.0.2.1";
const NUMBER: &str = "[name='limits[0].threshold']";

fn takes_pictures() -> bool {
    std::env::var_os("SCREENSHOTS").is_some_and(|it| it == "1")
}

/// Saves the page from its top to the end of the element that `css` selects.
async fn picture(browser: &Browser, name: &str, css: &str) {
    let bottom = format!("document.querySelector('{css}').getBoundingClientRect().bottom");
    let height = browser.read(&bottom).await.as_f64().unwrap() as u32 + 14;
    browser.emulate((LAPTOP.0, height)).await;
    browser.read("document.documentElement.style.overflow = 'hidden'").await;
    let path = format!("{}/docs/images/{name}.png", env!("CARGO_MANIFEST_DIR"));
    std::fs::write(path, browser.client.screenshot().await.unwrap()).unwrap();
    browser.emulate(LAPTOP).await;
}

/// Whether the page is at its top, and each element is wholly on the screen with nothing over it.
async fn are_in_view(browser: &Browser, selectors: &[&str]) -> bool {
    let script = "return scrollY === 0 && arguments[0].every(css => {
        const element = document.querySelector(css), box = element?.getBoundingClientRect();
        return box?.height > 0 && box.top >= 0 && box.bottom <= innerHeight
            && box.left >= 0 && box.right <= innerWidth
            && element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
    })";
    browser.client.execute(script, vec![json!(selectors)]).await.is_ok_and(|it| it == true)
}

async fn click_in_view(browser: &Browser, css: &str) {
    wait_for(&format!("{css} in view"), async || {
        are_in_view(browser, &[css]).await.then_some(())?;
        browser.client.find(Locator::Css(css)).await.ok()?.click().await.ok()
    })
    .await;
}

/// Starts a demo, and opens the list of apps once its flood has begun.
async fn paged(clients: u8, screen: (u32, u32)) -> (TestApp, Browser) {
    // Pictures need a calm stretch before the flood.
    let demo = TestApp::demo(if takes_pictures() { 25 } else { 10 }, clients).await;
    let (browser, visitor) = tokio::join!(Browser::log_in(&demo), Visitor::log_in(&demo));
    browser.emulate(screen).await;
    let has_jumped =
        async || visitor.get("/apps/shop/traffic").await.html.contains("jump-offer").then_some(());
    tokio::time::timeout(std::time::Duration::from_secs(90), async {
        while has_jumped().await.is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        }
    })
    .await
    .expect("the Traffic page offers a rule");
    (demo, browser)
}

/// The four clicks. Returns what the preview said of who would be refused.
async fn promote_the_offer(browser: &Browser, offer: &str, pictures: bool) -> String {
    let screen = browser.read("[innerWidth, innerHeight]").await;
    let screen: (u32, u32) = serde_json::from_value(screen).unwrap();
    browser.press("shop").await;
    browser.sees("#jump h2", &format!("{FLOODED} jumped from")).await;
    browser.sees("#jump-offer", offer).await;
    // Shown if the test fails, since the offer depends on the traffic of the moment.
    println!("{}", browser.sees("#jump", "jumped from").await);
    click_in_view(browser, "#jump-offer").await;

    let verdict = browser.sees("#verdict", "of the flood").await;
    browser.sees("#canary.primary", "Push canary to web-").await;
    assert_eq!(browser.read("document.querySelectorAll('main .primary').length").await, 1);
    for screen in [LAPTOP, PHONE, screen] {
        browser.emulate(screen).await;
        let together = ["#sentence", NUMBER, "#verdict", "#canary"];
        assert!(are_in_view(browser, &together).await, "on a screen of {screen:?}");
    }
    if pictures {
        picture(browser, "preview", "#estimate").await;
    }
    click_in_view(browser, "#canary").await;

    browser.sees("#flash", "applied").await;
    if pictures {
        number(browser, ".comparison .hint", |seconds| seconds >= 20.0).await;
        browser.client.refresh().await.unwrap();
        browser.sees(".marks", "pushed a canary").await;
        picture(browser, "rule", "#charts").await;
    }
    click_in_view(browser, ".canary-card .primary").await;
    click_in_view(browser, "#confirm").await;
    browser.sees("#flash", "web-1 applied web-2 applied web-3 applied").await;
    verdict
}

/// Waits until a name's row in a busiest list has at least this share of its calls refused.
async fn is_cut(demo: &TestApp, list: &str, name: &str, share: f64) -> Value {
    wait_for(&format!("{name} to be cut by {share}"), async || {
        let busiest = demo.get("/apps/shop/busiest").await.ok();
        let own = busiest[list].as_array()?.iter().find(|it| it["name"] == name)?.clone();
        (own["refused"].as_f64()? >= own["calls"].as_f64()? * share).then_some(own)
    })
    .await
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn one_client_s_flood_is_cut_in_four_clicks_on_a_phone_and_no_other_client_is_refused() {
    let (demo, browser) = paged(1, PHONE).await;
    let verdict = promote_the_offer(&browser, "Limit this client", false).await;
    assert!(verdict.ends_with("of the flood, and no other client."), "{verdict}");

    let flooder = is_cut(&demo, "clients", FLOODER, 0.9).await;
    assert!(flooder["calls_per_second"].as_f64().unwrap() > 100.0, "{flooder}");
    let log = demo.log();
    let proxy = log.split_once("/coupon?").unwrap().0.rsplit('\'').next().unwrap();
    for n in 0..30 {
        let call = client().get(format!("{proxy}/reviews/{n}"));
        let answer = call.header("x-forwarded-for", format!("198.51.100.{}", n % 3)).send().await;
        assert_ne!(answer.unwrap().status(), 429);
    }
    browser.open("/apps/shop/traffic").await;
    browser.sees("#jump", &format!("{FLOODER} sends")).await;
    browser.sees("#jump", "back at about its earlier level").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_flood_from_many_clients_is_cut_in_four_clicks_and_the_form_says_who_else_loses() {
    let (demo, browser) = paged(250, LAPTOP).await;
    browser.open("/apps/shop/traffic").await;
    browser.sees("#jump", "They come from many clients").await;
    assert!(are_in_view(&browser, &["#jump h2", "#jump-offer"]).await);
    if takes_pictures() {
        number(&browser, "#routes tbody td", |calls| calls > 180.0).await;
        picture(&browser, "traffic", "#busiest").await;
    }
    browser.open("/").await;

    let verdict = promote_the_offer(&browser, "Limit this route", takes_pictures()).await;
    assert!(
        verdict.contains("of everyone else's calls") && verdict.ends_with("clients)."),
        "{verdict}"
    );
    // The route keeps its earlier 6 calls of 200, and a limit may leave a tenth of the rise.
    is_cut(&demo, "routes", FLOODED, 0.87).await;
    browser.open("/apps/shop/traffic").await;
    browser.sees("#jump", "back at about its earlier level").await;
    browser.sees("#jump .warn", "refuses other clients along with the flood").await;
    // The calm shop takes about 65 ms on an idle computer, and the flooded one over a second.
    number(&browser, ".chart-latency b", |ms| ms < 300.0).await;
}
