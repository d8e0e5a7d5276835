//! Counts, bans and breakers in `--state-dir`.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

fn quota() -> Value {
    let options = json!({"per": {"key": "query.user"}, "ban_ms": 7_200_000});
    web_rule("quota", "/", with(allow(5), options))
}

fn body(switch: &str, disabled_at: u64) -> Value {
    let entry = json!({"id": "r", "revision": "1", "base": "b", "enabled": true, "rule": quota(), "disabled_at": disabled_at});
    json!({"rules": [entry], "switch": switch})
}

async fn start(console: &str, service: &Service, dir: &Path) -> Sidecar {
    Sidecar::start(console, &service.url, &["--state-dir", dir.to_str().unwrap()]).await
}

async fn stop(mut sidecar: Sidecar) {
    sidecar.signal("TERM");
    assert!(sidecar.exit().await.success());
}

async fn admitted(sidecar: &Sidecar, user: &str, calls: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..calls {
        admitted += usize::from(sidecar.status(&format!("/?user={user}")).await == 200);
    }
    admitted
}

/// Longer than the limit's period, so only a ban can ask for it.
async fn is_banned(sidecar: &Sidecar, user: &str) -> bool {
    let answer = sidecar.get(&format!("/?user={user}")).await;
    let wait = answer.headers().get("retry-after").map(|it| it.to_str().unwrap().parse().unwrap());
    wait.is_some_and(|seconds: u64| (3_601..7_200).contains(&(seconds - 1)))
}

#[tokio::test]
async fn a_quota_a_ban_and_a_breaker_outlive_restarts_with_no_console() {
    let (console, service, dir) =
        (Console::start().await, Service::start().await, tempfile::tempdir().unwrap());
    let mut sidecar = start(&console.url, &service, dir.path()).await;
    console.push(&[quota(), web_rule("breaker", "/answer", breaker())]).await;
    assert_eq!(
        (admitted(&sidecar, "kim-secret", 9).await, sidecar.status("/answer?status=500").await),
        (5, 500)
    );
    let ((_reserved, port), mut slow) = (closed_port(), 0);
    for _ in 0..3 {
        slow += admitted(&sidecar, "slow", 2).await;
        stop(sidecar).await;
        sidecar = start(&format!("http://127.0.0.1:{port}"), &service, dir.path()).await;
        assert!(is_banned(&sidecar, "kim-secret").await);
        assert_eq!(sidecar.status("/answer?status=200").await, 429);
    }
    assert_eq!((slow, admitted(&sidecar, "new", 9).await), (5, 5));
    let saved = std::fs::read(dir.path().join("counts.bin")).unwrap();
    assert!(!String::from_utf8_lossy(&saved).contains("secret"));
}

#[tokio::test]
async fn a_crash_keeps_what_was_saved_and_leaves_no_file_behind() {
    let (console, service, dir) =
        (Console::start().await, Service::start().await, tempfile::tempdir().unwrap());
    let sidecar = start(&console.url, &service, dir.path()).await;
    console.push(&[quota()]).await;
    let size = || std::fs::metadata(dir.path().join("counts.bin")).map_or(0, |file| file.len());
    until("the counts are saved", async || size() > 0).await;
    let empty = size();
    assert_eq!(admitted(&sidecar, "kim", 1).await, 1);
    until("the call is saved", async || size() > empty).await;
    drop(sidecar);
    let unfinished = dir.path().join(format!("counts.bin.{}", "a".repeat(32)));
    std::fs::write(&unfinished, "half").unwrap();
    let sidecar = start(&console.url, &service, dir.path()).await;
    assert_eq!((admitted(&sidecar, "kim", 9).await, unfinished.exists()), (4, false));
}

