//! What agents measure, as the API gives it back.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidegate_agent::Guard;
use tidegate_shared::protocol::{Answers, Busy, Counts, Stats, ToConsole};

use crate::support::agent::Agent;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, path};
use crate::support::{text, wait_for};

pub fn busy(name: &str, calls: u64) -> Busy {
    Busy { name: name.to_owned(), calls, refused: 0 }
}

/// A second in which one rule matched all of a machine's calls.
pub fn second_of(stored: &Value, admitted: u64, refused: u64) -> Stats {
    let calls = Counts { admitted, refused, would_refuse: 0 };
    Stats { rules: [(text(&stored["id"]), calls)].into(), calls, ..Stats::default() }
}

pub async fn tell(agent: &mut Scripted, stats: Stats) {
    agent.send(ToConsole::Stats(stats.into())).await;
}

/// Waits until the API's answer has this value at this JSON pointer, and returns the answer.
pub async fn until(shop: &Shop, path: &str, pointer: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    wait_for(&format!("{value} at {pointer} of {path}"), async || {
        Some(shop.get(path).await.ok()).filter(|it| it.pointer(pointer) == Some(&value))
    })
    .await
}

#[tokio::test]
async fn series_add_up_over_machines_and_narrow_by_machine_and_time() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    for (machine, admitted, micros, heap_mb) in
        [("web-1", 10, 10_000, 50.0), ("web-2", 30, 150_000, 70.0)]
    {
        let mut agent = Scripted::join(&shop, hello(machine, "1")).await;
        let answers = Answers { calls: admitted, errors: 1, micros };
        tell(
            &mut agent,
            Stats { answers, heap_mb: Some(heap_mb), ..second_of(&stored, admitted, 2) },
        )
        .await;
        until(&shop, &path(&stored, &format!("/stats?machine={machine}")), "/admitted", admitted)
            .await;
    }
    let app = shop.get("/apps/shop/stats").await.ok();
    let fields = ["admitted", "refused", "errors", "latency_ms", "heap_mb"];
    assert_eq!(json!(fields.map(|field| &app[field])), json!([40, 4, 2, 4.0, 70.0]));
    assert_eq!(shop.get("/apps/shop/stats?machine=web-1").await.ok()["heap_mb"], 50.0);

    let ago = |hours| Timestamp::now() - SignedDuration::from_hours(hours);
    for (range, admitted, step_ms) in [
        (String::new(), 40, 10_000),
        (format!("from={}", ago(6)), 40, 120_000),
        (format!("from={}", ago(24 * 30)), 40, 3_600_000),
        ("from=1970-01-01T00:00:00Z&to=9999-01-01T00:00:00%2B01:00".to_owned(), 40, 3_600_000),
        (format!("from={}&to={}", ago(3), ago(2)), 0, 120_000),
    ] {
        let stats = shop.get(&path(&stored, &format!("/stats?{range}"))).await.ok();
        assert_eq!(
            json!([stats["admitted"], stats["step_ms"]]),
            json!([admitted, step_ms]),
            "{range}"
        );
    }
}

#[tokio::test]
async fn a_bad_range_or_machine_is_refused_by_its_name() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    for (query, field) in [
        ("from=yesterday", "from"),
        ("to=2020-01-01T00:00:00", "to"),
        ("from=2020-01-02T00:00:00Z&to=2020-01-01T00:00:00Z", "from"),
        ("from=2999-01-01T00:00:00Z", "from"),
        ("machine=nobody", "machine"),
        ("machine=a&machine=b", "machine"),
        ("since=2020-01-01T00:00:00Z", "since"),
    ] {
        let answer = shop.get(&path(&stored, &format!("/stats?{query}"))).await;
        assert_eq!(answer.error(), (422, "invalid", field), "{query}");
    }
    assert_eq!(shop.get("/apps/shop/rules/missing/stats").await.status, 404);
}

#[tokio::test]
async fn a_real_agent_s_busiest_methods_show_with_no_rule_in_place() {
    let shop = Shop::start().await;
    let (web_1, web_2) = (Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await);
    for (agent, method, calls) in
        [(&web_1, "place", 5), (&web_2, "place", 4), (&web_2, "cancel", 7)]
    {
        (0..calls).for_each(|_| assert!(!agent.refuses(method)));
    }
    let all = until(&shop, "/apps/shop/busiest", "/methods/0/calls", 9).await;
    assert_eq!(all["methods"][0]["name"], "Orders place");
    let own = until(&shop, "/apps/shop/busiest?machine=web-2", "/methods/0/calls", 7).await;
    assert_eq!(own["methods"][0]["name"], "Orders cancel");
}

#[tokio::test]
async fn a_secret_value_arrives_as_a_hash_that_an_override_accepts_and_reaches_no_file() {
    let shop = Shop::start().await;
    let mut rule = blocking("place");
    rule["limits"][0]["per"] = json!({"key": "args.0"});
    let stored = shop.add(rule.clone()).await;
    let guard = Guard::builder().console(&shop.url).app("shop").token(&shop.agent_token);
    let guard = guard.machine("web-1").start().unwrap();
    shop.in_sync("web-1").await;
    let place = guard.method("Orders", "place");
    let args = [json!("hunter2")];
    assert!(place.call().args(&args).try_enter().is_err());

    let values = until(&shop, &path(&stored, "/values"), "/most_refused/0/refused", 1).await;
    let name = text(&values["busiest"][0]["name"]);
    assert!(name.starts_with("sha256:") && shop.files_holding(&name).is_empty());
    rule["limits"][0]["per"]["overrides"] = json!({name: 100});
    shop.submit(&stored, rule).await.ok();
    assert!(place.call().args(&args).try_enter().is_ok());
}

#[tokio::test]
async fn an_outsized_message_is_cut_down_and_overflows_nothing() {
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let routes = (0..2_000).map(|n| busy(&format!("GET /{n}{}", "界".repeat(500)), u64::MAX));
    let stats = Stats {
        routes: routes.collect(),
        rule_keys: [("unknown".to_owned(), vec![busy("key", 1)])].into(),
        heap_mb: Some(1e300),
        ..second_of(&stored, u64::MAX, u64::MAX)
    };
    tell(&mut agent, stats.clone()).await;
    tell(&mut agent, stats).await;

    let busiest = until(&shop, "/apps/shop/busiest", "/routes/0/calls", u64::MAX).await;
    let routes = busiest["routes"].as_array().unwrap();
    assert!(routes.len() == 20 && routes.iter().all(|it| text(&it["name"]).len() <= 400));
    assert!(shop.terminate().await.success());
    shop.restart().await;
    let app = shop.get("/apps/shop/stats").await.ok();
    assert!(app["admitted"].as_u64().unwrap() >= 1 << 61 && app["heap_mb"].is_null(), "{app}");
}
