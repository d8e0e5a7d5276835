//! Which rules a described call would meet.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::sidecar::{Sidecar, of_shop};
use crate::support::visitor::Visitor;
use crate::support::{Answer, client, text, wait_for};

async fn ask(shop: &Shop, method: &str, machine: Option<&str>) -> Answer {
    let call =
        json!({"type": "method", "interface": "Orders", "method": method, "machine": machine});
    shop.post("/apps/shop/explain", call).await
}

/// Each rule's name with "matches" or why it misses, matches first.
async fn verdicts(shop: &Shop, method: &str, machine: Option<&str>) -> Vec<String> {
    let answer = ask(shop, method, machine).await.ok();
    let verdict =
        |it: &Value| format!("{}: {}", text(&it["name"]), it["why"].as_str().unwrap_or("matches"));
    ["matches", "misses"]
        .iter()
        .flat_map(|list| answer[list].as_array().unwrap())
        .map(verdict)
        .collect()
}

#[tokio::test]
async fn each_miss_says_why_be_it_the_target_the_switches_or_the_time() {
    let shop = Shop::start().await;
    shop.add(blocking("place")).await;
    shop.add(named("other", blocking("cancel"))).await;
    shop.post("/apps/shop/rules", json!({"rule": named("idle", blocking("place"))})).await.ok();
    let mut past = named("past", blocking("place"));
    past["expires_at"] = json!(jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2));
    shop.add(past).await;
    let expected = [
        "orders: matches",
        "idle: It is disabled. It would match otherwise.",
        "other: The method place is not cancel.",
        "past: It has expired. It would match otherwise.",
    ];
    wait_for("the rule to expire", async || {
        (verdicts(&shop, "place", None).await == expected).then_some(())
    })
    .await;
    shop.put("/apps/shop/switch", json!({"state": "monitor"})).await.ok();
    assert!(
        text(&ask(&shop, "place", None).await.ok()["matches"][0]["notes"][0]).contains("monitor")
    );
    shop.put("/apps/shop/switch", json!({"state": "off"})).await.ok();
    assert_eq!(
        verdicts(&shop, "place", None).await[1],
        "orders: The app is switched off. It would match otherwise."
    );
    let answer = shop.post("/apps/shop/explain", json!({"type": "web", "uri": "search"})).await;
    assert_eq!(answer.error(), (422, "invalid", "uri"));
}

#[tokio::test]
async fn a_machine_is_judged_by_what_it_runs_and_no_budget_is_spent() {
    let shop = Shop::start().await;
    let mut once = blocking("place");
    once["limits"] = json!([{"kind": "rate", "threshold": 1, "period_ms": 3_600_000}]);
    let stored = shop.add(once).await;
    let (web_1, _web_2) = (Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await);
    let web_3 = Agent::join(&shop, "web-3").await;
    shop.post(&path(&stored, "/disable"), json!({"machines": ["web-3"]})).await.ok();
    shop.canary(&stored, blocking("cancel"), json!(["web-2"])).await.ok();
    for (method, machine, verdict) in [
        ("place", "web-1", "orders: matches"),
        ("place", "web-2", "orders: The method place is not cancel."),
        ("cancel", "web-2", "orders: matches"),
        ("place", "web-3", "orders: It is disabled on this machine. It would match otherwise."),
    ] {
        assert_eq!(verdicts(&shop, method, Some(machine)).await, [verdict]);
    }
    assert!(!web_1.refuses("place") && web_1.refuses("place"));

    drop(web_3);
    shop.offline("web-3").await;
    assert_eq!(ask(&shop, "place", Some("web-3")).await.error(), (409, "conflict", ""));
    assert_eq!(ask(&shop, "place", Some("web-9")).await.error(), (422, "invalid", "machine"));
}

#[tokio::test]
async fn the_tester_reads_headers_and_keeps_what_was_typed_beside_its_fault() {
    let shop = Shop::start().await;
    let target = json!({"path": "/api/**", "conditions": [{"key": "header.plan", "op": "eq", "value": "free"}]});
    shop.add(json!({"name": "free", "type": "web", "targets": [target], "limits": [{"kind": "rate", "threshold": 1}]})).await;
    let visitor = Visitor::log_in(&shop).await;
    let test = async |headers| {
        visitor.post("/apps/shop/explain", &[("uri", "/api/a"), ("headers", headers)]).await
    };
    test("accept: */*\r\nPlan: free").await.assert_says("1 rule matches");
    test("plan: paid").await.assert_says("It applies only where");
    let page = test("</textarea> plan").await;
    page.assert_says("This needs a name, a colon and a value on each line.");
    assert_eq!((page.status, page.fields().get("headers")), (422, Some("</textarea> plan")));
}

fn refusing_where(name: &str, key: &str, value: &str) -> Value {
    let target = json!({"path": "/**", "conditions": [{"key": key, "op": "eq", "value": value}]});
    json!({"name": name, "type": "web", "targets": [target], "limits": [{"kind": "rate", "threshold": 0}]})
}

