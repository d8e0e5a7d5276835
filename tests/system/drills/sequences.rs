//! Random steps, done both to a real fleet and to a model, which must agree after each one.

mod checks;
mod steps;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use rand::seq::SliceRandom;
use serde_json::{Value, json};

use self::steps::{DECK, Step};
use super::Drill;
use super::load::Load;
use super::model::{Database, MACHINES, Model, Version};
use super::wire::Wire;
use crate::support::shop::Shop;
use crate::support::sidecar::{self, Sidecar};

struct Fleet {
    hosts: Vec<Host>,
    shop: Shop,
    model: Model,
    backups: Vec<(PathBuf, Database)>,
    /// How many versions there have been.
    versions: Version,
    /// What was done, to show if the drill fails.
    story: Vec<String>,
}

struct Host {
    load: Load,
    sidecar: Option<Sidecar>,
    command: Command,
    wire: Wire,
}

/// Is in a version's content, and in no request.
fn marker(version: Version) -> String {
    format!("marker-{version}-")
}

/// Refuses one path, with its marker.
fn content(name: &str, version: Version) -> Value {
    let marker = marker(version);
    json!({
        "name": name,
        "description": marker,
        "type": "web",
        "targets": [{"path": format!("/version/{version}")}, {"path": format!("/{marker}")}],
        "limits": [{"kind": "rate", "threshold": 0}],
        "action": {"kind": "text", "body": marker},
    })
}

impl Fleet {
    async fn start() -> Self {
        let (shop, mut hosts) = (Shop::start().await, Vec::new());
        for name in MACHINES {
            let wire = Wire::to(shop.address()).await;
            let mut command =
                sidecar::of_shop(&wire.url, &shop.agent_token, shop.dir(), name).await;
            let sidecar =
                Sidecar::start(&mut command, &shop.dir().join(format!("{name}.log"))).await;
            let load = Load::start(&sidecar.url, 50, |_| ("/open".to_owned(), &[200]));
            shop.in_sync(name).await;
            hosts.push(Host { load, sidecar: Some(sidecar), command, wire });
        }
        let (model, backups, story) = Default::default();
        Self { hosts, shop, model, backups, versions: 0, story }
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The steps so far:\n{}", self.story.join("\n"));
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_any_steps_agents_and_console_agree_with_a_model() {
    let mut drill = Drill::new("sequences");
    let (sequences, decks) = drill.size((1, 1), (10, 4));
    let (mut done, mut calls, mut secrets, mut requests) = (BTreeMap::<_, u32>::new(), 0, 0, 0);
    for _ in 0..sequences {
        let (mut fleet, mut steps) = (Fleet::start().await, DECK.repeat(decks));
        steps.shuffle(&mut drill.random);
        // A step that is not possible yet waits for its turn.
        while let Some(next) = steps.iter().position(|step| fleet.allows(*step)) {
            let step = steps.remove(next);
            fleet.take(step, &mut drill.random).await;
            calls += fleet.check().await;
            *done.entry(step).or_default() += 1;
        }
        while fleet.allows(Step::Heal) {
            fleet.take(Step::Heal, &mut drill.random).await;
            calls += fleet.check().await;
            *done.entry(Step::Heal).or_default() += 1;
        }
        secrets += fleet.versions as usize - fleet.model.stored.len();
        for host in fleet.hosts.drain(..) {
            requests += host.load.finish().await;
        }
    }
    let steps: u32 = done.values().sum();
    drill.report(format!(
        "{steps} steps in {sequences} sequences on 3 sidecars, {done:?}; {calls} calls and the \
         console agreed with the model; 0 of {secrets} unpromoted canaries on disk; {requests} \
         requests, 0 failed"
    ));
}
