//! A real overload, under a limit that is given no number.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::wire::*;
use crate::support::*;

const WORKERS: usize = 8;
const WORK: Duration = Duration::from_millis(40);
const CLIENTS: usize = 200;

async fn limit(sidecar: &Sidecar) -> Option<usize> {
    let page = http().get(format!("{}/metrics", sidecar.admin)).send().await.unwrap();
    let page = page.text().await.unwrap();
    page.lines()
        .find_map(|it| it.strip_prefix(r#"tidegate_adaptive_limit{rule="up"} "#)?.parse().ok())
}

#[tokio::test]
async fn a_limit_is_found_and_outlives_an_edit_and_ends_with_the_overload() {
    let (workers, inside) = (Arc::new(Semaphore::new(WORKERS)), Arc::new(AtomicUsize::new(0)));
    let counted = inside.clone();
    let (url, _) = scripted(move |mut stream| {
        let (workers, inside) = (workers.clone(), counted.clone());
        async move {
            loop {
                Message::read(&mut stream).await?;
                inside.fetch_add(1, SeqCst);
                let worker = workers.acquire().await;
                sleep(WORK).await;
                drop(worker);
                inside.fetch_sub(1, SeqCst);
                stream.write_all(ok("").as_bytes()).await.ok()?;
            }
        }
    })
    .await;
    let rule = |fields| [web_rule("up", "/**", with(json!({"kind": "adaptive"}), fields))];
    let (console, sidecar) = Sidecar::before(&url, &rule(json!({})), &[]).await;
    // These show it the usual latency.
    for _ in 0..30 {
        assert_eq!(join_all([(); WORKERS].map(|()| sidecar.status("/"))).await, [200; WORKERS]);
    }
    let (mut flood, refused) = (JoinSet::new(), Arc::new(AtomicUsize::new(0)));
    for _ in 0..CLIENTS {
        let (mut client, refused) = (connect(&sidecar.proxy).await, refused.clone());
        flood.spawn(async move {
            loop {
                if ask(&mut client, get("/search")).await.subject() == "429" {
                    refused.fetch_add(1, SeqCst);
                    sleep(WORK * 5).await;
                }
            }
        });
    }
    let is_held = async || {
        limit(&sidecar).await.is_some_and(|limit| limit.max(inside.load(SeqCst)) <= CLIENTS / 2)
    };
    // A stall of this computer can move the limit, but no edit that lost it could pass.
    let mut max_wait_ms = PATIENT_MS;
    until("a limit outlives an edit", async || {
        if refused.load(SeqCst) < 50 || !is_held().await {
            return false;
        }
        max_wait_ms -= 1;
        let priorities = json!({"critical": [{"path": "/pay"}]});
        console.push(&rule(json!({"priorities": priorities, "max_wait_ms": max_wait_ms}))).await;
        is_held().await
    })
    .await;
    for _ in 0..10 {
        assert_eq!(sidecar.status("/pay").await, 200);
    }

    flood.shutdown().await;
    let is_lifted = async || sidecar.status("/").await == 200 && limit(&sidecar).await.is_none();
    until("it is lifted", is_lifted).await;
}

#[tokio::test]
async fn clients_that_give_up_behind_a_backlog_bring_a_limit_before_any_answer() {
    const CLIENT_TIMEOUT: Duration = Duration::from_millis(700);
    // The second is how nginx asks by default.
    for request in [get("/"), "GET / HTTP/1.0\r\nHost: a\r\n\r\n".to_owned()] {
        let (url, _) = scripted(async |_unanswered| std::future::pending().await).await;
        let rules = [web_rule("up", "/**", json!({"kind": "adaptive"}))];
        let (_console, sidecar) = Sidecar::before(&url, &rules, &[]).await;
        until("there is a limit", async || {
            let mut clients = Vec::new();
            for _ in 0..40 {
                clients.push(sidecar.open(&request).await);
            }
            // A limit is reported only for a second after it has held a call back.
            let is_limited = limit(&sidecar).await.is_some();
            if !is_limited {
                sleep(CLIENT_TIMEOUT).await;
            }
            is_limited
        })
        .await;
    }
}
