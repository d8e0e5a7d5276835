//! The console among rude clients, and across a renewal of its certificate.

use std::process::Command;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::interop::Certificates;
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking};
use crate::support::{TOKEN, TestApp, wait_for};

#[tokio::test]
async fn a_client_that_reads_only_after_its_upload_gets_every_early_answer() {
    let (app, large) = (TestApp::start().await, "x".repeat(20 << 20));
    for (path, token, status) in [
        ("/api/v1/apps", "wrong", "401"),
        ("/api/v1/apps", TOKEN, "413"),
        ("/api/v1/nothing", TOKEN, "404"),
        ("/healthz", TOKEN, "405"),
        ("/login", TOKEN, "413"),
    ] {
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n\
             Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n{large}",
            large.len()
        );
        let (mut stream, mut answer) =
            (TcpStream::connect(app.address()).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(
            answer[9..].starts_with(status) && answer.contains("connection: close"),
            "{answer}"
        );
    }
}

#[tokio::test]
async fn a_body_that_stalls_gets_408_even_before_a_login_and_a_long_login_gets_413() {
    let app = TestApp::start().await;
    let answer = async |path: &str, length: usize, body: String| {
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\nConnection: close\r\n\
             Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        let (mut stream, mut answer) =
            (TcpStream::connect(app.address()).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        answer[9..].to_owned()
    };
    let (login, api, long) = tokio::join!(
        answer("/login", 9, "name".into()),
        answer("/api/v1/apps", 9, "{".into()),
        answer("/login", 20_000, "x".repeat(20_000)),
    );
    assert!(login.starts_with("408") && login.ends_with("did not arrive in 30 s."), "{login}");
    assert!(api.starts_with("408") && api.contains(r#""timeout""#), "{api}");
    assert!(long.starts_with("413"), "{long}");
}

#[test]
fn no_error_quotes_a_stray_token_or_a_password_in_an_address() {
    for arguments in [&["apps", "--token=", "hunter2"], &["serve", "--listen", "me:hunter2@a"]] {
        let output = Command::new(env!("CARGO_BIN_EXE_tidegate")).args(arguments).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.starts_with("error") && !said.contains("hunter2"), "{said}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn silent_sockets_give_way_to_an_operator_and_cost_no_agent_its_connection() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let shop = Shop::start().await;
    rlimit::prlimit(shop.pid() as i32, rlimit::Resource::NOFILE, Some((256, 256)), None).unwrap();
    let _agent = Agent::join(&shop, "web-1").await;
    let mut silent = Vec::new();
    for _ in 0..300 {
        silent.push(TcpStream::connect(shop.address()).await.unwrap());
    }
    assert_eq!(shop.add(blocking("place")).await["delivery"]["web-1"], "applied");
    // The newest is still open, so the answer did not wait for them all to time out.
    let mut newest = silent.pop().unwrap();
    newest.write_all(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n").await.unwrap();
    assert_eq!(newest.read_u8().await.unwrap(), b'H');
    assert!(silent[0].read_u8().await.is_err());
    assert!(!shop.log().contains("agent disconnected"));
}

#[tokio::test]
async fn a_renewed_certificate_is_served_and_a_bad_one_is_not() {
    let (first, second, dir) = (Certificates::new(), Certificates::new(), TempDir::new().unwrap());
    let app = TestApp::start_with(|command| _ = command.args(first.flags())).await;
    let is_trusted_by = |authority: &Certificates| {
        let mut apps = Command::new(env!("CARGO_BIN_EXE_tidegate"));
        apps.env_clear().env("TIDEGATE_TOKEN", TOKEN).current_dir(&dir);
        apps.args(["apps", "--console", &app.url, "--console-ca", &authority.ca]);
        apps.output().unwrap().status.success()
    };
    assert!(is_trusted_by(&first) && !is_trusted_by(&second));
    std::fs::copy(&second.cert, &first.cert).unwrap();
    let kept = || app.log().matches("the last good certificate stays in use").count();
    wait_for("the mismatch", async || (kept() == 1).then_some(())).await;
    app.signal("HUP");
    wait_for("another look", async || (kept() == 2).then_some(())).await;
    assert!(is_trusted_by(&first));
    std::fs::copy(&second.key, &first.key).unwrap();
    wait_for("the renewal", async || is_trusted_by(&second).then_some(())).await;
}

#[tokio::test]
async fn sighup_does_not_stop_a_console_without_a_certificate() {
    let app = TestApp::start().await;
    app.signal("HUP");
    wait_for("its note", async || app.log().contains("SIGHUP reloads only").then_some(())).await;
    assert_eq!(app.get("/apps").await.status, 200);
}
