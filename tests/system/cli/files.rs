//! `tidegate rules export | check | diff | apply`, against a real console and real agents.

mod by_hand;
mod faults;
mod labels;

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::{TOKEN, text, tidegate};

#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    /// Checks the exit code, and returns standard output.
    #[track_caller]
    fn exits(self, code: i32) -> String {
        assert_eq!(self.code, code, "{self:?}");
        self.out
    }

    /// Checks that it exited 2 and said why.
    #[track_caller]
    fn refuses(self, why: &str) {
        assert!(self.code == 2 && self.err.contains(why) && self.out.is_empty(), "{self:?}");
    }
}

/// Runs `tidegate rules WORDS` for the shop, with `input` on standard input.
async fn rules(shop: &Shop, words: &str, input: impl ToString) -> Ran {
    let mut command = tokio::process::Command::from(tidegate());
    command.arg("rules").args(words.split(' ')).current_dir(shop.dir());
    command.envs([("TIDEGATE_CONSOLE", &*shop.url), ("TIDEGATE_TOKEN", TOKEN)]);
    command.env("TIDEGATE_APP", "shop").stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that reads no input may have ended already.
    _ = child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await;
    let output = child.wait_with_output().await.unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { code: output.status.code().unwrap(), out, err }
}

/// A file in which every rule is enabled.
fn file(rules: impl IntoIterator<Item = Value>) -> Value {
    let entries = rules.into_iter().map(|rule| json!({"enabled": true, "rule": rule}));
    json!({"version": 1, "rules": Value::from_iter(entries)})
}

/// A rule that is named after the method that it blocks.
fn rule(method: &str) -> Value {
    named(method, blocking(method))
}

fn answering(behavior: &str, mut rule: Value) -> Value {
    rule["action"] = json!({"kind": "behavior", "name": behavior});
    rule
}

fn allowing(threshold: u64, mut rule: Value) -> Value {
    rule["limits"] = json!([{"kind": "rate", "threshold": threshold, "period_ms": 86_400_000}]);
    rule
}

/// Null if the shop has no such rule.
async fn stored(shop: &Shop, name: &str) -> Value {
    let list = shop.get("/apps/shop/rules").await.ok();
    let found = list["rules"].as_array().unwrap().iter().find(|it| it["name"] == name);
    found.cloned().unwrap_or_default()
}

/// Everything that a write would show in.
async fn state(shop: &Shop) -> [Value; 3] {
    let get = async |part: &str| shop.get(&format!("/apps/shop/{part}")).await.ok();
    [get("rules").await, get("behaviors").await, get("audit").await]
}

#[tokio::test]
async fn an_export_changes_nothing_here_and_gives_the_same_rules_elsewhere() {
    let (shop, fresh) = (Shop::start().await, Shop::start().await);
    shop.put("/apps/shop/behaviors/no", json!({"action": {"kind": "empty"}})).await.ok();
    let mut spelt_out = answering("no", named("123", blocking("place")));
    (spelt_out["mode"], spelt_out["limits"][0]["period_ms"]) = ("block".into(), 1_000.into());
    shop.add(rule("z")).await;
    shop.post("/apps/shop/rules", json!({"rule": spelt_out})).await.ok();

    let before = state(&shop).await;
    for format in ["yaml", "json"] {
        let export = format!("export --format {format}");
        let exported = rules(&shop, &export, "").await.exits(0);
        assert!(!exported.contains("mode") && !exported.contains("period_ms"), "{exported}");
        assert_eq!(rules(&shop, "diff --prune -", &exported).await.exits(0).lines().count(), 1);
        let said = rules(&shop, "apply --prune -", &exported).await.exits(0);
        assert!(said.starts_with("Nothing changed; 3 the same."), "{said}");
        assert_eq!(state(&shop).await, before);

        rules(&fresh, "apply -", &exported).await.exits(0);
        assert_eq!(rules(&fresh, &export, "").await.exits(0), exported);
        let served =
            shop.request(reqwest::Method::GET, &format!("/apps/shop/export?format={format}"));
        assert_eq!(served.send().await.unwrap().text().await.unwrap(), exported);
    }
    assert_eq!(stored(&fresh, "123").await["enabled"], false);
}

#[tokio::test]
async fn apply_shows_each_answer_and_keeps_ids_counts_and_machines_settings() {
    let shop = Shop::start().await;
    let (one, two) = (Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await);
    drop(Agent::join(&shop, "web-3").await);
    shop.offline("web-3").await;
    let first = file([allowing(2, rule("place")), rule("ship")]);
    let said = rules(&shop, "apply --json -", first).await.exits(0);
    assert_eq!(
        serde_json::from_str::<Value>(&said).unwrap()["delivery"],
        json!({"web-1": "applied", "web-2": "applied", "web-3": "offline"})
    );
    assert_eq!([(); 3].map(|()| one.refuses("place")), [false, false, true]);
    let place = stored(&shop, "place").await;
    shop.post(&path(&place, "/disable"), json!({"machines": ["web-2"]})).await.ok();
    let ship = stored(&shop, "ship").await;

    let said = rules(&shop, "apply -", file([allowing(3, rule("place")), rule("ship")])).await;
    let said = said.exits(0);
    assert!(said.contains("limits[0].threshold: 2 -> 3") && said.contains("web-1"), "{said}");
    assert_eq!([(); 2].map(|()| one.refuses("place")), [false, true]);
    assert_eq!([(); 4].map(|()| two.refuses("place")), [false; 4]);
    let after = stored(&shop, "place").await;
    assert_eq!((&after["id"], &after["machines"]), (&place["id"], &json!({"web-2": false})));
    assert_eq!(stored(&shop, "ship").await, ship);
}

