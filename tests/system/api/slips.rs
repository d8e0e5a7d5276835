//! What would be saved and do nothing is a fault, by every way in.

use reqwest::Method;
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use crate::support::Answer;
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, path};
use crate::support::visitor::Visitor;

const LONG: [&str; 2] = ["12345678901234567890123", "1.00000000000000000001"];

#[tokio::test]
async fn a_method_with_named_parameters_gets_its_spelling_from_the_api_and_the_form() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    let (typed, fix) = ("place(String sku, int qty)", "write place(java.lang.String,int)");
    let stored = shop.add(blocking("place")).await;
    for answer in [
        shop.post("/apps/shop/rules", json!({"rule": blocking(typed)})).await,
        shop.submit(&stored, blocking(typed)).await,
        shop.canary(&stored, blocking(typed), json!(["web-1"])).await,
    ] {
        assert_eq!(answer.error(), (422, "invalid", "targets[0].method"));
        assert!(answer.json.to_string().contains(fix), "{answer:?}");
    }
    let (admin, url) = (Visitor::log_in(&shop).await, path(&stored, "/edit"));
    let fields = admin.get(&url).await.fields().with("targets[0].method", typed);
    let page = admin.press(&url, &fields, "submit").await;
    page.assert_says(fix);
    assert_eq!((page.status, page.fields().get("targets[0].method")), (422, Some(typed)));
}

#[tokio::test]
async fn a_value_too_long_to_keep_is_a_fault_in_the_api_and_the_form() {
    let shop = Shop::start().await;
    let put = async |value: &str| {
        let body = format!(r#"{{"action": {{"kind": "value", "value": {value}}}}}"#);
        Answer::to(shop.request(Method::PUT, "/apps/shop/behaviors/id").body(body)).await
    };
    assert_eq!(put("3.141592653589793").await.ok()["action"]["value"], std::f64::consts::PI);
    assert_eq!(put("18446744073709551615").await.ok()["action"]["value"], u64::MAX);

    let mut rule = blocking("place");
    rule["action"] = json!({"kind": "value", "value": 1});
    let body = json!({"rule": rule}).to_string();
    let (admin, url) = (Visitor::log_in(&shop).await, path(&shop.add(rule).await, "/edit"));
    for long in LONG {
        let body = body.replace(r#""value":1"#, &format!(r#""value":{long}"#));
        let added = Answer::to(shop.request(Method::POST, "/apps/shop/rules").body(body)).await;
        for answer in [put(long).await, added] {
            assert_eq!(answer.error(), (422, "invalid", "action.value"));
        }
        let fields = admin.get(&url).await.fields().with("action.value", long);
        let page = admin.press(&url, &fields, "submit").await;
        page.assert_says("put it in quotes");
        assert_eq!((page.status, page.fields().get("action.value")), (422, Some(long)));
    }
}

#[tokio::test]
async fn a_rule_that_was_stored_with_a_slip_opens_and_runs() {
    let mut shop = Shop::start().await;
    let mut rule = blocking("place");
    let stored = shop.add(rule.clone()).await;
    shop.kill();
    let slip = json!({"interface": "Orders", "method": "cancel,refund"});
    rule["targets"].as_array_mut().unwrap().push(slip);
    let mut db = SqliteConnection::connect(shop.database().to_str().unwrap()).await.unwrap();
    let update = sqlx::query("UPDATE revisions SET content = $1").bind(rule.to_string());
    update.execute(&mut db).await.unwrap();
    db.close().await.unwrap();

    shop.restart().await;
    let now: Value = shop.get(&path(&stored, "")).await.ok();
    assert_eq!(now["rule"], rule);
    assert!(Agent::join(&shop, "web-1").await.refuses("place"));
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
}
