//! A page in Chromium that calls a guarded service on another origin.

use axum::Router;
use axum::http::HeaderMap;
use serde_json::json;
use tokio::net::TcpListener;

use super::servers::{ANY_PORT, Server, Sidecar, hourly};
use crate::support::browser::Browser;
use crate::support::shop::Shop;

#[tokio::test]
#[ignore = "needs Chromium and nginx"]
async fn a_page_that_the_service_allows_reads_its_refusals_and_no_other_does() {
    let (shop, allowed, other) = (Shop::start().await, Server::site().await, Server::site().await);
    let (listener, origin) = (TcpListener::bind(ANY_PORT).await.unwrap(), allowed.url(""));
    let service = listener.local_addr().unwrap().to_string();
    let leave = HeaderMap::from_iter(
        [("origin", &*origin), ("credentials", "true"), ("headers", "x-key"), ("methods", "PUT")]
            .map(|(name, it)| {
                (format!("access-control-allow-{name}").parse().unwrap(), it.parse().unwrap())
            }),
    );
    let answer = async move || (leave, [("access-control-max-age", "0")]);
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    let (_sidecar, proxy) = Sidecar::proxy(&shop, "web-1", &service, &[]).await;
    // A preflight and its request are two calls.
    shop.add(hourly("api", json!({"path": "/api"}), 2, None)).await;

    let browser = Browser::log_in(&shop).await;
    let fetch = async |options: &str| {
        let read = "answer => [answer.status, answer.headers.has('retry-after')]";
        browser.read(&format!("fetch('http://{proxy}/api', {options}).then({read}, String)")).await
    };
    let put = "{method: 'PUT', headers: {'x-key': 'a'}, credentials: 'include'}";
    browser.client.goto(&allowed.url("/")).await.unwrap();
    assert_eq!(fetch(put).await, json!([200, false]));
    for options in ["{}", put] {
        assert_eq!(fetch(options).await, json!([429, true]), "{options}");
    }
    browser.client.goto(&other.url("/")).await.unwrap();
    assert_eq!(fetch("{}").await, "TypeError: Failed to fetch");
}
