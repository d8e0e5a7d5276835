//! A slow disk, log or link holds up nothing but itself.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};
use tidegate_shared::protocol::DEAD_AFTER;
use tokio::time::sleep;

use crate::support::*;

/// It admits a call only with a lease from the keeper.
fn strict() -> Value {
    method_rule("strict", with(allow(1_000_000), json!({"scope": "cluster", "strict": true})))
}

/// A machine has one request under way at a time, so each one shows that the last has ended.
async fn leases_go_on(console: &Console) {
    let enough = console.received("lease").len() + 4;
    until("leases go on", async || console.received("lease").len() >= enough).await;
}

/// Whoever opens this path now blocks, as on a disk that hangs.
fn hang(path: &Path) {
    let pipe = path.with_extension("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::fs::rename(pipe, path).unwrap();
}

/// Blocks the threads that run its action, until it is dropped.
#[derive(Default)]
struct Block(Arc<(AtomicBool, AtomicBool)>);

impl Block {
    fn action(&self) -> impl Fn() + Send + Sync + use<> {
        let flags = self.0.clone();
        move || {
            let (is_reached, is_over) = &*flags;
            is_reached.store(true, SeqCst);
            while !is_over.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }

    async fn reached(&self) {
        until("the agent is blocked", async || self.0.0.load(SeqCst)).await;
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.0.1.store(true, SeqCst);
    }
}

#[tokio::test]
async fn a_reading_that_hangs_stops_no_lease_and_no_push() {
    let dir = tempfile::tempdir().unwrap();
    let (console, _service, sidecar) =
        Sidecar::running(&[strict()], &["--watch-cgroup", dir.path().to_str().unwrap()]).await;
    hang(&dir.path().join("memory.stat"));
    leases_go_on(&console).await;
    console.push(&[web_rule("r", "/", allow(0))]).await;
    assert_eq!((sidecar.status("/").await, console.received("hello").len()), (429, 1));
}

#[tokio::test]
async fn a_cache_that_hangs_stops_no_lease_and_no_push_and_catches_up() {
    let (console, dir) = (Console::start().await, tempfile::tempdir().unwrap());
    let _guard = console.guard().state_dir(dir.path()).start().unwrap();
    console.push(&[]).await;
    let cached = || std::fs::read_to_string(dir.path().join("cache.json")).unwrap_or_default();
    until("the first write has ended", async || !cached().is_empty()).await;
    let process = console.received("hello")[0]["process"].as_str().unwrap().to_owned();
    let unfinished = dir.path().join(format!("cache.json.{process}"));
    hang(&unfinished);

    console.push(&[strict()]).await;
    console.push(&[strict(), web_rule("r", "/latest", allow(0))]).await;
    leases_go_on(&console).await;
    assert!(!cached().contains("strict"));
    std::fs::read(unfinished).unwrap();
    until("the cache has caught up", async || cached().contains("/latest")).await;
    assert_eq!(console.received("hello").len(), 1);
}

#[tokio::test]
async fn the_last_token_serves_while_its_file_hangs() {
    let (console, dir) = (Console::start().await, tempfile::tempdir().unwrap());
    let file = dir.path().join("token");
    std::fs::write(&file, TOKEN).unwrap();
    let _guard = console.guard().token_file(&file).start().unwrap();
    console.push(&[]).await;
    hang(&file);
    console.hang_up();
    console.push(&[strict()]).await;
    leases_go_on(&console).await;
}

#[tokio::test]
async fn a_log_that_blocks_stops_no_lease_and_no_push() {
    let (console, block) = (Console::start().await, Block::default());
    on_log("blocks-the-log", block.action());
    let guard = console.guard().machine("blocks-the-log").start().unwrap();
    console.push(&[strict()]).await;
    block.reached().await;
    leases_go_on(&console).await;
    console.push(&[method_rule("r", allow(0)), json!({"name": "blocks-the-log"})]).await;
    assert_eq!(guard.call("Orders", "place").try_enter().unwrap_err().rule(), "r");
}

#[tokio::test]
async fn leases_are_granted_while_a_snapshot_takes_long_to_apply() {
    let (console, block) = (Console::start().await, Block::default());
    let guard = console.guard().start().unwrap();
    let rules = [strict(), slow_queue()];
    console.push(&rules).await;
    let _waiting = on_next_change(&guard, block.action());
    let meanwhile = async {
        block.reached().await;
        leases_go_on(&console).await;
        until("a call has a lease", async || guard.call("Orders", "place").enter().await.is_ok())
            .await;
        drop(block);
    };
    tokio::join!(console.push(&rules), meanwhile);
    assert_eq!(console.received("hello").len(), 1);
}

#[tokio::test]
async fn messages_that_crawl_both_ways_stop_no_push_and_end_no_connection() {
    let console = Console::start().await;
    let relay = Relay::to(&console.url).await;
    let service = Service::start().await;
    let sidecar = Sidecar::start(&format!("http://{}", relay.address), &service.url, &[]).await;
    console.push(&[]).await;
    let crawl = (1_000, Duration::from_millis(100));
    let send = async |id: &str, rules: Value| {
        console.send(json!({"type": "body", "id": id, "rules": rules})).await;
        console.send(json!({"type": "snapshot", "id": id})).await;
    };
    let refuses = async |path: &str| {
        until(&format!("{path} is refused"), async || sidecar.status(path).await == 429).await;
    };
    let entry = |id: &str, rule: Value| json!({"id": id, "revision": "1", "base": "base", "enabled": true, "rule": rule});
    let shut = |name| entry(name, web_rule(name, &format!("/{name}"), allow(0)));
    // The report names the rule that cannot run, and so is larger than the kernel's buffers.
    let large = entry(&"x".repeat(12 << 20), json!({}));

    *relay.up.lock() = crawl;
    send("first", json!([shut("first"), large])).await;
    refuses("/first").await;
    send("second", json!([shut("second")])).await;
    refuses("/second").await;

    *relay.down.lock() = crawl;
    send("third", json!([shut("third"), entry(&"x".repeat(1 << 20), Value::Null)])).await;
    sleep(DEAD_AFTER + Duration::from_secs(2)).await;
    (*relay.up.lock(), *relay.down.lock()) = (FULL_SPEED, FULL_SPEED);
    console.report_where(|report| report["snapshot"] == "third").await;
    assert_eq!(relay.connections(), 1);
}

#[tokio::test]
async fn a_handshake_may_take_as_long_as_its_bytes_keep_coming() {
    let console = Console::start().await;
    let relay = Relay::to(&console.url).await;
    // Its 170 bytes take longer than a connection may.
    *relay.down.lock() = (25, Duration::from_secs(1));
    let _guard = console.guard().console(format!("http://{}", relay.address)).start().unwrap();
    until("the agent says hello", async || !console.received("hello").is_empty()).await;
    assert_eq!(relay.connections(), 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_distant_redis_keeps_its_connections() {
    let (_reserved, port) = closed_port();
    let flags = ["--bind", "127.0.0.1", "--save", "", "--maxmemory", "1gb", "--port"];
    let mut server = Command::new("redis-server");
    let _server =
        Child(server.args(flags).arg(port.to_string()).stdout(Stdio::null()).spawn().unwrap());
    until("Redis listens", async || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok())
        .await;
    let relay = Relay::to(&format!("redis://127.0.0.1:{port}")).await;
    relay.down.lock().1 = Duration::from_millis(700);
    let (console, url) = (Console::start().await, format!("redis://{}", relay.address));
    let guard = console.guard().cluster_store(&url).store("jobs", &url).start().unwrap();
    let full = json!({"kind": "storage", "store": "jobs", "threshold_percent": 0.01});
    console.push(&[strict(), method_rule("full", full)]).await;
    let refusal = || guard.call("Orders", "place").try_enter().err();
    until("the store is read", async || refusal().is_some_and(|it| it.rule() == "full")).await;
    let enough = console.received("stats").len() + 4;
    until("seconds have passed", async || console.received("stats").len() >= enough).await;
    assert_eq!(relay.connections(), 2);
}
