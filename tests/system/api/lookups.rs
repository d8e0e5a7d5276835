//! Looking up one value, with real agents.

mod cluster;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidegate_shared::protocol::Hello;

use crate::support::agent::Agent;
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::{Answer, text};

/// So many calls a day for each caller, with more options.
pub fn daily(threshold: u32, options: Value) -> Value {
    let mut limit = json!({
        "kind": "rate", "threshold": threshold, "period_ms": 86_400_000, "per": {"key": "caller"}
    });
    limit.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
    limit
}

pub fn limited(limits: &[Value]) -> Value {
    let mut rule = blocking("place");
    rule["limits"] = limits.into();
    rule
}

pub async fn look_up(shop: &Shop, stored: &Value, value: &str) -> Answer {
    shop.post(&path(stored, "/keys/lookup"), json!({"value": value})).await
}

/// Each row's limit, machine, `used`, `remaining` and threshold.
pub fn rows(found: &Value) -> Value {
    let fields = ["limit", "machine", "used", "remaining", "threshold"];
    let row = |row: &Value| Value::from_iter(fields.map(|field| row[field].clone()));
    found["limits"].as_array().unwrap().iter().map(row).collect()
}

/// Each missing machine, and why.
pub fn missing(found: &Value) -> Value {
    let all = found["missing"].as_array().into_iter().flatten();
    all.map(|it| json!([it["machine"], it["reason"]])).collect()
}

pub async fn admitted(agents: &[Agent], user: &str, calls: usize) -> usize {
    let mut admitted = 0;
    for agent in agents.iter().cycle().take(calls) {
        admitted += usize::from(agent.admits(user).await);
    }
    admitted
}

/// Whether a time is so many hours after some moment between `since` and now.
pub fn is_hours_after(time: &Value, hours: i64, since: Timestamp) -> bool {
    let time = text(time).parse::<Timestamp>().unwrap() - SignedDuration::from_hours(hours);
    let slack = SignedDuration::from_secs(2);
    since - slack <= time && time <= Timestamp::now() + slack
}

#[tokio::test]
async fn each_machine_gives_its_own_count_ban_and_canary_and_nothing_is_spent() {
    let (shop, start) = (Shop::start().await, Timestamp::now());
    let agents = [Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await];
    let limits = |threshold| {
        let per = json!({"key": "caller", "overrides": {"vip": 40}});
        let others = json!({"kind": "concurrency", "threshold": 9});
        limited(&[others, daily(threshold, json!({"per": per, "ban_ms": 3_600_000}))])
    };
    let (stored, secret) = (shop.add(limits(3)).await, "sk-live-4f9a");
    assert_eq!(
        admitted(&agents[..1], secret, 4).await + admitted(&agents[1..], secret, 1).await,
        4
    );

    let found = look_up(&shop, &stored, secret).await.ok();
    assert_eq!(rows(&found), json!([[1, "web-1", 3, 0, 3], [1, "web-2", 1, 2, 3]]));
    assert!(is_hours_after(&found["limits"][0]["resets_at"], 24, start), "{found}");
    assert!(is_hours_after(&found["limits"][0]["banned_until"], 1, start), "{found}");
    assert!(found["limits"][1].get("banned_until").is_none() && found.get("missing").is_none());
    let vip = look_up(&shop, &stored, "vip").await.ok();
    assert_eq!(rows(&vip), json!([[1, "web-1", 0, 40, 40], [1, "web-2", 0, 40, 40]]));

    let pushed = shop.canary(&stored, limits(10), json!(["web-2"])).await.ok();
    let found = look_up(&shop, &stored, secret).await.ok();
    assert_eq!(rows(&found), json!([[1, "web-1", 3, 0, 3], [1, "web-2", 1, 9, 10]]));
    assert_eq!(found["limits"][1]["canary"], pushed["canary"]);
    assert_eq!(admitted(&agents[1..], secret, 12).await, 9);
    drop(agents);
    assert_eq!(shop.files_holding(secret), [""; 0]);
}

#[tokio::test]
async fn machines_that_cannot_answer_are_named_and_get_no_row() {
    let shop = Shop::start().await;
    let stored = shop.add(limited(&[daily(3, json!({}))])).await;
    let _agents = [Agent::join(&shop, "fine").await, Agent::join(&shop, "exempt").await];
    shop.post(&path(&stored, "/disable"), json!({"machines": ["exempt"]})).await.ok();
    let (_cut_off, cable) = Agent::join_by_cable(&shop, "cut-off").await;
    cable.unplug(&shop, "cut-off").await;
    let mut old = Scripted::join(&shop, hello("old", "1")).await;
    let _silent = Scripted::join(&shop, Hello { knows_keys: true, ..hello("silent", "1") }).await;

    let found = look_up(&shop, &stored, "ann").await.ok();
    assert_eq!(rows(&found), json!([[0, "fine", 0, 3, 3]]));
    let reasons = json!([
        ["cut-off", "offline"],
        ["exempt", "not_running"],
        ["old", "too_old"],
        ["silent", "stalled"]
    ]);
    assert_eq!(missing(&found), reasons);
    assert_eq!(old.ping().await, []);
}

#[tokio::test]
async fn a_value_that_does_not_fit_gets_the_fix_and_is_never_quoted() {
    let shop = Shop::start().await;
    let mut rule = limited(&[daily(3, json!({"per": {"key": ["ip", "caller"]}}))]);
    (rule["type"], rule["targets"]) = ("web".into(), json!([{"path": "/login"}]));
    let (stored, plain) = (shop.add(rule).await, shop.add(named("plain", blocking("a"))).await);
    for (rule, value, fix) in [
        (&stored, json!("7734"), "joined by |"),
        (&stored, json!("7734|ann"), "needs an IP address"),
        (&stored, json!(" | "), "is empty"),
        (&stored, json!("7734".repeat(3_000)), "longer than 8 KiB"),
        (&stored, json!(7734), "must be text"),
        (&stored, json!(null), "is required"),
        (&plain, json!("7734"), "no rate limit with per"),
    ] {
        let answer = shop.post(&path(rule, "/keys/lookup"), json!({"value": value})).await;
        let message = text(&answer.json["error"]["message"]);
        assert_eq!(answer.error(), (422, "invalid", "value"));
        assert!(message.contains(fix) && !message.contains("7734"), "{message}");
    }
    for as_logs_have_it in ["203.0.113.7:443|ann", "[2001:db8::1]|ann"] {
        look_up(&shop, &stored, as_logs_have_it).await.ok();
    }
    assert_eq!(look_up(&shop, &json!({"id": "none"}), "ann").await.error().0, 404);
}
