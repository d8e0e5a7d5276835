//! Files that the first release wrote, which every later one must still read.
//!
//! They are in `tests/fixtures/v1`, and are never made again: a new format gets a directory of its
//! own. `answers.jsonl` holds what that console's API said of its database, and `recording.json`
//! the time and the made-up secrets.

mod database;
mod transcript;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::support::receiver::Receiver;
use crate::support::shop::Shop;
use crate::support::sidecar::{self, Sidecar};
use crate::support::{Answer, TestApp, text};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1").join(name)
}

fn lines(name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(fixture(name)).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

fn recording(field: &str) -> Value {
    let all: Value = std::fs::read_to_string(fixture("recording.json")).unwrap().parse().unwrap();
    all[field].clone()
}

/// A later release may add fields, but not lose or change any.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, then) in fields {
                assert_holds(&now[name], then, &format!("{place}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_holds(now, then, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// A console on a copy of the databases, whose webhook leads to the receiver. What would expire is
/// moved by whole hours, so that on any date it seems to come from the last one.
async fn console() -> (TestApp, Receiver) {
    let (dir, receiver) = (TempDir::new().unwrap(), Receiver::answering(&[]).await);
    let age = Timestamp::now().as_second() - recording("recorded_at").as_i64().unwrap();
    let (seconds, url) = (age.div_euclid(3_600) * 3_600, &receiver.url);
    let main = format!(
        "UPDATE webhooks SET url = '{url}';
         UPDATE sessions SET expires_at = expires_at + {seconds} * 1000000;
         UPDATE budgets SET expires_at = expires_at + {seconds} * 1000, spent =
             (SELECT json_group_array(json_array((value ->> 0) + {seconds} * 1000, value ->> 1))
              FROM json_each(spent))"
    );
    let history = format!("UPDATE steps SET at = at + {seconds}");
    for (name, sql) in [("tidegate.db", main), ("tidegate.db-history", history)] {
        let copy = dir.path().join(name);
        std::fs::write(&copy, std::fs::read(fixture(name)).unwrap()).unwrap();
        let mut db = SqliteConnectOptions::new().filename(copy).connect().await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut db).await.unwrap();
        db.close().await.unwrap();
    }
    (TestApp::start_in(dir, |_| {}).await, receiver)
}

/// What the recorded rules do wherever they run.
async fn assert_enforces(sidecar: &Sidecar) {
    assert_eq!(sidecar.get("/busy").await, (503, "We are busy.".to_owned()));
    assert_eq!(sidecar.status("/closed").await, 429);
    for path in ["/first", "/expired", "/monitored", "/disabled", "/deleted", "/export"] {
        assert_eq!(sidecar.get(path).await, (200, "ok".to_owned()), "{path}");
    }
    assert!(!sidecar.log().contains("cannot run"));
}

#[tokio::test]
async fn an_agent_starts_from_the_cache_and_enforces_it() {
    let (dir, silent) = (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    std::fs::create_dir(dir.path().join("web-1")).unwrap();
    std::fs::copy(fixture("cache.json"), dir.path().join("web-1/cache.json")).unwrap();
    let console = format!("http://{}", silent.local_addr().unwrap());
    let mut command = sidecar::of_shop(&console, "token", dir.path(), "web-1").await;
    let sidecar = Sidecar::start(&mut command, &dir.path().join("agent.log")).await;
    assert!(sidecar.log().contains("cache.json rules=14"));
    assert_enforces(&sidecar).await;
    assert_eq!(sidecar.status("/not-on-web-1").await, 200);
    assert_eq!(sidecar.status("/on-trial").await, 200, "no canary is cached");
}

#[tokio::test]
async fn an_agent_runs_the_rules_file() {
    let (dir, mut command) = (TempDir::new().unwrap(), sidecar::proxy().await);
    command.arg("--rules").arg(fixture("rules.yaml"));
    let sidecar = Sidecar::start(&mut command, &dir.path().join("agent.log")).await;
    assert_enforces(&sidecar).await;
    assert_eq!(sidecar.status("/not-on-web-1").await, 429);
}

#[tokio::test]
async fn the_rules_file_gives_a_new_console_the_recorded_rules() {
    let shop = Shop::start().await;
    let apply = shop.request(reqwest::Method::POST, "/apps/shop/apply");
    Answer::to(apply.body(std::fs::read(fixture("rules.yaml")).unwrap())).await.ok();
    let contents = |list: &Value| {
        let stored = list["rules"].as_array().unwrap().iter().filter(|it| !it["rule"].is_null());
        Value::from_iter(stored.map(|it| vec![it["enabled"].clone(), it["rule"].clone()]))
    };
    let then = |path| {
        let mut answers = lines("answers.jsonl").into_iter();
        answers.find(|it| text(&it["path"]) == path).unwrap()["answer"].take()
    };
    let (rules, behaviors) = ("/apps/shop/rules", "/apps/shop/behaviors");
    assert_eq!(contents(&shop.get(rules).await.ok()), contents(&then(rules)));
    let action = |mut list: Value| list["behaviors"][0]["action"].take();
    assert_eq!(action(shop.get(behaviors).await.ok()), action(then(behaviors)));
}
