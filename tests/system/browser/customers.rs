//! Support answers one customer, from a 429 to a reset.

use fantoccini::Locator;
use serde_json::{Value, json};

use crate::support::accounts::add_user;
use crate::support::browser::Browser;
use crate::support::shop::{Shop, path};
use crate::support::sidecar::{self, Sidecar};
use crate::support::{PASSWORD, client};

const ANN: &str = "key-of-ann-7f3a";
const BOB: &str = "key-of-bob-91c2";

fn plan(scope: &str) -> Value {
    json!({"name": "Free plan", "type": "web", "targets": [{"path": "/api/**"}],
        "limits": [{"kind": "rate", "threshold": 4, "calendar": "month", "scope": scope,
                    "per": {"key": "header.x-api-key"}}]})
}

async fn deploy(shop: &Shop, name: &str) -> Sidecar {
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), name).await;
    command.args(["--cluster-timeout-ms", "5000"]);
    let sidecar = Sidecar::start(&mut command, &shop.dir().join(format!("{name}.log"))).await;
    shop.in_sync(name).await;
    sidecar
}

/// The reference of the refusal, if the call is refused.
async fn refusal(sidecar: &Sidecar, key: &str) -> Option<String> {
    let call = client().get(format!("{}/api/orders", sidecar.url)).header("x-api-key", key);
    let answer = call.send().await.unwrap();
    let reference = answer.headers().get("x-tidegate-ref").map(|it| it.to_str().unwrap().into());
    assert_eq!(answer.status(), if reference.is_some() { 429 } else { 200 });
    reference
}

async fn log_in_as_support(shop: &Shop) -> Browser {
    add_user(shop, "sam", "support", &json!(["shop"])).await;
    let browser = Browser::log_in(shop).await;
    click(&browser, Locator::Css(".account button")).await;
    browser.fill("User name", "sam").await;
    browser.fill("Password", PASSWORD).await;
    browser.press("Log in").await;
    browser.sees(".account", "sam").await;
    browser
}

async fn click(browser: &Browser, what: Locator<'_>) {
    browser.client.wait().for_element(what).await.unwrap().click().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn support_pastes_a_reference_after_a_restart_and_a_redeploy_and_resets_the_months_quota() {
    let mut shop = Shop::start().await;
    shop.add(plan("cluster")).await;
    let mut old = [deploy(&shop, "old-1").await, deploy(&shop, "old-2").await];
    for sidecar in old.iter().cycle().take(4) {
        assert_eq!([refusal(sidecar, ANN).await, refusal(sidecar, BOB).await], [None, None]);
    }
    let reference = refusal(&old[0], ANN).await.unwrap();
    assert!(refusal(&old[1], BOB).await.is_some());

    for sidecar in &mut old {
        sidecar.terminate().await;
    }
    shop.terminate().await;
    shop.restart().await;
    let fleet = [deploy(&shop, "new-1").await, deploy(&shop, "new-2").await];
    assert!(refusal(&fleet[0], ANN).await.is_some());

    let browser = log_in_as_support(&shop).await;
    browser.open("/apps/shop").await;
    click(&browser, Locator::LinkText("Refusals")).await;
    browser.fill("Reference", &reference).await;
    browser.press("Search").await;
    let usage = browser.sees("#usage", "4 of 4").await;
    assert!(usage.contains("used up") && usage.contains("-01 00:00:00 UTC"), "{usage}");
    let why = browser.sees("#refusals", "Free plan").await;
    assert!(why.contains("month") && why.contains("old-1"), "{why}");

    browser.press("Reset…").await;
    browser.sees("#touched", "new-2").await;
    browser.press("Reset on all machines").await;
    browser.sees("#flash", "new-1 applied new-2 applied").await;
    browser.sees("#usage", "0 of 4").await;
    for sidecar in &fleet {
        assert_eq!(refusal(sidecar, ANN).await, None);
        assert!(refusal(sidecar, BOB).await.is_some());
    }
    browser.open("/apps/shop/history").await;
    browser.sees("#events", "sam reset one customer under the rule Free plan").await;
    assert_eq!(shop.files_holding(ANN), [""; 0]);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_typed_value_outlasts_the_rule_pages_updates_and_reaches_no_address_or_title() {
    let shop = Shop::start().await;
    let (stored, sidecar) = (shop.add(plan("machine")).await, deploy(&shop, "web-1").await);
    let browser = log_in_as_support(&shop).await;
    browser.open(&path(&stored, "")).await;
    browser.fill("Customer’s header.x-api-key", ANN).await;
    click(&browser, Locator::Css("h1")).await;
    while refusal(&sidecar, ANN).await.is_none() {}
    browser.sees(".meter.refused, .meter.zero", "1 in all").await;

    for (button, css, words) in [
        ("Look up", "#usage", "4 of 4"),
        ("Reset…", "main", ANN),
        ("Reset on all machines", "#usage", "0 of 4"),
    ] {
        browser.press(button).await;
        browser.sees(css, words).await;
        let place = browser.read("location.href + document.title + document.cookie").await;
        assert!(!place.to_string().contains(ANN), "{place}");
    }
    assert_eq!(refusal(&sidecar, ANN).await, None);
}
