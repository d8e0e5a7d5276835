//! An agent that has had no rules yet: the wait, `--require-rules` and `--fallback-rules`.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::gateways::envoy_asks;
use crate::support::*;

const RLS: [&str; 2] = ["--rls-listen", "127.0.0.1:0"];
const SECOND: Duration = Duration::from_secs(1);

async fn auth(sidecar: &Sidecar, query: &str) -> reqwest::Response {
    let request = http().get(format!("{}/v1/auth{query}", sidecar.admin));
    request.header("x-forwarded-uri", "/").send().await.unwrap()
}

async fn check(sidecar: &Sidecar) -> (u16, Value) {
    sidecar.post("/v1/check", json!({"type": "web", "uri": "/"})).await
}

/// Whether a call is admitted at each way in, and how long that took.
async fn ask_everywhere(sidecar: &Sidecar) -> [(bool, Duration); 4] {
    let (rls, since) = (sidecar.url_of("rls").await, Instant::now());
    tokio::join!(
        async { (sidecar.status("/").await == 200, since.elapsed()) },
        async { (auth(sidecar, "").await.status() == 200, since.elapsed()) },
        async { (envoy_asks(&rls, &[("path", b"/")]).await == 1, since.elapsed()) },
        async { (check(sidecar).await.1["allowed"] == true, since.elapsed()) },
    )
    .into()
}

fn write_rules(file: &Path, rules: &[Value]) {
    let entries = Vec::from_iter(rules.iter().map(|rule| json!({"enabled": true, "rule": rule})));
    std::fs::write(file, json!({"version": 1, "rules": entries}).to_string()).unwrap();
}

#[tokio::test]
async fn calls_at_every_way_in_wait_for_the_first_rules() {
    let (console, service) = (Console::start().await, Service::start().await);
    let sidecar = Sidecar::start(&console.url, &service.url, &RLS).await;
    let late_push = async {
        tokio::time::sleep(SECOND / 4).await;
        console.push(&[web_rule("r", "/**", allow(0))]).await
    };
    for (was_admitted, took) in tokio::join!(ask_everywhere(&sidecar), late_push).0 {
        // On a busy machine, the push can miss its second.
        assert!(!was_admitted || took >= SECOND, "admitted after {took:?}");
    }
}

#[tokio::test]
async fn a_silent_console_delays_calls_for_one_second_in_all() {
    let (console, service) = (Console::start().await, Service::start().await);
    let sidecar = Sidecar::start(&console.url, &service.url, &RLS).await;
    for (was_admitted, took) in ask_everywhere(&sidecar).await {
        assert!(was_admitted && took >= SECOND, "{took:?}");
    }
    until("no call waits", async || ask_everywhere(&sidecar).await.iter().all(|it| it.1 < SECOND))
        .await;
}

#[tokio::test]
async fn a_library_waits_only_when_asked_and_not_once_a_connection_has_failed() {
    let console = Console::start().await;
    let guard = console.guard().start().unwrap();
    assert!(guard.method("Orders", "place").enter().await.is_ok());
    assert!(!guard.wait_for_rules_blocking(Duration::from_millis(10)));
    let rules = [method_rule("r", allow(0))];
    assert!(tokio::join!(guard.wait_for_rules(Duration::MAX), console.push(&rules)).0);
    assert!(guard.method("Orders", "place").enter().await.is_err());

    let guard = console.guard().token("wrong").start().unwrap();
    let waited = tokio::time::timeout(30 * SECOND, guard.wait_for_rules(Duration::MAX)).await;
    assert_eq!(waited, Ok(false));
}

