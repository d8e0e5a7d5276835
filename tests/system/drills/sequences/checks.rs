//! The model against what the console shows, what agents do, and what is on the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Fleet, content, marker};
use crate::drills::model::{ALL, MACHINES, SWITCH, Version};
use crate::support::{PATIENCE, text, wait_for};

impl Fleet {
    /// Returns how many calls it made.
    pub async fn check(&self) -> u32 {
        assert_eq!(self.rules_shown().await, self.rules_expected());
        let (expected, deadline) = (self.fleet_expected(), Instant::now() + PATIENCE);
        loop {
            let shown = self.fleet_shown().await;
            if shown == expected {
                break;
            }
            assert!(Instant::now() < deadline, "the console shows\n{shown}\nand not\n{expected}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        // No waiting here: what the console shows must be true already.
        for (machine, host) in self.hosts.iter().enumerate() {
            let (sidecar, enforced) =
                (host.sidecar.as_ref().unwrap(), self.model.enforced(machine));
            for version in 0..self.versions {
                let expected = match enforced.contains(&version) {
                    true => (429, marker(version)),
                    false => (200, "ok".to_owned()),
                };
                let answer = sidecar.get(&format!("/version/{version}")).await;
                assert_eq!(answer, expected, "version {version} on {}", MACHINES[machine]);
            }
            host.load.answered();
        }
        self.check_disk();
        self.versions * MACHINES.len() as u32
    }

    pub async fn wait_for_cache(&self, machine: usize) {
        let heard = &self.model.machines[machine].heard;
        let stored = heard.rules.values().filter(|rule| rule.version.is_some());
        let expected = stored.map(|rule| (rule.revision.clone(), rule.is_enabled_on(machine)));
        let expected = BTreeSet::from_iter(expected);
        let file = self.shop.dir().join(MACHINES[machine]).join("cache.json");
        wait_for("the cache", async || {
            let cache: Value = serde_json::from_slice(&std::fs::read(&file).ok()?).unwrap();
            let held =
                items(&cache["rules"]).map(|it| (text(&it["revision"]), it["enabled"] == true));
            (cache["switch"] == SWITCH[heard.switch] && expected == held.collect()).then_some(())
        })
        .await;
    }

    async fn rules_shown(&self) -> Vec<Value> {
        let list = self.shop.get("/apps/shop/rules").await.ok();
        let fields = ["id", "name", "revision", "enabled", "machines", "rule"];
        items(&list["rules"]).map(|it| json!(fields.map(|field| &it[field]))).collect()
    }

    fn rules_expected(&self) -> Vec<Value> {
        let rules = self.model.database.rules.iter().map(|(name, rule)| {
            let own = BTreeMap::from_iter(rule.own.iter().map(|(it, on)| (MACHINES[*it], on)));
            let content = rule.version.map(|version| content(name, version));
            json!([rule.id, name, rule.revision, rule.enabled, own, content])
        });
        rules.collect()
    }

    async fn fleet_shown(&self) -> Value {
        let list = self.shop.get("/apps/shop/machines").await.ok();
        let machines = items(&list["machines"]).map(|it| {
            let rules = items(&it["rules"]).map(|rule| {
                (text(&rule["name"]), json!([rule["source"], rule["enabled"], rule["canary"]]))
            });
            json!([it["name"], it["online"], it["in_sync"], it["switch"], Value::from_iter(rules)])
        });
        let list = self.shop.get("/apps/shop/canaries").await.ok();
        let canaries = items(&list["canaries"]).flat_map(|it| {
            items(&it["machines"]).map(|on| (text(on) + &text(&it["token"]), it["rule"].clone()))
        });
        json!({"machines": Value::from_iter(machines), "canaries": Value::from_iter(canaries)})
    }

    fn fleet_expected(&self) -> Value {
        let (database, switch) = (&self.model.database, SWITCH[self.model.database.switch]);
        let machines = ALL.map(|index| {
            let machine = &self.model.machines[index];
            if machine.is_cut_off {
                return json!([MACHINES[index], false, false, null, {}]);
            }
            let rules = database.rules.iter().filter_map(|(name, rule)| {
                let runs = match machine.canaries.get(name) {
                    Some(canary) => json!(["canary", switch != "off", canary.token]),
                    None => {
                        rule.version?;
                        json!(["stored", switch != "off" && rule.is_enabled_on(index), null])
                    }
                };
                Some((name, runs))
            });
            json!([MACHINES[index], true, true, switch, Value::from_iter(rules)])
        });
        let canaries = self.model.reported().map(|(name, canary, machine)| {
            (format!("{}{}", MACHINES[machine], canary.token), content(name, canary.version))
        });
        json!({"machines": machines, "canaries": Value::from_iter(canaries)})
    }

    /// The directory holds the databases, their side files, backups, caches and every log.
    fn check_disk(&self) {
        let (mut pending, mut found) = (vec![self.shop.dir().to_owned()], BTreeSet::new());
        while let Some(path) = pending.pop() {
            if let Ok(entries) = path.read_dir() {
                pending.extend(entries.map(|entry| entry.unwrap().path()));
            } else if let Ok(bytes) = std::fs::read(&path) {
                let text = String::from_utf8_lossy(&bytes);
                let versions = text.split("marker-").skip(1);
                for version in
                    versions.filter_map(|it| it.split_once('-')?.0.parse::<Version>().ok())
                {
                    assert!(self.model.stored.contains(&version), "canary {version} in {path:?}");
                    found.insert(version);
                }
            }
        }
        for version in self.model.database.rules.values().filter_map(|rule| rule.version) {
            assert!(
                found.contains(&version),
                "the search misses even the stored version {version}"
            );
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}
