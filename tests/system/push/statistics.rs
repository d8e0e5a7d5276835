//! Each count lands once, in its own second, and a second that nobody reported is unknown.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidegate_shared::protocol::{Answers, Hello, Stats, Tick};

use crate::api::traffic::{busy, second_of, tell, until};
use crate::support::agent::Agent;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, path};
use crate::support::visitor::Visitor;
use crate::support::{sidecar, text, wait_for};

/// Joins as a process that has run for `seconds`, all of which it can now tell.
pub async fn join_after(shop: &Shop, machine: &str, seconds: u64) -> Scripted {
    Scripted::join(shop, Hello { uptime_ms: Some(seconds * 1_000), ..hello(machine, "1") }).await
}

/// Tells these seconds at once, and waits until the console has read them.
pub async fn play(agent: &mut Scripted, seconds: Range<u32>, stats: &Stats) {
    for second in seconds {
        tell(agent, Stats { tick: Some(Tick { second, ..Tick::default() }), ..stats.clone() })
            .await;
    }
    agent.ping().await;
}

fn last(seconds: i64) -> String {
    format!("/apps/shop/stats?from={}", Timestamp::now() - SignedDuration::from_secs(seconds))
}

/// The admitted calls and heard seconds of each step that is known.
fn steps(stats: &Value) -> Vec<(u64, u64)> {
    let read =
        |it: &Value| (it["admitted"].as_u64().unwrap(), it["heard_seconds"].as_u64().unwrap());
    stats["series"].as_array().unwrap().iter().map(read).collect()
}

/// The chart of admitted calls, with each run of equal values as one.
async fn drawn(visitor: &Visitor, range: &str) -> Vec<Option<f64>> {
    let board = visitor.get(&format!("/apps/shop/charts?{range}")).await.html;
    let board: Value = serde_json::from_str(&board).unwrap();
    let values = board["charts"][0]["lines"][0]["values"].as_array().unwrap();
    let mut values = Vec::from_iter(values.iter().map(Value::as_f64));
    values.dedup();
    values
}

