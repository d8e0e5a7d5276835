//! Charts, busiest lists and the preview, over plain HTTP.

mod adaptive;
mod jumps;
mod slowdowns;

use serde_json::{Value, json};
use tidegate_shared::protocol::Stats;

use crate::api::traffic::{busy, second_of, tell, until};
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::{Shop, blocking, path};
use crate::support::visitor::{Fields, Visitor};
use crate::support::{text, wait_for};

async fn charts(visitor: &Visitor, query: &str) -> Value {
    serde_json::from_str(&visitor.get(&format!("/apps/shop/charts?{query}")).await.html).unwrap()
}

/// The values of the line with this label, on the chart with this id.
fn line(board: &Value, chart: &str, label: &str) -> Option<Vec<f64>> {
    let chart = board["charts"].as_array()?.iter().find(|it| it["id"] == chart)?;
    let line = chart["lines"].as_array()?.iter().find(|it| it["label"] == label)?;
    Some(line["values"].as_array()?.iter().filter_map(Value::as_f64).collect())
}

async fn preview(visitor: &Visitor, fields: &Fields) -> Value {
    serde_json::from_str(&visitor.press("/apps/shop/preview", fields, "").await.html).unwrap()
}

fn limited(limit: Value) -> Value {
    let mut rule = blocking("place");
    rule["limits"] = json!([limit]);
    rule
}

#[tokio::test]
async fn a_limit_is_drawn_for_one_machine_and_one_second_and_never_for_each_key() {
    let shop = Shop::start().await;
    let stored =
        shop.add(limited(json!({"kind": "rate", "threshold": 600, "period_ms": 60_000}))).await;
    let (visitor, id) = (Visitor::log_in(&shop).await, text(&stored["id"]));
    let mut web_1 = Scripted::join(&shop, hello("web-1", "1")).await;
    let mut web_2 = Scripted::join(&shop, hello("web-2", "1")).await;
    tell(&mut web_1, second_of(&stored, 10, 5)).await;
    tell(&mut web_2, second_of(&stored, 4, 0)).await;
    let query = format!("rule={id}&last=60");
    let board = wait_for("the calls", async || {
        let board = charts(&visitor, &query).await;
        line(&board, "rate", "Asked")?.contains(&15.0).then_some(board)
    })
    .await;
    assert_eq!(line(&board, "rate", "Limit").unwrap().last(), Some(&10.0));
    assert_eq!(line(&board, "calls", "Limit"), None);
    assert!(text(&board["marks"][0]["text"]).contains("added the rule"));
    drop((web_1, web_2));

    let per_key = limited(json!({"kind": "rate", "threshold": 5, "per": {"key": "caller"}}));
    let other = shop.add(crate::support::shop::named("each", per_key)).await;
    let board = charts(&visitor, &format!("rule={}&last=60", text(&other["id"]))).await;
    assert_eq!(line(&board, "rate", "Limit"), None);
    assert!(text(&board["charts"][0]["note"]).contains("for each key"));
    assert_eq!(visitor.get("/apps/shop/charts?from=soon").await.status, 422);
}

#[tokio::test]
async fn each_method_of_a_long_nested_java_name_is_offered_a_rule_of_its_own() {
    const PACKAGE: &str = "com.acme.commerce.fulfilment.warehouse.allocation.facade.";
    let interface = format!("{PACKAGE}Stock$Reservations");
    let shop = Shop::start().await;
    let mut agent = Scripted::join(&shop, hello("jvm", "1")).await;
    let methods = ["hold", "release"].map(|method| busy(&format!("{interface} {method}"), 20));
    tell(&mut agent, Stats { methods: methods.into(), ..Stats::default() }).await;
    until(&shop, "/apps/shop/busiest", "/methods/0/calls", 20).await;
    let visitor = Visitor::log_in(&shop).await;
    let page = visitor.get("/apps/shop/traffic").await;
    page.assert_says(&format!("<small>{PACKAGE}</small>Stock$Reservations hold"));
    drop(agent);
    for link in page.html.split('"').filter(|it| it.contains("rules/new?busy=")) {
        let fields = visitor.get(&link.replace("&#38;", "&")).await.fields();
        let method = if link.ends_with("hold") { "hold(byte[][], a.B$C[])" } else { "release" };
        let fields = fields.with("targets[0].method", method);
        assert_eq!(visitor.press("/apps/shop/rules/new", &fields, "submit").await.status, 303);
    }
    let rules = shop.get("/apps/shop/rules").await.ok();
    for (position, name, method) in [
        (0, "limit-reservations-hold", "hold(byte[][],a.B$C[])"),
        (1, "limit-reservations-release", "release"),
    ] {
        let rule = &rules["rules"][position]["rule"];
        assert_eq!(rule["name"], name);
        assert_eq!(rule["targets"], json!([{"interface": interface, "method": method}]));
    }
}

