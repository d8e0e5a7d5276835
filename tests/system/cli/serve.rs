//! `tidegate serve` and `tidegate backup`, as an operator meets them.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, path};
use crate::support::{Answer, TestApp, tidegate};

/// Runs a command that must fail with one line, and returns the line.
#[track_caller]
fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), said.lines().count()), (Some(1), 1), "{said}");
    said
}

fn serve(address: &str, database: &Path) -> Command {
    let mut command = tidegate();
    command.args(["serve", "--listen", address, "--database"]).arg(database);
    command
}

#[tokio::test]
async fn a_start_that_cannot_work_fails_in_one_line() {
    let (running, dir) = (TestApp::start().await, TempDir::new().unwrap());
    let fresh = dir.path().join("fresh.db");
    assert!(failure(&mut serve(running.address(), &fresh)).contains("cannot listen on"));
    assert!(!fresh.exists(), "a failed start must not use up the first password");

    let any_port = |database: &Path| serve("127.0.0.1:0", database);
    assert!(failure(&mut any_port(&running.database())).contains("another console"));
    assert!(failure(&mut any_port(&dir.path().join("missing/a.db"))).contains("missing/a.db"));
    let short_token = failure(any_port(&fresh).env("TIDEGATE_ADMIN_TOKEN", "short"));
    assert!(short_token.contains("TIDEGATE_ADMIN_TOKEN"));
    std::fs::write(&fresh, "not a database, but long enough to be read as one".repeat(9)).unwrap();
    assert!(failure(&mut any_port(&fresh)).contains("not a database"));
}

#[tokio::test]
async fn confirmed_writes_and_known_machines_survive_kill_9() {
    let mut shop = Shop::start().await;
    drop(Scripted::join(&shop, hello("web-1", "1")).await);
    let action = json!({"kind": "empty"});
    shop.put("/apps/shop/behaviors/quiet", json!({"action": action})).await.ok();
    let stored = shop.add(blocking("place")).await;
    shop.post(&path(&stored, "/disable"), json!({"machines": ["web-1"]})).await.ok();
    let mut confirmed = shop.submit(&stored, blocking("cancel")).await.ok();
    shop.restart().await;

    for of_the_write in ["delivery", "changed", "canary_ended_on"] {
        confirmed.as_object_mut().unwrap().remove(of_the_write).unwrap();
    }
    assert_eq!(confirmed["machines"], json!({"web-1": false}));
    assert_eq!(shop.get(&path(&stored, "")).await.ok(), confirmed);
    assert_eq!(shop.get("/apps/shop/behaviors/quiet").await.ok()["action"], action);
    shop.offline("web-1").await;

    shop.delete("/apps/shop/machines/web-1").await.ok();
    shop.restart().await;
    assert_eq!(shop.get("/apps/shop").await.ok()["machines"], 0);
    assert_eq!(shop.get(&path(&stored, "")).await.ok()["machines"], json!({}));
}

#[tokio::test]
async fn sigterm_lets_a_write_in_progress_finish() {
    let mut shop = Shop::start().await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let request = shop.request(reqwest::Method::POST, "/apps/shop/rules");
    let write = request.json(&json!({"rule": blocking("place")}));
    let write = tokio::spawn(Answer::to(write));
    // The write now waits for the agent, which answers only once the console is stopping.
    shop.wait_for_machine("shop", "web-1", |it| it["in_sync"] == false).await;
    let (exit, _) = tokio::join!(biased; shop.terminate(), agent.apply());
    assert!(exit.success());
    assert_eq!(write.await.unwrap().ok()["delivery"], json!({"web-1": "applied"}));
}

#[tokio::test]
async fn a_backup_needs_a_source_and_overwrites_nothing() {
    let app = TestApp::start().await;
    let backup = |from: &str, to: &str| {
        let mut command = tidegate();
        command.current_dir(app.dir()).args(["backup", "--database", from, to]);
        command
    };
    assert!(failure(&mut backup("missing.db", "copy.db")).contains("missing.db"));
    assert!(!app.dir().join("missing.db").exists() && !app.dir().join("copy.db").exists());
    assert!(backup("tidegate.db", "copy.db").output().unwrap().status.success());
    assert!(failure(&mut backup("tidegate.db", "copy.db")).contains("exists already"));
}
