//! What was typed or ticked outlasts Back, a reload, an outage and the end of a session.

use serde_json::json;

use crate::support::browser::Browser;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, path};

const ENTER: char = '\u{e007}';

async fn write_a_rule(browser: &Browser) {
    browser.open("/apps/shop/rules/new").await;
    browser.fill("Name", "checkout").await;
    browser.fill("Path", "/kq7zxwlp").await;
    browser.fill("Calls allowed", "31").await;
    browser.sees("#sentence", "Allow 31 requests to /kq7zxwlp").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn back_and_reload_bring_back_a_rule_a_tests_result_and_an_imports_preview() {
    let shop = Shop::start().await;
    let browser = Browser::log_in(&shop).await;
    let leave_and_return = async |css: &str, words: &str| {
        browser.sees(css, words).await;
        browser.open("/apps/shop/machines").await;
        browser.client.back().await.unwrap();
        browser.sees(css, words).await;
        browser.client.refresh().await.unwrap();
        browser.sees(css, words).await;
    };

    write_a_rule(&browser).await;
    leave_and_return("#sentence", "Allow 31 requests to /kq7zxwlp").await;
    browser.fill("Period", "often").await;
    let typed_at = browser.read("location.href").await;
    browser.press("Submit").await;
    browser.sees("#faults", "“Period”").await;
    // A redraw can reach the console after the submit that followed it.
    let late =
        format!("fetch({typed_at}, {{method: 'POST', body: 'do=refresh'}}).then(it => it.ok)");
    assert_eq!(browser.read(&late).await, true);
    leave_and_return("#faults", "“Period”").await;
    assert_eq!(shop.files_holding("kq7zxwlp"), [""; 0]);

    browser.open("/apps/shop/explain").await;
    for uri in ["/first", "/second"] {
        browser.fill("Path and query", uri).await;
        browser.press("Test the call").await;
        browser.sees(&format!("main:has(#uri[value='{uri}'])"), "No rule matches").await;
    }
    leave_and_return("main:has(#uri[value='/second'])", "No rule matches").await;
    browser.client.back().await.unwrap();
    browser.sees("main:has(#uri[value='/first'])", "No rule matches").await;

    let file = json!({"version": 1, "rules": [{"enabled": true, "rule": blocking("place")}]});
    browser.open("/apps/shop/import").await;
    browser.fill("Pasted text", &file.to_string()).await;
    browser.press("Preview").await;
    leave_and_return("#tally", "1 to add").await;
    browser.press("Apply 1 change").await;
    browser.sees("#flash", "1 added").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_form_stays_on_its_page_until_there_is_a_session_to_take_it() {
    let shop = Shop::start().await;
    let browser = Browser::log_in(&shop).await;
    browser.fill("Name of a new app", "blog").await;
    let cookies = browser.client.get_all_cookies().await.unwrap();
    browser.client.delete_all_cookies().await.unwrap();
    browser.press("Add app").await;
    browser.sees(".trouble p", "Your session has ended").await;

    for cookie in cookies {
        browser.client.add_cookie(cookie).await.unwrap();
    }
    browser.sees("body:not(.stale)", "Apps").await;
    assert_eq!(shop.get("/apps/blog").await.status, 404);
    browser.press("Add app").await;
    browser.sees("#command", "--app blog").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_choice_made_while_the_console_is_down_is_drawn_before_anything_is_stored() {
    let mut shop = Shop::start().await;
    let browser = Browser::log_in(&shop).await;
    write_a_rule(&browser).await;
    shop.kill();
    browser.choose("Limit on", "Calls in flight").await;
    browser.sees(".trouble p", "The console is not answering").await;
    browser.press("Submit").await;
    shop.restart().await;
    browser.sees("#limits", "Calls at once").await;
    assert_eq!(shop.get("/apps/shop/rules").await.ok()["rules"], json!([]));

    browser.choose("Limit on", "Rate of calls").await;
    browser.sees("#sentence", "Allow 31 requests to /kq7zxwlp").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn enter_saves_a_behaviour() {
    let shop = Shop::start().await;
    let browser = Browser::log_in(&shop).await;
    browser.open("/apps/shop/behaviors/edit").await;
    browser.fill("Name", &format!("busy{ENTER}")).await;
    browser.sees("#flash", "Saved “busy”").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn ticks_last_through_paging_and_searching_and_stay_in_view() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let mut agents = Vec::new();
    for number in 10..40 {
        agents.push(Scripted::join(&shop, hello(&format!("web-{number}"), "a")).await);
    }
    let browser = Browser::log_in(&shop).await;
    browser.open(&path(&stored, "")).await;
    browser.press("web-11").await;
    browser.press("web-12").await;
    browser.press("Next").await;
    browser.sees("#ticked-elsewhere", "web-11 web-12").await;
    browser.press("web-12").await;
    browser.press("web-38").await;
    browser.fill("Search machines", &format!("web-20{ENTER}")).await;
    browser.sees("#ticked-elsewhere", "web-11 web-38").await;
    browser.press("web-20").await;
    browser.press("Disable…").await;
    let touched = browser.sees("#touched", "web-11").await;
    let names = Vec::from_iter(touched.split(' ').filter(|word| word.starts_with("web-")));
    assert_eq!(names, ["web-11", "web-20", "web-38"]);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_path_typed_under_critical_is_all_that_a_priority_needs() {
    let shop = Shop::start().await;
    let browser = Browser::log_in(&shop).await;
    browser.open("/apps/shop/rules/new").await;
    browser.press("Stay up under overload").await;
    browser.sees("#verdict", "No estimate for an adaptive limit").await;
    for (path, sentence) in [("/checkout", "serve /checkout first"), ("/pay", "and /pay first")] {
        browser.press("Add a critical target").await;
        browser.sees("[aria-label=Critical]:has(input:focus:placeholder-shown)", "Path").await;
        browser.client.active_element().await.unwrap().send_keys(path).await.unwrap();
        browser.sees("#sentence", sentence).await;
    }
    browser.emulate_phone().await;
    let is_whole = "[...document.querySelectorAll('#sentence, #preview [role=status]')]
        .every(box => box.scrollHeight <= box.clientHeight)";
    assert_eq!(browser.read(is_whole).await, true);
    browser.press("Submit and enable").await;
    browser.sees("h1", "stay-up").await;
    let priorities = json!({"critical": [{"path": "/checkout"}, {"path": "/pay"}]});
    let limits = json!([{"kind": "adaptive", "priorities": priorities, "fair_by": "ip"}]);
    assert_eq!(shop.get("/apps/shop/rules").await.ok()["rules"][0]["rule"]["limits"], limits);
}
