//! Pages that update by themselves stay true, and move nothing that the user is aiming at.

use std::time::Duration;

use fantoccini::Locator;
use fantoccini::actions::{InputSource, MouseActions, PointerAction, TouchActions};
use serde_json::json;
use tidegate_shared::protocol::{Busy, Stats, ToConsole};
use tokio::sync::watch;

use crate::support::agent::Agent;
use crate::support::browser::Browser;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::wait_for;

const ROUTES: &str =
    "[...document.querySelectorAll('#routes tbody th')].map(it => it.innerText.trim())";

async fn point_at(browser: &Browser, css: &str, by_touch: bool) {
    let element = browser.client.find(Locator::Css(css)).await.unwrap();
    let to = PointerAction::MoveToElement { element, duration: None, x: 0.0, y: 0.0 };
    let done = if by_touch {
        let finger = TouchActions::new("finger".into()).then(to);
        let tap =
            finger.then(PointerAction::Down { button: 0 }).then(PointerAction::Up { button: 0 });
        browser.client.perform_actions(tap).await
    } else {
        browser.client.perform_actions(MouseActions::new("mouse".into()).then(to)).await
    };
    done.unwrap();
}

/// Where an element is in the window. A page scrolls by whole pixels, so less than one is no move.
#[derive(Debug, Clone, Copy)]
struct Place([f64; 2]);

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).all(|(own, other)| (own - other).abs() < 1.0)
    }
}

async fn place(browser: &Browser, css: &str) -> Place {
    let edges = format!("document.querySelector({css:?}).getBoundingClientRect()");
    Place(serde_json::from_value(browser.read(&format!("[{edges}.x, {edges}.y]")).await).unwrap())
}

