//! Writing an adaptive rule: its form, its starter, its preview and the tester.

use serde_json::{Value, json};
use tidegate_shared::protocol::Stats;

use crate::api::traffic::{busy, tell, until};
use crate::support::scripted::{Scripted, hello};
use crate::support::shop::Shop;
use crate::support::visitor::{Fields, Visitor};

const NEW_RULE: &str = "/apps/shop/rules/new";
const CRITICAL: &str = "limits[0].priorities.critical";

/// As it is drawn once "Limit on" has been changed.
async fn adaptive_form(visitor: &Visitor) -> Fields {
    let fields = visitor.get(NEW_RULE).await.fields().with("limits[0].kind", "adaptive");
    let fields = fields.with("name", "stay-up").with("targets[0].path", "/**");
    visitor.press(NEW_RULE, &fields, "refresh").await.fields()
}

/// Submits the form, and returns the rule, which it then deletes.
async fn saved(shop: &Shop, visitor: &Visitor, fields: &Fields) -> Value {
    let page = visitor.press(NEW_RULE, fields, "submit").await;
    assert_eq!(page.status, 303, "{}", page.html);
    let rule = shop.get(&page.location).await.ok()["rule"].take();
    shop.delete(&page.location).await.ok();
    rule
}

async fn having_seen(routes: &[(&str, u64)], methods: &[(&str, u64)], flows: &[&str]) -> Shop {
    let shop = Shop::start().await;
    let mut agent = Scripted::join(&shop, hello("web-1", "1")).await;
    let list = |all: &[(&str, u64)]| all.iter().map(|(name, calls)| busy(name, *calls)).collect();
    let client_flows = flows.iter().map(|name| busy(name, 1)).collect();
    let (first, calls) = match methods {
        [] => ("/routes/0/calls", routes[0].1),
        [(_, calls), ..] => ("/methods/0/calls", *calls),
    };
    let (routes, methods) = (list(routes), list(methods));
    tell(&mut agent, Stats { routes, methods, client_flows, ..Stats::default() }).await;
    until(&shop, "/apps/shop/busiest", first, calls).await;
    shop
}

/// What the starter's link and its button both lead to.
async fn starter(shop: &Shop) -> Value {
    let visitor = Visitor::log_in(shop).await;
    let linked = visitor.get(&format!("{NEW_RULE}?template=stay-up")).await.fields();
    let mut pressed = visitor.get(NEW_RULE).await.fields();
    for _ in 0..2 {
        pressed = visitor.press(NEW_RULE, &pressed, "start stay-up").await.fields();
    }
    let rule = saved(shop, &visitor, &linked).await;
    assert_eq!(saved(shop, &visitor, &pressed).await, rule);
    rule
}

fn paths(paths: &[&str]) -> Value {
    paths.iter().map(|path| json!({"path": path})).collect()
}

#[tokio::test]
async fn a_path_typed_under_a_priority_is_saved_and_the_blank_rows_are_not() {
    let shop = Shop::start().await;
    let visitor = Visitor::log_in(&shop).await;
    let blank = adaptive_form(&visitor).await;
    assert_eq!(blank.get(&format!("{CRITICAL}[0].path")), Some(""));
    assert_eq!(saved(&shop, &visitor, &blank).await["limits"], json!([{"kind": "adaptive"}]));

    let mut fields = visitor.press(NEW_RULE, &blank, &format!("add {CRITICAL}")).await.fields();
    assert_eq!(fields.get(&format!("{CRITICAL}[1].path")), None, "the first row is still blank");
    for (row, path) in ["/checkout", "/old", "/pay"].into_iter().enumerate() {
        fields = fields.with(&format!("{CRITICAL}[{row}].path"), path);
        fields = visitor.press(NEW_RULE, &fields, &format!("add {CRITICAL}")).await.fields();
    }
    let fields = visitor.press(NEW_RULE, &fields, &format!("remove {CRITICAL}[1].")).await.fields();
    let priorities = json!({"critical": paths(&["/checkout", "/pay"])});
    assert_eq!(saved(&shop, &visitor, &fields).await["limits"][0]["priorities"], priorities);
}

#[tokio::test]
async fn each_fault_in_an_adaptive_limit_is_marked_at_its_field() {
    let shop = Shop::start().await;
    let visitor = Visitor::log_in(&shop).await;
    let good = adaptive_form(&visitor).await.with("targets[0].path", "/shop/**");
    let good = good.with(&format!("{CRITICAL}[0].path"), "/shop/pay").with("limits[0].max", "5");
    let low = "limits[0].priorities.low[0]";
    for (typed_in, text, marked, fault) in [
        (&*format!("{low}.path"), "search", &*format!("{low}.path"), "must start with /"),
        (&format!("{low}.path"), "/search", &format!("{low}.path"), "outside the rule's targets"),
        (&format!("{low}.path"), "/shop/pay", &format!("{low}.path"), "is critical already"),
        (&format!("{low}.methods"), "GET", &format!("{low}.path"), "“Path” is required"),
        ("limits[0].min", "6", "limits[0].min", "is over the highest limit"),
        ("limits[0].fair_by", "user", "limits[0].fair_by", "“Share fairly by”"),
        ("limits[1].kind", "adaptive", "limits[1].kind", "one adaptive limit"),
    ] {
        let page = visitor.press(NEW_RULE, &good.clone().with(typed_in, text), "submit").await;
        page.assert_says(&format!("name=\"{marked}\" aria-invalid=\"true\""));
        page.assert_says(fault);
        page.assert_says("one thing needs a change");
    }
}

