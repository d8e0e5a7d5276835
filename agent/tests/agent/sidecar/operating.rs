//! Connection limits, the health listener, token files, metrics and logs.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_slow_head_is_cut_off() {
    let (_console, _service, sidecar) = Sidecar::running(&[], &["--head-timeout-ms", "100"]).await;
    for start in ["", "PRI * HT", "GET / HTTP/1.1\r\nHost: a\r\n"] {
        assert!(!sidecar.raw(start).await.contains("200"));
    }
}

#[tokio::test]
async fn too_many_connections_are_turned_away_and_health_still_answers() {
    let flags = ["--max-connections", "2", "--health-listen", "127.0.0.1:0"];
    let (_console, service, sidecar) = Sidecar::running(&[], &flags).await;
    let held = [sidecar.open(&wire::get("/hold")).await, sidecar.open(&wire::get("/hold")).await];
    until("both run", async || service.held() == 2).await;
    assert!(sidecar.raw("").await.starts_with("HTTP/1.1 503"));
    let health = sidecar.url_of("health").await;
    for (route, status) in
        [("/healthz", 200), ("/readyz", 200), ("/metrics", 200), ("/v1/auth", 404)]
    {
        assert_eq!(http().get(format!("{health}{route}")).send().await.unwrap().status(), status);
    }
    drop(held);
    until("there is room again", async || {
        sidecar.raw("GET / HTTP/1.0\r\n\r\n").await.contains(" 200 ")
    })
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn running_out_of_file_descriptors_is_survived() {
    let (_console, _service, sidecar) = Sidecar::running(&[], &["--workers", "1"]).await;
    rlimit::prlimit(sidecar.pid() as i32, rlimit::Resource::NOFILE, Some((60, 60)), None).unwrap();
    let flood = futures_util::future::join_all((0..80).map(|_| sidecar.open(""))).await;
    sidecar.logs("cannot take more connections").await;
    drop(flood);
    until("it serves again", async || sidecar.status("/").await == 200).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_thread_that_cannot_start_is_an_error_and_no_panic() {
    let console = Console::start().await;
    let larger_than_any_memory = (1_u64 << 60).to_string();
    let output =
        command(&console.url).env("RUST_MIN_STACK", larger_than_any_memory).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(log.starts_with("error: --agent: cannot start its thread"), "{log}");
    assert_eq!(output.status.code(), Some(1));
}

#[tokio::test]
async fn a_token_file_is_read_again_at_each_connect() {
    let (console, service, file) =
        (Console::start().await, Service::start().await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "outdated\n").unwrap();
    let sidecar = Sidecar::start(
        &console.url,
        &service.url,
        &["--token-file", file.path().to_str().unwrap()],
    )
    .await;
    sidecar.logs("refused the token").await;
    std::fs::write(&file, format!("\u{feff}{TOKEN}\r\n")).unwrap();
    console.push(&[]).await;
    assert!(!sidecar.log().contains("in the clear"));
}

#[tokio::test]
async fn metrics_count_each_outcome_under_the_rule_s_name() {
    let (_console, _service, sidecar) =
        Sidecar::running(&[web_rule("a \"b\"\\", "/**", allow(1))], &[]).await;
    for n in 0..3 {
        sidecar.status(&format!("/{n}")).await;
    }
    let page = http()
        .get(format!("{}/metrics", sidecar.admin))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    for (outcome, count) in [("admitted", 1), ("refused", 2), ("would_refuse", 0)] {
        let line = format!(
            "\ntidegate_decisions_total{{rule=\"a \\\"b\\\"\\\\\",outcome=\"{outcome}\"}} {count}\n"
        );
        assert!(page.contains(&line), "{page}");
    }
    assert!(page.contains("\ntidegate_console_connected 1\n"));
}

#[tokio::test]
async fn a_stopping_agent_sends_its_last_counts_and_can_log_json() {
    let (console, log) = (Console::start().await, tempfile::NamedTempFile::new().unwrap());
    let flags = ["--log-format", "json", "--admin-listen", "127.0.0.1:0"];
    let mut agent =
        Child(command(&console.url).args(flags).stderr(log.reopen().unwrap()).spawn().unwrap());
    console.push(&[web_rule("r", "/**", allow(0))]).await;
    let lines = || -> Vec<Value> {
        std::fs::read_to_string(&log)
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let admin = || {
        lines().iter().find_map(|line| {
            Some(line["message"].as_str()?.strip_prefix("admin listening on ")?.to_owned())
        })
    };
    until("it listens", async || admin().is_some()).await;
    http()
        .post(admin().unwrap() + "/v1/check")
        .json(&json!({"type": "web", "uri": "/"}))
        .send()
        .await
        .unwrap();
    agent.signal("TERM");
    until("it exits", async || agent.0.try_wait().unwrap().is_some()).await;
    until("the count arrives", async || {
        console.received("stats").iter().any(|stats| stats["rules"]["r"]["refused"] == 1)
    })
    .await;
    assert!(
        lines().iter().any(|line| line["rule"] == "r" && line["refused"] == 1),
        "{:?}",
        lines()
    );
}

#[tokio::test]
async fn metrics_give_the_calls_in_flight_and_each_priority_s_calls_however_often_they_are_read() {
    let limit = json!({"kind": "adaptive", "max": 2, "max_wait_ms": 0, "priorities": {"low": [{"path": "/low"}]}});
    let watch =
        with(web_rule("watch", "/**", json!({"kind": "adaptive"})), json!({"mode": "monitor"}));
    let (_console, service, sidecar) =
        Sidecar::running(&[web_rule("r", "/**", limit), watch], &[]).await;
    assert_eq!(sidecar.status("/low").await, 200);
    let _held = [sidecar.open(&wire::get("/hold")).await, sidecar.open(&wire::get("/hold")).await];
    until("both run", async || service.held() == 2).await;
    assert_ne!(sidecar.status("/low").await, 200);
    for _ in 0..2 {
        let page = http().get(format!("{}/metrics", sidecar.admin)).send().await.unwrap();
        let page = page.text().await.unwrap();
        for line in [
            r#"tidegate_adaptive_in_flight{rule="r"} 2"#,
            r#"tidegate_adaptive_in_flight{rule="watch"} 2"#,
            r#"tidegate_adaptive_calls_total{rule="r",priority="low",outcome="admitted"} 1"#,
            r#"tidegate_adaptive_calls_total{rule="r",priority="low",outcome="lost"} 1"#,
            r#"tidegate_adaptive_calls_total{rule="r",priority="critical",outcome="lost"} 0"#,
        ] {
            assert!(page.lines().any(|it| it == line), "{line}\n{page}");
        }
        assert!(!page.contains(r#"tidegate_adaptive_limit{rule="watch"}"#), "{page}");
        assert!(!page.contains(r#"rule="watch",outcome="would_refuse""#), "{page}");
    }
}
