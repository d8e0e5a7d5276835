//! Records of refusals, from real agents to the API, the page and the command.

mod distrust;
mod searching;

use serde_json::{Value, json};

use crate::support::accounts::add_user;
use crate::support::shop::{Shop, path};
use crate::support::sidecar::{self, Sidecar};
use crate::support::visitor::Visitor;
use crate::support::{TOKEN, client, text, tidegate, wait_for};

const SEARCH: &str = "/apps/shop/refusals/search";

/// One call an hour for each value.
fn plan(name: &str, per: Value) -> Value {
    json!({"name": name, "type": "web", "targets": [{"path": format!("/{name}")}],
           "limits": [{"kind": "rate", "threshold": 1, "period_ms": 3_600_000, "per": per}]})
}

async fn join(shop: &Shop, machine: &str) -> Sidecar {
    let mut command = sidecar::of_shop(&shop.url, &shop.agent_token, shop.dir(), machine).await;
    command.args(["--trusted-proxy", "127.0.0.1/32"]);
    let agent = Sidecar::start(&mut command, &shop.dir().join("agent.log")).await;
    shop.in_sync(machine).await;
    agent
}

/// Calls until it is refused, and returns the reference.
async fn refused(agent: &Sidecar, path: &str, key: &str, ip: &str) -> String {
    wait_for("a refusal", async || {
        let call = client().get(format!("{}{path}", agent.url)).header("x-api-key", key);
        let answer = call.header("x-forwarded-for", ip).send().await.unwrap();
        Some(answer.headers().get("x-tidegate-ref")?.to_str().unwrap().to_owned())
    })
    .await
}

fn is_behind(answer: &Value) -> bool {
    answer["notes"].to_string().contains("The latest records may be missing")
}

/// An answer that covers all that agents have sent.
async fn searched(shop: &Shop, search: Value) -> Value {
    wait_for("a save", async || {
        Some(shop.post(SEARCH, search.clone()).await.ok()).filter(|answer| !is_behind(answer))
    })
    .await
}

async fn found(shop: &Shop, search: Value) -> Vec<Value> {
    searched(shop, search).await["refusals"].as_array().unwrap().clone()
}

async fn record_of(shop: &Shop, reference: &str) -> Value {
    wait_for("the record", async || found(shop, json!({"ref": reference})).await.pop()).await
}

#[tokio::test]
async fn a_refusal_outlives_a_kill_its_machine_and_its_rule_but_not_its_app() {
    let mut shop = Shop::start().await;
    let per = json!({"key": "header.x-api-key", "ignore_case": true});
    let stored = shop.add(plan("plan", per)).await;
    let mut agent = join(&shop, "web-1").await;
    let before = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(1);
    let first = refused(&agent, "/plan", "Kim-Key", "203.0.113.7").await;
    shop.kill();
    let folded = refused(&agent, "/plan", "kim-key", "203.0.113.7").await;
    shop.restart().await;
    wait_for("both", async || (record_of(&shop, &folded).await["count"] == 2).then_some(())).await;

    agent.terminate().await;
    shop.offline("web-1").await;
    shop.delete("/apps/shop/machines/web-1").await.ok();
    shop.submit(&stored, plan("renamed", json!({"key": "ip"}))).await.ok();
    assert_eq!(record_of(&shop, &first).await["rule"], "renamed");
    shop.post(&path(&stored, "/disable"), json!({})).await.ok();
    shop.delete(&path(&stored, "")).await.ok();
    shop.restart().await;

    let record = record_of(&shop, &first).await;
    let expected = json!({"rule_id": stored["id"], "revision": stored["revision"], "rule": "plan",
        "limit": 0, "kind": "rate", "cause": "count", "measured": 1, "threshold": 1,
        "machine": "web-1", "count": 2, "canary": false});
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&record[field], value, "{field}");
    }
    assert!((before..jiff::Timestamp::now()).contains(&text(&record["at"]).parse().unwrap()));
    let sentence = text(&record["sentence"]);
    assert!(sentence.contains("1 request per hour on each server had been reached (1 of 1 used)"));
    assert!(sentence.contains("You can try again from") && !sentence.contains("web-1"));
    assert_eq!(found(&shop, json!({"value": " KIM-KEY\n"})).await[0]["id"], record["id"]);

    shop.delete("/apps/shop").await.ok();
    shop.add_app("shop").await;
    assert_eq!(found(&shop, json!({"ref": first})).await, Vec::<Value>::new());
    assert!(shop.terminate().await.success());
    let history = shop.dir().join("tidegate.db-history");
    let options = sqlx::sqlite::SqliteConnectOptions::new().filename(history);
    let mut file = sqlx::ConnectOptions::connect(&options).await.unwrap();
    let rows = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM refusals");
    assert_eq!(rows.fetch_one(&mut file).await.unwrap(), 0);
}

