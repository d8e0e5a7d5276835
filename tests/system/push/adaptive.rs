//! An `adaptive` limit through the changes that a console pushes.

use std::pin::pin;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tidegate_agent::Guard;

use crate::support::shop::{Shop, blocking, path};

fn rule(max: u64, critical: &str) -> Value {
    let priorities = json!({"critical": [{"interface": "Orders", "method": critical}]});
    let mut rule = blocking("*");
    rule["limits"] =
        json!([{"kind": "adaptive", "max": max, "max_wait_ms": 60_000, "priorities": priorities}]);
    rule
}

async fn join(shop: &Shop, machine: &str) -> Guard {
    let builder = Guard::builder().console(&shop.url).app("shop").token(&shop.agent_token);
    let guard = builder.machine(machine).start().unwrap();
    shop.in_sync(machine).await;
    guard
}

#[tokio::test]
async fn an_edit_keeps_the_calls_in_flight_and_those_that_wait() {
    let shop = Shop::start().await;
    let stored = shop.add(rule(1, "refund")).await;
    let guard = join(&shop, "web-1").await;
    let holder = guard.call("Orders", "place").try_enter().unwrap();
    let mut list = pin!(guard.call("Orders", "list").enter());
    let mut pay = pin!(guard.call("Orders", "pay").enter());
    assert!((&mut list).now_or_never().is_none());

    shop.submit(&stored, rule(1, "pay")).await.ok();
    shop.in_sync("web-1").await;
    assert!((&mut list).now_or_never().is_none() && (&mut pay).now_or_never().is_none());
    drop(holder);
    assert!((&mut list).now_or_never().is_none());
    drop(pay.await.unwrap());
    assert!(list.await.is_ok());
}

#[tokio::test]
async fn a_canary_counts_the_calls_in_flight_and_hands_them_on_when_promoted() {
    let shop = Shop::start().await;
    let stored = shop.add(rule(1, "pay")).await;
    let (one, two) = (join(&shop, "web-1").await, join(&shop, "web-2").await);
    let fill = |guard: &Guard| {
        Vec::from_iter((0..9).filter_map(|_| guard.call("Orders", "place").try_enter().ok()))
    };
    let before = (fill(&one), fill(&two));
    assert_eq!((before.0.len(), before.1.len()), (1, 1));

    shop.canary(&stored, rule(3, "pay"), json!(["web-1"])).await.ok();
    shop.in_sync("web-1").await;
    let during = fill(&one);
    assert_eq!((during.len(), fill(&two).len()), (2, 0));

    let promotion = json!({"revision": stored["revision"]});
    shop.post(&path(&stored, "/canary/promote"), promotion).await.ok();
    shop.in_sync("web-1").await;
    shop.in_sync("web-2").await;
    assert_eq!((fill(&one).len(), fill(&two).len()), (0, 2));
    drop((before, during));
    assert_eq!(fill(&one).len(), 3);
}
