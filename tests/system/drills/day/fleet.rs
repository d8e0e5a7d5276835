//! The console, the keeper and the machines, and what operators and accidents do to them.

use std::sync::Arc;

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use self::Step::*;
use super::balancer::{Backend, Balancer};
use super::ledger::Machine;
use super::rules::{RULES, Rule};
use crate::interop::redis::Redis;
use crate::support::client;
use crate::support::shop::{Shop, path};
use crate::support::sidecar::{self, Sidecar};

pub const MACHINES: usize = 3;
/// The one machine that is never replaced. The others are pods.
pub const HOST: usize = 0;
const ZONES: [&str; 2] = ["a", "b"];

#[derive(Debug, Clone, Copy)]
pub enum Step {
    /// Each pod is replaced under a new name, and stops once its successor serves.
    Deploy,
    /// A pod is killed, and replaced under a new name.
    Kill,
    /// A machine stops, and starts again with its state directory.
    Restart,
    /// The same after `kill -9`.
    Crash,
    Canary {
        has_another_period: bool,
    },
    /// The app's switch goes off and on.
    Switch,
    /// The rule that is disabled for one zone is disabled for the other instead.
    Relabel,
    /// The console stops cleanly, and a machine restarts before it is back.
    ConsoleStops,
    KeeperCrashes,
}

#[rustfmt::skip]
pub const DECK: [Step; 10] = [
    Deploy, Kill, Restart, Crash, Canary { has_another_period: false },
    Canary { has_another_period: true }, Switch, Relabel, ConsoleStops, KeeperCrashes,
];

pub struct Fleet {
    pub balancer: Arc<Balancer>,
    agents: Vec<(Machine, Sidecar)>,
    shop: Shop,
    store: Option<Redis>,
    flags: &'static [&'static str],
    stored: Vec<(Rule, Value)>,
    pods: usize,
}

