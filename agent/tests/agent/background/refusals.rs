//! The records of refusals, as a console gets them.

use serde_json::{Value, json};
use tidegate_agent::Reference;

use crate::support::*;

async fn push(console: &Console, rule: Value) {
    let entry =
        json!({"id": "r", "revision": "one", "base": "base", "enabled": true, "rule": rule});
    console.push_body(json!({"rules": [entry], "key": "07".repeat(16)})).await;
}

fn reference(response: &reqwest::Response) -> Reference {
    response.headers()["x-tidegate-ref"].to_str().unwrap().parse().unwrap()
}

/// Each copy of its record that the console has had.
fn copies(console: &Console, reference: Reference) -> Vec<Value> {
    let stats = console.received("stats");
    let records = stats.iter().filter_map(|stats| stats["refusals"].as_array()).flatten();
    records.filter(|record| record["id"] == reference.record()).cloned().collect()
}

#[tokio::test]
async fn a_refusal_s_record_reaches_the_console_without_its_key_and_again_if_that_lost_it() {
    let dir = tempfile::tempdir().unwrap();
    let flags = ["--hide-rule-header", "--state-dir", dir.path().to_str().unwrap()];
    let (console, _service, mut sidecar) = Sidecar::running(&[], &flags).await;
    let rule = web_rule("r", "/**", with(allow(1), json!({"per": {"key": "query.user"}})));
    push(&console, rule.clone()).await;
    assert!(!sidecar.get("/?user=kim-secret").await.headers().contains_key("x-tidegate-ref"));
    let first = reference(&sidecar.get("/?user=kim-secret").await);
    until("the record comes", async || !copies(&console, first).is_empty()).await;
    let record = &copies(&console, first)[0];
    let told = ["rule_id", "revision", "cause", "measured", "count"].map(|field| &record[field]);
    assert_eq!(json!(told), json!(["r", "one", "count", 1.0, 1]));
    assert!(record["values"][0].is_string() && record["addresses"][0].is_string());

    // A console without `resume` has had the agent drop its backlog, so this is from the journal.
    console.hang_up();
    console.send(json!({"type": "resume", "second": 0})).await;
    push(&console, rule).await;
    until("the record comes again", async || copies(&console, first).len() > 1).await;

    let second = reference(&sidecar.get("/?user=kim-secret").await);
    assert_ne!(first, second);
    sidecar.signal("TERM");
    assert!(sidecar.exit().await.success());
    let has_both = async || copies(&console, second).iter().any(|record| record["count"] == 2);
    until("the last second's refusal comes", has_both).await;

    let files = std::fs::read_dir(dir.path()).unwrap();
    let files = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
    let written = String::from_utf8_lossy(&Vec::from_iter(files).concat()).into_owned();
    let records = json!(copies(&console, first)).to_string();
    assert!(!(written + &sidecar.log() + &records).contains("kim-secret"));
    assert!(!records.contains("127.0.0.1"));
}

#[tokio::test]
async fn a_call_that_cannot_wait_its_turn_is_recorded_and_a_monitor_s_objection_is_not() {
    let console = Console::start().await;
    let guard = console.guard().start().unwrap();
    let queue = with(
        allow(1),
        json!({"algorithm": "queue", "period_ms": 50_000, "max_wait_ms": PATIENT_MS}),
    );
    let monitor = with(method_rule("monitor", allow(0)), json!({"mode": "monitor"}));
    console.push(&[method_rule("queue", queue), monitor]).await;
    drop(guard.call("Orders", "place").try_enter().unwrap());
    let refusal = guard.call("Orders", "place").try_enter().unwrap_err();
    until("the record comes", async || !copies(&console, refusal.reference()).is_empty()).await;
    let stats = console.received("stats");
    let records = stats.iter().filter_map(|stats| stats["refusals"].as_array()).flatten();
    let causes = Vec::from_iter(records.map(|record| [&record["rule_id"], &record["cause"]]));
    assert_eq!(json!(causes), json!([["queue", "could_not_wait"]]));
}
