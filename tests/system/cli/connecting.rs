//! Reaching the console, and what is said when that fails.

use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::{any, get};
use axum::{Json, Router};
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};

use super::{Ran, command, run};
use crate::interop::Certificates;
use crate::support::accounts::add_token;
use crate::support::shop::{Shop, blocking};
use crate::support::{TestApp, text};

#[tokio::test]
async fn a_token_that_is_missing_unknown_or_too_weak_is_named_and_never_shown() {
    let shop = Shop::start().await;
    shop.add(blocking("place")).await;
    let viewer = text(&add_token(&shop, "viewer", &json!(null)).await["token"]);
    let with = async |token: &str, line: &str| {
        let ran =
            Ran::of(command(&shop.url).env("TIDEGATE_TOKEN", token).args(line.split(' '))).await;
        assert!(token.is_empty() || !format!("{ran:?}").contains(token.trim()), "{ran:?}");
        ran
    };
    with("", "apps").await.fails_with("set TIDEGATE_TOKEN");
    with("two words", "apps").await.fails_with("no spaces");
    with(&shop.agent_token, "apps").await.fails_with("knows no such API token");
    with(&viewer, "rules disable orders").await.fails_with("needs the operator role");
    with(&viewer, "apps --help").await.ok();
    with(&format!("{viewer}\r\n"), "rules list").await.ok();
    assert!(run(&shop, &format!("apps --console {}/", shop.url)).await.ok().contains("shop"));
}

#[tokio::test]
async fn https_trusts_the_given_authority_and_no_other() {
    let (tls, other) = (Certificates::new(), Certificates::new());
    let console = TestApp::start_with(|command| _ = command.args(tls.flags())).await;
    let apps = async |ca: &str| {
        Ran::of(command(&console.url).env("TIDEGATE_CONSOLE_CA", ca).args(["apps", "--json"])).await
    };
    assert_eq!(apps(&tls.ca).await.json(), json!({"apps": []}));
    apps(&other.ca).await.fails_with("unknown authority; give that authority's PEM file");
    apps(&tls.key).await.fails_with("holds no PEM certificate");
}

#[tokio::test]
async fn whatever_answers_in_the_consoles_place_is_described() {
    let app = json!({"name": "shop", "switch": "on", "machines": 0, "online": 0, "rules": 0, "enabled": 0});
    let routes = Router::new()
        .route("/page/{*rest}", any(async || "<html>"))
        .route("/other/{*rest}", any(async || Json(json!({"apps": 1}))))
        .route("/moved/{*rest}", any(async || Redirect::temporary("/page/login")))
        .route("/proxy/{*rest}", any(async || StatusCode::BAD_GATEWAY))
        .route("/slow/api/v1/apps/shop", get(async || Json(app)))
        .route("/slow/api/v1/apps/shop/switch", any(std::future::pending::<()>));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    for (prefix, line, words) in [
        ("page", "apps", "something other than JSON"),
        ("other", "apps", "cannot read the console's answer"),
        ("moved", "apps", "it points to /page/login"),
        ("proxy", "apps", "502 Bad Gateway"),
        ("slow", "switch off --timeout 2", "2 s passed. Look before you try again"),
    ] {
        Ran::of(command(&format!("{url}/{prefix}")).args(line.split(' '))).await.fails_with(words);
    }
    // Bound, so that the port is ours, but not listening.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    Ran::of(command(&url).arg("apps"))
        .await
        .fails_with(&format!("cannot reach the console at {url}"));
    Ran::of(command("not a URL").arg("apps")).await.fails_with("must be a URL");
}

#[tokio::test]
async fn the_token_goes_only_where_it_was_sent() {
    let shop = Shop::start().await;
    let proxy = TcpSocket::new_v4().unwrap();
    proxy.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let proxy = format!("http://{}", proxy.local_addr().unwrap());
    let variables = [("HTTP_PROXY", &*proxy), ("ALL_PROXY", &proxy), ("NO_PROXY", "")];
    for url in [shop.url.clone(), shop.url.replace("http", "ws")] {
        assert!(Ran::of(command(&url).envs(variables).arg("apps")).await.ok().contains("shop"));
    }
    run(&shop, "rules list --app ..").await.fails_with("nothing can be called");
}

#[tokio::test]
async fn a_handshake_that_never_ends_counts_as_not_reaching_the_console() {
    let (tls, silent) = (Certificates::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("https://{}", silent.local_addr().unwrap());
    let line = ["switch", "off", "--timeout", "1", "--console-ca", &tls.ca];
    let words = format!("cannot reach the console at {url}: 1 s passed");
    Ran::of(command(&url).args(line)).await.fails_with(&words);
}

#[tokio::test]
async fn a_closed_pipe_is_no_failure() {
    let shop = Shop::start().await;
    shop.add(blocking("place")).await;
    for (line, code) in [
        ("rules list", 0),
        ("rules disable orders --json", 0),
        ("rules schema", 0),
        ("completions bash", 0),
        ("rules show nothing", 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut piped = command(&shop.url);
        piped.args(line.split(' ')).stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(piped.status().await.unwrap().code(), Some(code), "{line}");
    }
}

#[tokio::test]
async fn completions_know_the_commands_and_hold_no_token() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Ran::of(command("").args(["completions", shell])).await.ok();
        assert!(script.contains("promote") && script.contains("guard-min-calls"), "{shell}");
        assert!(!script.contains(crate::support::TOKEN), "{shell}");
    }
}
