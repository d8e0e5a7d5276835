//! The console's disk fills up, and then the agent's. Each holds its program's log too.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use rand::RngExt;
use tempfile::TempDir;

use super::site::{MACHINE, Site, closed};
use super::wire::Fault;
use super::{Drill, assert_intact};
use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, path};
use crate::support::sidecar::{self, Sidecar};
use crate::support::{TestApp, wait_for};

/// A small file system of its own, in a temporary directory.
struct Disk(TempDir);

impl Disk {
    fn mount() -> Self {
        let (dir, mut mount) = (TempDir::new().unwrap(), Command::new("mount"));
        mount.args(["-t", "tmpfs", "-o", "size=16m,nr_inodes=64", "tmpfs"]).arg(dir.path());
        assert!(mount.status().unwrap().success(), "this drill needs the right to mount");
        Self(dir)
    }

    /// Takes every block and inode until the result is dropped, and the rest of the log's last block.
    fn fill(&self, log: &Path) -> TempDir {
        let ballast = TempDir::new_in(&self.0).unwrap();
        let blocks = File::create(ballast.path().join("blocks")).unwrap();
        let log = File::options().append(true).open(log).unwrap();
        for mut file in [blocks, log] {
            let error = (0..).find_map(|_| file.write_all(&[b'\n'; 4096]).err()).unwrap();
            assert_eq!(error.kind(), ErrorKind::StorageFull);
        }
        let error = (0..).find_map(|n| File::create(ballast.path().join(n.to_string())).err());
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
        ballast
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.0.path()).status();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root, to mount a small file system"]
async fn no_request_fails_while_the_consoles_disk_is_full() {
    let (mut drill, disk) = (Drill::new("console's disk"), Disk::mount());
    let app = TestApp::start_in(TempDir::new_in(&disk.0).unwrap(), |_| {}).await;
    let (shop, dir) = (Shop::on(app).await, TempDir::new().unwrap());
    shop.add(blocking("place")).await;
    let mut site = Site::start(shop, dir.path()).await;
    let (load, rounds) = (site.load(), drill.size(1, 10));
    for round in 0..rounds {
        let ballast = disk.fill(&site.shop.dir().join("console.log"));
        // Writes succeed for as long as the write-ahead log has room of its own.
        let refusal = loop {
            let answer = site.submit_next().await;
            if answer.status != 200 {
                break answer;
            }
            site.note(answer);
            assert!(site.version < 10_000, "the disk never ran out");
        };
        assert_eq!(refusal.error(), (500, "internal", ""));
        load.pass(drill.random.random_range(50..drill.size(100, 3_000))).await;
        let stored = site.shop.get(&path(&site.stored, "")).await.ok();
        assert_eq!(stored["revision"], site.stored["revision"], "a refused write took effect");
        site.enforces_latest().await;
        let name = format!("newcomer-{round}");
        let newcomer = Agent::join(&site.shop, &name).await;
        assert!(newcomer.refuses("place"), "a machine that cannot be stored still gets rules");

        drop((newcomer, ballast));
        site.edit().await;
        site.catch_up().await;
        site.shop.restart().await;
        assert_intact(&site.shop.database()).await;
        site.catch_up().await;
    }
    let (edits, requests) = (site.version, load.finish().await);
    drill.report(format!(
        "filled {rounds} times; {rounds} writes refused and without effect, {edits} confirmed and \
         kept; {requests} requests, 0 failed"
    ));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root, to mount a small file system"]
async fn no_request_fails_while_the_agents_disk_is_full() {
    let (mut drill, disk) = (Drill::new("agent's disk"), Disk::mount());
    let mut site = Site::start(Shop::start().await, disk.0.path()).await;
    let (load, rounds, log) = (site.load(), drill.size(1, 10), site.log.clone());
    for _ in 0..rounds {
        let ballast = disk.fill(&log);
        for _ in 0..3 {
            site.edit().await;
            site.enforces_latest().await;
            load.pass(drill.random.random_range(10..drill.size(50, 800))).await;
        }
        // The log that tells its port has to be elsewhere.
        site.log = site.shop.dir().join("agent.log");
        site.wire.suffer(Fault::Cut);
        site.shop.offline(MACHINE).await;
        site.replace_sidecar(&load).await;
        site.wire.mend();
        site.enforces_latest().await;
        wait_for("a failed write", async || {
            let log = site.sidecar.log();
            log.rsplit("loaded the cache").next()?.contains("cannot write the cache").then_some(())
        })
        .await;

        // No further edit comes, so the agent has to try again by itself.
        drop(ballast);
        site.catch_up().await;
        site.log.clone_from(&log);
        site.wire.suffer(Fault::Cut);
        site.shop.offline(MACHINE).await;
        site.replace_sidecar(&load).await;
        assert_eq!(site.sidecar.status(&format!("/version/{}", site.version)).await, 429);
        site.wire.mend();
        site.catch_up().await;
    }
    let (edits, requests) = (site.version, load.finish().await);
    drill.report(format!(
        "filled {rounds} times, with {edits} edits enforced and {rounds} restarts meanwhile; the \
         cache caught up each time; {requests} requests, 0 failed"
    ));
}

/// A pipe with no reader fails every write, as a full disk does, and needs no root.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_sidecar_that_cannot_log_still_takes_rules_and_serves() {
    let shop = Shop::start().await;
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), MACHINE).await;
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
    let url = lines.find_map(|line| Some(line.split_once("proxy listening on ")?.1.to_owned()));
    let sidecar = Sidecar::adopt(process, url.unwrap());
    drop(lines);
    shop.in_sync(MACHINE).await;

    let stored = shop.add(closed(0)).await;
    // The start of a canary is always logged.
    shop.canary(&stored, closed(1), [MACHINE].into()).await.ok();
    wait_for("the canary", async || (sidecar.status("/version/1").await == 429).then_some(()))
        .await;
    assert_eq!(sidecar.get("/open").await, (200, "ok".to_owned()));
}
