//! `--rules`: a sidecar that runs a file, with no console.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::*;

fn alone(file: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate-agent"));
    command.env_clear().arg("--rules").arg(file);
    command
}

fn enabled(rules: &[Value]) -> String {
    let entries: Vec<_> = rules.iter().map(|rule| json!({"enabled": true, "rule": rule})).collect();
    json!({"version": 1, "rules": entries}).to_string()
}

fn file_of(content: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

async fn running(content: &str) -> (NamedTempFile, Sidecar) {
    let (file, service) = (file_of(content), Service::start().await);
    let sidecar = Sidecar::spawn(alone(file.path()), &service.url, &["--require-rules"]).await;
    (file, sidecar)
}

/// Rewrites the file, sends SIGHUP, and waits until the log says `outcome` once more.
async fn reload(sidecar: &Sidecar, file: &NamedTempFile, content: &str, outcome: &str) {
    let before = sidecar.log().matches(outcome).count();
    std::fs::write(file, content).unwrap();
    sidecar.signal("HUP");
    until(outcome, async || sidecar.log().matches(outcome).count() > before).await;
}

async fn metrics(sidecar: &Sidecar) -> String {
    http().get(format!("{}/metrics", sidecar.admin)).send().await.unwrap().text().await.unwrap()
}

fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn a_yaml_file_is_in_force_from_the_first_request() {
    let yaml = "\u{feff}# Saved on Windows
version: 1
behaviors:
  busy: {kind: text, body: Try later, status: 503}
rules:
  - enabled: true
    rule:
      name: search
      type: web
      targets: [{path: /search}]
      limits: [{kind: rate, threshold: 1, period_ms: 3600000}]
      action: {kind: behavior, name: busy}
  - enabled: false
    rule: {name: closed, type: web, targets: [{path: /**}], limits: [{kind: rate, threshold: 0}]}
";
    let (_file, mut sidecar) = running(&yaml.replace('\n', "\r\n")).await;
    assert_eq!(sidecar.admin_status("/readyz").await, 200);
    assert_eq!(sidecar.status("/search").await, 200);
    let refusal = sidecar.get("/search").await;
    assert_eq!(refusal.status(), 503);
    assert_eq!(refusal.text().await.unwrap(), "Try later");
    let page = metrics(&sidecar).await;
    assert!(page.contains(r#"tidegate_decisions_total{rule="search",outcome="refused"} 1"#));
    assert!(page.contains("tidegate_rules 1\n"), "{page}");
    assert!(!page.contains("tidegate_console_connected"), "it would set off an alert");
    sidecar.signal("TERM");
    assert!(sidecar.exit().await.success());
    assert!(!sidecar.log().contains("console"), "{}", sidecar.log());
}

#[tokio::test]
async fn sighup_reloads_and_rules_that_stay_keep_their_counts() {
    let before = [web_rule("stays", "/a", allow(2)), web_rule("goes", "/b", allow(0))];
    let (file, sidecar) = running(&enabled(&before)).await;
    for (path, status) in [("/a", 200), ("/a", 200), ("/a", 429), ("/b", 429), ("/c", 200)] {
        assert_eq!(sidecar.status(path).await, status, "{path}");
    }
    let after = [web_rule("comes", "/c", allow(0)), web_rule("stays", "/a", allow(3))];
    reload(&sidecar, &file, &enabled(&after), "running the rules of").await;
    for (path, status) in [("/a", 200), ("/a", 429), ("/b", 200), ("/c", 429)] {
        assert_eq!(sidecar.status(path).await, status, "{path}");
    }
    let page = metrics(&sidecar).await;
    assert!(page.contains(r#"{rule="stays",outcome="admitted"} 3"#) && !page.contains("goes"));
}

#[tokio::test]
async fn a_bad_file_keeps_the_last_good_rules_and_logs_every_fault() {
    const KEPT: &str = "the last good rules stay in force";
    let (file, sidecar) = running(&enabled(&[web_rule("closed", "/a", allow(0))])).await;
    let faulty = [
        web_rule("good", "/b", allow(0)),
        web_rule("typo", "/c", json!({"kind": "rate", "treshold": 1})),
        web_rule("relative", "d", allow(1)),
    ];
    let action = json!({"action": {"kind": "behavior", "name": "lost"}});
    let orphan = [with(web_rule("orphan", "/b", allow(0)), action)];
    for content in [&enabled(&faulty), &enabled(&orphan), "rules: [", "", "# nothing\n"] {
        reload(&sidecar, &file, content, KEPT).await;
        assert_eq!((sidecar.status("/a").await, sidecar.status("/b").await), (429, 200));
    }
    for fault in ["did you mean threshold?", "must start with /", "orphan", "is empty"] {
        assert!(sidecar.log().contains(fault), "{fault} is not in {}", sidecar.log());
    }
    std::fs::remove_file(&file).unwrap();
    sidecar.signal("HUP");
    sidecar.logs("cannot read").await;
    assert_eq!((sidecar.status("/a").await, sidecar.admin_status("/readyz").await), (429, 200));

    reload(&sidecar, &file, &enabled(&[]), "running the rules of").await;
    assert_eq!(sidecar.status("/a").await, 200);
}

#[tokio::test]
async fn a_limit_that_cannot_work_here_is_logged() {
    let heap = json!({"kind": "heap", "threshold_mb": 1});
    let (_file, sidecar) = running(&enabled(&[web_rule("memory", "/**", heap)])).await;
    sidecar.logs("--watch-").await;
    assert_eq!(sidecar.status("/").await, 200);
}

#[test]
fn a_bad_file_at_start_is_an_error_that_names_every_fault() {
    let file = file_of(&enabled(&[web_rule("a", "a", allow(1)), web_rule("b", "/b", json!({}))]));
    let said = failure(&mut alone(file.path()));
    for part in [file.path().to_str().unwrap(), "targets[0].path", "limits[0].kind"] {
        assert!(said.contains(part), "{part} is not in {said}");
    }
    let said = failure(&mut alone(Path::new("missing.yaml")));
    assert!(said.starts_with("error: --rules: cannot read missing.yaml"), "{said}");
}

#[test]
fn a_file_and_a_console_cannot_be_combined() {
    let (file, (_reserved, port)) = (file_of(&enabled(&[])), closed_port());
    let console = format!("http://127.0.0.1:{port}");
    let said = failure(alone(file.path()).args(["--console", &console]));
    assert!(said.contains("'--rules <FILE>' cannot be used with '--console <URL>'"), "{said}");
}

#[tokio::test]
async fn the_flag_overrules_a_console_in_the_environment() {
    let (file, service) =
        (file_of(&enabled(&[web_rule("r", "/", allow(0))])), Service::start().await);
    let mut command = alone(file.path());
    command.env("TIDEGATE_CONSOLE", &service.url);
    assert_eq!(Sidecar::spawn(command, &service.url, &[]).await.status("/").await, 429);
}

#[tokio::test]
async fn sighup_does_not_stop_an_agent_that_has_a_console() {
    let (_console, _service, sidecar) = Sidecar::running(&[], &[]).await;
    sidecar.signal("HUP");
    sidecar.logs("SIGHUP reloads only --rules").await;
    assert_eq!(sidecar.status("/").await, 200);
}

#[tokio::test]
async fn a_slip_in_one_target_is_logged_and_the_file_runs() {
    let targets = json!([{"path": "/login, /signup"}, {"path": "/closed"}]);
    let limits = json!([{"kind": "rate", "threshold": 0}]);
    let rule = json!({"name": "a", "type": "web", "targets": targets, "limits": limits});
    let (_file, sidecar) = running(&enabled(&[rule])).await;
    assert_eq!(sidecar.status("/closed").await, 429);
    let fix = "give /login and /signup a target each";
    until(fix, async || sidecar.log().contains(fix)).await;
}
