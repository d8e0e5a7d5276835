//! A console that holds the app `shop`, and rules whose effect is certain.

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use super::{Answer, TestApp, text, wait_for};

pub struct Shop {
    pub agent_token: String,
    app: TestApp,
}

/// The rule `orders`, which refuses every call of one method of the interface `Orders`. Versions
/// differ in the method, so one call tells which version an agent runs.
pub fn blocking(method: &str) -> Value {
    json!({
        "name": "orders",
        "type": "method",
        "targets": [{"interface": "Orders", "method": method}],
        "limits": [{"kind": "rate", "threshold": 0}],
    })
}

pub fn named(name: &str, mut rule: Value) -> Value {
    rule["name"] = name.into();
    rule
}

/// The API's path of a stored rule, followed by `rest`.
pub fn path(stored: &Value, rest: &str) -> String {
    format!("/apps/shop/rules/{}{rest}", text(&stored["id"]))
}

/// The body that chooses the machines of a zone.
pub fn in_zone(zone: &str) -> Value {
    json!({"machines": {"labels": {"zone": zone}}})
}

/// A label setting for a zone.
pub fn zone_setting(zone: &str, enabled: bool) -> Value {
    json!({"labels": {"zone": zone}, "enabled": enabled})
}

impl Shop {
    pub async fn start() -> Self {
        Self::on(TestApp::start().await).await
    }

    pub async fn on(app: TestApp) -> Self {
        Self { agent_token: app.add_app("shop").await, app }
    }

    /// Submits a new rule and enables it.
    pub async fn add(&self, rule: Value) -> Value {
        self.post("/apps/shop/rules", json!({"rule": rule, "enabled": true})).await.ok()
    }

    pub async fn submit(&self, stored: &Value, rule: Value) -> Answer {
        self.put(&path(stored, ""), json!({"rule": rule, "revision": stored["revision"]})).await
    }

    pub async fn canary(&self, stored: &Value, rule: Value, machines: Value) -> Answer {
        let body = json!({"rule": rule, "revision": stored["revision"], "machines": machines});
        self.put(&path(stored, "/canary"), body).await
    }

    pub async fn in_sync(&self, machine: &str) -> Value {
        self.wait_for_machine("shop", machine, |it| it["in_sync"] == true).await
    }

    pub async fn offline(&self, machine: &str) -> Value {
        self.wait_for_machine("shop", machine, |it| it["online"] == false).await
    }

    /// Why a canary ended on a machine, once the console says that it has.
    pub async fn ending(&self, pushed: &Value, machine: &str) -> String {
        wait_for("the canary to end", async || {
            let list = self.get(&path(pushed, "/canary")).await.ok();
            let ended = list["ended"].as_array()?.iter().find(|it| {
                it["token"] == pushed["canary"]
                    && it["machines"].as_array().unwrap().contains(&json!(machine))
            })?;
            Some(text(&ended["reason"]))
        })
        .await
    }

    /// The files in the test's directory, at any depth, that hold `needle`.
    pub fn files_holding(&self, needle: &str) -> Vec<String> {
        let (mut pending, mut found) = (vec![self.dir().to_owned()], Vec::new());
        while let Some(path) = pending.pop() {
            if let Ok(entries) = path.read_dir() {
                pending.extend(entries.map(|entry| entry.unwrap().path()));
            } else if let Ok(bytes) = std::fs::read(&path)
                && String::from_utf8_lossy(&bytes).contains(needle)
            {
                found.push(path.display().to_string());
            }
        }
        found
    }
}

impl Deref for Shop {
    type Target = TestApp;

    fn deref(&self) -> &TestApp {
        &self.app
    }
}

impl DerefMut for Shop {
    fn deref_mut(&mut self) -> &mut TestApp {
        &mut self.app
    }
}