#[tokio::test]
async fn required_rules_refuse_at_every_way_in_until_they_come() {
    let (console, service) = (Console::start().await, Service::start().await);
    let flags = [RLS[0], RLS[1], "--require-rules"];
    let sidecar = Sidecar::start(&console.url, &service.url, &flags).await;
    assert_eq!(ask_everywhere(&sidecar).await.map(|it| it.0), [false; 4]);
    let (proxied, (status, checked)) = (sidecar.get("/").await, check(&sidecar).await);
    assert_eq!((proxied.status().as_u16(), status), (503, 503));
    assert_eq!(proxied.headers()["retry-after"], "1");
    assert_eq!(checked["error"]["code"], "no_rules");

    let denied = auth(&sidecar, "?deny_status=403").await;
    assert_eq!(denied.status(), 403, "nginx admits a call after a 503");
    let request = http().get(format!("{}/v1/refusal", sidecar.admin));
    let request = request.header("x-tidegate-refusal", &denied.headers()["x-tidegate-refusal"]);
    assert_eq!((request.send().await.unwrap().status().as_u16(), service.arrived()), (503, 0));

    console.push(&[]).await;
    assert_eq!(ask_everywhere(&sidecar).await.map(|it| it.0), [true; 4]);
}

#[tokio::test]
async fn fallback_rules_run_until_the_console_or_the_cache_has_rules() {
    let (console, service, dir) =
        (Console::start().await, Service::start().await, TempDir::new().unwrap());
    let (file, state) = (dir.path().join("rules.json"), dir.path().join("state"));
    let (quota, heap) =
        (web_rule("quota", "/q", allow(2)), json!({"kind": "heap", "threshold_mb": 1}));
    write_rules(
        &file,
        &[web_rule("stale", "/s", allow(0)), web_rule("h", "/h", heap), quota.clone()],
    );
    let flags = [
        "--require-rules",
        "--fallback-rules",
        file.to_str().unwrap(),
        "--state-dir",
        state.to_str().unwrap(),
    ];
    let start = async || Sidecar::start(&console.url, &service.url, &flags).await;

    let mut sidecar = start().await;
    assert_eq!((sidecar.status("/s").await, sidecar.admin_status("/readyz").await), (429, 200));
    sidecar.logs("nothing to measure").await;
    let report = console.report_where(|_| true).await;
    assert_eq!((&report["snapshot"], &report["notices"]), (&Value::Null, &json!([])));
    sidecar.signal("TERM");
    sidecar.exit().await;
    assert!(!state.join("cache.json").exists());

    console.hang_up();
    let mut sidecar = start().await;
    assert_eq!(
        (sidecar.status("/q").await, sidecar.metric("tidegate_fallback_rules").await),
        (200, 1)
    );
    let entry = |id, rule| json!({"id": id, "revision": "1", "base": "b", "enabled": true, "disabled_at": 5, "rule": rule});
    let unreadable = entry("stale", json!({"from": "a later release"}));
    console.push_body(json!({"rules": [entry("3f", quota), unreadable]})).await;
    assert_eq!(
        (sidecar.status("/s").await, sidecar.metric("tidegate_fallback_rules").await),
        (200, 0)
    );
    assert_eq!(
        [sidecar.status("/q").await, sidecar.status("/q").await],
        [200, 429],
        "counts carry"
    );
    sidecar.signal("TERM");
    sidecar.exit().await;
    assert!(!std::fs::read_to_string(state.join("cache.json")).unwrap().contains("stale"));

    let sidecar = start().await;
    assert_eq!((sidecar.status("/s").await, sidecar.metric("tidegate_rules").await), (200, 1));
}

#[tokio::test]
async fn fallback_rules_are_checked_at_the_start_and_followed_during_an_outage() {
    let ((_reserved, port), service) = (closed_port(), Service::start().await);
    let (console, file) =
        (format!("http://127.0.0.1:{port}"), tempfile::NamedTempFile::new().unwrap());
    let flags = ["--fallback-rules", file.path().to_str().unwrap()];
    let failed = command(&console).args(flags).output().unwrap();
    assert!(String::from_utf8_lossy(&failed.stderr).contains("error: --fallback-rules: "));

    write_rules(file.path(), &[web_rule("r", "/**", allow(0))]);
    let sidecar = Sidecar::start(&console, &service.url, &flags).await;
    assert_eq!(sidecar.status("/").await, 429);
    write_rules(file.path(), &[]);
    until("the edit applies", async || sidecar.status("/").await == 200).await;
    assert!(!sidecar.log().contains("every call is admitted"));
}
