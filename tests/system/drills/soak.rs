//! Overload, constant edits and ever new keys, under which nothing may keep growing.

use std::time::{Duration, Instant};

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};
use sqlx::Connection;

use super::load::Load;
use super::site::MACHINE;
use super::{Drill, inspect, setting};
use crate::support::TestApp;
use crate::support::shop::{Shop, path};
use crate::support::sidecar::{self, Sidecar};

const SAMPLES: u32 = 30;
const EDIT_EVERY: Duration = Duration::from_millis(100);
const HISTORY_MIB: u64 = 1;

/// What is measured, and how much it may grow beyond 5%, in the short form and the long. A process
/// is still warming up when the short form ends, so there only a gross leak of memory shows.
const GAUGES: [(&str, u64, u64); 6] = [
    ("console KiB", 8_192, 512),
    ("console descriptors", 6, 2),
    ("sidecar KiB", 4_096, 256),
    ("sidecar descriptors", 6, 2),
    ("database KiB", 24, 24),
    ("write-ahead log KiB", 4_096, 256),
];

/// One rule for each kind of state that is kept by key.
fn keyed(index: usize, threshold: u32) -> Value {
    let per = json!({"key": "query.user", "max_keys": 1_000});
    let limit = match index {
        0 => json!({"kind": "rate", "threshold": threshold, "per": per, "period_ms": 3_600_000}),
        1 => {
            json!({"kind": "rate", "threshold": threshold, "per": per, "algorithm": "token_bucket"})
        }
        2 => json!({"kind": "concurrency", "threshold": threshold, "per": per}),
        3 => json!({"kind": "rate", "threshold": threshold, "per": per, "period_ms": 10_000,
            "scope": "cluster"}),
        // Far below the load.
        _ => json!({"kind": "rate", "threshold": threshold}),
    };
    let targets = [json!({"path": if index == 3 { "/shared/**" } else { "/**" }})];
    json!({"name": format!("rule-{index}"), "type": "web", "targets": targets, "limits": [limit]})
}

/// Submits, tries, switches or replaces one of the rules.
async fn edit(shop: &Shop, rules: &mut [Value], threshold: u32, random: &mut StdRng) {
    let index = random.random_range(0..rules.len());
    let (stored, rule) = (&mut rules[index], keyed(index, threshold + random.random_range(0..5)));
    match random.random_range(0..100) {
        0 if index != 0 => {
            shop.post(&path(stored, "/disable"), json!({})).await.ok();
            shop.delete(&path(stored, "")).await.ok();
            *stored = shop.add(rule).await;
        }
        1..10 => {
            shop.post(&path(stored, "/enable"), json!({"machines": [MACHINE]})).await.ok();
            shop.post(&path(stored, "/enable"), json!({})).await.ok();
        }
        10..30 => drop(shop.canary(stored, rule, json!([MACHINE])).await.ok()),
        _ => *stored = shop.submit(stored, rule).await.ok(),
    }
}

/// Private memory in KiB, and open descriptors. The kernel takes pages of code back when it likes,
/// which would hide a leak in the resident size.
fn usage(pid: u32) -> [u64; 2] {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = |field| -> u64 {
        status.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    [kib("RssAnon:") + kib("VmSwap:"), descriptors as u64]
}

/// In KiB, with the pages that are still only in the write-ahead log.
async fn size(database: &std::path::Path) -> u64 {
    let mut db = inspect(database).await;
    let sql = "SELECT page_count * page_size / 1024 FROM pragma_page_count, pragma_page_size";
    let size = sqlx::query_scalar(sql).fetch_one(&mut db).await.unwrap();
    db.close().await.unwrap();
    size
}

fn median(values: &[u64]) -> u64 {
    let mut sorted = values.to_vec();
    sorted.sort_unstable();
    sorted[sorted.len() / 2]
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
async fn memory_descriptors_and_the_database_level_off_under_overload() {
    let mut drill = Drill::new("soak");
    let minutes = drill.size(0, setting("DRILL_MINUTES").unwrap_or(30));
    let (threshold, kept) = drill.size((2, 20), (20, 500));
    let app = TestApp::start_with(|command| {
        command.env("TIDEGATE_KEEP_EVENTS", kept.to_string());
        command.env("TIDEGATE_HISTORY_MB", HISTORY_MIB.to_string());
    });
    let (shop, mut rules) = (Shop::on(app.await).await, Vec::new());
    for index in 0..5 {
        rules.push(shop.add(keyed(index, threshold)).await);
    }
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), MACHINE).await;
    let sidecar = Sidecar::start(&mut command, &shop.dir().join("agent.log")).await;
    shop.in_sync(MACHINE).await;
    // No user and no route ever comes twice.
    let load = Load::start(&sidecar.url, 1_000, |n| {
        let area = if n % 20 == 0 { "shared" } else { "own" };
        (format!("/{area}/page-{n:x}z?user={n}"), &[200, 429])
    });

    let (started, mut edits, mut series) = (Instant::now(), 0, GAUGES.map(|_| Vec::new()));
    let mut pace = tokio::time::interval(drill.size(Duration::from_millis(1), EDIT_EVERY));
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    for sample in 1..=SAMPLES {
        let (due, enough) = (started + Duration::from_mins(minutes) * sample / SAMPLES, edits + 6);
        while edits < enough || Instant::now() < due {
            pace.tick().await;
            edit(&shop, &mut rules, threshold, &mut drill.random).await;
            edits += 1;
        }
        load.pass(20).await;
        let log = shop.database().with_extension("db-wal").metadata().unwrap().len() / 1024;
        let files = [size(&shop.database()).await, log];
        let values = [usage(shop.pid()), usage(sidecar.pid()), files].concat();
        series.iter_mut().zip(values).for_each(|(series, value)| series.push(value));
    }

    // The first third is for warming up.
    let (mut levels, mut growing, third) = (Vec::new(), Vec::new(), SAMPLES as usize / 3);
    for ((name, short, long), series) in GAUGES.into_iter().zip(&series) {
        println!("{name}: {series:?}");
        let (middle, last) = (median(&series[third..2 * third]), median(&series[2 * third..]));
        levels.push(format!("{name} {middle} to {last}"));
        growing.extend((last > middle + middle / 20 + drill.size(short, long)).then_some(name));
    }
    assert!(growing.is_empty(), "{growing:?} kept growing: {levels:?}");
    // By design this file grows for 30 days, so it is held to its cap instead.
    let history = size(&shop.database().with_extension("db-history")).await;
    assert!(history <= HISTORY_MIB * 1024 * 11 / 10, "the history file has {history} KiB");
    let (refused, requests) = (load.refused(), load.finish().await);
    let is_overload = refused > drill.size(0, requests / 2) && refused < requests;
    assert!(is_overload, "that was no overload: {refused} of {requests} were refused");
    drill.report(format!(
        "{} s, {edits} edits, {requests} requests with a new key each, {refused} refused, 0 failed; \
         from the middle third to the last: {}; history file {history} KiB",
        started.elapsed().as_secs(),
        levels.join(", "),
    ));
}
