//! A console with one of everything that can be changed.

use serde_json::{Value, json};

use crate::support::accounts::add_token;
use crate::support::agent::Agent;
use crate::support::receiver::Receiver;
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::visitor::{Fields, Page};
use crate::support::{Answer, PASSWORD, client, text};

pub struct Scene {
    pub shop: Shop,
    /// The API token of the first editor, who is `admin` in the pages.
    pub mine: String,
    /// What `$NAME` stands for in a path or a body.
    names: Vec<(&'static str, String)>,
    _others: (Agent, Receiver),
}

impl Scene {
    /// The rule `orders` is enabled, has two revisions, and a canary on `web-1`. The rule `idle` is
    /// disabled. The machine `gone` is offline. The app `blog` is empty.
    pub async fn start() -> Self {
        let shop = Shop::start().await;
        let (agent, receiver) = (Agent::join(&shop, "web-1").await, Receiver::answering(&[]).await);
        drop(Agent::join(&shop, "gone").await);
        shop.offline("gone").await;
        shop.add_app("blog").await;
        let first = shop.add(blocking("first")).await;
        let rule = shop.submit(&first, blocking("second")).await.ok();
        let update =
            shop.get("/apps/shop/audit?q=second").await.ok()["events"][0]["id"].to_string();
        shop.post(&path(&rule, "/disable"), json!({"machines": ["gone"]})).await.ok();
        let canary = shop.canary(&rule, blocking("tried"), json!(["web-1"])).await.ok();
        let idle = json!({"rule": named("idle", blocking("idle"))});
        let idle = shop.post("/apps/shop/rules", idle).await.ok();
        shop.put("/apps/shop/behaviors/busy", json!({"action": {"kind": "empty"}})).await.ok();
        shop.post("/users", json!({"name": "ana", "password": PASSWORD, "role": "admin"}))
            .await
            .ok();
        let token = shop.post("/tokens", json!({"name": "bot", "role": "admin"})).await.ok();
        let agent_token = shop.post("/apps/shop/agent-tokens", json!({})).await.ok();
        let hook = json!({"url": receiver.url, "events": ["guard_fired"]});
        let hook = shop.post("/webhooks", hook).await.ok();
        let names = vec![
            ("$RULE", path(&rule, "")),
            ("$IDLE", path(&idle, "")),
            ("$FIRST", text(&first["revision"])),
            ("$REVISION", text(&rule["revision"])),
            ("$OF_IDLE", text(&idle["revision"])),
            ("$CANARY", text(&canary["canary"])),
            ("$TOKEN", text(&token["id"])),
            ("$AGENT_TOKEN", text(&agent_token["id"])),
            ("$UPDATE", update),
            ("$HOOK", text(&hook["id"])),
            ("$THEIRS", blocking("theirs").to_string()),
            ("$MINE", blocking("mine").to_string()),
            ("$OTHER", named("idle", blocking("theirs")).to_string()),
        ];
        let mine = text(&add_token(&shop, "admin", &Value::Null).await["token"]);
        Self { shop, mine, names, _others: (agent, receiver) }
    }

    pub fn fill(&self, text: &str) -> String {
        self.names.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    }

    /// `call` is as in `PUT /apps/shop/switch {"state": "off"}`.
    pub fn request(&self, call: &str, token: &str) -> reqwest::RequestBuilder {
        let call = self.fill(call);
        let mut words = call.splitn(3, ' ');
        let [method, path, body] = [(); 3].map(|()| words.next().unwrap_or_default());
        let url = format!("{}/api/v1{path}", self.shop.url);
        client().request(method.parse().unwrap(), url).bearer_auth(token).body(body.to_owned())
    }

    /// As the second editor.
    pub async fn call(&self, call: &str) -> Value {
        Answer::to(self.request(call, crate::support::TOKEN)).await.ok()
    }

    /// How many changes of the first editor's the audit trails hold.
    pub async fn my_changes(&self) -> usize {
        let mut changes = 0;
        for trail in ["GET /apps/shop/audit", "GET /audit"] {
            let events = self.call(trail).await["events"].take();
            let is_mine = |it: &&Value| it["actor"] == "admin" || it["actor"] == "token:ci";
            changes += events.as_array().unwrap().iter().filter(is_mine).count();
        }
        changes
    }

    /// What must never stand in anyone's way: other things change, and a pod comes and goes.
    pub async fn bustle(&self) {
        let pod = Agent::join(&self.shop, "pod").await;
        let other = self.shop.add(named("other", blocking("other"))).await;
        self.shop.post(&path(&other, "/disable"), json!({"machines": ["pod"]})).await.ok();
        self.call(r#"PUT /apps/shop/behaviors/other {"action": {"kind": "empty"}}"#).await;
        self.call(r#"POST /tokens {"name": "other", "role": "viewer"}"#).await;
        drop(pod);
        self.shop.offline("pod").await;
        self.call("DELETE /apps/shop/machines/pod").await;
    }
}

/// A page's fields, as one of its forms sends them: each form has its own copy of the version.
pub fn form_of(page: &Page) -> Fields {
    let fields = page.fields();
    let version = fields.get("version").unwrap_or_default().to_owned();
    fields.with("version", &version)
}
