//! Refusals that a page on another origin can read.

use crate::support::wire::*;
use crate::support::*;

const ALLOW_ORIGIN: &str = "access-control-allow-origin";

/// The service allows any origin under `.good`, on any host. The rule admits one call to `/api/**`.
async fn start() -> (Console, Sidecar) {
    let url = answering(|request| {
        let origin = request.header("origin");
        let leave = format!(
            "\r\nAccess-Control-Allow-Origin: {origin}\r\nAccess-Control-Allow-Credentials: true\r\n\
             Access-Control-Allow-Methods: DELETE\r\nAccess-Control-Allow-Headers: x-key\r\n"
        );
        ok("").replacen("\r\n", if origin.ends_with(".good") { &leave } else { "\r\n" }, 1)
    })
    .await;
    Sidecar::before(&url, &[web_rule("r", "/api/**", allow(1))], &[]).await
}

fn from(origin: &str, host: &str, path: &str) -> String {
    get(path).replace("Host: a", &format!("Host: {host}\r\nOrigin: https://{origin}"))
}

#[tokio::test]
async fn a_refusal_allows_only_an_origin_that_the_service_allowed_on_that_host() {
    let (_console, sidecar) = start().await;
    let mut stream = connect(&sidecar.proxy).await;
    ask(&mut stream, from("app.good", "a", "/api/x")).await;
    ask(&mut stream, from("evil", "a", "/")).await;
    let refusal = ask(&mut stream, from("app.good", "a", "/api/y")).await;
    assert_eq!(
        [ALLOW_ORIGIN, "access-control-allow-credentials", "vary"].map(|it| refusal.header(it)),
        ["https://app.good", "true", "Origin"]
    );
    assert!(refusal.header("access-control-expose-headers").contains("retry-after"));
    assert!(refusal.header("access-control-expose-headers").contains("x-tidegate-ref"));
    for (origin, host) in [("evil", "a"), ("unseen.good", "a"), ("app.good", "b")] {
        let refusal = ask(&mut stream, from(origin, host, "/api/y")).await;
        assert_eq!((refusal.subject(), &*refusal.header(ALLOW_ORIGIN)), ("429", ""));
        assert_eq!(refusal.header("vary"), "Origin");
    }
}

#[tokio::test]
async fn a_flood_of_origins_is_forgotten_before_one_that_comes_back() {
    let (_console, sidecar) = start().await;
    let mut stream = connect(&sidecar.proxy).await;
    for path in ["/api/x", "/"] {
        ask(&mut stream, from("app.good", "a", path)).await;
    }
    for number in 0..1_100 {
        ask(&mut stream, from(&format!("{number}.good"), "a", "/")).await;
    }
    for (origin, is_known) in [("app.good", true), ("1099.good", true), ("0.good", false)] {
        let refusal = ask(&mut stream, from(origin, "a", "/api/x")).await;
        assert_eq!(refusal.header(ALLOW_ORIGIN).is_empty(), !is_known, "{origin}");
    }
}

#[tokio::test]
async fn a_refused_preflight_gets_only_the_leave_that_the_service_gave_for_its_path() {
    let (_console, sidecar) = start().await;
    let mut stream = connect(&sidecar.proxy).await;
    let preflight = |path| {
        let asking = "\r\nAccess-Control-Request-Method: DELETE\r\nOrigin";
        from("app.good", "a", path).replace("GET", "OPTIONS").replace("\r\nOrigin", asking)
    };
    assert_eq!(ask(&mut stream, preflight("/api/x")).await.subject(), "200");
    let repeated = ask(&mut stream, preflight("/api/x")).await;
    assert_eq!(repeated.subject(), "204");
    assert_eq!(
        ["methods", "headers"].map(|it| repeated.header(&format!("access-control-allow-{it}"))),
        ["DELETE", "x-key"]
    );
    let other = ask(&mut stream, preflight("/api/admin")).await;
    assert_eq!((other.subject(), &*other.header(ALLOW_ORIGIN)), ("429", ""));
}
