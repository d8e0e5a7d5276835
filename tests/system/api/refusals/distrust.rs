//! What the console makes of records that a script sends: late, twice, absurd, and in floods.

use serde_json::{Value, json};
use tidegate_shared::protocol::{Hello, Reference};

use super::{SEARCH, found, is_behind, plan, record_of, searched};
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::Shop;
use crate::support::visitor::Visitor;
use crate::support::{TestApp, text};

/// Eight days.
pub const UPTIME_MS: u64 = 8 * 86_400_000;

pub struct Sender(Scripted, u64);

impl Sender {
    pub async fn join(shop: &Shop, machine: &str) -> Self {
        let hello = Hello { uptime_ms: Some(UPTIME_MS), ..hello(machine, "1") };
        Self(Scripted::join(shop, hello).await, UPTIME_MS / 1_000)
    }

    /// Returns once the console has read them.
    pub async fn send(&mut self, refusals: impl IntoIterator<Item = Value>) {
        self.1 += 1;
        let (tick, refusals) =
            (json!({"second": self.1, "uptime_ms": UPTIME_MS}), Value::from_iter(refusals));
        self.0
            .send_text(&json!({"type": "stats", "tick": tick, "refusals": refusals}).to_string())
            .await;
        self.0.ping().await;
    }
}

/// One refusal of a value of its own, from `seconds` ago.
pub fn record(id: u64, stored: &Value, seconds: u64) -> Value {
    let at = UPTIME_MS - seconds * 1_000;
    json!({"id": id, "rule_id": stored["id"], "revision": stored["revision"], "count": 1,
           "first_ms": at, "last_ms": at, "values": [format!("{:x}", id << 8)]})
}

fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

fn reference(id: u64) -> String {
    Reference::new(id, 0, 0).to_string()
}

#[tokio::test]
async fn the_highest_count_wins_and_no_machine_can_touch_another_s_record_or_store_anything_long() {
    let shop = Shop::start().await;
    let stored = shop.add(plan("plan", json!({"key": "ip"}))).await;
    let (mut one, mut other) =
        (Sender::join(&shop, "one").await, Sender::join(&shop, "other").await);
    for (sent, kept) in [(2, 2), (5, 5), (5, 5), (3, 5)] {
        one.send([with(record(1, &stored, 9), json!({"count": sent}))]).await;
        assert_eq!(record_of(&shop, &reference(1)).await["count"], kept);
    }
    let long = "é<".repeat(100_000);
    let absurd = json!({"rule_id": long, "revision": long, "kind": long, "fault": long,
        "calendar": long, "broken": [long], "count": u64::MAX, "limit": u64::MAX, "cause": "new",
        "first_ms": u64::MAX, "last_ms": 0, "wait_ms": u64::MAX, "measured": 1e300, "threshold": -1});
    let canary = json!({"is_canary": true, "threshold": 918_273_645, "wait_ms": 918_273_645});
    other
        .send([
            with(record(1, &stored, 9), absurd),
            with(record(2, &stored, 9), canary),
            record(3, &stored, 7 * 86_400 + 60),
            with(record(4, &stored, 9), json!({"id": u64::MAX})),
        ])
        .await;
    let all = found(&shop, json!({})).await;
    assert_eq!(all.len(), 3);
    assert!(json!(all).to_string().len() < 5_000);
    assert!(text(&all[0]["at"]).parse::<jiff::Timestamp>().unwrap() <= jiff::Timestamp::now());
    assert!(all.iter().any(|it| it["machine"] == "one" && it["count"] == 5));
    assert_eq!(shop.files_holding("918273645"), [""; 0]);
    assert_eq!(Visitor::log_in(&shop).await.get("/apps/shop/refusals").await.status, 200);
}

#[tokio::test]
async fn a_flood_stays_under_the_cap_spares_a_quiet_customer_and_is_owned_up_to() {
    let console = TestApp::start_with(|serve| _ = serve.args(["--history-mb", "1"])).await;
    let mut shop = Shop::on(console).await;
    let stored = shop.add(plan("plan", json!({"key": "ip"}))).await;
    let mut agent = Sender::join(&shop, "web-1").await;
    let flood = |id| with(record(id, &stored, 60), json!({"addresses": ["bad"]}));
    let quiet = |id, seconds| with(record(id, &stored, seconds), json!({"addresses": ["600d"]}));
    let catch_all =
        |count| with(record(4, &stored, 60), json!({"is_catch_all": true, "count": count}));
    agent.send([quiet(1, 70), catch_all(40)]).await;
    record_of(&shop, &reference(1)).await;
    let during = [quiet(2, 60), catch_all(90)];
    agent.send((100..1_500).map(flood).chain(during).chain((1_500..3_100).map(flood))).await;
    agent.send([quiet(3, 50)]).await;
    for id in 1..=4 {
        record_of(&shop, &reference(id)).await;
    }

    let (mut kept, mut answer) = (0, json!({}));
    while answer.get("next") != Some(&Value::Null) {
        answer = searched(&shop, json!({"limit": 500, "before": answer["next"]})).await;
        kept += answer["refusals"].as_array().unwrap().len();
    }
    let dropped = &answer["dropped"][0];
    assert_eq!((&dropped["rule_id"], &dropped["merged_refusals"]), (&stored["id"], &json!(90)));
    assert_eq!(dropped["records"], 3_004 - kept);
    let page = Visitor::log_in(&shop).await.get("/apps/shop/refusals").await;
    page.assert_says("Some records of “plan” were dropped");
    assert!(shop.terminate().await.success());
    assert!(shop.dir().join("tidegate.db-history").metadata().unwrap().len() <= 1 << 20);
}

#[tokio::test]
async fn a_search_waits_for_no_slow_save_and_says_what_it_may_lack() {
    let shop = Shop::start().await;
    let stored = shop.add(plan("plan", json!({"key": "ip"}))).await;
    let mut agent = Sender::join(&shop, "web-1").await;
    agent.send([record(1, &stored, 9)]).await;
    let saved = found(&shop, json!({})).await;

    let history = shop.dir().join("tidegate.db-history");
    let options = sqlx::sqlite::SqliteConnectOptions::new().filename(history);
    let mut file = sqlx::ConnectOptions::connect(&options).await.unwrap();
    sqlx::query("BEGIN IMMEDIATE").execute(&mut file).await.unwrap();
    agent.send([record(2, &stored, 5)]).await;
    let answer = shop.post(SEARCH, json!({})).await.ok();
    assert!(answer["refusals"] == json!(saved) && is_behind(&answer), "{answer}");
}

#[tokio::test]
async fn a_customer_is_told_no_count_since_it_is_one_machine_s_and_can_be_of_others_calls() {
    let shop = Shop::start().await;
    let stored = shop.add(plan("plan", json!({"key": "ip"}))).await;
    let many = with(record(1, &stored, 9), json!({"count": 777}));
    Sender::join(&shop, "web-1").await.send([many]).await;
    for search in [json!({}), json!({"ref": reference(1)})] {
        let record = found(&shop, search).await.remove(0);
        assert!(record["count"] == 777 && !text(&record["sentence"]).contains("777"), "{record}");
    }
}