#[tokio::test]
async fn values_are_found_as_people_type_them_and_never_another_client_s() {
    let shop = Shop::start().await;
    shop.add(plan("key", json!({"key": "header.x-api-key"}))).await;
    shop.add(plan("net", json!({"key": "ip"}))).await;
    shop.add(plan("host", json!({"key": ["host", "header.x-api-key"]}))).await;
    let both = shop.add(plan("both", json!({"key": ["ip", "header.x-api-key"]}))).await;
    let agent = join(&shop, "web-1").await;
    for (path, key, ip) in [
        ("/key", "abc", "198.51.100.1"),
        ("/net", "", "2001:db8:1:2::7"),
        ("/both", "a|b", "198.51.100.1"),
        ("/host", "Xy", "198.51.100.2"),
    ] {
        refused(&agent, path, key, ip).await;
    }
    wait_for("all", async || (found(&shop, json!({})).await.len() == 4).then_some(())).await;
    for (search, rules) in [
        (json!({"value": "\tabc "}), &["key"][..]),
        (json!({"value": "ABC"}), &[]),
        (json!({"value": "2001:DB8:1:2::ffff"}), &["net"]),
        (json!({"ip": "2001:db8:1:2::/64"}), &["net"]),
        (json!({"ip": "2001:db8:1:3::7"}), &[]),
        (json!({"ip": "::ffff:198.51.100.1"}), &["both", "key"]),
        (json!({"ip": "198.51.100.1:4711", "value": "abc"}), &["key"]),
        (json!({"ip": "198.51.100.2", "value": "abc"}), &[]),
        (json!({"value": "198.51.100.1 | a|b"}), &["both"]),
        (json!({"value": "127.0.0.1:8080|Xy"}), &["host"]),
        (json!({"ip": "198.51.100.1", "rule_id": both["id"]}), &["both"]),
    ] {
        let mut names =
            Vec::from_iter(found(&shop, search.clone()).await.iter().map(|it| text(&it["rule"])));
        names.sort();
        assert_eq!(names, rules, "{search}");
    }
    let misfit = shop.post(SEARCH, json!({"value": "abc", "rule_id": both["id"]})).await;
    assert_eq!(misfit.error(), (422, "invalid", "value"));
}

#[tokio::test]
async fn a_locked_out_customer_is_told_of_failed_requests_and_of_the_block() {
    let shop = Shop::start().await;
    let mut login = plan("login", json!({"key": "ip"}));
    login["limits"][0]["count_statuses"] = json!([401, 403]);
    login["limits"][0]["ban_ms"] = 7_200_000.into();
    let mut sent = distrust::record(1, &shop.add(login).await, 9);
    (sent["threshold"], sent["wait_ms"]) = (5.into(), 7_200_000.into());
    distrust::Sender::join(&shop, "web-1").await.send([sent]).await;
    let said = text(&found(&shop, json!({})).await[0]["sentence"]);
    assert!(said.contains("5 failed requests") && said.contains("a temporary block"), "{said}");
}

