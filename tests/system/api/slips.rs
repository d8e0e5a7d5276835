//! What would be saved and do nothing is a fault, by every way in.

use reqwest::Method;
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};
use tidegate_shared::file::{Content, RulesFile};
use tidegate_shared::rule::Rule;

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

#[test]
fn a_fraction_that_would_be_rounded_is_a_fault_in_any_file_but_one_that_is_in_force() {
    let action = json!({"kind": "value", "value": {"at": ["N"]}});
    let mut rule = blocking("place");
    rule["action"] = action.clone();
    let files = [
        json!({"version": 1, "rules": [], "behaviors": {"b": action}}),
        json!({"version": 1, "rules": [{"rule": rule}]}),
        rule,
    ];
    // A comment before it makes JSON into YAML.
    for (file, start) in files.iter().flat_map(|file| [(file, ""), (file, "# YAML\n")]) {
        let with = |number| format!("{start}{file}").replace("\"N\"", number).into_bytes();
        Content::read(&with("3.141592653589793")).unwrap();
        let rounded = with("1.00000000000000000001");
        let faults = Content::read(&rounded).unwrap_err().to_string();
        assert!(faults.contains(".value: has a number with more digits"), "{faults}");
        assert_eq!(RulesFile::read_to_run(&rounded).is_ok(), file["version"] == 1);
    }
}

#[test]
fn a_range_of_statuses_is_said_as_it_was_typed() {
    let mut rule = json!({"name": "a", "type": "web", "targets": [{"path": "/cart"}],
        "limits": [{"kind": "rate", "threshold": 5}]});
    rule["limits"][0]["count_statuses"] = Value::from_iter([401].into_iter().chain(500..=599));
    let sentence = Rule::from_input(&rule).unwrap().sentence();
    assert!(sentence.contains("answered 401 or 500 to 599 a second"), "{sentence}");
}
