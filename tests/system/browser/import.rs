//! Moving in from Sentinel, in Chromium.

use serde_json::json;

use crate::pages::import::SENTINEL;
use crate::support::agent::Agent;
use crate::support::browser::Browser;
use crate::support::shop::{Shop, blocking};

const MISSPELT: &str = "version: 1
rules:
- enabled: true
  rule: {name: search, type: web, targets: [{path: /search}], limits: [{kind: rate, treshold: 9}]}";

#[tokio::test]
#[ignore = "needs Chromium"]
async fn files_and_pasted_text_are_mended_previewed_pruned_and_applied() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let old = shop.add(blocking("place")).await;
    let authority = r#"[{"resource": "Orders:refund", "strategy": 1, "limitApp": "bot"}]"#;
    let files = [("flow.json", SENTINEL), ("authority.json", authority)].map(|(name, text)| {
        std::fs::write(shop.dir().join(name), text).unwrap();
        shop.dir().join(name).display().to_string()
    });
    let browser = Browser::log_in(&shop).await;

    browser.press("shop").await;
    browser.press("Import…").await;
    browser.sees("h1", "Import rules").await;
    let chooser = browser.client.find(fantoccini::Locator::Id("files")).await.unwrap();
    chooser.send_keys(&files.join("\n")).await.unwrap();
    browser.fill("Pasted text", MISSPELT).await;
    browser.press("Preview").await;
    browser.sees("#faults", "did you mean threshold?").await;
    browser.sees("#kept", "authority.json 1 KiB flow.json").await;
    assert_eq!(browser.read("document.getElementById('pasted').value").await, json!(MISSPELT));

    browser.fill("Pasted text", &MISSPELT.replace("treshold", "threshold")).await;
    browser.press("Preview").await;
    browser.sees("#tally", "3 to add 1 only in the app").await;
    browser.sees("#steps li", "Allow 9 ").await;
    browser.sees("#left-out", "flow.json, rule 2").await;
    browser.press("Remove what the files lack").await;
    browser.sees("#tally", "1 to remove").await;

    shop.submit(&old, blocking("urgent")).await.ok();
    browser.press("Overwrite changes made by hand").await;
    browser.press("Apply 4 changes").await;
    browser.sees("#refusal", "no longer what you previewed").await;
    assert!(agent.refuses("urgent") && !agent.refuses("cancel()"));
    browser.press("Overwrite changes made by hand").await;
    browser.press("Apply 4 changes").await;
    browser.sees("#flash", "Imported: 1 removed, 3 added, 1 left out.").await;
    browser.sees("#flash", "web-1 applied").await;
    assert!(agent.refuses("cancel()") && !agent.refuses("urgent"));
}