#[tokio::test]
async fn no_file_or_log_holds_a_value_an_address_or_a_canary_s_content() {
    const KEY: &str = "sk-live-4f9a77c1";
    const IP: &str = "203.0.113.199";
    let mut shop = Shop::start().await;
    let mut rule = plan("plan", json!({"key": "header.x-api-key", "show_values": true}));
    let stored = shop.add(rule.clone()).await;
    let mut agent = join(&shop, "web-1").await;
    let usual = refused(&agent, "/plan", KEY, IP).await;
    rule["name"] = "hush-hush".into();
    rule["limits"][0]["threshold"] = 918_273_645.into();
    rule["limits"][0]["cost"] = 918_273_645.into();
    rule["limits"][0]["period_ms"] = 86_399_000.into();
    shop.canary(&stored, rule, json!(["web-1"])).await.ok();
    let of_canary = record_of(&shop, &refused(&agent, "/plan", KEY, IP).await).await;
    assert_eq!((&of_canary["canary"], of_canary.get("threshold")), (&json!(true), None));
    record_of(&shop, &usual).await;

    let visitor = add_user(&shop, "sue", "support", &Value::Null).await;
    let page = visitor.post("/apps/shop/refusals", &[("value", KEY), ("ip", IP)]).await;
    assert_eq!(page.html.matches("Copy for the customer").count(), 2);
    let secret = shop.dir().with_extension("stdin");
    std::fs::write(&secret, format!("{KEY}\n")).unwrap();
    let mut command = tidegate();
    command.args(["refusals", "--app", "shop", "--console", &shop.url, "--value", "-"]);
    command.args(["--rule", "plan"]).env("TIDEGATE_TOKEN", TOKEN);
    command.stdin(std::fs::File::open(&secret).unwrap());
    std::fs::remove_file(secret).unwrap();
    let said =
        String::from_utf8(tokio::process::Command::from(command).output().await.unwrap().stdout)
            .unwrap();
    assert!(said.contains("(1 of 1 used)") && said.contains("plan (a canary), limit 1"), "{said}");
    let backup = tidegate().args(["backup", "copy.db"]).current_dir(shop.dir()).output().unwrap();
    assert!(backup.status.success());

    agent.terminate().await;
    shop.kill();
    let digest = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(KEY));
    for secret in [KEY, &digest, IP, "918273645", "918,273,645", "86399000"] {
        assert_eq!(shop.files_holding(secret), [""; 0], "{secret}");
    }
    // An agent's log names each canary that it starts.
    assert!(shop.files_holding("hush-hush").iter().all(|file| file.ends_with("agent.log")));
}

#[tokio::test]
async fn without_its_key_file_the_console_resolves_references_and_says_what_it_cannot_find() {
    let mut shop = Shop::start().await;
    shop.add(plan("plan", json!({"key": "header.x-api-key"}))).await;
    let agent = join(&shop, "web-1").await;
    let old = refused(&agent, "/plan", "old", "203.0.113.7").await;
    record_of(&shop, &old).await;
    assert_eq!(searched(&shop, json!({"value": "old"})).await["notes"], json!([]));

    std::fs::remove_file(shop.dir().join("tidegate.db-key")).unwrap();
    shop.restart().await;
    shop.in_sync("web-1").await;
    record_of(&shop, &refused(&agent, "/plan", "new", "203.0.113.7").await).await;
    assert_eq!(found(&shop, json!({"value": "new"})).await.len(), 1);
    assert_eq!(record_of(&shop, &old).await["count"], 1);
    let answer = searched(&shop, json!({"value": "old"})).await;
    assert_eq!(answer["refusals"], json!([]));
    assert!(text(&answer["notes"][0]).contains("cannot be found by value or address"));
}

#[tokio::test]
async fn the_page_explains_a_reference_and_is_offered_only_to_those_who_may_search() {
    let shop = Shop::start().await;
    let stored = shop.add(plan("plan", json!({"key": "header.x-api-key"}))).await;
    let (admin, page) = (Visitor::log_in(&shop).await, "/apps/shop/refusals");
    admin.get(page).await.assert_says("No refusals are on record");
    let agent = join(&shop, "web-1").await;
    let reference = refused(&agent, "/plan", "abc", "203.0.113.7").await;
    let record = record_of(&shop, &reference).await;

    let link = format!("{page}?rule_id={}", text(&stored["id"]));
    admin.get(&path(&stored, "")).await.assert_says(&link);
    admin.get(&link).await.assert_says("A request was refused at");
    let pasted = format!("X-Tidegate-Ref: {}", reference.to_lowercase());
    let minute = text(&record["at"])[..16].replace('T', " ");
    let answer = admin.post(page, &[("ref", &pasted), ("from", &minute), ("to", &minute)]).await;
    answer.assert_says(&text(&record["sentence"]));
    answer.assert_says("No room left: 1 against a threshold of 1");
    answer.assert_says(r#"data-live-url="""#);
    let second = text(&record["at"])[..19].replace('T', " ") + " UTC";
    let answer = admin.post(page, &[("value", "abc"), ("from", &second), ("to", &second)]).await;
    answer.assert_says("A request was refused at");
    answer.assert_says("1 <small>of 1");
    assert_eq!(admin.post(page, &[("from", "00:00"), ("to", "14:03")]).await.status, 200);
    admin.post(page, &[("ref", "7Q2MX9KD4TBW0HZC")]).await.assert_says("kept for 7 days");
    let wrong = admin.post(page, &[("ip", "nowhere")]).await;
    assert_eq!(wrong.status, 422);
    wrong.assert_says("This must be one IP address");

    let viewer = add_user(&shop, "vic", "viewer", &Value::Null).await;
    assert!(!viewer.get(&path(&stored, "")).await.html.contains(page));
}
