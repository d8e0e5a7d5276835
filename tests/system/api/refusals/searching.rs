//! The search itself: its order, its errors, its pace and its trail.

use reqwest::Method;
use serde_json::{Value, json};

use super::distrust::{Sender, record};
use super::{SEARCH, found, plan, searched};
use crate::support::accounts::{add_token, call, column};
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, path};
use crate::support::{TestApp, text};

#[tokio::test]
async fn pages_go_on_newest_first_without_a_gap_and_times_and_rules_narrow_them() {
    let shop = Shop::start().await;
    let per = json!({"key": "ip"});
    let rules = [shop.add(plan("a", per.clone())).await, shop.add(plan("b", per)).await];
    let records = (0..12).map(|id| record(id, &rules[id as usize % 2], id / 3 * 600));
    Sender::join(&shop, "web-1").await.send(records).await;
    let all = found(&shop, json!({})).await;
    let times =
        Vec::from_iter(all.iter().map(|it| text(&it["at"]).parse::<jiff::Timestamp>().unwrap()));
    assert!(all.len() == 12 && times.iter().rev().is_sorted());

    let (mut paged, mut answer) = (Vec::new(), json!({}));
    while answer.get("next") != Some(&Value::Null) {
        answer = shop.post(SEARCH, json!({"limit": 2, "before": answer["next"]})).await.ok();
        paged.extend(answer["refusals"].as_array().unwrap().clone());
    }
    assert_eq!(paged, all);
    assert_eq!(found(&shop, json!({"from": all[8]["at"], "to": all[3]["at"]})).await, all[3..9]);
    let of_b = Value::from(found(&shop, json!({"rule_id": rules[1]["id"]})).await);
    assert_eq!(column(&of_b, "rule"), ["b"; 6]);
    let old = searched(&shop, json!({"to": "2020-01-01T00:00:00Z"})).await;
    assert!(text(&old["notes"][0]).contains("kept for 7 days"));
    let early = searched(&shop, json!({"from": "2999-01-01T00:00:00Z"})).await;
    assert!(text(&early["notes"][0]).contains("yet to come"));
}

#[tokio::test]
async fn bad_input_names_its_field_and_is_never_quoted() {
    let shop = Shop::start().await;
    for (field, bad) in [
        ("ref", json!("s3cret")),
        ("value", json!("")),
        ("value", json!("\u{1}")),
        ("value", json!("sha256:s3cret")),
        ("value", json!("s3cret".repeat(2_000))),
        ("value", json!(918_273_645)),
        ("ip", json!("s3cret")),
        ("ip", json!("10.0.0.0/8")),
        ("rule_id", json!("")),
        ("from", json!("14:03")),
        ("to", json!("2030-01-31T14:03:00")),
        ("before", json!("x")),
        ("limit", json!(501)),
        ("key", json!("s3cret")),
    ] {
        let answer = shop.post(SEARCH, json!({field: bad})).await;
        assert_eq!(answer.error(), (422, "invalid", field));
        assert!(!["s3cret", "918273645"].iter().any(|it| answer.json.to_string().contains(it)));
    }
    let backwards = json!({"from": "2030-01-02T00:00:00Z", "to": "2030-01-01T00:00:00Z"});
    assert_eq!(shop.post(SEARCH, backwards).await.error(), (422, "invalid", "from"));
}

#[tokio::test]
async fn searches_for_a_client_are_slowed_and_audited_and_disturb_no_change() {
    let console = TestApp::start_with(|serve| _ = serve.args(["--keep-events", "2"])).await;
    let mut shop = Shop::on(console).await;
    let stored = shop.add(plan("plan", json!({"key": "ip"}))).await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let mut answered = 0;
    let refusal = loop {
        let search = json!({"ip": format!("203.0.113.{answered}")});
        let answer = shop.request(Method::POST, SEARCH).json(&search).send().await.unwrap();
        if answer.status() != 200 {
            break answer;
        }
        answered += 1;
    };
    assert!(answered >= 30 && refusal.status() == 429 && refusal.headers()["retry-after"] == "1");
    shop.post(SEARCH, json!({"rule_id": stored["id"]})).await.ok();
    let support = add_token(&shop, "support", &Value::Null).await;
    call(&shop, &support, &format!("POST {SEARCH}"), json!({"value": "s3cret"})).await.ok();
    assert_eq!(agent.ping().await, []);

    // Neither this console nor the next takes a search for a version of the app.
    let edited = shop.submit(&stored, plan("edited", json!({"key": "ip"}))).await.ok();
    call(&shop, &support, &format!("POST {SEARCH}"), json!({"value": "s3cret"})).await.ok();
    shop.restart().await;
    shop.post(&path(&edited, "/disable"), json!({})).await.ok();

    let events = shop.get("/apps/shop/audit?limit=1000").await.ok()["events"].take();
    let (searches, changes): (Vec<_>, Vec<_>) =
        column(&events, "action").into_iter().partition(|it| it == "refusals.search");
    assert_eq!(searches.len(), answered + 2);
    // The first console kept two changes, and the second has no such limit.
    assert_eq!(changes, ["rule.disable", "rule.update", "rule.create"]);
    assert_eq!(
        (&events[1]["actor"], &events[1]["after"]),
        (&json!("token:ci"), &json!({"by": "value"}))
    );
    assert!(!events.to_string().contains("s3cret") && !events.to_string().contains("203.0.113"));
    let undo = shop.post(&format!("/apps/shop/audit/{}/undo", events[1]["id"]), json!({})).await;
    assert!(undo.status >= 400 && undo.json.to_string().contains("nothing to undo"), "{undo:?}");
}
