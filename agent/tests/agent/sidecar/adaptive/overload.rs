//! A real overload, under a limit that is given no number.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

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

async fn has_limit(sidecar: &Sidecar) -> bool {
    let page = http().get(format!("{}/metrics", sidecar.admin)).send().await.unwrap();
    page.text().await.unwrap().contains("tidegate_adaptive_limit{")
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
    let is_relieved = || inside.load(SeqCst) <= CLIENTS / 4;
    until("calls are shed", async || refused.load(SeqCst) > 50 && is_relieved()).await;

    console.push(&rule(json!({"priorities": {"critical": [{"path": "/pay"}]}}))).await;
    for _ in 0..10 {
        assert_eq!(sidecar.status("/pay").await, 200);
        assert!(inside.load(SeqCst) <= CLIENTS / 2, "the edit let the flood in");
    }

    assert!(has_limit(&sidecar).await);
    flood.shutdown().await;
    until("it is lifted", async || sidecar.status("/").await == 200 && !has_limit(&sidecar).await)
        .await;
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
            sleep(CLIENT_TIMEOUT).await;
            has_limit(&sidecar).await
        })
        .await;
    }
}
