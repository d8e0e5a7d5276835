//! Passwords, sessions and tokens.

use std::time::{Duration, Instant};

use crate::support::scripted::{Scripted, hello};
use crate::support::shop::Shop;
use crate::support::{PASSWORD, TOKEN, TestApp, client};

/// The key of a new session, if the password is right.
async fn log_in(app: &TestApp, password: &str) -> Option<String> {
    let form = [("name", "admin"), ("password", password)];
    let response = client().post(format!("{}/login", app.url)).form(&form).send().await.unwrap();
    let cookie = response.headers().get("set-cookie")?.to_str().unwrap();
    Some(cookie.split(['=', ';']).nth(1).unwrap().to_owned())
}

#[tokio::test]
async fn a_generated_password_is_printed_once_and_no_later_variable_replaces_it() {
    let mut app = TestApp::start_with(|command| {
        command.env_remove("TIDEGATE_ADMIN_PASSWORD");
    })
    .await;
    app.restart().await;
    let log = app.log();
    let printed: Vec<_> = log.lines().filter_map(|it| it.split_once("only once: ")).collect();
    assert_eq!(printed.len(), 1);
    assert!(log_in(&app, printed[0].1).await.is_some());
    assert!(log_in(&app, PASSWORD).await.is_none());
    assert!(!log.contains('\x1b'), "a log file has no colours");
}

#[tokio::test]
async fn guesses_are_slowed_even_in_parallel_but_the_admin_still_gets_in() {
    let app = TestApp::start().await;
    let start = Instant::now();
    let guesses = futures_util::future::join_all((0..6).map(|_| log_in(&app, "guess"))).await;
    assert!(guesses.iter().all(Option::is_none));
    assert!(start.elapsed() >= Duration::from_millis(250 + 500 + 1_000));
    assert!(log_in(&app, PASSWORD).await.is_some());
}

#[tokio::test]
async fn secrets_reach_no_file() {
    let shop = Shop::start().await;
    let _agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let session = log_in(&shop, PASSWORD).await.unwrap();
    assert_ne!(shop.files_holding("$argon2id$"), [""; 0]);
    for secret in [PASSWORD, TOKEN, &shop.agent_token, &session] {
        assert_eq!(shop.files_holding(secret), [""; 0]);
    }
}