#[tokio::test]
async fn apply_is_in_the_audit_trail_with_each_of_its_changes() {
    let shop = Shop::start().await;
    rules(&shop, "apply -", file([rule("a"), rule("b")])).await.exits(0);
    rules(&shop, "apply --prune -", file([allowing(1, rule("a")), rule("c")])).await.exits(0);
    let audit = shop.get("/apps/shop/audit").await.ok();
    let events = &audit["events"].as_array().unwrap()[..4];
    assert_eq!(events[0]["after"], json!({"added": 1, "changed": 1, "removed": 1, "forced": 0}));
    let deed = |it: &Value| format!("{} {}", text(&it["action"]), text(&it["subject"]));
    let mut deeds = Vec::from_iter(events.iter().map(deed));
    deeds.sort();
    assert_eq!(deeds, ["app.apply shop", "rule.create c", "rule.delete b", "rule.update a"]);
    assert!(events.iter().all(|it| it["at"] == events[0]["at"]));
}

#[tokio::test]
async fn only_prune_removes_and_never_for_an_empty_file() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let mut all = file([answering("used", rule("a")), rule("b")]);
    all["behaviors"] = json!({"used": {"kind": "empty"}, "spare": {"kind": "empty"}});
    rules(&shop, "apply -", all).await.exits(0);

    let (before, fewer) = (state(&shop).await, file([answering("used", rule("a"))]));
    let said = rules(&shop, "apply -", &fewer).await.exits(0);
    assert!(said.contains("= rule \"b\"\n    is not in the file, and stays"), "{said}");
    rules(&shop, "apply --prune --force -", file([])).await.refuses("never prunes");
    rules(&shop, "apply --prune --force -", "# Nothing\n").await.refuses("is empty");
    rules(&shop, "diff -", &fewer).await.exits(0);
    assert!(rules(&shop, "diff --prune -", &fewer).await.exits(1).contains("- rule \"b\""));
    assert_eq!(state(&shop).await, before);

    rules(&shop, "apply --prune -", &fewer).await.exits(0);
    assert!(agent.refuses("a") && !agent.refuses("b"));
    let behaviors = shop.get("/apps/shop/export").await.ok()["behaviors"].take();
    assert_eq!(behaviors, json!({"used": {"kind": "empty"}}));
}

#[tokio::test]
async fn diff_mentions_canaries_and_only_a_change_to_their_rule_ends_them() {
    let shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    rules(&shop, "apply -", file([rule("a"), rule("b")])).await.exits(0);
    let (a, b) = (stored(&shop, "a").await, stored(&shop, "b").await);
    let pushed = shop.canary(&a, named("a", blocking("trial")), json!(["web-1"])).await.ok();
    shop.post("/apps/shop/rules", json!({"rule": rule("new"), "machines": ["web-1"]})).await.ok();
    shop.post(&path(&b, "/disable"), json!({"machines": ["web-1"]})).await.ok();
    assert!(!rules(&shop, "export", "").await.exits(0).contains("trial"));

    let only_b = file([rule("a"), allowing(5, rule("b"))]);
    assert_eq!(
        rules(&shop, "diff --prune -", &only_b).await.exits(1),
        "= rule \"a\"
    its canary on web-1 goes on
~ rule \"b\"
    limits[0].period_ms: (default) -> 86400000
    limits[0].threshold: 0 -> 5
    machines' own settings stay: disabled on web-1
= rule \"new\"
    is only a canary, and stays
    its canary on web-1 goes on
0 to add, 1 to change, 0 to remove; 1 the same.
"
    );
    rules(&shop, "apply --prune -", &only_b).await.exits(0);
    assert!(agent.refuses("trial") && agent.refuses("new"));

    let said = rules(&shop, "apply -", file([allowing(5, rule("a"))])).await.exits(0);
    assert!(said.contains("its canary on web-1 ends") && !agent.refuses("trial"), "{said}");
    assert_eq!(shop.ending(&pushed, "web-1").await, "submitted");
}

#[tokio::test]
async fn an_apply_that_names_a_diff_makes_only_the_changes_that_it_showed() {
    let shop = Shop::start().await;
    rules(&shop, "apply -", file([rule("a")])).await.exits(0);
    let apply_seen = async |plan: &Value| {
        let route = format!("/apps/shop/apply?prune=true&force=true&seen={}", text(&plan["token"]));
        shop.post(&route, file([rule("b")])).await
    };
    let diff = async || shop.post("/apps/shop/diff?prune=true", file([rule("b")])).await.ok();
    let stale = diff().await;
    shop.add(rule("emergency")).await;
    assert_eq!(apply_seen(&stale).await.error(), (409, "conflict", ""));
    assert_eq!(apply_seen(&diff().await).await.ok()["changes"], true);
}
