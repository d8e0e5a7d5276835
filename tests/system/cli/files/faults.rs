//! Files that cannot be applied change nothing, and say why.

use reqwest::Method;
use serde_json::{Value, json};

use super::{answering, file, rule, rules, state, stored};
use crate::support::Answer;
use crate::support::agent::Agent;
use crate::support::shop::{Shop, path};

const FAULTY: &str = "\u{feff}version: 1\r
rules:\r
  # The first is sound.\r
  - rule: {name: a, type: WEB, targets: [{path: /a}], limits: [{kind: hint}]}\r
  - rule: {name: b, type: web, targets: [{path: /b}], limits: [{kind: hint, max_mss: 5}]}\r
  - rule: {name: c, type: web, targets: [], limits: [{kind: hint}]}\r
";

#[tokio::test]
async fn check_names_the_file_line_rule_and_field_of_every_fault() {
    let mut shop = Shop::start().await;
    shop.kill();
    std::fs::write(shop.dir().join("bad.yaml"), FAULTY).unwrap();
    let ran = rules(&shop, "check bad.yaml -", file([answering("quiet", rule("a"))])).await;
    assert_eq!(
        ran.err,
        "bad.yaml:5: rule \"b\": limits[0].max_mss: is not a field here; did you mean max_ms?
bad.yaml:6: rule \"c\": targets: needs at least one item
warning: standard input: rule \"a\": action.name: \"quiet\" is not one of the file's behaviors, \
so the app must have it\n"
    );
    assert_eq!(ran.exits(1), "standard input: valid, with 1 rule (1 enabled) and 0 behaviours.\n");

    let said = rules(&shop, "check --json bad.yaml", "").await.exits(1);
    assert_eq!(
        serde_json::from_str::<Value>(&said).unwrap()["files"][0]["faults"][1],
        json!({"line": 6, "rule": "c", "field": "targets", "message": "needs at least one item"})
    );
    rules(&shop, "check -", file([])).await.exits(0);
    rules(&shop, "check missing.yaml", "").await.refuses("cannot read missing.yaml");
    rules(&shop, "diff -", file([])).await.refuses("cannot reach the console");
}

#[tokio::test]
async fn one_fault_keeps_the_whole_file_out() {
    let shop = Shop::start().await;
    let before = state(&shop).await;
    for command in ["diff -", "apply -"] {
        rules(&shop, command, FAULTY).await.refuses("standard input:6: rule \"c\"");
        let lacking = file([rule("a"), answering("x", rule("b")), answering("y", rule("c"))]);
        let ran = rules(&shop, command, lacking).await;
        assert!(ran.err.contains("lacks \"x\""), "{ran:?}");
        ran.refuses("lacks \"y\", the action.name of the rule \"c\"");
    }
    let answer = Answer::to(shop.request(Method::POST, "/apps/shop/apply").body(FAULTY)).await;
    assert_eq!(answer.error(), (422, "invalid", "limits[0].max_mss"));
    let misspelt = shop.post("/apps/shop/apply?prune=yes", file([rule("a")])).await;
    assert_eq!(misspelt.error(), (422, "invalid", "prune"));
    assert_eq!(state(&shop).await, before);
}

#[tokio::test]
async fn a_write_that_fails_halfway_stores_and_pushes_nothing() {
    let mut shop = Shop::start().await;
    let agent = Agent::join(&shop, "web-1").await;
    let before = state(&shop).await;
    let database = format!("sqlite://{}", shop.database().display());
    let database = sqlx::SqlitePool::connect(&database).await.unwrap();
    let trap = "CREATE TRIGGER trap BEFORE INSERT ON rules WHEN NEW.name = 'b' \
                BEGIN SELECT RAISE(ABORT, 'the disk is full'); END";
    sqlx::query(trap).execute(&database).await.unwrap();
    database.close().await;

    rules(&shop, "apply -", file([rule("a"), rule("b")])).await.refuses("could not do that");
    assert!(!agent.refuses("a"));
    shop.restart().await;
    assert_eq!(state(&shop).await, before);
}

#[tokio::test]
async fn a_behavior_must_suit_the_rules_and_canaries_that_stay() {
    let shop = Shop::start().await;
    let _agent = Agent::join(&shop, "web-1").await;
    let with = |kind: &str, mut file: Value| {
        file["behaviors"] = json!({"quiet": {"kind": kind}});
        file
    };
    let both = file([answering("quiet", rule("a")), rule("b")]);
    rules(&shop, "apply -", with("empty", both)).await.exits(0);
    let for_the_web = with("text", file([rule("b")]));
    rules(&shop, "apply -", &for_the_web).await.refuses("does not suit the rule \"a\"");

    let b = stored(&shop, "b").await;
    shop.canary(&b, answering("quiet", rule("b")), json!(["web-1"])).await.ok();
    rules(&shop, "apply --prune -", &for_the_web).await.refuses("does not suit the rule \"b\"");
    shop.delete(&path(&b, "/canary")).await.ok();
    rules(&shop, "apply --prune -", &for_the_web).await.exits(0);
}

#[tokio::test]
async fn a_file_may_take_16_mib_and_no_more() {
    let shop = Shop::start().await;
    let mut padded = file([rule("a")]).to_string();
    padded += &" ".repeat((16 << 20) - padded.len());
    let send =
        async |body| Answer::to(shop.request(Method::POST, "/apps/shop/diff").body(body)).await;
    assert_eq!(send(padded.clone()).await.ok()["rules"][0]["verb"], "add");
    padded.push(' ');
    assert_eq!(send(padded.clone()).await.error(), (413, "too_large", ""));
    rules(&shop, "apply -", padded).await.refuses("larger than 16 MiB");
}

#[tokio::test]
async fn check_takes_the_one_rule_that_a_canary_takes() {
    let shop = Shop::start().await;
    assert!(rules(&shop, "check -", rule("a")).await.exits(0).contains("valid, with one rule"));
    let ran = rules(&shop, "check -", rule("a(String sku)")).await;
    assert!(ran.code == 1 && ran.err.contains("write a(java.lang.String)"), "{ran:?}");
    rules(&shop, "apply -", rule("a")).await.refuses("is one rule");
}

#[tokio::test]
async fn a_file_cannot_prune_a_rule_that_another_depends_on() {
    let shop = Shop::start().await;
    let mut job = rule("job");
    job["limits"] = json!([{"kind": "dependencies", "resources": ["db"]}]);
    rules(&shop, "apply -", file([rule("db"), job.clone()])).await.exits(0);
    let renamed = file([rule("database"), job]);
    rules(&shop, "apply --prune -", renamed).await.refuses("which the rule \"job\" depends on");
}