#[tokio::test]
async fn the_tester_names_the_rule_that_a_real_sidecar_refuses_the_same_request_by() {
    let shop = Shop::start().await;
    for (name, key, value) in [
        ("by-json", "json.user", "bob"),
        ("by-form", "form.login", "bob"),
        ("by-caller", "caller", "bot"),
        ("by-entry", "entry", "batch"),
        ("by-address", "ip", "203.0.113.7"),
    ] {
        shop.add(refusing_where(name, key, value)).await;
    }
    let mut command = of_shop(&shop.url, &shop.agent_token, shop.dir(), "web-1").await;
    command.args(["--entry-header", "x-door", "--trusted-proxy", "127.0.0.0/8"]);
    command.args(["--stress-header", "x-load=kq7zxwlp"]);
    let sidecar = Sidecar::start(&mut command, &shop.dir().join("log")).await;
    shop.in_sync("web-1").await;
    let visitor = Visitor::log_in(&shop).await;
    let test = async |headers: &str, body: &str| {
        let fields = [("uri", "/a"), ("verb", "POST"), ("ip", "127.0.0.1")];
        let fields = [&fields[..], &[("headers", headers), ("body", body)]].concat();
        visitor.post("/apps/shop/explain", &fields).await
    };
    for (header, value, body, rule) in [
        ("content-type", "application/json", r#"{"user": "bob"}"#, Some("by-json")),
        ("content-type", "application/json", r#"{"user": "ann"}"#, None),
        ("content-type", "application/x-www-form-urlencoded", "login=bob", Some("by-form")),
        ("x-caller", "bot", "", Some("by-caller")),
        ("x-caller", "cart, bot", "", Some("by-caller")),
        ("x-door", "batch", "", Some("by-entry")),
        ("x-entry", "batch", "", None),
        ("x-forwarded-for", "203.0.113.7", "", Some("by-address")),
    ] {
        let request = client().post(format!("{}/a", sidecar.url)).header(header, value);
        let status = request.body(body).send().await.unwrap().status();
        assert_eq!(status, if rule.is_some() { 429 } else { 200 }, "{header}: {value} {body}");
        let page = test(&format!("{header}: {value}"), body).await;
        page.assert_says(
            &rule.map_or("so the call is admitted".into(), |it| format!("<b>{it}</b>")),
        );
    }
    let page = test("x-load: guess", "").await;
    page.assert_says("One of these headers marks load tests");
    assert!(!page.html.contains("so the call is admitted"));
}

#[tokio::test]
async fn a_grpc_request_meets_the_rules_of_its_method_and_of_its_path() {
    let shop = Shop::start().await;
    shop.add(blocking("place")).await;
    shop.add(refusing_where("bots", "caller", "bot")).await;
    let headers = json!({"content-type": "application/grpc", "tri-consumer-appname": "bot"});
    let call = json!({"type": "web", "method": "POST", "uri": "/Orders/place", "headers": headers});
    let matches = shop.post("/apps/shop/explain", call).await.ok()["matches"].take();
    assert_eq!([&matches[0]["name"], &matches[1]["name"]], ["bots", "orders"]);
}

#[tokio::test]
async fn a_canary_matches_with_no_machine_chosen_and_only_the_version_that_refuses_says_so() {
    let shop = Shop::start().await;
    let mut generous = blocking("place");
    generous["limits"][0]["threshold"] = 1_000_000.into();
    let stored = shop.add(generous).await;
    let unheard = ask(&shop, "place", None).await.ok()["matches"][0].take();
    assert_eq!(unheard.get("refused_per_second"), Some(&Value::Null));
    let call = [("type", "method"), ("interface", "Orders"), ("method", "place")];
    let page = Visitor::log_in(&shop).await.post("/apps/shop/explain", &call).await;
    page.assert_says("refusals unknown");

    let (web_1, web_2) = (Agent::join(&shop, "web-1").await, Agent::join(&shop, "web-2").await);
    shop.canary(&stored, blocking("place"), json!(["web-2"])).await.ok();
    let unsubmitted = json!({"rule": named("new", blocking("cancel")), "machines": ["web-1"]});
    shop.post("/apps/shop/rules", unsubmitted).await.ok();
    assert_eq!(verdicts(&shop, "cancel", None).await[0], "new: matches");

    let matches = wait_for("the refusals to be reported", async || {
        assert!(!web_1.refuses("place") && web_2.refuses("place"));
        let matches = ask(&shop, "place", None).await.ok()["matches"].take();
        matches[0]["refused_per_second"].as_f64()?;
        (matches[1]["refused_per_second"].as_f64()? > 0.0).then_some(matches)
    })
    .await;
    assert_eq!(
        [&matches[0]["canary_on"], &matches[1]["canary_on"]],
        [&json!([]), &json!(["web-2"])]
    );
    assert_eq!(matches[0]["refused_per_second"], 0.0);

    drop(web_2);
    shop.offline("web-2").await;
    assert_eq!(ask(&shop, "other", None).await.ok()["caveats"], json!([]));
    let (_web_3, cable) = Agent::join_by_cable(&shop, "web-3").await;
    cable.unplug(&shop, "web-3").await;
    assert!(text(&ask(&shop, "other", None).await.ok()["caveats"][0]).contains("offline"));
}
