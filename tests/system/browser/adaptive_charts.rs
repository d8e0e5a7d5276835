//! An adaptive rule's page, as Chromium draws it.

use crate::api::traffic::tell;
use crate::support::adaptive::{second_with, stay_up};
use crate::support::browser::Browser;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, path};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_open_page_follows_a_limit_as_it_is_found_and_fits_a_phone() {
    let shop = Shop::start().await;
    let stored = shop.add(stay_up("block")).await;
    let browser = Browser::log_in(&shop).await;
    browser.open(&path(&stored, "")).await;
    browser.sees(".chart-flight", "No machine reported this limit").await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    for (limit, in_flight, status, legend) in [
        (None, 4.0, "no limit is in force", "unlimited 4 While limited – Limit –"),
        (Some(18), 17.0, "Holding web-1 to about 18", "unlimited – While limited 17 Limit 18"),
    ] {
        let report = async {
            loop {
                tell(&mut agent, second_with(&stored, limit, in_flight)).await;
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
        };
        let look = async {
            browser.sees("#adaptive-stored", status).await;
            browser.sees(".chart-flight ul", legend).await;
            browser.sees(".chart-lost ul", "Critical 0/s").await;
        };
        tokio::select! { () = look => {}, _ = report => {} }
    }
    let top = |id| format!("document.querySelector('.chart-{id}').offsetTop");
    for (left, right) in [("calls", "flight"), ("admitted", "lost"), ("limited", "cpu")] {
        assert_eq!(browser.read(&top(left)).await, browser.read(&top(right)).await, "{right}");
    }
    browser.emulate_phone().await;
    let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
    assert_eq!(browser.read(overflow).await, 0);
}
