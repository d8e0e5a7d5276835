//! A job of the agent's thread starts again after a panic.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use clap::Parser;
use serde_json::{Value, json};
use tidegate_agent::sidecar::{Options, Sidecar};

use crate::support::*;

#[tokio::test]
async fn the_link_returns_after_a_panic_with_its_rules_counts_and_canaries() {
    let console = Console::start().await;
    let guard = console.guard().start().unwrap();
    let rules = [method_rule("r", allow(99)), slow_queue()];
    console.push(&rules).await;
    let canary = method_rule("r", allow(2));
    console
        .send(json!({"type": "canary", "id": "r", "token": "t", "base": "base", "rule": canary}))
        .await;
    console.report_where(|report| report["canaries"][0]["token"] == "t").await;
    let admits = || guard.call("Orders", "place").try_enter().is_ok();
    assert!(admits() && guard.health().is_connected);

    let _waiting = on_next_change(&guard, || panic!("a waker that fails"));
    console.send(json!({"type": "canary", "id": "x", "token": "x", "base": "", "rule": {}})).await;
    until("it connects again", async || console.received("hello").len() == 2).await;
    let health = guard.health();
    assert_eq!((health.is_connected, health.restarts, health.restarting), (false, 1, vec![]));
    assert_eq!([admits(), admits()], [true, false]);
    assert_eq!(console.push(&rules).await["canaries"][0]["token"], "t");
    assert!(guard.health().is_connected);
}

#[tokio::test]
async fn health_and_metrics_name_a_job_that_keeps_panicking_while_the_others_go_on() {
    static IS_BROKEN: AtomicBool = AtomicBool::new(true);
    // The line about each panic quotes its message, and so causes the next.
    on_log("breaks-the-log", || assert!(!IS_BROKEN.load(SeqCst), "breaks-the-log"));
    let (console, (_reserved, port)) = (Console::start().await, closed_port());
    let flags = format!(
        "agent --console {} --app shop --token {TOKEN} --machine breaks-the-log --workers 1 \
         --admin-listen 127.0.0.1:{port}",
        console.url
    );
    let _sidecar = Sidecar::start(Options::parse_from(flags.split(' '))).await.unwrap();
    let get = async |path: &str| {
        let answer = http().get(format!("http://127.0.0.1:{port}{path}")).send().await.unwrap();
        answer.error_for_status().unwrap().text().await.unwrap()
    };
    let health = async || serde_json::from_str::<Value>(&get("/healthz").await).unwrap();
    let metric = async |line: &str| get("/metrics").await.lines().any(|it| it == line);
    assert!(metric("tidegate_background_restarts_total 0").await);

    console.push(&[]).await;
    let degraded = json!({"status": "degraded", "restarting": ["log"]});
    until("health says so", async || health().await == degraded).await;
    until("metrics say so", async || metric("tidegate_background_up 0").await).await;
    assert!(!metric("tidegate_background_restarts_total 0").await);
    console.push(&[method_rule("r", allow(0))]).await;
    assert!(metric("tidegate_rules 1").await && metric("tidegate_console_connected 1").await);

    IS_BROKEN.store(false, SeqCst);
    until("it has recovered", async || health().await == json!({"status": "ok"})).await;
    until("metrics say so", async || metric("tidegate_background_up 1").await).await;
}