#[tokio::test]
async fn every_busy_name_stays_text_and_opens_a_form_that_submits_as_it_is() {
    let shop = Shop::start().await;
    let mut agent = Scripted::join(&shop, hello("<web>", "1")).await;
    let stats = Stats {
        routes: vec![busy("GET /orders/{id}/**", 90)],
        methods: vec![busy("com.acme.Orders place", 20)],
        callers: vec![busy("<script>cart", 9)],
        clients: vec![busy("203.0.113.7", 8), busy("2001:db8::/64", 7)],
        ..Stats::default()
    };
    let visitor = Visitor::log_in(&shop).await;
    tell(&mut agent, stats).await;
    until(&shop, "/apps/shop/busiest", "/routes/0/calls", 90).await;
    let page = visitor.get("/apps/shop/traffic").await;
    for page in [&page, &visitor.get("/apps/shop/machine?name=%3Cweb%3E").await] {
        page.assert_says("<script>cart");
        assert!(!page.html.contains("<script>cart") && !page.html.contains("<web>"));
    }
    drop(agent);
    let links = page.html.split('"').filter(|it| it.contains("rules/new?busy="));
    for link in links.map(|link| link.replace("&#38;", "&")) {
        let fields = visitor.get(&link).await.fields();
        assert_eq!(
            visitor.press("/apps/shop/rules/new", &fields, "submit").await.status,
            303,
            "{link}"
        );
    }
    let rules = shop.get("/apps/shop/rules").await.ok();
    let targets = rules["rules"].as_array().unwrap().iter().map(|it| &it["rule"]["targets"][0]);
    let only = |key, op, value| json!({"path": "/**", "conditions": [{"key": key, "op": op, "value": value}]});
    let expected = json!([
        only("ip", "cidr", json!(["2001:db8::/64"])),
        only("ip", "eq", json!("203.0.113.7")),
        {"interface": "com.acme.Orders", "method": "place"},
        {"path": "/orders/{id}/**", "methods": ["GET"]},
        only("caller", "eq", json!("<script>cart")),
    ]);
    assert_eq!(json!(Vec::from_iter(targets)), expected);
}

#[tokio::test]
async fn the_preview_gives_each_machine_its_own_budget_and_says_what_it_cannot_know() {
    let shop = Shop::start().await;
    let visitor = Visitor::log_in(&shop).await;
    let blank = visitor.get("/apps/shop/rules/new").await.fields();
    assert_eq!(preview(&visitor, &blank).await["verdict"], "No preview yet");
    let untyped = blank.with("targets[0].path", "/search");
    assert_eq!(preview(&visitor, &untyped).await["verdict"], "No data for this target");

    for (machine, calls) in [("web-1", 90), ("web-2", 10)] {
        let routes = vec![busy("GET /search", calls), busy("GET /other", 500)];
        let mut agent = Scripted::join(&shop, hello(machine, "1")).await;
        tell(&mut agent, Stats { routes, ..Stats::default() }).await;
        until(&shop, &format!("/apps/shop/busiest?machine={machine}"), "/routes/1/calls", calls)
            .await;
    }
    wait_for("both machines' calls", async || {
        text(&preview(&visitor, &untyped).await["detail"])
            .contains("100 calls on 2 machines")
            .then_some(())
    })
    .await;
    let typed = untyped.with("limits[0].threshold", "50");
    for (field, value, verdict) in [
        ("name", "", "Would have refused about 40%"),
        ("limits[0].threshold", "90", "Would have refused nothing"),
        ("limits[0].cost", "2", "Would have refused about 65%"),
        ("limits[0].cost", "query.n", "No estimate for this limit"),
        ("limits[0].per.key", "ip", "Would have refused at most 40%"),
        ("limits[0].ban_ms", "1 min", "Would have refused at least 40%"),
        ("targets[0].methods", "POST", "No data for this target"),
        ("limits[0].kind", "concurrency", ""),
    ] {
        let answer = preview(&visitor, &typed.clone().with(field, value)).await;
        assert_eq!(answer["verdict"], verdict, "{field} = {value}");
    }
    assert_eq!(shop.get("/apps/shop/rules").await.ok()["rules"], json!([]));
}

#[tokio::test]
async fn a_canary_is_compared_with_the_rest_on_the_calls_that_the_rule_matches() {
    let shop = Shop::start().await;
    let stored = shop.add(blocking("place")).await;
    let visitor = Visitor::log_in(&shop).await;
    let (web_1, web_2) = tokio::join!(
        crate::support::agent::Agent::join(&shop, "web-1"),
        crate::support::agent::Agent::join(&shop, "web-2")
    );
    shop.canary(&stored, limited(json!({"kind": "rate", "threshold": 9_999})), json!(["web-1"]))
        .await
        .ok();
    let page = wait_for("figures on both sides", async || {
        assert!(!web_1.refuses("place") && web_2.refuses("place"));
        let page = visitor.get(&path(&stored, "")).await;
        let row = page.html.split_once("<th scope=\"row\">Refused</th>")?.1.split_once("</tr>")?.0;
        (row.find("<td>0%")? < row.find("<td>100%")?).then_some(page)
    })
    .await;
    page.assert_says("Calls that the rule matches");
}