impl Fleet {
    pub async fn start(store: Option<Redis>, flags: &'static [&'static str]) -> Self {
        let (shop, mut stored) = (Shop::start().await, Vec::new());
        for rule in RULES {
            stored.push((rule, shop.add(rule.stored()).await));
        }
        let mut fleet =
            Self { balancer: Arc::default(), agents: vec![], shop, store, flags, stored, pods: 0 };
        for slot in 0..MACHINES {
            let machine = fleet.new_machine(slot);
            let sidecar = fleet.launch(&machine).await;
            fleet.serve(&machine, &sidecar).await;
            fleet.agents.push((machine, sidecar));
        }
        fleet.exempt(ZONES[1]).await;
        fleet.all_have_their_keeper().await;
        fleet
    }

    pub async fn take(&mut self, step: Step, random: &mut StdRng) {
        let (any, pod) = (random.random_range(0..MACHINES), random.random_range(1..MACHINES));
        let number = {
            let circumstances = &mut self.balancer.routes.write().await.circumstances;
            circumstances.step += 1;
            circumstances.step
        };
        self.balancer.ledger.lock().tell(format!("{number}. {step:?}"));
        match step {
            Deploy => self.deploy().await,
            Kill => self.kill(pod).await,
            Restart => self.restart(any).await,
            Crash => self.crash(any).await,
            Canary { has_another_period } => self.try_canaries(any, has_another_period).await,
            Switch => {
                self.switch("off").await;
                self.balancer.pass().await;
                if random.random_bool(0.5) {
                    self.restart(any).await;
                }
                self.switch("on").await;
            }
            Relabel => {
                let exempt = self.balancer.routes.read().await.circumstances.exempt_zone;
                self.exempt(ZONES[usize::from(exempt == ZONES[0])]).await;
            }
            ConsoleStops => {
                self.note_outage(self.store.is_none()).await;
                assert!(self.shop.terminate().await.success());
                self.note_gone(self.store.is_none()).await;
                self.balancer.pass().await;
                self.restart(any).await;
                self.balancer.pass().await;
                self.note_gone(false).await;
                self.shop.restart().await;
                self.all_have_their_keeper().await;
                self.note_outage(false).await;
            }
            KeeperCrashes => self.crash_keeper().await,
        }
    }

    pub async fn crash(&mut self, slot: usize) {
        let machine = self.agents[slot].0.clone();
        self.end_abruptly(slot).await;
        self.shop.offline(&machine.name).await;
        self.agents[slot].1 = self.launch(&machine).await;
        // On a slow disk, a crash can leave the cache one change behind.
        self.shop.in_sync(&machine.name).await;
        self.serve(&machine, &self.agents[slot].1).await;
    }

    async fn deploy(&mut self) {
        for slot in 1..MACHINES {
            let machine = self.new_machine(slot);
            let sidecar = self.launch(&machine).await;
            self.serve(&machine, &sidecar).await;
            let (old, mut sidecar) = std::mem::replace(&mut self.agents[slot], (machine, sidecar));
            self.withdraw(&old).await;
            sidecar.terminate().await;
        }
    }

    async fn kill(&mut self, slot: usize) {
        self.end_abruptly(slot).await;
        self.balancer.pass().await;
        let machine = self.new_machine(slot);
        let sidecar = self.launch(&machine).await;
        self.serve(&machine, &sidecar).await;
        self.agents[slot] = (machine, sidecar);
    }

    async fn restart(&mut self, slot: usize) {
        let machine = self.agents[slot].0.clone();
        self.withdraw(&machine).await;
        self.agents[slot].1.terminate().await;
        self.agents[slot].1 = self.launch(&machine).await;
        self.serve(&machine, &self.agents[slot].1).await;
    }

    async fn end_abruptly(&mut self, slot: usize) {
        self.withdraw(&self.agents[slot].0).await;
        let (machine, sidecar) = &mut self.agents[slot];
        sidecar.kill();
        self.balancer.ledger.lock().note_kill(&machine.name);
    }

    async fn try_canaries(&self, slot: usize, has_another_period: bool) {
        let name = &self.agents[slot].0.name;
        self.all_in_sync().await;
        self.mark_canary(name, true).await;
        let mut pushed = Vec::new();
        for (rule, stored) in self.stored.iter().filter(|(rule, _)| *rule != Rule::Zoned) {
            let canary = rule.canary(has_another_period);
            pushed.push(self.shop.canary(stored, canary, json!([name])).await.ok());
        }
        self.balancer.pass().await;
        for canary in &pushed {
            self.shop.delete(&path(canary, "/canary")).await.ok();
        }
        self.all_in_sync().await;
        self.mark_canary(name, false).await;
    }

    /// Calls are held meanwhile, since the model cannot know when each machine follows.
    async fn switch(&self, state: &str) {
        let mut routes = self.balancer.routes.write().await;
        self.shop.put("/apps/shop/switch", json!({"state": state})).await.ok();
        self.all_in_sync().await;
        routes.circumstances.switch_is_off = state == "off";
    }

    async fn exempt(&self, zone: &'static str) {
        let mut routes = self.balancer.routes.write().await;
        let (_, stored) = self.stored.iter().find(|(rule, _)| *rule == Rule::Zoned).unwrap();
        let earlier = std::mem::replace(&mut routes.circumstances.exempt_zone, zone);
        self.all_in_sync().await;
        for (verb, zone) in [("/enable", earlier), ("/disable", zone)] {
            if !zone.is_empty() {
                let choice = json!({"machines": {"labels": {"zone": zone}}});
                self.shop.post(&path(stored, verb), choice).await.ok();
            }
        }
        self.all_in_sync().await;
    }

    async fn crash_keeper(&mut self) {
        let cluster_rules = RULES.iter().filter(|it| matches!(it, Rule::Cluster { .. })).count();
        self.note_outage(true).await;
        match &mut self.store {
            Some(redis) => redis.process = None,
            None => self.shop.kill(),
        }
        self.note_gone(true).await;
        self.balancer.pass().await;
        self.balancer.pass().await;
        self.note_gone(false).await;
        match &mut self.store {
            Some(redis) => {
                // Or a report from before the outage would be taken for its end.
                let has_lost_it = |it: &Value| fallbacks(it) == cluster_rules;
                for (machine, _) in &self.agents {
                    self.shop.wait_for_machine("shop", &machine.name, has_lost_it).await;
                }
                redis.restart().await;
            }
            None => self.shop.restart().await,
        }
        self.all_have_their_keeper().await;
        self.note_outage(false).await;
    }

    async fn note_outage(&self, is_down: bool) {
        if is_down {
            self.all_have_their_keeper().await;
        }
        let circumstances = &mut self.balancer.routes.write().await.circumstances;
        circumstances.keeper_is_down = is_down;
        circumstances.outages += u64::from(is_down);
    }

    async fn note_gone(&self, is_gone: bool) {
        self.balancer.routes.write().await.circumstances.keeper_is_gone = is_gone;
    }

    async fn mark_canary(&self, name: &str, runs: bool) {
        let backends = &mut self.balancer.routes.write().await.backends;
        backends.iter_mut().find(|it| it.machine.name == name).unwrap().machine.has_canaries = runs;
    }

    async fn all_in_sync(&self) {
        for (machine, _) in &self.agents {
            self.shop.in_sync(&machine.name).await;
        }
    }

    async fn all_have_their_keeper(&self) {
        let has_keeper = |it: &Value| it["in_sync"] == true && fallbacks(it) == 0;
        for (machine, _) in &self.agents {
            self.shop.wait_for_machine("shop", &machine.name, has_keeper).await;
        }
    }

    fn new_machine(&mut self, slot: usize) -> Machine {
        self.pods += usize::from(slot != HOST);
        let name = if slot == HOST { "host".to_owned() } else { format!("pod-{}", self.pods) };
        Machine { name, zone: ZONES[slot % 2], has_canaries: false }
    }

    async fn launch(&self, Machine { name, zone, .. }: &Machine) -> Sidecar {
        let shop = &self.shop;
        let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), name).await;
        command.args(["--require-rules", "--label", &format!("zone={zone}")]).args(self.flags);
        command.envs(self.store.iter().map(|redis| ("TIDEGATE_CLUSTER_STORE", redis.url())));
        Sidecar::start(&mut command, &shop.dir().join(format!("{name}.log"))).await
    }

    /// A machine gets calls as soon as it listens, whether or not it has rules or a keeper.
    async fn serve(&self, machine: &Machine, sidecar: &Sidecar) {
        let backend =
            Backend { machine: machine.clone(), url: sidecar.url.clone(), client: client() };
        self.balancer.routes.write().await.backends.push(backend);
        self.balancer.ledger.lock().tell(format!("{} serves", machine.name));
    }

    async fn withdraw(&self, machine: &Machine) {
        self.balancer.routes.write().await.backends.retain(|it| it.machine.name != machine.name);
        self.balancer.ledger.lock().tell(format!("{} leaves", machine.name));
    }
}

/// How many of its rules a machine reports to be without their keeper.
fn fallbacks(machine: &Value) -> usize {
    machine["rules"].as_array().unwrap().iter().filter(|rule| !rule["fallback"].is_null()).count()
}