#[tokio::test]
async fn a_ban_outlives_the_switch_and_a_lost_cache_but_not_a_missed_disable() {
    let (service, dir) = (Service::start().await, tempfile::tempdir().unwrap());
    let console = Console::start().await;
    let run = async |bodies: &[Value]| {
        console.hang_up();
        let sidecar = start(&console.url, &service, dir.path()).await;
        for body in bodies {
            console.push_body(body.clone()).await;
        }
        let admitted = admitted(&sidecar, "kim", 9).await;
        stop(sidecar).await;
        admitted
    };
    assert_eq!(run(&[body("on", 0)]).await, 5);
    assert_eq!(run(&[body("off", 0)]).await, 9);
    assert_eq!(run(&[body("on", 0), body("off", 0), body("on", 0)]).await, 0);
    std::fs::remove_file(dir.path().join("cache.json")).unwrap();
    assert_eq!(run(&[]).await, 9);
    assert_eq!(run(&[body("on", 0)]).await, 0);
    assert_eq!(run(&[body("on", 1)]).await, 5);
    assert_eq!(run(&[body("on", 1)]).await, 0);
}

#[tokio::test]
async fn an_agent_with_a_rules_file_keeps_counts_too_and_starts_from_a_damaged_file() {
    let (service, dir) = (Service::start().await, tempfile::tempdir().unwrap());
    let (rules, counts) = (dir.path().join("rules.json"), dir.path().join("counts.bin"));
    let file = json!({"version": 1, "rules": [{"enabled": true, "rule": quota()}]});
    std::fs::write(&rules, file.to_string()).unwrap();
    let run = async || {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tidegate-agent"));
        command.env_clear().arg("--rules").arg(&rules).arg("--state-dir").arg(dir.path());
        let sidecar = Sidecar::spawn(command, &service.url, &[]).await;
        let admitted = admitted(&sidecar, "kim", 9).await;
        let has_warned = sidecar.log().contains("cannot use all of");
        stop(sidecar).await;
        (admitted, has_warned)
    };
    assert_eq!((run().await, run().await), ((5, false), (0, false)));
    let sound = std::fs::read(&counts).unwrap();
    for damaged in [&[][..], &sound[..sound.len() / 2], b"tidegate counts 2\n", &[0xff; 999]] {
        std::fs::write(&counts, damaged).unwrap();
        assert_eq!((run().await, run().await), ((5, true), (0, false)));
    }
}

#[tokio::test]
async fn a_ban_under_fallback_rules_outlives_a_restart_and_the_console_s_return() {
    let (service, dir) = (Service::start().await, tempfile::tempdir().unwrap());
    let (console, rules) = (Console::start().await, dir.path().join("rules.json"));
    let file = json!({"version": 1, "rules": [{"enabled": true, "rule": quota()}]});
    std::fs::write(&rules, file.to_string()).unwrap();
    let flags =
        ["--state-dir", dir.path().to_str().unwrap(), "--fallback-rules", rules.to_str().unwrap()];
    let sidecar = Sidecar::start(&console.url, &service.url, &flags).await;
    assert_eq!(admitted(&sidecar, "kim", 9).await, 5);
    stop(sidecar).await;
    console.hang_up();
    let sidecar = Sidecar::start(&console.url, &service.url, &flags).await;
    assert!(is_banned(&sidecar, "kim").await);
    console.push_body(body("on", 7)).await;
    assert!(is_banned(&sidecar, "kim").await);
}

#[tokio::test]
async fn counts_that_cannot_be_saved_still_hold_and_are_saved_once_they_can_be() {
    let (console, service, dir) =
        (Console::start().await, Service::start().await, tempfile::tempdir().unwrap());
    let in_the_way = dir.path().join("counts.bin");
    std::fs::create_dir(&in_the_way).unwrap();
    let sidecar = start(&console.url, &service, dir.path()).await;
    console.push(&[quota()]).await;
    assert_eq!(admitted(&sidecar, "kim", 9).await, 5);
    sidecar.logs("cannot save the counts").await;
    std::fs::remove_dir(&in_the_way).unwrap();
    sidecar.logs("are up to date again").await;
    drop(sidecar);
    assert!(is_banned(&start(&console.url, &service, dir.path()).await, "kim").await);
}

#[tokio::test]
async fn a_library_saves_its_counts_when_its_guard_is_dropped() {
    let dir = tempfile::tempdir().unwrap();
    let console = Console::start().await;
    for expected in [2, 1, 0] {
        console.hang_up();
        let guard = console.guard().state_dir(dir.path()).start().unwrap();
        console.push(&[method_rule("r", allow(3))]).await;
        let admitted = (0..2).filter(|_| guard.call("Orders", "place").try_enter().is_ok());
        assert_eq!(admitted.count(), expected);
    }
}
