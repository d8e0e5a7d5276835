//! Each kind of step, as the fleet and the model take it.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use self::Step::*;
use super::{Fleet, content};
use crate::drills::model::{ALL, Canary, MACHINES, SWITCH, Version};
use crate::drills::wire::Fault;
use crate::support::sidecar::Sidecar;
use crate::support::{text, tidegate};

const RULES: &str = "/apps/shop/rules";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Create,
    Submit,
    Delete,
    Push,
    PushNew,
    Withdraw,
    Promote,
    Enable,
    Disable,
    Switch,
    RestartConsole,
    RestartAgent,
    Partition,
    Heal,
    Backup,
    Restore,
}

/// Steps are dealt and not drawn, so that even a short run has every kind.
#[rustfmt::skip]
pub const DECK: [Step; 27] = [
    Create, Submit, Submit, Delete, Push, Push, Push, Push, Push, Push, PushNew, Withdraw, Promote,
    Promote, Enable, Enable, Disable, Disable, Disable, Switch, Switch, RestartConsole,
    RestartAgent, Partition, Heal, Backup, Restore,
];

impl Fleet {
    pub fn allows(&self, step: Step) -> bool {
        match step {
            Create | PushNew | Switch | RestartConsole | RestartAgent | Backup => true,
            Submit | Delete | Push | Withdraw | Enable | Disable => {
                !self.rules_for(step).is_empty()
            }
            Promote => !self.promotable().is_empty(),
            Partition | Heal => !self.cut_off(step == Heal).is_empty(),
            Restore => !self.backups.is_empty(),
        }
    }

    pub async fn take(&mut self, step: Step, random: &mut StdRng) {
        self.story.push(format!("{step:?}"));
        match step {
            Switch => {
                // Every other one is back to `on`, under which calls tell the most.
                let to =
                    if self.model.database.switch == 0 { random.random_range(1..3) } else { 0 };
                self.tell(SWITCH[to]);
                self.shop.put("/apps/shop/switch", json!({"state": SWITCH[to]})).await.ok();
                self.model.database.switch = to;
            }
            RestartConsole => self.shop.restart().await,
            RestartAgent => self.restart_agent(*ALL.choose(random).unwrap()).await,
            Partition | Heal => {
                let machine = *self.cut_off(step == Heal).choose(random).unwrap();
                self.tell(MACHINES[machine]);
                match step {
                    Heal => self.hosts[machine].wire.mend(),
                    _ => self.hosts[machine].wire.suffer(Fault::Cut),
                }
                self.model.machines[machine].is_cut_off = step == Partition;
            }
            Backup => {
                let copy = self.shop.dir().join(format!("backup-{}.db", self.backups.len()));
                let backup =
                    tidegate().current_dir(self.shop.dir()).arg("backup").arg(&copy).output();
                assert!(backup.as_ref().unwrap().status.success(), "{backup:?}");
                self.backups.push((copy, self.model.database.clone()));
            }
            Restore => {
                let (copy, database) = self.backups.choose(random).unwrap().clone();
                self.tell(copy.file_name().unwrap().display());
                self.shop.kill();
                for side_file in ["tidegate.db-wal", "tidegate.db-shm"] {
                    std::fs::remove_file(self.shop.dir().join(side_file)).unwrap();
                }
                std::fs::copy(copy, self.shop.database()).unwrap();
                self.shop.restart().await;
                self.model.database = database;
            }
            _ => self.write(step, random).await,
        }
        self.model.spread();
    }