/// A machine that reports, each second, the routes and calls that it was last given.
async fn machine_with_routes(shop: &Shop) -> watch::Sender<Vec<(String, u64)>> {
    let mut agent = Scripted::join(shop, hello("web-1", "1")).await;
    let (routes, latest) = watch::channel(Vec::new());
    tokio::spawn(async move {
        let mut seconds = tokio::time::interval(Duration::from_secs(1));
        while latest.has_changed().is_ok() {
            let busy = |(name, calls)| Busy { name, calls, ..Busy::default() };
            let mut stats = Stats::default();
            stats.routes.extend(latest.borrow().iter().cloned().map(busy));
            stats.calls.admitted = stats.routes.iter().map(|it| it.calls).sum();
            agent.send(ToConsole::Stats(stats.into())).await;
            seconds.tick().await;
        }
    });
    routes
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_busiest_rows_keep_their_places_under_the_pointer_the_focus_and_a_finger() {
    let shop = Shop::start().await;
    let browser = Browser::log_in(&shop).await;
    let routes = machine_with_routes(&shop).await;
    let mut reported = vec![("GET /a".to_owned(), 2), ("GET /b".to_owned(), 1)];
    routes.send_replace(reported.clone());
    let (row, link) = ("[title='GET /b']", "[aria-label='Limit GET /b']");
    for (way, calls) in [("pointer", 100), ("focus", 10_000), ("finger", 1_000_000)] {
        browser.open("/apps/shop/traffic").await;
        browser.sees("#routes", "GET /b").await;
        match way {
            "focus" => {
                drop(browser.read(&format!("document.querySelector({link:?}).focus()")).await)
            }
            _ => point_at(&browser, row, way == "finger").await,
        }
        let (before, mut order) = (place(&browser, link).await, browser.read(ROUTES).await);
        let flood = format!("GET /{way}");
        reported.push((flood.clone(), calls));
        routes.send_replace(reported.clone());
        browser.sees("[data-steady=rows]", "Rows keep their places").await;
        order.as_array_mut().unwrap().push(flood.as_str().into());
        assert_eq!(
            (place(&browser, link).await, browser.read(ROUTES).await),
            (before, order),
            "{way}"
        );

        browser.read("document.activeElement.blur()").await;
        point_at(&browser, ".brand", false).await;
        browser.sees("#routes tbody tr:first-child", &flood).await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_row_stays_put_while_rows_and_banners_above_it_come_and_go() {
    let shop = Shop::start().await;
    let first =
        shop.post("/apps/shop/rules", json!({"rule": named("b", blocking("b"))})).await.ok();
    let aimed = shop.add(named("c", blocking("c"))).await;
    shop.put("/apps/shop/switch", json!({"state": "monitor"})).await.ok();
    let (browser, link) = (Browser::log_in(&shop).await, format!("[href='{}']", path(&aimed, "")));
    browser.open("/apps/shop").await;
    point_at(&browser, &link, false).await;
    let before = place(&browser, &link).await;

    shop.add(named("a", blocking("a"))).await;
    shop.delete(&path(&first, "")).await.ok();
    browser.sees("tr.gone", "Orders.b").await;
    assert_eq!(place(&browser, &link).await, before);
    for (state, words) in [("on", "rules on"), ("off", "rules off")] {
        shop.put("/apps/shop/switch", json!({"state": state})).await.ok();
        browser.sees("#switch-state", words).await;
        assert_eq!(place(&browser, &link).await, before, "{state}");
    }

    shop.put("/apps/shop/switch", json!({"state": "on"})).await.ok();
    browser.open("/apps/shop").await;
    point_at(&browser, &link, false).await;
    let before = place(&browser, &link).await;
    shop.put("/apps/shop/switch", json!({"state": "off"})).await.ok();
    browser.sees("[data-steady=above]", "Something new is above").await;
    assert_eq!(place(&browser, &link).await, before);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_question_and_an_error_page_show_the_switch_as_it_is_now() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let browser = Browser::log_in(&shop).await;
    let pages = [path(&stored, "/change?do=disable-all"), "/apps/shop/rules/nothing".to_owned()];
    for (page, state) in pages.iter().zip(["off", "on"]) {
        browser.open(page).await;
        shop.put("/apps/shop/switch", json!({"state": state})).await.ok();
        browser.sees("#switch-state", &format!("rules {state}")).await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_open_tester_follows_the_traffic_and_the_switch_for_the_call_that_was_tested() {
    let shop = Shop::start().await;
    shop.add(blocking("place")).await;
    let (agent, browser) = (Agent::join(&shop, "web-1").await, Browser::log_in(&shop).await);
    browser.open("/apps/shop/explain").await;
    browser.press("Method call").await;
    browser.fill("Interface", "Orders").await;
    browser.fill("Method", "place").await;
    browser.press("Test the call").await;
    browser.sees("#matches", "1 rule matches").await;
    browser.fill("Method", "half-typed").await;
    wait_for("the match to refuse", async || {
        assert!(agent.refuses("place"));
        let result = browser.sees("#matches", "1 rule matches").await;
        result.contains("refusing now").then_some(())
    })
    .await;

    shop.put("/apps/shop/switch", json!({"state": "off"})).await.ok();
    browser.sees("#switch-state", "rules off").await;
    browser.sees("#misses", "The app is switched off. It would match otherwise.").await;
    assert_eq!(browser.read("document.getElementById('method').value").await, "half-typed");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_long_app_name_pushes_nothing_off_a_phone() {
    let (shop, name) = (Shop::start().await, "w".repeat(64));
    shop.add_app(&name).await;
    let browser = Browser::log_in(&shop).await;
    browser.emulate_phone().await;
    for page in ["/", "/apps/NAME", "/apps/NAME/remove", "/apps/NAME/switch", "/users"] {
        browser.open(&page.replace("NAME", &name)).await;
        let right_edges = "[...document.querySelectorAll('button, .button')]
            .map(button => button.getBoundingClientRect().right)";
        let widest = browser.read(&format!("Math.max(...{right_edges})")).await;
        assert!(widest.as_f64().unwrap() <= 375.0, "{page}: {widest}");
    }
}
