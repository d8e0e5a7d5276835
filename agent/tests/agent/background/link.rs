use serde_json::{Value, json};

use crate::support::*;

fn entry(id: &str, base: &str, enabled: bool, rule: &Value) -> Value {
    json!({"id": id, "revision": rule.to_string(), "base": base, "enabled": enabled, "rule": rule})
}

async fn canary(console: &Console, token: &str, base: &str, rule: &Value) -> Value {
    console
        .send(json!({"type": "canary", "id": "r", "token": token, "base": base, "rule": rule}))
        .await;
    console.report_where(|report| report.to_string().contains(token)).await
}

#[tokio::test]
async fn a_rule_that_cannot_run_keeps_its_last_good_version_and_spoils_nothing() {
    let (console, _service, sidecar) =
        Sidecar::running(&[web_rule("a", "/a", allow(0))], &[]).await;
    let newer = web_rule("a", "/a", with(allow(99), json!({"from_the_future": 1})));
    console.send(json!({"type": "from_the_future"})).await;
    for _ in 0..2 {
        let report = console.push(&[newer.clone(), web_rule("b", "/b", allow(0))]).await;
        assert!(report["rejected"][0]["error"].to_string().contains("limits[0].from_the_future"));
        assert!(report["rejected"][0]["kept"].is_string());
    }
    assert_eq!((sidecar.status("/a").await, sidecar.status("/b").await), (429, 429));
    assert_eq!(sidecar.log().matches("cannot run this rule").count(), 1);

    console
        .push_body(json!({"rules": [entry("a", "base", false, &newer)], "from_the_future": 1}))
        .await;
    assert_eq!(sidecar.status("/a").await, 200);
}

#[tokio::test]
async fn a_canary_outlives_a_lost_connection_and_ends_with_its_base() {
    let dir = tempfile::tempdir().unwrap();
    let stored = web_rule("r", "/stored", allow(0));
    let (console, _service, sidecar) = Sidecar::running(
        std::slice::from_ref(&stored),
        &["--state-dir", dir.path().to_str().unwrap()],
    )
    .await;
    let trial = web_rule("r", "/on-trial", allow(0));
    assert_eq!(canary(&console, "first", "base", &trial).await["canaries"][0]["rule"], trial);
    assert_eq!(
        canary(&console, "stale", "older", &stored).await["ended"][0]["reason"],
        "base_changed"
    );
    assert_eq!(
        canary(&console, "unfit", "base", &json!({"on-trial": 1})).await["ended"][1]["reason"],
        "rejected"
    );

    console.hang_up();
    assert_eq!(console.push(std::slice::from_ref(&stored)).await["canaries"][0]["token"], "first");
    assert_eq!((sidecar.status("/on-trial").await, sidecar.status("/stored").await), (429, 200));
    let cache = std::fs::read_to_string(dir.path().join("cache.json")).unwrap();
    assert!(cache.contains("/stored") && !(cache + &sidecar.log()).contains("on-trial"));

    let report = console.push_body(json!({"rules": [entry("r", "newer", true, &stored)]})).await;
    assert_eq!((&report["canaries"], &report["ended"][2]["token"]), (&json!([]), &json!("first")));
    assert_eq!((sidecar.status("/on-trial").await, sidecar.status("/stored").await), (200, 429));
}

#[tokio::test]
async fn editing_a_behaviour_changes_stored_rules_and_canaries() {
    let (console, _service, sidecar) = Sidecar::running(&[], &[]).await;
    let using = |name, path| {
        with(
            web_rule(name, path, allow(0)),
            json!({"action": {"kind": "behavior", "name": "busy"}}),
        )
    };
    let rules = json!([
        entry("s", "base", true, &using("s", "/s")),
        entry("r", "base", false, &Value::Null)
    ]);
    let push = async |status: u16| {
        console
            .push_body(
                json!({"rules": rules, "behaviors": {"busy": {"kind": "text", "status": status}}}),
            )
            .await;
    };
    push(503).await;
    canary(&console, "first", "base", &using("r", "/r")).await;
    push(418).await;
    assert_eq!((sidecar.status("/s").await, sidecar.status("/r").await), (418, 418));
}

