//! Large apps, and slow links.

use std::time::Duration;

use serde_json::{Value, json};
use tidegate_shared::protocol::{DEAD_AFTER, Report, ToConsole};
use tidegate_shared::rule::Rule;

use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::{Answer, text};

const RULES: &str = "/apps/shop/rules";

#[track_caller]
fn assert_too_large(answer: Answer, limit: &str) {
    assert_eq!(answer.error(), (422, "invalid", "rule"));
    assert!(text(&answer.json["error"]["message"]).contains(limit), "{answer:?}");
}

#[tokio::test]
async fn live_canaries_count_towards_an_apps_size_even_after_a_restart() {
    let mut shop = Shop::start().await;
    let large = |number: usize| {
        let mut rule = named(&format!("rule-{number:03}"), blocking("place"));
        rule["action"] = json!({"kind": "value", "value": "x".repeat(60_000)});
        rule
    };
    let fitting = (16 << 20) / large(0).to_string().len();
    for number in 3..fitting {
        shop.add(large(number)).await;
    }
    let mut agent = Scripted::open(&shop, "shop", &shop.agent_token).await.unwrap();
    agent.send(ToConsole::Hello(hello("web-1", "1"))).await;
    agent.apply().await;
    let push = async |number| {
        shop.post(RULES, json!({"rule": large(number), "machines": ["web-1"]})).await
    };
    let pushes = async { (tokio::join!(push(0), push(1), push(2)), push(fitting).await) };
    let ((first, second, third), one_too_many) = tokio::select! {
        answers = pushes => answers,
        () = agent.stall() => unreachable!(),
    };
    let (first, ..) = (first.ok(), second.ok(), third.ok());
    assert_too_large(one_too_many, "16 MiB");

    shop.restart().await;
    assert_too_large(shop.post(RULES, json!({"rule": large(fitting)})).await, "16 MiB");
    shop.delete(&path(&first, "/canary")).await.ok();
    shop.add(large(fitting)).await;
}

#[tokio::test]
async fn an_apps_compiled_regexes_are_bounded_in_rules_and_canaries_together() {
    let shop = Shop::start().await;
    let heavy = |number: usize| -> Value {
        let mut rule = named(&format!("rule-{number}"), blocking("place"));
        let regex = |at| json!({"key": "caller", "op": "regex", "value": format!("{number}-{at}[a-z]{{1000}}")});
        rule["targets"][0]["conditions"] = (0..50).map(regex).collect();
        rule
    };
    let weight = |number| Rule::from_json(&heavy(number)).unwrap().regex_bytes();
    let (mut held, mut number, mut stored) = (weight(0), 1, Value::Null);
    while held + weight(number) <= 64 << 20 {
        stored = shop.add(heavy(number)).await;
        (held, number) = (held + weight(number), number + 1);
    }
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    tokio::spawn(async move { agent.stall().await });
    let tried = shop.post(RULES, json!({"rule": heavy(0), "machines": ["web-1"]})).await.ok();

    assert_too_large(shop.post(RULES, json!({"rule": heavy(number)})).await, "64 MiB");
    assert_too_large(shop.canary(&stored, heavy(number), json!(["web-1"])).await, "64 MiB");
    // A canary that replaces another, or is submitted, adds nothing.
    shop.canary(&tried, heavy(0), json!(["web-1"])).await.ok();
    shop.submit(&tried, heavy(0)).await.ok();
}

#[tokio::test]
async fn a_message_may_take_longer_to_arrive_than_a_silent_agent_lives() {
    let shop = Shop::start().await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let report = ToConsole::Report(Report { snapshot: None, ..agent.state.clone() });
    agent.trickle(report, DEAD_AFTER + Duration::from_secs(2)).await;
    let machine = shop.wait_for_machine("shop", "web-1", |it| it["in_sync"] == false).await;
    assert_eq!(machine["online"], true);
}