#[tokio::test]
async fn the_starter_needs_no_number_and_names_no_route_that_the_app_lacks() {
    let expected = json!({"name": "stay-up", "type": "web", "targets": paths(&["/**"]),
                          "limits": [{"kind": "adaptive", "fair_by": "ip"}]});
    assert_eq!(starter(&Shop::start().await).await, expected);
    // The login is under attack, and a client can make up the last name.
    let routes = [
        ("POST /login", 900),
        ("GET /payroll", 5),
        ("GET /wp-login.php", 5),
        ("GET /{id}/{id}/pay", 5),
    ];
    assert_eq!(starter(&having_seen(&routes, &[], &[]).await).await, expected);
}

#[tokio::test]
async fn the_starter_makes_critical_the_routes_that_name_payment_health_and_login() {
    let routes = [
        ("GET /search", 900),
        ("POST /auth/sign-in", 30),
        ("GET /checkout", 9),
        ("POST /checkout/confirm", 9),
        ("POST /orders/{id}/pay", 5),
        ("GET /healthz", 1),
    ];
    let methods = [("Stock reserve", 3_000), ("grpc.health.v1.Health Check", 1)];
    let shop = having_seen(&routes, &methods, &["10.0.0.1 grpc.health.v1.Health Check"]).await;
    let critical = [
        "/checkout/**",
        "/orders/{id}/pay",
        "/grpc.health.v1.Health/*",
        "/healthz",
        "/auth/sign-in",
    ];
    assert_eq!(
        starter(&shop).await["limits"][0]["priorities"],
        json!({"critical": paths(&critical)})
    );

    let visitor = Visitor::log_in(&shop).await;
    let own = visitor.get(NEW_RULE).await.fields().with("targets[0].path", "/orders/**");
    let fields = visitor.press(NEW_RULE, &own, "start stay-up").await.fields();
    let rule = saved(&shop, &visitor, &fields).await;
    assert_eq!(rule["targets"], paths(&["/orders/**"]));
    assert_eq!(rule["limits"][0]["priorities"], json!({"critical": paths(&["/orders/{id}/pay"])}));
}

#[tokio::test]
async fn the_starter_of_an_rpc_server_covers_its_interfaces() {
    let methods = [("a.Orders list", 90), ("a.Orders payOrder", 9), ("a.Orders payload", 9)];
    let shop = having_seen(&[("GET /actuator/health", 50)], &methods, &[]).await;
    let of = |method| json!([{"interface": "a.Orders", "method": method}]);
    let limit = json!({"kind": "adaptive", "priorities": {"critical": of("payOrder")}, "fair_by": "caller"});
    let expected =
        json!({"name": "stay-up", "type": "method", "targets": of("*"), "limits": [limit]});
    assert_eq!(starter(&shop).await, expected);
}

#[tokio::test]
async fn the_preview_says_that_it_cannot_predict_an_adaptive_limit() {
    let shop = Shop::start().await;
    let visitor = Visitor::log_in(&shop).await;
    let page = visitor.press("/apps/shop/preview", &adaptive_form(&visitor).await, "").await;
    let preview: Value = serde_json::from_str(&page.html).unwrap();
    assert_eq!(preview["verdict"], "No estimate for an adaptive limit");
    assert_eq!(preview["board"], Value::Null);
}

#[tokio::test]
async fn the_tester_says_which_priority_a_call_gets_and_a_search_finds_every_listed_path() {
    let shop = Shop::start().await;
    let critical = paths(&["/a", "/b", "/c", "/d", "/checkout"]);
    let limit = json!({"kind": "adaptive", "priorities": {"critical": critical, "low": paths(&["/search"])}});
    shop.add(json!({"name": "up", "type": "web", "targets": paths(&["/**"]), "limits": [limit]}))
        .await;
    let visitor = Visitor::log_in(&shop).await;
    for (uri, priority) in [("/checkout", "critical"), ("/cart", "normal"), ("/search?q=a", "low")]
    {
        let call = json!({"type": "web", "uri": uri});
        assert_eq!(
            shop.post("/apps/shop/explain", call).await.ok()["matches"][0]["priority"],
            priority
        );
        let page = visitor.post("/apps/shop/explain", &[("uri", uri)]).await;
        page.assert_says(&format!(">{priority} priority<"));
    }
    for word in ["adaptive", "/checkout"] {
        let found = shop.get(&format!("/apps/shop/rules?q={word}")).await.ok();
        assert_eq!(found["rules"][0]["name"], "up", "{word}");
    }
}