#[tokio::test]
async fn a_restart_without_a_console_runs_the_cache_or_admits_and_says_so() {
    let dir = tempfile::tempdir().unwrap();
    let flags = ["--state-dir", dir.path().to_str().unwrap()];
    let (_console, service, first) =
        Sidecar::running(&[web_rule("r", "/**", allow(0))], &flags).await;
    drop(first);
    let (_reserved, port) = closed_port();
    let start =
        async || Sidecar::start(&format!("http://127.0.0.1:{port}"), &service.url, &flags).await;
    let second = start().await;
    assert_eq!((second.admin_status("/readyz").await, second.status("/").await), (200, 429));

    std::fs::write(dir.path().join("cache.json"), "{\"version\": 1, \"ap").unwrap();
    let third = start().await;
    assert_eq!(third.status("/").await, 200);
    third.logs("cannot use the cache").await;
}

#[tokio::test]
async fn without_a_console_it_is_ready_within_seconds_unless_it_requires_rules() {
    let ((_reserved, port), service) = (closed_port(), Service::start().await);
    let console = format!("http://127.0.0.1:{port}");
    let strict = Sidecar::start(&console, &service.url, &["--require-rules"]).await;
    let sidecar = Sidecar::start(&console, &service.url, &[]).await;
    assert_eq!((sidecar.admin_status("/healthz").await, sidecar.status("/").await), (200, 200));
    until("it is ready", async || sidecar.admin_status("/readyz").await == 200).await;
    assert_eq!(strict.admin_status("/readyz").await, 503);
    assert_eq!(sidecar.log().matches("every call is admitted").count(), 1);
}

#[tokio::test]
async fn a_wrong_token_is_said_plainly() {
    let (console, service) = (Console::start().await, Service::start().await);
    let sidecar = Sidecar::start(&console.url, &service.url, &["--token", "wrong"]).await;
    sidecar.logs("the console refused the token").await;
    assert_eq!(sidecar.status("/").await, 200);
}

#[tokio::test]
async fn counts_reach_the_console_and_refusals_share_a_log_line() {
    let limits = json!({"limits": [allow(2), {"kind": "concurrency", "threshold": 9}]});
    let (console, _service, sidecar) =
        Sidecar::running(&[with(web_rule("r", "/**", json!({})), limits)], &[]).await;
    for _ in 0..40 {
        sidecar.status("/").await;
    }
    let total = |outcome: &str| -> u64 {
        console
            .received("stats")
            .iter()
            .filter_map(|stats| stats["rules"]["r"][outcome].as_u64())
            .sum()
    };
    until("the counts arrive", async || (total("admitted"), total("refused")) == (2, 38)).await;
    let logged = || -> Vec<u64> {
        sidecar
            .log()
            .split(" refused=")
            .skip(1)
            .filter_map(|rest| rest.split_once(' ')?.0.parse().ok())
            .collect()
    };
    until("every refusal is logged", async || logged().iter().sum::<u64>() == 38).await;
    assert!(logged().len() < 19, "{}", sidecar.log());
}

