//! A console, a wire and a sidecar, with rules that tell at once which version is in force.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::load::Load;
use super::wire::Wire;
use crate::support::shop::Shop;
use crate::support::sidecar::{self, Sidecar};
use crate::support::{Answer, wait_for};

pub const MACHINE: &str = "web-1";

pub struct Site {
    pub sidecar: Sidecar,
    pub shop: Shop,
    pub wire: Wire,
    pub command: Command,
    pub cache: PathBuf,
    pub log: PathBuf,
    /// The rule [`closed`], as it was last stored, and its version.
    pub stored: Value,
    pub version: u64,
}

/// Refuses `/closed`, and a path that only this version does.
pub fn closed(version: u64) -> Value {
    json!({
        "name": "closed",
        "type": "web",
        "targets": [{"path": "/closed"}, {"path": format!("/version/{version}")}],
        "limits": [{"kind": "rate", "threshold": 0}],
    })
}

/// Has room for any load. Its cluster limit makes calls depend on the push channel.
fn roomy() -> Value {
    let rate = |scope| json!({"kind": "rate", "threshold": 1_000_000, "scope": scope});
    let limits = [rate("machine"), rate("cluster")];
    json!({"name": "roomy", "type": "web", "targets": [{"path": "/open"}], "limits": limits})
}

impl Site {
    /// The sidecar keeps its state and its log in `dir`.
    pub async fn start(shop: Shop, dir: &Path) -> Self {
        shop.add(roomy()).await;
        let (stored, wire) = (shop.add(closed(0)).await, Wire::to(shop.address()).await);
        let mut command = sidecar::of_shop(&wire.url, &shop.agent_token, dir, MACHINE).await;
        let (cache, log) = (dir.join(MACHINE).join("cache.json"), dir.join("agent.log"));
        let sidecar = Sidecar::start(&mut command, &log).await;
        let site = Self { sidecar, shop, wire, command, cache, log, stored, version: 0 };
        site.catch_up().await;
        site
    }

    /// Requests that must pass, among some that must be refused.
    pub fn load(&self) -> Load {
        Load::start(&self.sidecar.url, 400, |number| match number % 4 {
            0 => ("/closed".to_owned(), &[429]),
            _ => ("/open".to_owned(), &[200]),
        })
    }

    pub async fn submit_next(&self) -> Answer {
        self.shop.submit(&self.stored, closed(self.version + 1)).await
    }

    pub fn note(&mut self, confirmed: Answer) {
        (self.stored, self.version) = (confirmed.ok(), self.version + 1);
    }

    pub async fn edit(&mut self) {
        let answer = self.submit_next().await;
        self.note(answer);
    }

    /// Waits until the sidecar reports the latest version, and checks that it runs no other.
    pub async fn enforces_latest(&self) {
        self.shop.in_sync(MACHINE).await;
        for version in self.version.saturating_sub(3)..=self.version + 1 {
            let status = self.sidecar.status(&format!("/version/{version}")).await;
            assert_eq!(status, if version == self.version { 429 } else { 200 }, "{version}");
        }
    }

    /// Also waits for the cache, and for the cluster limit to have its keeper.
    pub async fn catch_up(&self) {
        self.enforces_latest().await;
        let has_keeper = |rule: &Value| rule["fallback"].is_null();
        let all_have = |it: &Value| it["rules"].as_array().unwrap().iter().all(has_keeper);
        self.shop.wait_for_machine("shop", MACHINE, all_have).await;
        wait_for("the cache to catch up", async || {
            let cache: Value = serde_json::from_slice(&std::fs::read(&self.cache).ok()?).ok()?;
            let mut rules = cache["rules"].as_array()?.iter();
            rules.any(|it| it["rule"] == self.stored["rule"]).then_some(())
        })
        .await;
    }

    /// Starts a new process and moves the load to it before the old one goes, as a deploy does.
    pub async fn replace_sidecar(&mut self, load: &Load) {
        let next = Sidecar::start(&mut self.command, &self.log).await;
        load.redirect().await.clone_from(&next.url);
        self.sidecar = next;
    }
}
