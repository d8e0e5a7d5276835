//! The console among an operator's tools: Prometheus, a log collector, and a second console.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::accounts::add_token;
use crate::support::agent::Agent;
use crate::support::browser::Process;
use crate::support::shop::{Shop, blocking};
use crate::support::visitor::Visitor;
use crate::support::{PASSWORD, TestApp, client, text, tidegate};

#[tokio::test]
async fn metrics_need_a_token_and_show_only_its_apps() {
    let shop = Shop::start().await;
    shop.add_app("blog").await;
    let _agent = Agent::join(&shop, "web-1").await;
    shop.add(blocking("place")).await;

    let get = |token: &str| client().get(format!("{}/metrics", shop.url)).bearer_auth(token).send();
    assert_eq!(get(&shop.agent_token).await.unwrap().status(), 401);
    let viewer = text(&add_token(&shop, "viewer", &json!(["shop"])).await["token"]);
    let page = get(&viewer).await.unwrap().text().await.unwrap();
    for line in [
        r#"tidegate_console_machines{app="shop",state="in_sync"} 1"#,
        r#"tidegate_console_machines{app="shop",state="offline"} 0"#,
        r#"tidegate_console_rules{app="shop",state="enabled"} 1"#,
        r#"tidegate_console_enforcing{app="shop"} 1"#,
    ] {
        assert!(page.lines().any(|it| it == line), "{line} is not in:\n{page}");
    }
    assert!(!page.contains("blog"), "{page}");
}

#[tokio::test]
async fn json_logs_have_one_object_on_each_line() {
    let (dir, mut command) = (TempDir::new().unwrap(), tidegate());
    command.args(["serve", "--listen", "127.0.0.1:0", "--log-format", "json"]).current_dir(&dir);
    let log = dir.path().join("log");
    let mut console = Process::start(command.env("TIDEGATE_ADMIN_PASSWORD", PASSWORD), &log);
    let url = console.logs("listening on ").await;
    let login = client().post(format!("{}/login", url.split('"').next().unwrap()));
    // No proxy is trusted, so the header counts for nothing.
    let login = login.header("x-forwarded-for", "192.0.2.9").form(&[("password", "guess")]);
    login.send().await.unwrap();

    let log = std::fs::read_to_string(log).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let failure = lines.iter().find(|line| line["message"] == "a login failed").unwrap();
    assert_eq!((&failure["level"], &failure["client"]), (&json!("WARN"), &json!("127.0.0.1")));
}

#[tokio::test]
async fn two_consoles_on_one_host_keep_their_logins_apart() {
    let (one, other) = tokio::join!(TestApp::start(), TestApp::start());
    let mut visitors = [Visitor::log_in(&one).await, Visitor::log_in(&other).await];
    // A browser sends a host's cookies to all of its ports.
    let both = format!("{}; {}", visitors[0].cookie, visitors[1].cookie);
    for visitor in &mut visitors {
        visitor.cookie = both.clone();
        assert_eq!(visitor.get("/").await.status, 200);
    }
}

#[test]
fn a_certificate_that_cannot_be_used_stops_the_start_and_is_named() {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("bad.pem"), "no certificate").unwrap();
    let flags = ["--listen", "127.0.0.1:0", "--tls-cert", "bad.pem", "--tls-key", "bad.pem"];
    let output = tidegate().arg("serve").args(flags).current_dir(&dir).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && said.contains("bad.pem"), "{said}");
    assert!(!dir.path().join("tidegate.db").exists());
}
