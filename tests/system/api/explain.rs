//! Which rules a described call would meet.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::shop::{Shop, blocking, named, path};
use crate::support::visitor::Visitor;
use crate::support::{Answer, text};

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
    crate::support::wait_for("the rule to expire", async || {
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
