//! The console over TLS, its own or nginx's: pages, forms and agents.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::programs::{Reply, curl, deployed, file_in};
use super::servers::{ANY_PORT, Certificates, Server, Sidecar, free_address};
use crate::support::shop::blocking;
use crate::support::{PASSWORD, TOKEN, TestApp, wait_for};

/// Adds an app in the pages, starts the agent that they suggest, and pushes it a rule.
async fn serves_pages_and_agents(url: &str, ca: &str, dir: &Path) {
    let (jar, origin) = (file_in(dir, "cookies"), format!("Origin: {url}"));
    let browse = async |path: &str, options: &[&str]| -> Reply {
        let browser = ["--cacert", ca, "-b", &jar, "-c", &jar];
        curl(&format!("{url}{path}"), &[&browser, options].concat()).await
    };
    let login = browse("/login", &["-d", &format!("name=admin&password={PASSWORD}")]).await;
    assert!(login.header("set-cookie").contains("; Secure"), "{login:?}");
    assert_eq!(browse("/", &["-d", "name=shop", "-H", "Origin: https://a.test"]).await.status, 403);
    let page = browse("/", &["-d", "name=shop", "-H", &origin, "--location"]).await.body;
    assert!(page.contains(&format!("--console {url} --app shop")), "{page}");
    let token = page.split("TIDEGATE_AGENT_TOKEN=").nth(1).unwrap().split(' ').next().unwrap();

    let other = Certificates::new();
    let agent = |machine, ca| {
        Sidecar::start(url, token, dir, machine, &["--admin-listen", ANY_PORT, "--console-ca", ca])
    };
    agent("wary", &other.ca).0.logs("is from an unknown authority").await;
    let mut trusting = agent("web-1", ca);
    let api = async |path: &str, options: &[&str]| {
        let options = [&["--oauth2-bearer", TOKEN], options].concat();
        browse(&format!("/api/v1/apps/shop{path}"), &options).await.body
    };
    wait_for("the agent", async || api("/machines", &[]).await.contains("web-1").then_some(()))
        .await;
    let rule = json!({"rule": blocking("place"), "enabled": true}).to_string();
    let stored = api("/rules", &["--json", &rule]).await;
    assert!(stored.contains(r#""delivery":{"web-1":"applied"}"#), "{stored}");
    let check = format!("http://{}/v1/check", trusting.address("admin").await);
    let call = json!({"type": "method", "interface": "Orders", "method": "place"}).to_string();
    assert!(curl(&check, &["--json", &call]).await.body.contains(r#""allowed":false"#));
}

#[tokio::test]
#[ignore = "needs curl"]
async fn the_console_serves_tls_whatever_other_connections_do() {
    let tls = Certificates::new();
    let app = TestApp::start_with(|command| _ = command.args(tls.flags())).await;
    let address = app.url.strip_prefix("https://").unwrap();
    let mut silent = TcpStream::connect(address).await.unwrap();
    let mut plain = TcpStream::connect(address).await.unwrap();
    plain.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    serves_pages_and_agents(&app.url, &tls.ca, app.dir()).await;
    let head = curl(&format!("{}/login", app.url), &["--cacert", &tls.ca, "--head"]).await;
    assert_eq!((head.status, &*head.version), (200, "2"));
    let closed = tokio::time::timeout(Duration::from_secs(30), silent.read_u8()).await;
    assert!(closed.expect("a handshake that never starts must time out").is_err());
}

#[tokio::test]
#[ignore = "needs nginx and curl"]
async fn the_console_works_behind_nginx_and_sees_the_real_client() {
    let (tls, address) = (Certificates::new(), free_address());
    let app = TestApp::start_with(|it| _ = it.args(["--trusted-proxy", "127.0.0.1"])).await;
    let changes = [
        ("listen 443", &*format!("listen {address}")),
        ("127.0.0.1:8700", app.address()),
        ("/etc/tidegate/cert.pem", &tls.cert),
        ("/etc/tidegate/key.pem", &tls.key),
    ];
    let _nginx = Server::nginx(&address, &deployed("nginx/console.conf", &changes)).await;
    let url = format!("https://{address}");
    serves_pages_and_agents(&url, &tls.ca, app.dir()).await;

    let client = ["--cacert", &tls.ca, "--interface", "127.0.0.2"];
    let (file, comment) = (file_in(app.dir(), "rules.yaml"), "# padding\n".repeat(270_000));
    std::fs::write(&file, format!("{comment}version: 1\nrules: []\n")).unwrap();
    let upload = ["--cacert", &tls.ca, "--oauth2-bearer", TOKEN, "-X", "POST", "-T", &file];
    let planned = curl(&format!("{url}/api/v1/apps/shop/diff"), &upload).await;
    assert_eq!(planned.status, 200, "{planned:?}");

    let guess = ["-d", "name=admin&password=guess", "-H", "X-Forwarded-For: 192.0.2.9"];
    assert_eq!(curl(&format!("{url}/login"), &[client, guess].concat()).await.status, 401);
    assert!(app.log().contains("a login failed client=127.0.0.2"));
}