/// Makes 96 calls a second until `stop`, and returns how many it made.
fn steady(agent: Agent, stop: Arc<AtomicBool>) -> std::thread::JoinHandle<u64> {
    std::thread::spawn(move || {
        let (start, mut calls) = (Instant::now(), 0);
        while !stop.load(Relaxed) {
            while (calls as f64) < start.elapsed().as_secs_f64() * 96.0 {
                calls += u64::from(!agent.refuses("place"));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        calls
    })
}

#[tokio::test]
async fn steady_traffic_stays_level_and_is_counted_once_through_a_stall_and_a_crash() {
    let mut shop = Shop::start().await;
    let stop = Arc::new(AtomicBool::new(false));
    let load = steady(Agent::join(&shop, "web-1").await, stop.clone());
    let heard = async |shop: &Shop, seconds: u64| {
        wait_for("more seconds to be heard", async || {
            let stats = shop.get(&last(120)).await.ok();
            (stats["heard_seconds"].as_u64()? >= seconds).then_some(stats)
        })
        .await
    };
    // The agent's first seconds may have passed before the calls began, and the next is partial.
    let whole = |stats: &Value| {
        Vec::from_iter(steps(stats).into_iter().map(|it| it.0).skip_while(|it| *it == 0).skip(1))
    };
    let begun = wait_for("a whole second of calls", async || {
        let stats = shop.get(&last(120)).await.ok();
        stats["heard_seconds"].as_u64().filter(|_| !whole(&stats).is_empty())
    })
    .await;
    shop.signal("STOP");
    tokio::time::sleep(Duration::from_secs(6)).await;
    shop.signal("CONT");
    let stats = heard(&shop, begun + 8).await;
    assert!(whole(&stats).iter().all(|calls| (48..150).contains(calls)), "{stats}");

    shop.kill();
    tokio::time::sleep(Duration::from_secs(4)).await;
    shop.restart().await;
    heard(&shop, begun + 14).await;
    stop.store(true, Relaxed);
    let stats = until(&shop, "/apps/shop/stats", "/admitted", load.join().unwrap()).await;
    let steps = steps(&stats);
    assert!(steps[1..steps.len() - 1].iter().all(|it| it.1 == 10), "{stats}");
}

#[tokio::test]
async fn a_backlog_lands_in_its_own_seconds_and_what_it_lacks_is_a_gap() {
    let mut shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let visitor = Visitor::log_in(&shop).await;
    let mut agent = join_after(&shop, "web-1", 120).await;
    play(&mut agent, 0..25, &second_of(&stored, 96, 0)).await;
    play(&mut agent, 55..80, &second_of(&stored, 96, 0)).await;
    play(&mut agent, 80..100, &Stats::default()).await;
    // As after a reconnect that crossed with the old connection's last messages.
    play(&mut agent, 70..100, &second_of(&stored, 96, 0)).await;

    let expected = [vec![(96, 1); 50], vec![(0, 1); 20]].concat();
    assert_eq!(steps(&shop.get(&last(200)).await.ok()), expected);
    let [known, idle] = [Some(96.0), Some(0.0)];
    assert_eq!(drawn(&visitor, "last=300").await, [None, known, None, known, idle, None]);
    visitor.get("/apps/shop/traffic").await.assert_says("Unknown, since no agent has reported");
    visitor.get("/apps/shop/charts?last=300").await.assert_says("web-1 has been silent since");
    assert_eq!(shop.get("/apps/shop/stats").await.ok()["silent_machines"], json!(["web-1"]));
    assert!(visitor.get("/apps/shop").await.html.contains("<b>–<small>/s"));

    assert!(shop.terminate().await.success());
    shop.restart().await;
    let stats = shop.get(&last(200)).await.ok();
    assert_eq!(json!([stats["admitted"], stats["heard_seconds"]]), json!([4_800, 70]));
    assert_eq!(drawn(&visitor, "last=3600").await[..4], [None, known, None, known]);
    assert_eq!(join_after(&shop, "web-1", 130).await.resumes_at, Some(100));
}

#[tokio::test]
async fn without_its_history_file_a_console_asks_for_no_second_that_it_may_have_counted() {
    let mut shop = Shop::start().await;
    assert!(shop.terminate().await.success());
    let file = shop.dir().join("tidegate.db-history");
    std::fs::remove_file(&file).unwrap();
    std::fs::create_dir(&file).unwrap();
    shop.restart().await;
    assert!(join_after(&shop, "web-1", 200).await.resumes_at > Some(150));
}

#[tokio::test]
async fn a_rate_in_a_list_is_over_the_seconds_that_it_was_counted_in() {
    let shop = Shop::start().await;
    let mut rule = blocking("place");
    rule["limits"][0]["per"] = json!({"key": "caller"});
    let stored = shop.add(rule).await;
    let second = |calls| Stats {
        clients: vec![busy("203.0.113.7", 180)],
        rule_keys: [(text(&stored["id"]), vec![busy("cart", calls)])].into(),
        ..Stats::default()
    };
    let mut agent = join_after(&shop, "web-1", 100).await;
    play(&mut agent, 0..93, &Stats { rule_keys: [].into(), ..second(0) }).await;
    // The rule took hold partway through this second.
    play(&mut agent, 93..94, &second(8)).await;
    play(&mut agent, 94..100, &second(50)).await;
    let values = shop.get(&path(&stored, "/values")).await.ok();
    assert_eq!(values["busiest"][0]["calls_per_second"], 50.0, "{values}");
    assert!((5..=7).contains(&values["heard_seconds"].as_u64().unwrap()), "{values}");
    let busiest = shop.get("/apps/shop/busiest").await.ok();
    assert_eq!(busiest["clients"][0]["calls_per_second"], 180.0, "{busiest}");
}

#[tokio::test]
async fn a_canary_that_refuses_only_cheap_calls_looks_no_worse_than_the_rest() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let (mut tried, mut other) =
        (join_after(&shop, "web-1", 0).await, join_after(&shop, "web-2", 0).await);
    let confirm = async {
        let canary = tried.canary().await;
        tried.state.canaries.push(canary);
        tried.report().await;
    };
    tokio::join!(shop.canary(&stored, blocking("cancel"), json!(["web-1"])), confirm).0.ok();
    // Each gets 100 calls of 30 ms, of which 6 fail, and a flood of 200 that take no time.
    let second = |admitted| Stats {
        answers: Answers { calls: admitted, errors: 6, micros: 3_000_000 },
        ..second_of(&stored, admitted, 300 - admitted)
    };
    let visitor = Visitor::log_in(&shop).await;
    let mut pace = tokio::time::interval(Duration::from_secs(1));
    let mut number = 0;
    let table = wait_for("figures of both sides", async || {
        pace.tick().await;
        play(&mut tried, number..number + 1, &second(100)).await;
        play(&mut other, number..number + 1, &second(300)).await;
        number += 1;
        let html = visitor.get(&path(&stored, "")).await.html;
        let table = html.split_once("All calls on the machines")?.1.split_once("</table>")?.0;
        (table.matches(" ms<").count() == 2).then(|| table.to_owned())
    })
    .await;
    assert_eq!(["<td>2.0%", "<td>10 ms"].map(|it| table.matches(it).count()), [2, 2], "{table}");
}

#[tokio::test]
async fn both_logs_tell_of_rule_changes_and_of_a_clean_stop() {
    let shop = Shop::start().await;
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), "web-1").await;
    let mut agent = sidecar::Sidecar::start(&mut command, &shop.dir().join("agent.log")).await;
    shop.in_sync("web-1").await;
    let stored = shop.add(blocking("place")).await;
    shop.submit(&stored, blocking("cancel")).await.ok();
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    shop.put("/apps/shop/switch", json!({"state": "off"})).await.ok();
    shop.delete(&path(&stored, "")).await.ok();
    agent.terminate().await;

    let log = agent.log();
    let said = ["rule added", "rule changed", "rule disabled", "switch changed", "rule removed"];
    assert_eq!(said.map(|words| log.matches(words).count()), [1; 5], "{log}");
    assert!(log.contains("orders") && !log.contains("cancel"), "{log}");
    wait_for("the stop", async || shop.log().contains("the agent stopped").then_some(())).await;
    assert!(!shop.log().contains("broke"));
}