    async fn write(&mut self, step: Step, random: &mut StdRng) {
        let promoted = self.promotable().choose(random).filter(|_| step == Promote).cloned();
        let name = match (step, &promoted) {
            (Create | PushNew, _) => format!("rule-{}", self.versions),
            (_, Some((name, _))) => name.clone(),
            _ => self.rules_for(step).choose(random).unwrap().clone(),
        };
        let choice = random.random_range(1..8);
        let some = Vec::from_iter(ALL.into_iter().filter(|machine| choice >> machine & 1 == 1));
        let names = Vec::from_iter(some.iter().map(|machine| MACHINES[*machine]));
        let coin = random.random_bool(0.5);
        let known = self.model.rule(&name).clone();
        let (url, revision) = (format!("{RULES}/{}", known.id), known.revision);
        self.tell(&name);
        let answer = match step {
            Create | Submit => {
                let (version, rule) = self.next_version(&name);
                self.model.submit(&name, version);
                if step == Create {
                    self.model.set_enabled(&name, coin, None);
                    self.shop.post(RULES, json!({"rule": rule, "enabled": coin})).await.ok()
                } else {
                    self.shop.put(&url, json!({"rule": rule, "revision": revision})).await.ok()
                }
            }
            Push | PushNew => {
                let (version, rule) = self.next_version(&name);
                self.tell(names.join(" "));
                let mut body = json!({"rule": rule, "machines": names});
                let answer = if step == PushNew {
                    self.shop.post(RULES, body).await.ok()
                } else {
                    body["revision"] = revision.into();
                    self.shop.put(&format!("{url}/canary"), body).await.ok()
                };
                self.model.push(&name, version, &text(&answer["canary"]), &some);
                answer
            }
            Withdraw => {
                let only = names.iter().filter(|_| coin).map(|name| format!("machine={name}"));
                let query = Vec::from_iter(only).join("&");
                self.tell(&query);
                self.model.end_canaries(&name, if coin { &some } else { &ALL });
                self.shop.delete(&format!("{url}/canary?{query}")).await.ok()
            }
            Promote => {
                let (_, Canary { version, token, .. }) = promoted.unwrap();
                self.tell(version);
                self.model.promote(&name, version);
                let body = json!({"revision": revision, "canary": token});
                self.shop.post(&format!("{url}/canary/promote"), body).await.ok()
            }
            Enable | Disable => {
                let body = if coin { json!({"machines": names}) } else { json!({}) };
                self.tell(&body);
                self.model.set_enabled(&name, step == Enable, coin.then_some(&some));
                let verb = if step == Enable { "enable" } else { "disable" };
                self.shop.post(&format!("{url}/{verb}"), body).await.ok()
            }
            _ => {
                self.model.database.rules.remove(&name);
                self.shop.delete(&url).await.ok();
                return;
            }
        };
        let rule = self.model.rule(&name);
        (rule.id, rule.revision) = (text(&answer["id"]), text(&answer["revision"]));
    }

    async fn restart_agent(&mut self, machine: usize) {
        let name = MACHINES[machine];
        self.tell(name);
        // On a slow disk the cache may follow the report, and a kill then leaves the one before.
        self.wait_for_cache(machine).await;
        let host = &mut self.hosts[machine];
        let mut url = host.load.redirect().await;
        host.sidecar = None;
        self.shop.offline(name).await;
        let log = self.shop.dir().join(format!("{name}.log"));
        url.clone_from(&host.sidecar.insert(Sidecar::start(&mut host.command, &log).await).url);
        self.model.machines[machine].canaries.clear();
    }

    fn next_version(&mut self, name: &str) -> (Version, Value) {
        let version = self.versions;
        self.versions += 1;
        self.tell(version);
        (version, content(name, version))
    }

    fn tell(&mut self, detail: impl std::fmt::Display) {
        *self.story.last_mut().unwrap() += &format!(" {detail}");
    }

    fn rules_for(&self, step: Step) -> Vec<String> {
        let fit = self.model.database.rules.iter().filter(|(_, rule)| match step {
            Enable => rule.version.is_some(),
            Delete => !rule.enabled && !rule.own.values().any(|enabled| *enabled),
            _ => true,
        });
        fit.map(|(name, _)| name.clone()).collect()
    }

    /// Whether an absent machine keeps its own `false` depends on what the console last recorded of
    /// it, which a backup can catch at either side of a report. That one case is left out.
    fn promotable(&self) -> Vec<(String, Canary)> {
        let away = self.cut_off(true);
        let is_certain = |name: &String| {
            let rule = &self.model.database.rules[name];
            !rule.enabled || away.iter().all(|machine| rule.is_enabled_on(*machine))
        };
        let certain = self.model.reported().filter(|(name, ..)| is_certain(name));
        certain.map(|(name, canary, _)| (name.clone(), canary.clone())).collect()
    }

    fn cut_off(&self, is_cut_off: bool) -> Vec<usize> {
        ALL.into_iter().filter(|it| self.model.machines[*it].is_cut_off == is_cut_off).collect()
    }
}