#[tokio::test]
async fn a_rule_that_stops_within_its_period_still_logs_its_refusals() {
    let rule = web_rule("r", "/", with(allow(0), json!({"period_ms": 3_600_000})));
    let (console, _service, sidecar) = Sidecar::running(std::slice::from_ref(&rule), &[]).await;
    let refuse = async |calls| {
        for _ in 0..calls {
            assert_eq!(sidecar.status("/").await, 429);
        }
    };
    refuse(2).await;
    console.push_body(json!({"rules": [entry("r", "base", false, &rule)]})).await;
    sidecar.logs(r#"rule="r" refused=2 "#).await;

    canary(&console, "first", "base", &rule).await;
    refuse(3).await;
    console.push(&[]).await;
    sidecar.logs(r#"rule="r" refused=3 "#).await;
    sidecar.logs(r#"rule_id="r" rule="r" reason="the rule was deleted""#).await;
}

#[tokio::test]
async fn a_canary_ends_by_its_guard_or_its_time_limit_without_the_console() {
    let guard = json!({"guard": {"max_refused_percent": 50, "min_calls": 5}});
    for (bounds, reason) in [(guard, "guard"), (json!({"ttl_ms": 300}), "expired")] {
        let (console, _service, sidecar) =
            Sidecar::running(&[web_rule("r", "/other", allow(0))], &[]).await;
        let canary = json!({"type": "canary", "id": "r", "token": "first", "base": "base", "rule": web_rule("r", "/", allow(0))});
        console.send(with(canary, bounds)).await;
        console.report_where(|report| report.to_string().contains("first")).await;
        console.hang_up();
        until("the canary ends", async || sidecar.status("/").await == 200).await;
        let report = console.report_where(|report| report["ended"][0]["reason"] == reason).await;
        assert_eq!(report["ended"][0]["counts"]["refused"].as_u64() >= Some(5), reason == "guard");
    }
}

#[tokio::test]
async fn the_switch_covers_canaries_and_outlives_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let flags = ["--state-dir", dir.path().to_str().unwrap()];
    let rules = [web_rule("r", "/r", allow(9)), web_rule("s", "/s", allow(0))];
    let (console, service, sidecar) = Sidecar::running(&rules, &flags).await;
    canary(&console, "first", "base", &web_rule("r", "/r", allow(0))).await;
    let entries = [entry("r", "base", true, &rules[0]), entry("s", "base", true, &rules[1])];
    for (switch, status) in [("monitor", 200), ("on", 429), ("off", 200)] {
        console.push_body(json!({"rules": entries, "switch": switch})).await;
        assert_eq!(
            (sidecar.status("/r").await, sidecar.status("/s").await),
            (status, status),
            "{switch}"
        );
    }
    drop(sidecar);
    let sidecar = Sidecar::start(&console.url, &service.url, &flags).await;
    assert_eq!((sidecar.admin_status("/readyz").await, sidecar.status("/s").await), (200, 200));
}

#[tokio::test]
async fn a_rule_expires_by_itself() {
    let until_time = |name, time: &str| {
        with(web_rule(name, &format!("/{name}"), allow(0)), json!({"expires_at": time}))
    };
    let soon = (jiff::Timestamp::now() + std::time::Duration::from_secs(2)).to_string();
    let rules = [
        until_time("past", "2020-01-01T00:00:00+02:00"),
        until_time("soon", &soon),
        until_time("late", "2999-01-01T00:00:00Z"),
    ];
    let (console, _service, sidecar) = Sidecar::running(&rules, &[]).await;
    assert_eq!(sidecar.status("/past").await, 200);
    console.report_where(|report| report["expired"] == json!(["past", "soon"])).await;
    assert_eq!((sidecar.status("/soon").await, sidecar.status("/late").await), (200, 429));
}

#[tokio::test]
async fn traffic_is_reported_with_no_rule_in_place() {
    let (console, _service, sidecar) = Sidecar::running(&[], &[]).await;
    for path in ["/users/1", "/users/2", "/users/3", "/reset/kq7zxwlp", "/answer?status=500"] {
        http()
            .get(format!("{}{path}", sidecar.proxy))
            .header("x-caller", "cart")
            .send()
            .await
            .unwrap();
    }
    let call = json!({"type": "method", "interface": "Orders", "method": "place"});
    assert_eq!(sidecar.post("/v1/check", call).await.1, json!({"allowed": true}));
    let busy = |list: &str, name: &str| -> u64 {
        let all = console
            .received("stats")
            .into_iter()
            .filter_map(|stats| stats[list].as_array().cloned())
            .flatten();
        all.filter(|busy| busy["name"] == name).filter_map(|busy| busy["calls"].as_u64()).sum()
    };
    until("the last call is reported", async || busy("methods", "Orders place") == 1).await;
    // A second may end before the word has been seen three times.
    let (named, masked) = (busy("routes", "GET /users/{id}"), busy("routes", "GET /{id}/{id2}"));
    assert!(named >= 1 && named + masked == 4, "{named} named, {masked} masked");
    assert_eq!([busy("clients", "127.0.0.1"), busy("callers", "cart")], [5, 5]);
    assert_eq!(busy("client_flows", "127.0.0.1 GET /users/{id}"), named);
    assert!(!json!(console.received("stats")).to_string().contains("kq7zxwlp"));
    let answers = |field: &str| -> u64 {
        console.received("stats").iter().filter_map(|stats| stats["answers"][field].as_u64()).sum()
    };
    assert_eq!((answers("calls"), answers("errors")), (5, 1));
}
